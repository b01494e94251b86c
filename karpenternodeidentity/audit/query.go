package audit

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/rules"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// Request is one action on one resource.
type Request struct {
	Action string
	// Resource is an ARN, or "*".
	Resource string
	// Context contains condition keys. Of the omitted ones, the keys for tags and the
	// few that a call always sets, such as iam:PassedToService, count as absent,
	// and all others as unknown. Default: none.
	Context map[string][]string
}

// Outcome is the result of IAM policy evaluation.
type Outcome string

// The outcomes.
const (
	Allowed Outcome = "allowed"
	Denied  Outcome = "denied"
	// Unknown means that the result depends on a value that is not in the input.
	Unknown Outcome = "unknown"
)

// Decision is an outcome with its reason.
type Decision struct {
	Outcome Outcome
	// Reason names the policy, statement and condition that determine the outcome.
	Reason string
}

// Decide evaluates request for role, which is a name, ARN, logical ID or construct
// path. It applies the role's policies, its boundary, the SCPs, and
// the policy of a key or a queue that the input defines.
func (m *Model) Decide(role string, request Request) (Decision, error) {
	r, err := m.run.Discovery.FindEffectiveRole("role", role)
	if err == nil {
		err = r.FindParseError()
	}
	if err != nil {
		return Decision{}, inputError{err}
	}
	context := iam.Context{Values: request.Context, IsAbsent: func(key string) bool {
		prefix, _, _ := strings.Cut(key, "/")
		return permissions.IsCallSpecificKey(key) || strings.HasSuffix(prefix, ":requesttag") || strings.HasSuffix(prefix, ":resourcetag")
	}}
	caller := authz.NewCaller(m.run.Model, r, r.Env)
	verdict := caller.DecideWithResourcePolicy(m.run.Model, iam.Request{Action: request.Action, Resource: request.Resource, Context: context})
	var explanation string
	switch reason := verdict.Reasons[0]; {
	case verdict.Outcome == iam.Denied:
		explanation = rules.DescribeDenial(reason, context)
	case reason.Unreadable:
		explanation = "not all of the role's policies can be read."
	case reason.Condition != nil:
		explanation = fmt.Sprintf("statement %s of %s depends on %s.", reason.Statement.Label, reason.Policy, reason.Condition)
	default:
		explanation = fmt.Sprintf("by statement %s of %s.", reason.Statement.Label, reason.Policy)
	}
	return Decision{Outcome(verdict.Outcome), textfmt.Sanitize(textfmt.Capitalize(explanation))}, nil
}

// Resource is a resolved resource of a template. A string that is known only at
// deployment contains a placeholder, which [Model.Decide] treats as equal to itself.
type Resource struct {
	File, LogicalID string
	// Ref and ARN are empty for types that the audit does not model.
	Ref, ARN   string
	Properties map[string]any
}

// Resources returns the resources of one type, such as "AWS::IAM::Role".
func (m *Model) Resources(resourceType string) ([]Resource, error) {
	var resources []Resource
	for _, stack := range m.run.Stacks.Deployment.Stacks {
		for _, r := range stack.Resources() {
			if r.Type != resourceType {
				continue
			}
			properties := map[string]any{}
			for _, name := range r.PropertyNames() {
				properties[name] = r.Property(name)
			}
			resources = append(resources, Resource{
				File: stack.Template.File, LogicalID: r.LogicalID, Properties: properties,
				Ref: cloudformation.ResolveAttribute(r, ""), ARN: cloudformation.ResolveAttribute(r, "Arn"),
			})
		}
	}
	if err := m.run.Err(); err != nil {
		return nil, inputError{err}
	}
	return resources, nil
}

// Catalogue returns the requests that the audit expects of a Karpenter version
// with every feature in use, for a cluster "example" in us-west-2.
func Catalogue(version string) ([]Request, error) {
	parsed, err := karpenter.ParseVersion(version)
	if err != nil {
		return nil, fmt.Errorf("version %q: %w", version, err)
	}
	var requests []Request
	for _, r := range permissions.NewExampleScenario(parsed).Requests() {
		requests = append(requests, Request{r.Action, r.Resource, r.Context.Values})
	}
	return requests, nil
}
