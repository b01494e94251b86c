package rules

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

// A policyIndex contains the user-written policies that apply to an installation's roles.
type policyIndex struct {
	byStatement map[*iam.Statement]*model.Policy
	// guardrails are the permissions boundaries and SCPs.
	guardrails model.Policies
}

// addRelatedPolicies adds the controller role and the policy of each finding's Reason to its Resources. If Related
// is unset, it becomes the statement in Reason or, for a boundary or an SCP with no close statement, the policy.
func addRelatedPolicies(findings []report.Finding, in *installation) {
	for i := range findings {
		finding := &findings[i]
		finding.Resources = append(finding.Resources, in.Role.LogicalID)
		finding.Resources = append(finding.Resources, in.listPolicyIDs(finding.Reason)...)
		if finding.Related.File == "" {
			finding.Related = in.locateReason(finding.Reason)
		}
	}
}

// locateReason returns the source of the statement or guardrail policy in reason, or the zero value.
func (in *installation) locateReason(reason iam.Reason) model.Source {
	if reason.Statement == nil && reason.Policy == "" {
		return model.Source{}
	}
	if in.policyIndex == nil {
		in.policyIndex = newPolicyIndex(in)
	}
	if policy := in.policyIndex.byStatement[reason.Statement]; policy != nil {
		return policy.LocateStatement(reason)
	}
	for _, policy := range in.policyIndex.guardrails {
		if policy.Name == reason.Policy {
			return policy.Source
		}
	}
	return model.Source{}
}

// listPolicyIDs returns the logical IDs that reason.Policy may contain. A resource policy
// or an unreadable policy is not in the index, and its name is its logical ID.
func (in *installation) listPolicyIDs(reason iam.Reason) []string {
	return []string{in.locateReason(reason).LogicalID, reason.Policy}
}

func newPolicyIndex(in *installation) *policyIndex {
	index := &policyIndex{byStatement: map[*iam.Statement]*model.Policy{}, guardrails: slices.Clone(in.Model.SCPs)}
	var identityPolicies model.Policies
	for _, role := range in.Roles() {
		role = in.WithAssignedPolicies(role)
		identityPolicies = append(identityPolicies, role.Policies()...)
		if role.Boundary != nil && role.Boundary.Body != nil {
			index.guardrails = append(index.guardrails, role.Boundary)
		}
	}
	for _, policy := range slices.Concat(identityPolicies, index.guardrails) {
		for i := 0; i < len(policy.Statements) && policy.Body != nil; i++ {
			index.byStatement[&policy.Statements[i]] = policy
		}
	}
	return index
}
