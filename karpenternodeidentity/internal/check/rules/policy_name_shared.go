package rules

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var policyNameShared = installationRule{
	ID: "policy-name-shared", Severity: report.Warning,
	Summary: "Two inline policies of one role have the same name.",
	Description: "IAM stores one policy for each name, so the second overwrites the first or fails, and deleting either deletes both. " +
		"The audit evaluates both, as the order of deployment is unknown.",
	Run: checkInlinePolicyNames,
}

func checkInlinePolicyNames(pass *report.Pass, in *installation) {
	for _, role := range in.Roles() {
		byName := map[string]*model.Policy{}
		for _, policy := range role.Inline {
			if policy.Conditional {
				continue
			}
			name := strings.ToLower(policy.InlineName)
			if previous := byName[name]; previous != nil && previous != policy && name != "" && previous.Stack.MayShareStage(policy.Stack) {
				pass.Report(report.Finding{
					Source: policy.Source, Subject: newRoleSubject(role, name), Resources: []string{role.LogicalID, previous.LogicalID},
					Message: fmt.Sprintf("%s gets an inline policy named %s from both %s and %s.", role, policy.InlineName, previous.Address(), policy.Address()),
					Symptom: "One policy overwrites the other, or the deployment fails.",
					Fix:     "Change the PolicyName of the policy that is not deployed yet.",
				})
			}
			byName[name] = policy
		}
	}
}
