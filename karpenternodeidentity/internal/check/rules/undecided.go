package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var undecided = installationRule{
	ID: "undecided", Severity: report.Info,
	Summary: "The input is insufficient to decide whether a request is allowed.",
	Description: "The cause is an imported role, an unreadable managed policy, a condition key that AWS sets at request time, or a " +
		"value known only at deployment. Each finding names the input that would decide it, or states that there is none. The command reports " +
		"these findings; synth does not.",
	Run: checkUndecidedRequests,
}

func checkUndecidedRequests(pass *report.Pass, in *installation) {
	groups := undecidedGroups{byKey: map[undecidedKey]*undecidedGroup{}}
	for _, decision := range in.Decisions.Controller {
		if decision.Outcome == iam.Unknown && in.HasKnownRole() {
			groups.addDecision(in, in.Source, in.Role, decision)
		}
	}
	for _, task := range in.Decisions.NodeTasks {
		for _, decision := range task.Undecided {
			groups.addDecision(in, task.Node.Source, task.Node.Role, decision)
		}
	}
	for _, group := range groups.ordered {
		pass.Report(report.Finding{
			Source: group.source, Subject: newRoleSubject(group.role, textfmt.FormatFullList(textfmt.Deduplicate(group.actions))),
			Resources: append(in.listPolicyIDs(group.reason), group.role.LogicalID), Variant: fmt.Sprint(group.cause),
			Message: fmt.Sprintf("Cannot determine whether %s is allowed %s: %s.",
				group.role, textfmt.FormatList(group.actions), formatUndecidedReason(group.reason, group.source.Terms())),
			Fix: group.fix,
		})
	}
	if len(in.Nodes) == 0 && len(in.Classes) == 0 && in.HasKnownRole() && !in.AutoMode {
		pass.Report(report.Finding{
			Source: in.Source, Message: "The input contains no node role, so none was checked.",
			Fix: "Specify it with --node-role, or add the node classes.",
		})
	}
}

// An undecidedCause is the comparable form of an [iam.Reason].
type undecidedCause struct {
	policy, statement, condition string
	isResourcePolicy             bool
}

// An undecidedKey is equal for the requests of one finding. Requests that need different inputs are reported separately.
type undecidedKey struct {
	source model.Source
	role   *model.Role
	cause  undecidedCause
	fix    string
}

type undecidedGroup struct {
	undecidedKey
	reason  iam.Reason
	actions []string
}

type undecidedGroups struct {
	ordered []*undecidedGroup
	byKey   map[undecidedKey]*undecidedGroup
}

// addDecision adds the action of decision, a request by role, to the group of each of its reasons.
func (g *undecidedGroups) addDecision(in *installation, source model.Source, role *model.Role, decision authz.Decision) {
	terms := source.Terms()
	for _, reason := range decision.Reasons {
		key := undecidedKey{source: source, role: role, cause: undecidedCause{policy: reason.Policy}}
		switch {
		case reason.Unreadable && reason.Layer == iam.Resource:
			key.cause.isResourcePolicy = true
			key.fix = terms.AddDefinition + ", or ask its owner whether it allows this role or its account."
		case reason.Unreadable && !reason.IsPartial && (reason.Layer == iam.Boundary || in.Model.IsMissingFromSnapshot(role)):
			continue // boundary-unreadable and role-missing report these.
		case reason.Unreadable && reason.Policy == "" && len(role.ExternalGrants) > 0:
			continue // The user chose an immutable imported role.
		case reason.Unreadable && reason.Policy == "":
			key.fix = "Add the output of `aws iam get-account-authorization-details`."
		case reason.Unreadable:
			key.fix = terms.MissingPolicyFix
		default:
			key.cause.statement, key.fix = reason.Statement.Label, suggestInput(in, decision, reason, terms)
			if reason.Condition != nil {
				key.cause.condition = reason.Condition.String()
			}
		}
		if g.byKey[key] == nil {
			g.byKey[key] = &undecidedGroup{undecidedKey: key, reason: reason}
			g.ordered = append(g.ordered, g.byKey[key])
		}
		g.byKey[key].actions = append(g.byKey[key].actions, decision.Action)
	}
}

func formatUndecidedReason(reason iam.Reason, terms *model.Terms) string {
	switch {
	case reason.Unreadable && reason.Layer == iam.Resource:
		return "the key policy or queue policy must also allow it, and that of " + reason.Policy + " cannot be read"
	case reason.Unreadable && reason.Policy == "":
		return "the role is " + terms.Imported + ", so its other policies, trust policy and permissions boundary are not in the input"
	case reason.Unreadable:
		return "policy " + reason.Policy + " cannot be read"
	case reason.Condition != nil:
		return fmt.Sprintf("statement %s of %s depends on %s", reason.Statement.Label, reason.Policy, reason.Condition)
	}
	return fmt.Sprintf("whether statement %s of %s applies is known only %s or at launch", reason.Statement.Label, reason.Policy, terms.AtDeployment)
}
