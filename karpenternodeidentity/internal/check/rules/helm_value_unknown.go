package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var helmValueUnknown = installationRule{
	ID: "helm-value-unknown", Severity: report.Warning,
	Summary:     "A Helm value does not exist in the chart, so it has no effect.",
	Description: "Keys are compared with the chart of the Karpenter version. The keys of free-form maps, such as `affinity` and `podLabels`, are not checked.",
	Run: func(pass *report.Pass, in *installation) {
		if in.hasHelmValues() {
			checkHelmKeys(pass, in, in.Release.Values, nil)
		}
	},
}

// checkHelmKeys checks the keys of values, which is the map at parentKeys, recursively.
func checkHelmKeys(pass *report.Pass, in *installation, values any, parentKeys []string) {
	prefix := strings.Join(append(slices.Clip(parentKeys), ""), ".")
	knownKeys := karpenter.ListValueKeys(prefix)
	for _, key := range document.SortedKeys(document.GetObject(values)) {
		keys, path := append(slices.Clip(parentKeys), key), prefix+key
		finding := report.Finding{Symptom: "Helm ignores it silently.", Fix: "Remove it."}
		switch minors := karpenter.ChartValues()[path]; {
		case len(knownKeys) == 0, symbolic.ContainsSymbol(key), document.Get(values, key) == nil:
			continue
		case path == "settings.interruptionQueueName" && in.Release.QueueName() == "": // helm-mismatch reports this.
			continue
		case !slices.Contains(knownKeys, key):
			finding.Message = fmt.Sprintf("The chart has no value %s.", path)
			if suggestion := suggestHelmKey(key, prefix, knownKeys); suggestion != "" {
				finding.Fix = suggestion
			} else if in.Version != nil && in.Version.Newer {
				continue
			}
		case in.Version != nil && in.Version.Minor < minors.First:
			finding.Message = fmt.Sprintf("The chart of Karpenter %s has no value %s yet.", in.Version, path)
			finding.Fix = "Upgrade Karpenter, or remove the value."
		case in.Version != nil && in.Version.Minor > minors.Last:
			finding.Message = fmt.Sprintf("The chart of Karpenter %s no longer has the value %s.", in.Version, path)
		default:
			checkHelmKeys(pass, in, document.Get(values, key), keys)
			continue
		}
		finding.Subject, finding.Related = newSettingSubject(path), in.Release.LocateValue(keys...)
		reportOnRelease(pass, in.Release, finding)
	}
}

// suggestHelmKey returns a fix that names the sibling with the closest spelling, or else the only other path that ends in key, or "".
func suggestHelmKey(key, prefix string, siblings []string) string {
	if closest := textfmt.FindNearest(key, siblings); closest != "" {
		return fmt.Sprintf("Rename it to %s.", prefix+closest)
	}
	paths := slices.DeleteFunc(document.SortedKeys(karpenter.ChartValues()), func(path string) bool { return !strings.HasSuffix("."+path, "."+key) })
	if len(paths) == 1 {
		return fmt.Sprintf("Move it to %s.", paths[0])
	}
	return ""
}
