package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var kubernetesVersion = installationRule{
	ID: "kubernetes-version", Severity: report.Warning,
	Summary: "The Karpenter version does not support the cluster's Kubernetes version.",
	Description: "Follows Karpenter's compatibility matrix. It is a warning, because some releases only log the mismatch; " +
		"others exit at start-up.",
	Run: checkKubernetesVersion,
}

func checkKubernetesVersion(pass *report.Pass, in *installation) {
	if in.Version == nil {
		return
	}
	kubernetes := in.kubernetesVersion()
	finding := report.Finding{
		Source: in.Source, Subject: newSettingSubject("version"), Variant: in.Version.String() + " " + kubernetes,
		Symptom: `The controller logs "karpenter is not compatible with kubernetes version", and may exit.`,
	}
	upgradeFix, downgradeFix := "Upgrade Karpenter to %s or later.", "Upgrade the cluster to %s first, or use Karpenter %s."
	if in.Metadata != nil {
		upgradeFix = "Set KarpenterVersion to %s or later."
		downgradeFix = "Upgrade the cluster to %s first, or set KarpenterVersion to a patch of %s."
	}
	if minimumKarpenter, isTooOld := in.Version.TooOldFor(kubernetes); isTooOld {
		finding.Message = fmt.Sprintf("Karpenter %s is too old for the cluster's Kubernetes %s.", in.Version, kubernetes)
		finding.Fix = fmt.Sprintf(upgradeFix, minimumKarpenter)
		pass.Report(finding)
	}
	if minimumKubernetes, maximumKarpenter, isTooNew := in.Version.TooNewFor(kubernetes); isTooNew {
		finding.Message = fmt.Sprintf("Karpenter %s requires Kubernetes %s or later, but the cluster runs %s.", in.Version, minimumKubernetes, kubernetes)
		finding.Fix = fmt.Sprintf(downgradeFix, minimumKubernetes, maximumKarpenter)
		pass.Report(finding)
	}
}
