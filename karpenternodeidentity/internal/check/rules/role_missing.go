package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var roleMissing = installationRule{
	ID: "role-missing", Severity: report.Warning,
	Summary:     "A controller or node role is in neither a template nor the account snapshot.",
	Description: "Its name is probably mistyped. It is a warning, because the snapshot may be older than the role.",
	Run:         checkRolesExist,
}

func checkRolesExist(pass *report.Pass, in *installation) {
	for _, node := range listRoles(in.Installation) {
		if in.Model.IsMissingFromSnapshot(node.Role) {
			pass.Report(report.Finding{
				Source: node.Source, Subject: newRoleSubject(node.Role, ""),
				Message: fmt.Sprintf("%s is not in the account snapshot, so it probably does not exist.", node.Role),
				Symptom: "The pods or instances that use it get no credentials.",
				Fix:     "Correct the name, create the role, or export a new snapshot.",
			})
		}
	}
}
