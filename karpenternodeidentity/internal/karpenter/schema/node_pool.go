package schema

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

const (
	durationFormat      = `a duration in h, m and s, such as "720h" for 30 days`
	qualifiedNameFormat = labelNameFormat + `, after an optional "domain/"`
	addClassRefFix      = "set group to karpenter.k8s.aws, kind to EC2NodeClass, and name to the name of the EC2NodeClass"
	addNodeFieldsFix    = "set nodeClassRef and requirements in template.spec"
)

var (
	classRefAnnotation = annotation{fix: addClassRefFix, stringRules: []rule[string]{applySince(1, requireNonEmpty)}}
	taintAnnotation    = annotation{fields: annotations{
		"key": {format: qualifiedNameFormat, fix: "set the key that pods tolerate"}, "value": {format: qualifiedNameFormat},
	}}
)

var nodePool = defineKind("NodePool", annotation{
	object: []rule[document.Object]{applySince(8, forbidCombination("replicas", "weight")), applySince(8, checkStaticPoolLimits)},
	fields: annotations{
		"template": {fix: addNodeFieldsFix, fields: annotations{
			"metadata": {fields: annotations{"labels": {key: checkLabelKey, format: labelNameFormat}}},
			"spec": {fix: addNodeFieldsFix, object: []rule[document.Object]{checkAutoModeNodeLifetime}, fields: annotations{
				"nodeClassRef": {fix: addClassRefFix, fields: annotations{
					"group": {fix: addClassRefFix, stringRules: classRefAnnotation.stringRules, format: "karpenter.k8s.aws, without a version"},
					"kind":  classRefAnnotation, "name": classRefAnnotation,
				}},
				"requirements":           annotateRequirements(checkRequirementKey, checkValuesMatchOperator),
				"taints":                 taintAnnotation,
				"startupTaints":          taintAnnotation,
				"expireAfter":            {format: durationFormat + `, or "Never"`},
				"terminationGracePeriod": {format: durationFormat},
			}},
		}},
		"disruption": {fields: annotations{
			"consolidateAfter": {format: durationFormat + `, or "Never"`, fix: `add it, as "0s" to keep the default`},
			"budgets": {object: []rule[document.Object]{
				requireDependency("schedule", "duration"), requireDependency("duration", "schedule"),
			}, fields: annotations{
				"nodes":    {format: `a count or a whole percentage, such as "5" or "20%"`},
				"schedule": {format: `five cron fields, such as "0 9 * * mon-fri", or "@daily"`},
				"duration": {format: `hours and minutes, such as "8h" or "1h30m"`},
			}},
		}},
		"limits": {format: quantityFormat},
	},
})

func annotateRequirements(checkKey rule[string], rules ...rule[document.Object]) annotation {
	return annotation{fix: "add a list, which may be empty", object: rules, fields: annotations{
		"key": {fix: "set the label name", format: qualifiedNameFormat, stringRules: []rule[string]{checkKey}},
	}}
}

func checkStaticPoolLimits(p position, spec document.Object) {
	limits := document.GetObject(spec, "limits")
	for _, resource := range filterSetKeys(limits, document.SortedKeys(limits)...) {
		if spec["replicas"] != nil && resource != "nodes" && !isUnresolved(resource) {
			p.field("limits").key(resource).addError("cannot be combined with replicas, which allows only a limit on nodes", "remove it")
		}
	}
}

func checkValuesMatchOperator(p position, requirement document.Object) {
	operator, _ := asResolvedString(requirement["operator"])
	values, known := asResolvedList(requirement["values"])
	if !known {
		return
	}
	minValues, hasMinValues := asResolvedNumber(requirement["minValues"])
	switch isComparison := slices.Contains([]string{"Gt", "Lt", "Gte", "Lte"}, operator); {
	case operator == "In" && len(values) == 0:
		p.field("values").addError("is empty, but the operator is In", "add at least one value, or use Exists")
	case operator == "In" && hasMinValues && float64(len(values)) < minValues:
		p.field("minValues").addError(fmt.Sprintf("is %v, but values has only %d", minValues, len(values)), "lower it, or add values")
	case isComparison && len(values) != 1:
		p.field("values").addError(fmt.Sprintf("has %d items, but the operator is %s", len(values), operator), "use exactly one")
	case isComparison:
		bound, ok := asResolvedString(values[0])
		if number, err := strconv.ParseInt(bound, 10, 64); ok && (err != nil || number < 0) {
			p.field("values").item(0).addError("is "+formatValue(bound)+", but the operator is "+operator, `use an integer of at least "0"`)
		}
	}
}
