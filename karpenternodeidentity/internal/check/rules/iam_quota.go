package rules

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

var iamQuota = installationRule{
	ID: "iam-quota", Severity: report.Error,
	Summary: "A controller or node role exceeds an IAM quota.",
	Description: "A managed policy is limited to 6,144 characters, and a role's inline policies to 10,240 in total; exceeding these fixed " +
		"quotas is an error. More than 20 managed policies, or a trust policy over 2,048 characters, is a warning, since an " +
		"account can raise those quotas. An unresolved value counts with its minimum length.",
	Run: func(pass *report.Pass, in *installation) {
		for _, node := range listRoles(in.Installation) {
			checkRoleQuotas(pass, in.WithAssignedPolicies(node.Role), node.Source, node.Metadata != nil)
		}
	},
}

func checkRoleQuotas(pass *report.Pass, role *model.Role, source model.Source, hasNodeIdentity bool) {
	terms, resources := source.Terms(), []string{role.LogicalID}
	inlineSize, isModified := 0, role.Origin == model.Planned
	for _, policy := range role.Inline {
		if !policy.Conditional {
			inlineSize += computeMinimumSize(policy)
		}
		isModified = isModified || policy.Complete
	}
	for _, policy := range role.Managed {
		isModified = isModified || policy.Complete
		if policy.Complete && computeMinimumSize(policy) > iam.MaxManagedPolicySize {
			pass.Report(report.Finding{
				Source: source, Related: policy.Source, Subject: newRoleSubject(role, policy.Name),
				Message: fmt.Sprintf("Managed policy %s has at least %d characters.", policy.Name, computeMinimumSize(policy)),
				Symptom: fmt.Sprintf(`%s with "Cannot exceed quota for PolicySize: %d".`, terms.DeploymentFails, iam.MaxManagedPolicySize),
				Fix:     terms.SplitPolicyFix,
			})
		}
	}
	if !isModified { // A deployed role is already within the account's quotas.
		return
	}
	if inlineSize > iam.MaxInlineSize {
		pass.Report(report.Finding{
			Source: source, Subject: newRoleSubject(role, "inline policies"), Resources: resources,
			Message: fmt.Sprintf("The inline policies of %s have at least %d characters.", role, inlineSize),
			Symptom: fmt.Sprintf(`%s with "Maximum policy size of %d bytes exceeded".`, terms.DeploymentFails, iam.MaxInlineSize),
			Fix:     "Move statements into managed policies.",
		})
	}
	if count := len(role.Managed); count > iam.DefaultMaxAttachedPolicies {
		fix := fmt.Sprintf("Attach fewer policies, or request a quota increase (to at most %d).", iam.MaxAttachedPolicies)
		if hasNodeIdentity {
			fix += " For a role that the KarpenterNodeIdentity creates, move statements to InlinePolicies."
		}
		pass.Report(report.Finding{
			Severity: chooseSeverity(count > iam.MaxAttachedPolicies), Source: source, Subject: newRoleSubject(role, "managed policies"), Resources: resources,
			Message: fmt.Sprintf("%s has %d managed policies.", role, count),
			Symptom: fmt.Sprintf(`%s with "Cannot exceed quota for PoliciesPerRole" at the default quota of %d.`, terms.DeploymentFails, iam.DefaultMaxAttachedPolicies),
			Fix:     fix,
		})
	}
	if role.Origin == model.Planned && role.Trust != nil && computeMinimumSize(role.Trust) > iam.DefaultMaxTrustPolicySize {
		pass.Report(report.Finding{
			Severity: report.Warning, Source: source, Related: role.Trust.Source, Subject: newRoleSubject(role, "trust policy"),
			Message: fmt.Sprintf("The trust policy of %s has at least %d characters.", role, computeMinimumSize(role.Trust)),
			Symptom: fmt.Sprintf(`%s with "Cannot exceed quota for ACLSizePerRole" at the default quota of %d.`, terms.DeploymentFails, iam.DefaultMaxTrustPolicySize),
			Fix:     "Shorten the trust policy, or request a quota increase.",
		})
	}
}

var minimumSymbolLengths = map[string]int{
	partition.UnknownEnv.Partition: len("aws"), partition.UnknownEnv.Region: len("us-east-1"),
	partition.UnknownEnv.Account: 12, partition.UnknownEnv.URLSuffix: len("c2s.ic.gov"),
}

// computeMinimumSize returns a lower bound on the size of policy once it is deployed.
func computeMinimumSize(policy *model.Policy) int {
	return iam.MeasurePolicySize(symbolic.Replace(document.EncodeJSON(policy.Body), func(symbol string) string {
		if symbolic.IsGenerated(symbol) {
			return strings.Repeat("x", 12) // The random suffix of a generated name.
		}
		return strings.Repeat("x", minimumSymbolLengths[symbol])
	}))
}
