package rules

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

var nodeClassIdentity = installationRule{
	ID: "node-class-identity", Severity: report.Error,
	Summary: "A node class does not name a valid role or instance profile.",
	Description: "A node class requires exactly one of `spec.role` and `spec.instanceProfile`, as a name without an ARN prefix or a path. The role of a profile " +
		"that is not in the input is unknown: that is info, or a warning when an account snapshot lacks the profile.",
	Run: checkClassIdentities,
}

const invalidProfileSymptom = `Launches fail with "Invalid IAM Instance Profile name".`

func checkClassIdentities(pass *report.Pass, in *installation) {
	for _, class := range in.Classes {
		if finding := findIdentityProblem(in, class); finding != nil {
			finding.Source, finding.Subject = class.Source, newObjectSubject(class.Object, class.Field("role")+class.Field("instanceProfile"))
			finding.Message = formatObject(class.Object) + " " + finding.Message
			pass.Report(*finding)
		}
	}
}

// findIdentityProblem returns a finding whose message follows the name of class, or nil.
func findIdentityProblem(in *installation, class *model.NodeClass) *report.Finding {
	role, profile := class.Field("role"), class.Field("instanceProfile")
	rejectsRolePath := in.AutoMode || in.IsPassRoleOnly() || in.Version != nil && in.Version.NeedsBareRoleName()
	switch {
	case class.Spec == nil:
		return &report.Finding{
			Severity: report.Info, Message: fmt.Sprintf("has a spec that is known only %s.", class.Terms().AtDeployment),
			Fix: "Add the deployed manifest to the input.",
		}
	case (role == "") == (profile == ""):
		return &report.Finding{
			Message: "must have exactly one of spec.role and spec.instanceProfile.", Symptom: "The API server rejects it.", Fix: "Set one of them.",
		}
	case class.AutoMode && class.Name == launch.BuiltInClass && !class.Live:
		return &report.Finding{
			Severity: report.Warning, Message: "has the same name as the node class that EKS creates for its built-in node pools.",
			Symptom: "EKS may overwrite it.", Fix: "Rename the node class.",
		}
	case strings.ContainsAny(profile, "/: "):
		return newInvalidNameFinding(class, "instanceProfile", report.Error, invalidProfileSymptom)
	case strings.Contains(role, " "), strings.ContainsAny(role, "/:") && rejectsRolePath:
		return newInvalidNameFinding(class, "role", report.Error, `The controller logs "The specified value for roleName is invalid".`)
	case strings.ContainsAny(role, "/:"):
		return newInvalidNameFinding(class, "role", report.Warning, "The controller repeatedly replaces the role in its instance profile.")
	case class.Role != nil:
		return nil
	}
	return newUnknownRoleFinding(in.Model, class, profile)
}

func newInvalidNameFinding(class *model.NodeClass, field string, severity report.Severity, symptom string) *report.Finding {
	value := class.Field(field)
	return &report.Finding{
		Severity: severity, Related: class.Child("spec", field), Symptom: symptom,
		Message: fmt.Sprintf(`has spec.%s "%s", which must be a name without an ARN prefix, a path or spaces.`, field, value),
		Fix:     fmt.Sprintf("Set spec.%s to %s.", field, iam.BaseName(strings.TrimSpace(value))),
	}
}

// newUnknownRoleFinding returns a finding on why m has no role for the instance profile of class.
func newUnknownRoleFinding(m *model.Model, class *model.NodeClass, profileName string) *report.Finding {
	finding := &report.Finding{Related: class.Child("spec", "instanceProfile"), Message: "uses the instance profile " + profileName + ", "}
	switch {
	case class.Profile != nil:
		finding.Severity, finding.Symptom = report.Error, "Its nodes cannot join the cluster."
		finding.Message += "which contains no role."
		finding.Fix = "Add the node role to the instance profile."
	case len(m.Snapshots) > 0 && !symbolic.ContainsSymbol(profileName):
		finding.Severity, finding.Symptom = report.Warning, invalidProfileSymptom
		finding.Message += "which contains no role of the account snapshot."
		finding.Fix = "Create the instance profile, or correct its name."
	default:
		finding.Severity = report.Info
		finding.Message += "whose role is not in the input."
		finding.Fix = "Add an account snapshot, or specify the role with --node-role."
	}
	return finding
}
