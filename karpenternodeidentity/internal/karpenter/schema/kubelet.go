package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// anyKubeletSettingSince is the first minor release whose CRD does not validate spec.kubelet and accepts any setting.
const anyKubeletSettingSince = 15

var (
	checkEvictionSignal = requireEnumKey(
		"memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree", "pid.available")
	thresholdsAnnotation = annotation{key: checkEvictionSignal, format: `a percentage or a quantity, such as "5%" or "500Mi"`}
	reservedAnnotation   = annotation{
		key:    requireEnumKey("cpu", "memory", "ephemeral-storage", "pid"),
		format: quantityFormat, stringRules: []rule[string]{requireNonNegative},
	}
	kubeletAnnotation = annotation{
		wrap: allowOtherKubeletSettings,
		object: []rule[document.Object]{
			requireSameSignals("evictionSoft", "evictionSoftGracePeriod"), requireSameSignals("evictionSoftGracePeriod", "evictionSoft"),
			checkImageGCThresholds,
		},
		fields: annotations{
			"kubeReserved": reservedAnnotation, "systemReserved": reservedAnnotation,
			"evictionHard": thresholdsAnnotation, "evictionSoft": thresholdsAnnotation, "evictionSoftGracePeriod": {key: checkEvictionSignal},
		},
	}
)

// allowOtherKubeletSettings extends the schema of the settings that every release supports. From [anyKubeletSettingSince], it accepts
// any setting.
func allowOtherKubeletSettings(strict *valueSchema) *valueSchema {
	permissive := newTypedSchema("an object", func(p position, settings document.Object) { warnAboutTypos(p, settings, strict.fields) })
	return &valueSchema{fields: strict.fields, check: func(p position, value any) {
		if p.minor >= anyKubeletSettingSince {
			permissive.check(p, value)
			return
		}
		settings, isObject := value.(document.Object)
		if !isObject {
			strict.check(p, value)
			return
		}
		// A name that is neither a setting in Karpenter's CRD nor a typo of one may be another kubelet setting.
		supported := document.Object{}
		for _, name := range filterSetKeys(settings, document.SortedKeys(settings)...) {
			if isUnresolved(name) || findSimilarSetting(name, strict.fields) != "" {
				supported[name] = settings[name]
			} else {
				p.field(name).checkRelease(anyKubeletSettingSince, "is not among the settings that every release supports, so it ")
			}
		}
		strict.check(p, supported)
	}}
}

// findSimilarSetting returns the known setting within an edit distance of 2 from name, or "". No other kubelet setting is that
// similar.
func findSimilarSetting(name string, known fields) string {
	suggestion := textfmt.FindNearest(name, document.SortedKeys(known))
	if suggestion == "" || levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(suggestion)) > 2 {
		return ""
	}
	return suggestion
}

func warnAboutTypos(p position, settings document.Object, known fields) {
	for _, name := range filterSetKeys(settings, document.SortedKeys(settings)...) {
		if suggestion := findSimilarSetting(name, known); suggestion != "" && suggestion != name {
			p.field(name).addWarning("looks like a typo, which would prevent the EC2NodeClass from becoming Ready", "use "+suggestion)
		}
	}
}

func requireNonNegative(p position, amount string) {
	if strings.HasPrefix(amount, "-") {
		p.addError("is "+formatValue(amount), "use a quantity that is not negative")
	}
}

// requireSameSignals requires the map in the field other to have every key of the map in the field source.
func requireSameSignals(source, other string) rule[document.Object] {
	return func(p position, settings document.Object) {
		signals, others := document.GetObject(settings, source), document.GetObject(settings, other)
		if isUnresolved(settings[other]) || slices.ContainsFunc(document.SortedKeys(others), func(key string) bool { return isUnresolved(key) }) {
			return
		}
		for _, signal := range filterSetKeys(signals, document.SortedKeys(signals)...) {
			if others[signal] == nil && !isUnresolved(signal) {
				p.field(other).key(signal).addMissing("is missing, but "+source+" has that signal", "set it in both, or in neither")
			}
		}
	}
}

func checkImageGCThresholds(p position, settings document.Object) {
	high, highKnown := asResolvedNumber(settings["imageGCHighThresholdPercent"])
	low, lowKnown := asResolvedNumber(settings["imageGCLowThresholdPercent"])
	if highKnown && lowKnown && high <= low {
		p.field("imageGCHighThresholdPercent").addError(fmt.Sprint("is ", high),
			fmt.Sprint("use a value above imageGCLowThresholdPercent, which is ", low))
	}
}
