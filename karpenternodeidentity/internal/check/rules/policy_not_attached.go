package rules

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var policyNotAttached = installationRule{
	ID: "policy-not-attached", Severity: report.Warning,
	Summary: "The account has a Karpenter controller policy that is attached to no role.",
	Description: "Reported when the controller role is denied an action that the policy allows, or when the snapshot has no " +
		"controller role. An obsolete policy is not reported if the role has sufficient permissions without it.",
	Run: checkUnattachedPolicies,
}

func checkUnattachedPolicies(pass *report.Pass, in *installation) {
	var deniedActions []string
	for _, d := range in.Decisions.Controller {
		if d.Outcome == iam.Denied && d.Need == authz.Required && d.Reasons[0].Layer == iam.Identity && !d.Reasons[0].IsExplicitDeny() {
			deniedActions = append(deniedActions, d.Action)
		}
	}
	deniedActions = textfmt.Deduplicate(deniedActions)
	for _, policy := range in.DetachedPolicies {
		finding := report.Finding{Source: policy.Source, Subject: report.Subject{Kind: report.PolicySubject, Name: policy.Name}}
		switch missingActions := model.Filter(deniedActions, func(action string) bool { return policy.AllowsExplicitly(action) }); {
		case slices.Contains(in.AssignedPolicies, policy):
			finding.Message = fmt.Sprintf("Policy %s is a Karpenter controller policy, but is attached to no role in the account. "+
				"It was checked as if it were attached to the controller role.", policy.Name)
			finding.Fix = "Attach it to the controller role, or add the snapshot of the account that contains that role."
		case len(missingActions) > 0:
			finding.Principal = in.Role.Label()
			finding.Message = fmt.Sprintf("Policy %s allows %s, which %s lacks, but it is attached to no role in the account.",
				policy.Name, textfmt.FormatList(missingActions), in.Role)
			finding.Fix = fmt.Sprintf("Attach it with `aws iam attach-role-policy --role-name %s --policy-arn %s`.", in.Role.Name, policy.ARN)
		default:
			continue
		}
		pass.Report(finding)
	}
}
