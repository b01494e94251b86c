package schema

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

var nodeOverlay = defineKind("NodeOverlay", annotation{
	object: []rule[document.Object]{forbidCombination("price", "priceAdjustment")},
	fields: annotations{
		"requirements":    annotateRequirements(checkOverlayKey, checkValuesMatchOperator, requireNotInValues),
		"price":           {format: `an hourly price, such as "0.25"`},
		"priceAdjustment": {format: `an amount or a percentage with its sign, such as "-0.01" or "+10%"`},
		"capacity":        {key: checkExtendedResource, format: quantityFormat},
	},
})

// poolOnlyLabels are the awsLabels that the NodeOverlay CRD does not allow in any release.
var poolOnlyLabels = []string{
	"capacity-reservation-id", "capacity-reservation-type", "capacity-reservation-interruptible", "instance-tenancy",
	"placement-group-id", "placement-group-partition",
}

func checkOverlayKey(p position, key string) {
	switch name, inDomain := strings.CutPrefix(key, awsDomain+"/"); {
	case key == "karpenter.sh/nodepool":
	case inDomain && slices.Contains(poolOnlyLabels, name):
		p.addUnknownName("is "+formatValue(key)+", which only a NodePool may use", "select by another label")
	default:
		checkRequirementKey(p, key)
	}
}

func requireNotInValues(p position, requirement document.Object) {
	if values, known := asResolvedList(requirement["values"]); known && len(values) == 0 && requirement["operator"] == "NotIn" {
		p.field("values").addError("is empty, but the operator is NotIn", "add at least one value")
	}
}

func checkExtendedResource(p position, name string) {
	if slices.Contains([]string{"cpu", "memory", "ephemeral-storage", "pods"}, name) {
		p.addError("is a resource that a NodeOverlay may not change", "use only extended resources")
	}
}
