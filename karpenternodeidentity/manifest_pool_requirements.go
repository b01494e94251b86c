package karpenternodeidentity

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

// excludedMemoryMiB is the largest instance memory that the default requirements exclude. Without
// a bound, a pod with no requests gets a t3a.nano, which has 74Mi allocatable and evicts its pods.
const excludedMemoryMiB = "2047"

// buildDefaultRequirements returns the requirements for a poolSpec that has none.
// It omits each default that a label in the pool's template overrides.
func buildDefaultRequirements(poolSpec document.Object, class *NodeClass) []any {
	labels := launch.ParseRequirements(poolSpec)
	requirements := []any{}
	addUnlessLabeled := func(key, operator, value string, overridingKeys ...string) {
		if !slices.ContainsFunc(labels, func(r launch.Requirement) bool { return r.Key == key || slices.Contains(overridingKeys, r.Key) }) {
			if class.isAutoMode() {
				key = launch.WithAutoModeLabels(key)
			}
			requirements = append(requirements, document.Object{"key": key, "operator": operator, "values": []any{value}})
		}
	}
	addUnlessLabeled(spec.LabelCapacityType, "In", spec.OnDemand) // Spot needs a service-linked role that a new account lacks.
	addUnlessLabeled(spec.LabelArch, "In", spec.AMD64)
	if !class.isAutoMode() { // Auto Mode runs only Linux.
		addUnlessLabeled(spec.LabelOS, "In", class.identity.os.String())
	}
	addUnlessLabeled(spec.LabelInstanceMemory, "Gt", excludedMemoryMiB, spec.LabelInstanceType, spec.LabelInstanceSize)
	return requirements
}

// checkOmittedRequirements rejects a requirements list that allows Spot or both architectures by omission.
// Adding the defaults instead would replace deployed nodes. userSpec is the Spec prop that poolSpec was copied from.
func checkOmittedRequirements(diags *cdkutil.Diagnostics, poolSpec document.Object, userSpec any, class *NodeClass) {
	requirements := launch.ParseRequirements(poolSpec)
	hasUnknownKey := func(r launch.Requirement) bool { return r.Key == "" || cdkutil.HasToken(r.Key) }
	if slices.ContainsFunc(requirements, hasUnknownKey) {
		return
	}
	const message = "template.spec.requirements replaces the defaults and omits %s, so the pool can launch %s nodes. " +
		"Add one of these lines to the list."
	elementType := findRequirementType(reflect.ValueOf(userSpec))
	classSpec := launch.NodeClassSpec(class.object.spec())
	if requirements.OmitsCapacityType() {
		withoutSpot := []string{spec.OnDemand}
		if !isEmptyList(classSpec["capacityReservationSelectorTerms"]) {
			withoutSpot = append(withoutSpot, spec.Reserved)
		}
		diags.AddError("Spec", message, spec.LabelCapacityType, "Spot")
		diags.AddDetail("To exclude Spot, as the default does:", formatRequirement(elementType, spec.LabelCapacityType, withoutSpot...))
		diags.AddDetail("To keep the nodes of a deployed pool:", formatRequirement(elementType, spec.LabelCapacityType, append(withoutSpot, spec.Spot)...))
	}
	if requirements.OmitsArchitecture(classSpec) {
		diags.AddError("Spec", message, spec.LabelArch, "both amd64 and arm64")
		diags.AddDetail("To exclude arm64, as the default does:", formatRequirement(elementType, spec.LabelArch, spec.AMD64))
		diags.AddDetail("To keep the nodes of a deployed pool:", formatRequirement(elementType, spec.LabelArch, spec.AMD64, spec.ARM64))
	}
}

// findRequirementType returns the element type of template.spec.requirements in a Spec prop, or nil.
func findRequirementType(value reflect.Value) reflect.Type {
	dereference := func() {
		for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
			value = value.Elem()
		}
	}
	for _, key := range []string{"template", "spec", "requirements"} {
		switch dereference(); {
		case value.Kind() == reflect.Struct:
			value = value.FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, key) })
		case value.Kind() == reflect.Map && value.Type().Key().Kind() == reflect.String:
			value = value.MapIndex(reflect.ValueOf(key).Convert(value.Type().Key()))
		default:
			return nil
		}
	}
	if dereference(); value.Kind() != reflect.Slice {
		return nil
	}
	return value.Type().Elem()
}

// specIdentifiers maps labels and their values to the constants of package spec.
var specIdentifiers = map[string]string{
	spec.LabelCapacityType: "spec.LabelCapacityType", spec.OnDemand: "spec.OnDemand", spec.Spot: "spec.Spot", spec.Reserved: "spec.Reserved",
	spec.LabelArch: "spec.LabelArch", spec.AMD64: "spec.AMD64", spec.ARM64: "spec.ARM64",
}

// formatRequirement returns the Go source of an In requirement, as an element of a slice of elementType.
func formatRequirement(elementType reflect.Type, key string, values ...string) string {
	switch {
	case elementType == reflect.TypeFor[spec.Requirement]():
		arguments := specIdentifiers[key]
		for _, value := range values {
			arguments += ", " + specIdentifiers[value]
		}
		return "spec.In(" + arguments + "),"
	case elementType != nil && elementType.Kind() == reflect.Struct: // Karpenter's own type.
		return fmt.Sprintf(`{Key: %q, Operator: "In", Values: %#v},`, key, values)
	}
	return fmt.Sprintf(`map[string]any{"key": %q, "operator": "In", "values": %#v},`, key, values)
}
