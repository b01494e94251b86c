package launch

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/sliceutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// Conflict is the reason why no node can satisfy a NodePool's requirements.
type Conflict struct {
	// Requirements is a minimal subset of the requirements that conflicts.
	Requirements Requirements
	// Reason is a clause that follows the requirements in a message. Fix is a sentence.
	Reason, Fix string
	// Certain is false if an instance type that is newer than families.txt might satisfy the requirements.
	Certain bool
}

// Config has the settings, other than requirements, that constrain a NodePool's nodes.
type Config struct {
	// Class is nil, and Region is empty, if they are unknown.
	Class  NodeClassSpec
	Region string
	// Version is the controller's release, or the zero value if it is not known.
	Version karpenter.Version
	// RelaxesMinValues is true if the controller launches nodes even if it cannot satisfy minValues.
	RelaxesMinValues bool
}

// matches is [Requirement.mayMatch] for an optional label. An empty value means that the node lacks the label.
func (r Requirement) matches(value string) bool {
	return r.mayMatch(value) && (value != "" || r.Operator != "Exists")
}

func (rs Requirements) filterByLabel(labels ...string) Requirements {
	return slices.DeleteFunc(slices.Clone(rs), func(r Requirement) bool { return !slices.Contains(labels, r.Key) })
}

func (rs Requirements) listLabels() []string {
	var labels []string
	for _, r := range rs {
		labels = append(labels, r.Key)
	}
	return sliceutil.SortedUnique(labels)
}

// filterValues returns the values that match all requirements on label.
func (rs Requirements) filterValues(label string, values []string) []string {
	return slices.DeleteFunc(slices.Clone(values), func(value string) bool {
		return slices.ContainsFunc(rs, func(r Requirement) bool { return r.Key == label && !r.matches(value) })
	})
}

// FindConflict returns the reason why no node can satisfy the requirements, or nil. Unresolved requirements are ignored.
func (c Config) FindConflict(requirements Requirements) *Conflict {
	rs := slices.DeleteFunc(slices.Clone(requirements), Requirement.isUnresolved)
	for _, label := range rs.listLabels() {
		if conflict := c.findLabelConflict(rs.filterByLabel(label), label); conflict != nil {
			return conflict
		}
	}
	if c.Class.NodeOS() == Windows {
		rs = append(rs, Requirement{Key: archLabel, Operator: "In", Values: []string{"amd64"}})
	}
	if !rs.hasType() {
		return rs.findTypeConflict()
	}
	if c.Version.Minor >= gpuPresentLabelSince {
		if conflict := rs.findGPUPresentConflict(); conflict != nil {
			return conflict
		}
	}
	for _, r := range rs {
		if valueCount, known := c.countDistinctValues(rs, r); known && valueCount < r.MinValues && !c.RelaxesMinValues {
			return &Conflict{
				Requirements: rs.filterByLabel(r.Key), Certain: c.findPossibleValues(r.Key, rs) != nil,
				Reason: fmt.Sprintf("minValues is %d, but the NodePool's instance types have only %d distinct values", r.MinValues, valueCount),
				Fix:    "Lower minValues, or widen the NodePool's requirements.",
			}
		}
	}
	return nil
}

// findPossibleValues returns every value that label can have on these nodes, or nil if the values are unbounded.
func (c Config) findPossibleValues(label string, rs Requirements) []string {
	switch {
	case label == osLabel && c.Class.NodeOS() != "":
		return []string{c.Class.NodeOS()}
	case label == CapacityLabel && c.Class != nil && c.Class["capacityReservationSelectorTerms"] == nil:
		return []string{"on-demand", "spot"}
	case label == regionLabel && c.Region != "":
		return []string{c.Region}
	case label == zoneLabel && c.Region != "":
		zones := slices.DeleteFunc(sampleLabelValues(label, rs), func(zone string) bool {
			rest, inRegion := strings.CutPrefix(zone, c.Region)
			return !inRegion || !zoneSuffixPattern.MatchString(rest)
		})
		return append(zones, c.Region+"a", c.Region+"z")
	}
	return enumLabelValues[label]
}

// zoneSuffixPattern matches the part after the region in the name of an Availability Zone, a Local Zone or a Wavelength Zone.
var zoneSuffixPattern = regexp.MustCompile(`^([a-z]|-[a-z\d-]+)$`)

func (c Config) findLabelConflict(rs Requirements, label string) *Conflict {
	if len(rs) > 1 && len(rs.filterValues(label, append(sampleLabelValues(label, rs), ""))) == 0 && enumLabelValues[label] == nil {
		return &Conflict{Requirements: rs, Certain: true, Reason: "they contradict each other", Fix: "Remove or widen one of them."}
	}
	values := c.findPossibleValues(label, rs)
	if values == nil || len(rs.filterValues(label, values)) > 0 {
		return nil
	}
	conflict := &Conflict{
		Requirements: rs, Certain: true,
		Reason: "that label can only be " + textfmt.Join(values, "or"),
		Fix:    fmt.Sprintf("Allow %s.", textfmt.Join(values, "or")),
	}
	switch possible := rs.filterValues(label, enumLabelValues[label]); {
	case label == zoneLabel:
		conflict.Reason = "the cluster is in " + c.Region
		conflict.Fix = "Use the zones of the node class's subnets."
	case label == osLabel && len(possible) > 0:
		conflict.Reason = "its node class launches " + values[0] + " nodes"
		conflict.Fix = fmt.Sprintf("Allow %s, or set nodeClassRef to a node class with a %s AMI.", values[0], possible[0])
	case label == CapacityLabel && len(possible) > 0:
		conflict.Reason = "its node class selects no capacity reservation"
		conflict.Fix = "Allow on-demand too, or add capacityReservationSelectorTerms to the node class."
	}
	return conflict
}

// listCandidateTypes returns the types in the table, and the plausible newer types that the requirements list.
func (rs Requirements) listCandidateTypes() []typeInfo {
	table := loadTypeTable()
	var newer []typeInfo
	for _, r := range rs.filterByLabel(InstanceTypeLabel, familyLabel) {
		for _, name := range r.Values {
			family, size, isType := strings.Cut(name, ".")
			if r.Operator == "In" && table.mayBeNewer(family) && isType == (r.Key == InstanceTypeLabel) && (!isType || sizeNamePattern.MatchString(size)) {
				newer = append(newer, typeInfo{InstanceType: InstanceType{Name: family + "." + cmp.Or(size, placeholder)}})
			}
		}
	}
	if newer == nil {
		return table.types
	}
	return append(newer, table.types...)
}

// iterateTypes yields the instance types that may match the requirements.
func (rs Requirements) iterateTypes(yield func(typeInfo) bool) {
	labels := rs.listLabels()
	samples := map[string][]string{cpuLabel: sampleLabelValues(cpuLabel, rs), memoryLabel: sampleLabelValues(memoryLabel, rs)}
	for _, t := range rs.listCandidateTypes() {
		isMismatch := func(label string) bool {
			values := t.findLabelValues(label, samples[label])
			return values != nil && len(rs.filterValues(label, values)) == 0
		}
		if !slices.ContainsFunc(labels, isMismatch) && !yield(t) {
			return
		}
	}
}

func (rs Requirements) hasType() bool {
	for range rs.iterateTypes {
		return true
	}
	return false
}

func (rs Requirements) findTypeConflict() *Conflict {
	for _, label := range rs.listLabels() {
		if others := slices.DeleteFunc(slices.Clone(rs), func(r Requirement) bool { return r.Key == label }); !others.hasType() {
			rs = others
		}
	}
	conflict := &Conflict{
		Requirements: rs, Reason: "no known instance type matches",
		Fix: "Correct or widen the requirements, or acknowledge this finding if the instance type is newer than this library.",
	}
	listedNames, isListed := rs.FindListedValues(InstanceTypeLabel)
	if !isListed {
		listedNames, isListed = rs.FindListedValues(familyLabel)
	}
	table := loadTypeTable()
	if index := slices.IndexFunc(listedNames, func(name string) bool { return !table.names[name] }); index >= 0 {
		if suggestion := textfmt.FindNearest(listedNames[index], document.SortedKeys(table.names)); suggestion != "" {
			conflict.Fix = fmt.Sprintf("The nearest name to %q is %s. %s", listedNames[index], suggestion, conflict.Fix)
		}
	} else if isListed && len(rs.filterByLabel(InstanceTypeLabel, familyLabel, categoryLabel, generationLabel, archLabel)) == len(rs) {
		conflict.Certain = true // These labels are constant for a family, even if AWS adds sizes.
		conflict.Reason = "none of the listed instance types matches"
		conflict.Fix = "Remove or widen one of them. Windows nodes are always amd64."
	}
	return conflict
}

// countDistinctValues returns the number of values that a launch can use for r, if r has minValues.
func (c Config) countDistinctValues(rs Requirements, r Requirement) (count int, known bool) {
	if r.MinValues < 2 {
		return 0, false
	}
	found := map[string]bool{}
	for t := range rs.iterateTypes {
		values := t.findLabelValues(r.Key, nil)
		if values == nil && r.Key != zoneLabel {
			values = c.findPossibleValues(r.Key, rs)
		}
		if values == nil || r.Key == memoryLabel || r.Key == cpuLabel && values[0] != values[1] {
			return 0, false
		}
		for _, value := range rs.filterValues(r.Key, values) {
			found[value] = true
		}
	}
	return len(found), true
}

// IsWithinLimit reports whether any node that matches the requirements is within a NodePool's limit on resource.
func (rs Requirements) IsWithinLimit(resource, limit string) bool {
	amount, known := ParseQuantity(limit)
	label := map[string]string{"cpu": cpuLabel, "memory": memoryLabel}[resource]
	switch {
	case !known:
		return true
	case label == "":
		return resource != "nodes" || amount >= 1
	case label == memoryLabel:
		amount /= 0.9 * (1 << 20) // A node's capacity is slightly less than the memory of its instance type.
	}
	bound := Requirement{Key: label, Operator: "Lte", Values: []string{strconv.Itoa(int(min(amount, math.MaxInt32)))}}
	return amount >= 1 && append(slices.Clip(rs), bound).hasType()
}

// Exceeds reports whether any node that matches the requirements has more than amount of resource, which is "cpu" or "memory".
func (rs Requirements) Exceeds(resource string, amount float64) bool {
	label := cpuLabel
	if resource == "memory" {
		label, amount = memoryLabel, amount/(1<<20)
	}
	bound := Requirement{Key: label, Operator: "Gt", Values: []string{strconv.Itoa(int(min(amount, math.MaxInt32)))}}
	return amount == 0 || append(slices.Clip(rs), bound).hasType()
}
