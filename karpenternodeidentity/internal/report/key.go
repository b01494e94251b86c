package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A Subject identifies what a finding is about by its name in IAM or in the cluster. Unlike the
// finding's text and source, it does not depend on the file or format that defines the resource.
type Subject struct {
	Kind SubjectKind
	Name string
	// Part distinguishes the findings of one rule about one resource, such as a field, a policy or a quota.
	Part string
}

// A SubjectKind is the type of a [Subject]. The zero value is the controller.
type SubjectKind int

// The kinds of subject.
const (
	ControllerSubject SubjectKind = iota
	RoleSubject
	PolicySubject
	ObjectSubject
	SettingSubject
	ResourceSubject
	InputSubject
)

// A deduplicationKey is equal for findings of which a report needs only one.
type deduplicationKey struct {
	rule, action                string
	severity                    Severity
	source, related             string
	subject                     Subject
	principal, cluster, variant string

	layer                        iam.Layer
	policy, statement, condition string
	requests                     string
}

func newDeduplicationKey(f Finding) deduplicationKey {
	key := deduplicationKey{
		rule: f.Rule, action: f.Action, severity: f.Severity,
		source: f.Source.String(), related: f.Related.String() + f.Related.Pointer,
		subject: f.Subject, principal: f.Principal, cluster: f.Cluster, variant: f.Variant,
		layer: f.Reason.Layer, policy: f.Reason.Policy, requests: f.formatRequestTypes(),
	}
	if f.Reason.Statement != nil {
		key.statement = f.Reason.Statement.Label
	}
	if f.Reason.Condition != nil {
		key.condition = f.Reason.Condition.Key
	}
	return key
}

// ComparisonKey is equal for findings with the same cause in different inputs, such as before and after a change.
// It ignores names that are unknown until deployment, and the resource names of denied requests.
func (f Finding) ComparisonKey() string {
	key := fmt.Sprintln(f.Rule, f.Severity, f.Subject, f.formatRequestTypes())
	return symbolic.Replace(key, func(string) string { return "" })
}

// formatRequestTypes returns the distinct pairs of action and resource type in f.Denied, sorted.
func (f Finding) formatRequestTypes() string {
	var requests []string
	for _, request := range f.Denied {
		requests = append(requests, request.Action+" "+permissions.ParseResourceType(request.Resource))
	}
	slices.Sort(requests)
	return strings.Join(slices.Compact(requests), ",")
}
