package rules

import (
	"cmp"
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var userDataParameterDenied = installationRule{
	ID: "user-data-parameter-denied", Severity: report.Warning,
	Summary: "A node class's user data reads an SSM parameter that its node role cannot read.",
	Description: "It recognizes the AWS CLI, AWS Tools for PowerShell and `amazon-cloudwatch-agent-ctl`. A name that the script " +
		"computes is reported only if the role can read no parameter. A script that switches credentials is not checked.",
	Run: checkUserDataParameters,
}

func checkUserDataParameters(pass *report.Pass, in *installation) {
	if in.AutoMode {
		return
	}
	for _, d := range in.Decisions.ParameterReads {
		if d.Outcome != iam.Denied {
			continue
		}
		action := d.Request.Action
		resources := listRoleIDs(d.Node)
		for _, reason := range d.Reasons {
			resources = append(resources, in.listPolicyIDs(reason)...)
		}
		reportSpecField(pass, d.Class.Object, report.Finding{
			Action: action, Principal: d.Node.Role.Label(), Resources: resources, Variant: d.Name,
			Message: fmt.Sprintf("has userData that reads %s, but %s is denied %s on it.", cmp.Or(d.Name, "an SSM parameter"), d.Node.Role, action),
			Symptom: "The command fails with AccessDeniedException, and the node may not join the cluster.",
			Fix:     formatParameterFix(d),
		}, "userData")
	}
}

func formatParameterFix(d authz.ParameterDecision) string {
	action, rolePolicy := d.Request.Action, d.Class.Terms().RolePolicy
	for _, reason := range d.Reasons {
		switch {
		case reason.IsExplicitDeny():
			return fmt.Sprintf("Exempt the node role from statement %s of %s, or remove the command.", reason.Statement.Label, reason.Policy)
		case reason.Layer != iam.Identity:
			return fmt.Sprintf("Allow %s on that parameter both in %s and in %s of the node role.", action, reason.Policy, rolePolicy)
		}
	}
	fix := fmt.Sprintf("Allow %s on that parameter in %s of the node role.", action, rolePolicy)
	if d.Node.Metadata != nil && action != permissions.GetParametersByPath {
		fix += " Call the parameter's GrantRead with the node identity or, to allow every parameter, add " +
			permissions.SSMPolicy + " to ManagedPolicyNames."
	}
	return fix
}
