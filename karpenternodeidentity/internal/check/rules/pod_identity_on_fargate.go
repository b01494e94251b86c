package rules

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

var podIdentityOnFargate = installationRule{
	ID: "pod-identity-on-fargate", Severity: report.Error,
	Summary: "The controller uses Pod Identity, but runs on Fargate.",
	Description: "Fargate has no Pod Identity agent. The controller runs there when a profile's selector matches its namespace and " +
		"pod labels, or when its Helm values select Fargate nodes. It is a warning when only the role's trust policy " +
		"indicates Pod Identity.",
	Run: checkPodIdentityOnFargate,
}

func checkPodIdentityOnFargate(pass *report.Pass, in *installation) {
	severity, namespace := report.Error, ""
	switch binding := in.findPodIdentityBinding(); {
	case in.IsPassRoleOnly():
		return
	case binding != nil:
		namespace = binding.Namespace
	case len(in.ControllerBindings) == 0 && in.Metadata == nil && in.Release != nil && trustsOnlyPodIdentity(in):
		severity, namespace = report.Warning, in.Release.Namespace
	default:
		return
	}
	reportCause := func(cause string, related model.Source) {
		pass.Report(report.Finding{
			Severity: severity, Source: in.Source, Related: related,
			Message: cause + ", and Pod Identity does not work on Fargate.", Symptom: noCredentialsSymptom,
			Fix: "Bind the role with IRSA (Credentials: CredentialsIRSA), or run the controller in a namespace that no Fargate profile selects.",
		})
	}
	pods := karpenter.Pods{Namespace: namespace}
	if in.Release != nil {
		pods.Release, pods.Values = symbolic.KeepLiteral(in.Release.Name), in.Release.Values
	}
	selectsPods := func(profile *model.FargateProfile) bool { return pods.SelectedBy(profile.Selectors) }
	profiles := in.Model.FindFargateProfiles(in.HostClusterName, in.Source, selectsPods)
	for _, profile := range profiles {
		reportCause(fmt.Sprintf("Fargate profile %s selects the controller's pods in %s", profile.Address(), namespace), profile.Source)
	}
	if key := pods.FindFargateConstraint(); key != "" && len(profiles) == 0 {
		reportCause(fmt.Sprintf("The controller's %s selects Fargate nodes", key), in.Release.LocateValue(key))
	}
}

func trustsOnlyPodIdentity(in *installation) bool {
	trust := in.Role.Trust
	if trust == nil || trust.Unreadable || !in.Decisions.Trust.AllowsPodAssumeRole {
		return false
	}
	isOtherPrincipal := func(principal string) bool { return principal != "Service:"+authz.PodIdentityService }
	return !slices.ContainsFunc(trust.Statements, func(s iam.Statement) bool {
		return !s.Deny && slices.ContainsFunc(s.Principals.Values, isOtherPrincipal)
	})
}
