package launch

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// The labels that requirements constrain.
const (
	InstanceTypeLabel = "node.kubernetes.io/instance-type"
	familyLabel       = "karpenter.k8s.aws/instance-family"
	categoryLabel     = "karpenter.k8s.aws/instance-category"
	generationLabel   = "karpenter.k8s.aws/instance-generation"
	sizeLabel         = "karpenter.k8s.aws/instance-size"
	TenancyLabel      = "karpenter.k8s.aws/instance-tenancy"
	CapacityLabel     = "karpenter.sh/capacity-type"
	archLabel         = "kubernetes.io/arch"
	osLabel           = "kubernetes.io/os"
	zoneLabel         = "topology.kubernetes.io/zone"
	regionLabel       = "topology.kubernetes.io/region"
)

// normalizedLabels maps each deprecated label to the label that Karpenter uses instead.
var normalizedLabels = map[string]string{
	"beta.kubernetes.io/instance-type": InstanceTypeLabel, "beta.kubernetes.io/arch": archLabel, "beta.kubernetes.io/os": osLabel,
	"failure-domain.beta.kubernetes.io/zone": zoneLabel, "failure-domain.beta.kubernetes.io/region": regionLabel,
	"topology.ebs.csi.aws.com/zone": zoneLabel,
}

// Requirement is one requirement of a node pool.
type Requirement struct {
	Key, Operator string
	Values        []string
	MinValues     int
}

// String formats the requirement as single-line YAML.
func (r Requirement) String() string {
	if len(r.Values) == 0 {
		return fmt.Sprintf("{key: %s, operator: %s}", r.Key, r.Operator)
	}
	return fmt.Sprintf(`{key: %s, operator: %s, values: ["%s"]}`, r.Key, r.Operator, strings.Join(r.Values, `", "`))
}

// Requirements are all requirements of a NodePool. Nil means that they are unknown.
type Requirements []Requirement

// ParseRequirements returns the requirements in a NodePool spec, including one for each template label.
func ParseRequirements(spec document.Object) Requirements {
	if spec == nil || symbolic.IsUnresolved(spec["template"]) || symbolic.IsUnresolved(document.Get(spec, "template", "spec")) {
		return nil
	}
	requirements := Requirements{}
	for _, item := range document.GetList(spec, "template", "spec", "requirements") {
		r := Requirement{Key: document.GetString(item, "key"), Operator: document.GetString(item, "operator"), Values: document.GetStrings(item, "values")}
		r.MinValues, _ = strconv.Atoi(document.GetString(item, "minValues")) // The field is optional.
		if symbolic.IsUnresolved(item) || symbolic.ContainsSymbol(r.Key) {
			return nil
		}
		requirements = append(requirements, r)
	}
	labels := document.GetObject(spec, "template", "metadata", "labels")
	for _, key := range document.SortedKeys(labels) {
		requirements = append(requirements, Requirement{Key: key, Operator: "In", Values: []string{document.GetString(labels, key)}})
	}
	for i := range requirements {
		requirements[i].Key = cmp.Or(normalizedLabels[requirements[i].Key], requirements[i].Key)
		if IsAutoModePool(spec) {
			requirements[i].Key = strings.Replace(requirements[i].Key, autoModeInstanceLabelPrefix, instanceLabelPrefix, 1)
		}
	}
	return requirements
}

func (r Requirement) isUnresolved() bool {
	return symbolic.ContainsSymbol(r.Operator) || slices.ContainsFunc(r.Values, symbolic.ContainsSymbol)
}

// mayMatch reports whether value matches the requirement. An unresolved requirement matches every value.
func (r Requirement) mayMatch(value string) bool {
	if r.isUnresolved() {
		return true
	}
	switch r.Operator {
	case "In":
		return slices.Contains(r.Values, value)
	case "NotIn":
		return !slices.Contains(r.Values, value)
	case "DoesNotExist":
		return value == ""
	case "Gt", "Gte", "Lt", "Lte":
		number, err := strconv.Atoi(value)
		bound, boundErr := strconv.Atoi(strings.Join(r.Values, ""))
		if err != nil || boundErr != nil {
			return false
		}
		return compareBound(number, r.Operator, bound)
	}
	return true
}

// compareBound applies one of the operators Gt, Gte, Lt and Lte.
func compareBound(number int, operator string, bound int) bool {
	switch operator {
	case "Gt":
		return number > bound
	case "Gte":
		return number >= bound
	case "Lt":
		return number < bound
	}
	return number <= bound
}

// AllowOnly reports whether value is the only allowed value of label.
func (rs Requirements) AllowOnly(label, value string) bool {
	return slices.Equal(rs.filterValues(label, enumLabelValues[label]), []string{value})
}

// AllowLinux reports whether a node may run Linux.
func (rs Requirements) AllowLinux() bool { return rs.AllowValue(osLabel, Linux) }

// AllowValue reports whether a node may have value for label.
func (rs Requirements) AllowValue(label, value string) bool {
	return !slices.ContainsFunc(rs, func(r Requirement) bool { return r.Key == label && !r.mayMatch(value) })
}

// HasLabel reports whether any requirement has label as its key.
func (rs Requirements) HasLabel(label string) bool {
	return slices.ContainsFunc(rs, func(r Requirement) bool { return r.Key == label })
}

// FindListedValues returns the allowed values of label, if an In requirement lists them.
func (rs Requirements) FindListedValues(label string) ([]string, bool) {
	for _, r := range rs {
		if r.Key == label && r.Operator == "In" && !r.isUnresolved() {
			return slices.DeleteFunc(slices.Clone(r.Values), func(value string) bool { return !rs.AllowValue(label, value) }), true
		}
	}
	return nil, false
}
