package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var passToAnyService = installationRule{
	ID: "pass-to-any-service", Severity: report.Warning,
	Summary:     "The controller may pass a role to any service.",
	Description: "Karpenter passes roles to EC2 only, which the condition key `iam:PassedToService` can enforce.",
	Run:         checkPassToAnyService,
}

func checkPassToAnyService(pass *report.Pass, in *installation) {
	if in.AutoMode {
		return
	}
	for _, reason := range in.Decisions.PassRoleScope.AnyServiceReasons {
		pass.Report(report.Finding{
			Source: in.Source, Action: model.PassRole, Principal: in.Role.Label(), Reason: reason,
			Message: fmt.Sprintf("%s is allowed iam:PassRole to any service, by statement %s of %s. Karpenter needs it for EC2 only.",
				in.Role, reason.Statement.Label, reason.Policy),
			Fix: "Add the condition StringEquals iam:PassedToService = ec2.amazonaws.com (in China also ec2.amazonaws.com.cn).",
		})
	}
}
