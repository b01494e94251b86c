package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// A denial is a group of denied requests with one cause.
type denial struct {
	// Decision and reason are those of the first request with the highest severity.
	authz.Decision
	reason iam.Reason

	// actions, resources and purposes are those of the requests with the highest severity.
	actions, resources, purposes []string
	// requests contains every request of the group.
	requests []permissions.Request
	// afterNarrowing is the denial that would remain if the Deny statement covered only resources that have its condition key.
	afterNarrowing *denial
}

// A denialKey is equal for the requests of one [denial].
type denialKey struct {
	group, policy string
	layer         iam.Layer
	deny          *iam.Statement
	isNonBlocking bool
	// class or pool is set if a change to that object alone avoids the denial.
	class *model.NodeClass
	pool  *model.NodePool
}

func newDenialKey(group string, decision authz.Decision, reason iam.Reason) denialKey {
	key := denialKey{group: group, layer: reason.Layer}
	switch {
	case reason.IsExplicitDeny():
		key.deny = reason.Statement
	case reason.Layer == iam.Identity: // A wrong condition on tagging after launch does not block the launch.
		key.isNonBlocking = !decision.Blocks && reason.Condition != nil
	default:
		key.policy = reason.Policy
	}
	if cause := findRootCause(decision, reason); len(cause.classFields) > 0 {
		key.class = decision.Class
	} else if cause.poolLabel != "" {
		key.pool = decision.Pool
	}
	return key
}

// groupDenials groups the denied requests by cause and by the result of groupBy. It omits those for which that is "".
func groupDenials(decisions []authz.Decision, groupBy func(authz.Decision, iam.Reason) string) []*denial {
	var denials []*denial
	byKey := map[denialKey]*denial{}
	for _, decision := range decisions {
		if decision.Outcome != iam.Denied {
			continue
		}
		for _, reason := range decision.Reasons {
			group := groupBy(decision, reason)
			if group == "" {
				continue
			}
			key := newDenialKey(group, decision, reason)
			if byKey[key] == nil {
				byKey[key] = &denial{Decision: decision, reason: reason}
				denials = append(denials, byKey[key])
			}
			byKey[key].addRequest(decision, reason)
		}
	}
	return denials
}

// groupDenialsByResource groups the controller's denied requests that satisfy include by cause and resource.
func groupDenialsByResource(in *installation, include func(authz.Decision) bool) []*denial {
	return groupDenials(in.Decisions.Controller, func(decision authz.Decision, _ iam.Reason) string {
		if !include(decision) {
			return ""
		}
		return decision.Resource
	})
}

func (d *denial) addRequest(decision authz.Decision, reason iam.Reason) {
	d.requests = append(d.requests, decision.Request)
	switch order := cmp.Or(chooseDenialSeverity(decision).Compare(d.severity()), cmp.Compare(decision.Need, d.Need)); {
	case order > 0:
		*d = denial{Decision: decision, reason: reason, requests: d.requests}
	case order < 0:
		return
	}
	d.actions = append(d.actions, decision.Action)
	d.resources = append(d.resources, decision.Resource)
	d.purposes = append(d.purposes, string(decision.Purpose))
}

// allActions returns the distinct actions, starting with those of the highest severity.
// A message lists them all, so that users can search for any of them.
func (d *denial) allActions() []string {
	actions := slices.Clone(d.actions)
	for _, request := range d.requests {
		actions = append(actions, request.Action)
	}
	return textfmt.Deduplicate(actions)
}

// classSource returns the source of the node class that causes the request, or the zero value.
func (d *denial) classSource() model.Source {
	if d.Class == nil {
		return model.Source{}
	}
	return d.Class.Source
}

func (d *denial) severity() report.Severity { return chooseDenialSeverity(d.Decision) }

func chooseDenialSeverity(decision authz.Decision) report.Severity {
	return chooseSeverity(decision.Blocks && decision.Need == authz.Required)
}

// formatReason names the policy layer that denies the request, and the closest statement.
func (d *denial) formatReason() string {
	context := d.Context
	if d.TypeDenial != nil { // The context has only a sample of the instance types.
		context = context.WithUnknownKeys(permissions.InstanceTypeKey)
	}
	return DescribeDenial(d.reason, context)
}

var layerLabels = map[iam.Layer]string{
	iam.Identity: "policy", iam.Boundary: "permissions boundary", iam.SCP: "SCP", iam.Resource: "resource policy",
}

// DescribeDenial explains why reason denies a request with context. The result starts in lower case.
func DescribeDenial(reason iam.Reason, context iam.Context) string {
	policy := layerLabels[reason.Layer] + " " + reason.Policy
	var summary string
	switch {
	case reason.IsExplicitDeny():
		var conditions strings.Builder
		for _, condition := range reason.Statement.Conditions {
			fmt.Fprintf(&conditions, " Its condition is %s%s.", condition, formatRequestValue(condition.Key, context))
		}
		return fmt.Sprintf("an explicit Deny matches, in statement %s of %s.%s", reason.Statement.Label, policy, &conditions)
	case reason.Layer == iam.Resource && reason.Condition == nil:
		return "the key policy allows neither the role nor its account."
	case reason.Layer == iam.Identity:
		summary = "no policy of the role allows it."
	default:
		summary = policy + " does not allow it."
	}
	if reason.Statement == nil {
		return summary
	}
	mismatch := formatResources(reason.Statement.Resources)
	if reason.Condition != nil {
		mismatch = fmt.Sprintf("requires %s%s", reason.Condition, formatRequestValue(reason.Condition.Key, context))
	}
	return fmt.Sprintf("%s The closest match is statement %s of %s, which %s.", summary, reason.Statement.Label, reason.Policy, mismatch)
}

func formatResources(resources iam.Patterns) string {
	if resources.Not {
		return "excludes " + textfmt.FormatList(resources.Values)
	}
	return "covers only " + textfmt.FormatList(shortenARNs(resources.Values))
}

// formatRequestValue returns a final clause with the value of key in context, or "" if it is unknown.
func formatRequestValue(key string, context iam.Context) string {
	switch values, present := context.Lookup(key); present {
	case symbolic.Yes:
		return fmt.Sprintf(`; the request has "%s"`, strings.Join(values, `", "`))
	case symbolic.No:
		return "; the request has no such key"
	default:
		return ""
	}
}

// shortenARNs removes duplicates and, if more than two ARNs remain, reduces each to its resource part.
func shortenARNs(arns []string) []string {
	arns = textfmt.Deduplicate(arns)
	if len(arns) <= 2 {
		return arns
	}
	for i, arn := range arns {
		if parsed, ok := iam.ParseARN(arn); ok {
			arns[i] = parsed.Resource
		}
	}
	return arns
}

// hasQueueMismatch reports whether the controller's policies allow a different queue than the Helm values name.
func (in *installation) hasQueueMismatch() bool {
	return in.Release != nil && len(in.FindReadableQueues()) > 0 && slices.ContainsFunc(in.Decisions.Controller, func(d authz.Decision) bool {
		if d.Purpose != permissions.Queue || d.Action != "sqs:ReceiveMessage" || d.Outcome != iam.Denied {
			return false
		}
		reason := d.Reasons[0]
		return reason.Layer == iam.Identity && !reason.IsExplicitDeny() && reason.Condition == nil
	})
}
