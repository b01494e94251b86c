package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var passAnyRole = installationRule{
	ID: "pass-any-role", Severity: report.Warning,
	Summary:     "The controller may pass any role.",
	Description: "Anyone who can create a node class can then launch an instance with the account's most privileged role that trusts EC2.",
	Run:         checkPassAnyRole,
}

func checkPassAnyRole(pass *report.Pass, in *installation) {
	if in.AutoMode {
		return
	}
	for _, reason := range in.Decisions.PassRoleScope.AnyRoleReasons {
		pass.Report(report.Finding{
			Source: in.Source, Action: model.PassRole, Principal: in.Role.Label(), Reason: reason,
			Message: fmt.Sprintf("%s is allowed iam:PassRole on any role, by statement %s of %s.", in.Role, reason.Statement.Label, reason.Policy),
			Symptom: "Anyone who can create a node class can launch an instance with any role that trusts EC2.",
			Fix:     "Limit the statement's Resource to the node roles.",
		})
	}
}
