package rules

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

var imageUnavailable = installationRule{
	ID: "image-unavailable", Severity: report.Error,
	Summary: "A node class's AMI alias names an image that AWS does not publish.",
	Description: "There is no AL2 image from Kubernetes 1.33, no Windows Server 2025 before 1.35, and no AMI release that predates " +
		"its Kubernetes version. Whether a well-formed release, or an AMI that is selected by id, name or tag, exists cannot be checked offline.",
	Run: checkAMIAliases,
}

func checkAMIAliases(pass *report.Pass, in *installation) {
	if in.AutoMode {
		return
	}
	for _, class := range in.Classes {
		family, isKnown := class.Spec.ImageFamily()
		if !isKnown || symbolic.ContainsSymbol(class.Spec.Aliases()[0]) {
			continue
		}
		alias := class.Spec.Aliases()[0]
		if finding := findAliasProblem(pass, alias, family, in.kubernetesVersion()); finding != nil {
			finding.Variant = in.kubernetesVersion()
			finding.Message = fmt.Sprintf("has the alias %s, but %s", alias, finding.Message)
			finding.Symptom = `No node launches from it, and the controller logs "failed to discover any AMIs for alias", or that the alias is not supported.`
			reportSpecField(pass, class.Object, *finding, "amiSelectorTerms", 0, "alias")
		}
	}
}

// findAliasProblem returns a finding whose message follows "but", or nil. The Kubernetes version may be empty.
func findAliasProblem(pass *report.Pass, alias string, family launch.ImageFamily, kubernetes string) *report.Finding {
	name, release, _ := strings.Cut(alias, "@")
	minor := karpenter.ParseKubernetesMinor(kubernetes)
	releaseFix := fmt.Sprintf(`Use "%s@latest", or a release that exists for the cluster's Kubernetes version.`, name)
	switch {
	case strings.Contains(release, "@"):
		return &report.Finding{
			Fix: releaseFix, Message: `an alias must contain exactly one "@". The controller exits when it reads this one, so no node class launches a node.`,
		}
	case name == "al2" && minor >= launch.FirstWithoutAL2:
		return &report.Finding{
			Fix:     `Use "al2023@latest", and check that spec.userData works with nodeadm.`,
			Message: fmt.Sprintf("EKS publishes no AL2 image from Kubernetes 1.%d, and the cluster runs %s.", launch.FirstWithoutAL2, kubernetes),
		}
	case name == "windows2025" && minor > 0 && minor < launch.FirstWithWindows2025:
		return &report.Finding{
			Severity: report.Warning, Fix: `Use "windows2022@latest".`,
			Message: fmt.Sprintf("EKS publishes Windows Server 2025 from Kubernetes 1.%d, and the cluster runs %s.", launch.FirstWithWindows2025, kubernetes),
		}
	case name == "al2" && minor == 0:
		pass.Skipf("Whether an AMI exists for %s, which is published up to Kubernetes 1.%d: add the cluster.", alias, launch.FirstWithoutAL2-1)
	}
	switch {
	case release == "latest" || release == "" || family.Release == nil || strings.Contains(release, "{{"):
	case !family.Release.MatchString(release):
		return &report.Finding{Severity: report.Warning, Fix: releaseFix, Message: fmt.Sprintf("the releases of %s have the format %s.", name, family.Example)}
	case name != "bottlerocket" && release < launch.KubernetesReleaseDates[minor]:
		return &report.Finding{Severity: report.Warning, Fix: releaseFix, Message: fmt.Sprintf("that release is older than the cluster's Kubernetes %s.", kubernetes)}
	}
	return nil
}
