package schema

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
)

// VolumeRulesSince is the first minor release whose CRD accepts a CEL expression or up to 64Ti as volumeSize, and requires iops.
const VolumeRulesSince = 16

var (
	volumeSize = compileLazily(`^([1-9]\d*)(Gi|G|Ti|T)$`)
	// expressionVariable is all that the CRD requires of an expression.
	expressionVariable = compileLazily(`instance_type|vcpus|memory_mib|default_enis|ips_per_eni|max_pods`)
)

var volumeAnnotation = annotation{
	object: []rule[document.Object]{
		requireOneOf(names{"volumeSize": 0, "snapshotID": 0}), requireDependency("volumeInitializationRate", "snapshotID"),
		applySince(VolumeRulesSince, requireIOPS),
	},
	fields: annotations{"volumeSize": {stringRules: []rule[string]{checkSizeOrExpression}}},
}

// FindVolumeExpressions returns the path of each volumeSize in a class that the release evaluates as a CEL expression.
func FindVolumeExpressions(spec launch.NodeClassSpec, version karpenter.Version) []string {
	var paths []string
	for i, mapping := range document.GetList(spec["blockDeviceMappings"]) {
		size, _ := asResolvedString(document.Get(mapping, "ebs", "volumeSize"))
		if version.Minor >= VolumeRulesSince && expressionVariable().MatchString(size) {
			paths = append(paths, fmt.Sprintf("blockDeviceMappings[%d].ebs.volumeSize", i))
		}
	}
	return paths
}

func checkSizeOrExpression(p position, size string) {
	switch {
	case expressionVariable().MatchString(size):
		p.checkRelease(VolumeRulesSince, "is the expression "+formatValue(size)+", which ")
	case p.minor >= VolumeRulesSince:
		checkVolumeSize(p, size, map[string]int{"Gi": 65536, "G": 70368, "Ti": 64, "T": 70})
	default:
		checkLegacyVolumeSize(p, size)
	}
}

// checkLegacyVolumeSize mirrors the pattern of the CRDs before [VolumeRulesSince], including the sizes that it omits.
func checkLegacyVolumeSize(p position, size string) {
	if size == "T" || size == "Ti" { // The pattern matches these.
		return
	}
	number, unit := checkVolumeSize(p, size, map[string]int{"Gi": 59000, "G": 64000, "Ti": 58, "T": 64})
	if unit == "Ti" && number > 10 && number < 50 && number%10 >= 8 {
		p.addError("is "+formatValue(size)+", which the CRD's pattern for volumeSize does not match", fmt.Sprintf(`use "%dGi"`, number*1024))
	}
}

// checkVolumeSize returns the parts of a valid size. It reports an invalid one, and returns zero values.
func checkVolumeSize(p position, size string, maximumByUnit map[string]int) (number int, unit string) {
	parts := volumeSize().FindStringSubmatch(size)
	if parts == nil {
		p.addError("is "+formatValue(size), `use an integer with Gi, G, Ti or T, such as "100Gi"`)
		return 0, ""
	}
	number, err := strconv.Atoi(parts[1])
	if unit = parts[2]; err != nil || number > maximumByUnit[unit] {
		p.addError("is "+formatValue(size), fmt.Sprintf("use at most %d%s", maximumByUnit[unit], unit))
		return 0, ""
	}
	return number, unit
}

func requireIOPS(p position, ebs document.Object) {
	if volumeType := document.GetString(ebs, "volumeType"); slices.Contains([]string{"io1", "io2", "io2a"}, volumeType) && ebs["iops"] == nil {
		p.field("iops").addError("is missing, but the volumeType "+volumeType+" requires it", "add it, or use gp3")
	}
}

func checkSingleRootVolume(p position, mappings []any) {
	seen := false
	for i, mapping := range mappings {
		if document.Get(mapping, "rootVolume") == true {
			if seen {
				p.item(i).field("rootVolume").addError("is true for a second volume", "set it on only one")
			}
			seen = true
		}
	}
}
