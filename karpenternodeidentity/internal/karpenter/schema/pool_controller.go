package schema

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// ValidatePoolAtRuntime returns the problems in a NodePool spec that the API server accepts and the controller rejects. It mirrors
// RuntimeValidate.
func ValidatePoolAtRuntime(spec document.Object) []Problem {
	v := new(validation)
	node, nodePosition := document.GetObject(spec, "template", "spec"), position{validation: v}.field("template").field("spec")
	requirements, _ := asResolvedList(node["requirements"])
	for i, requirement := range requirements {
		values, _ := asResolvedList(document.Get(requirement, "values"))
		for j, value := range values {
			if known, ok := asResolvedString(value); ok {
				applyRules(nodePosition.field("requirements").item(i).field("values").item(j), known, []rule[string]{limitLength(63), checkLabelValue})
			}
		}
		checkNameLength(nodePosition.field("requirements").item(i).field("key"), document.Get(requirement, "key"))
	}
	labels := position{validation: v}.field("template").field("metadata").field("labels")
	for _, key := range document.SortedKeys(document.GetObject(spec, "template", "metadata", "labels")) {
		if !isUnresolved(key) {
			checkQualifiedName(labels.key(key), key)
			checkNameLength(labels.key(key), key)
		}
	}
	seen := map[[2]string]bool{}
	for _, field := range []string{"taints", "startupTaints"} {
		taints, _ := asResolvedList(node[field])
		for i, taint := range taints {
			key, known := asResolvedString(document.Get(taint, "key"))
			keyAndEffect := [2]string{key, document.GetString(taint, "effect")}
			if known && seen[keyAndEffect] {
				nodePosition.field(field).item(i).addError("repeats the key "+formatValue(key)+" with the effect "+keyAndEffect[1], "remove one of the two")
			}
			seen[keyAndEffect] = true
			checkNameLength(nodePosition.field(field).item(i).field("key"), key)
			checkNameLength(nodePosition.field(field).item(i).field("value"), document.Get(taint, "value"))
		}
	}
	return v.problems
}

// checkNameLength limits the length of the part of a qualified name after the domain.
func checkNameLength(p position, value any) {
	if name, ok := asResolvedString(value); ok {
		limitLength(63)(p, name[strings.LastIndexByte(name, '/')+1:])
	}
}
