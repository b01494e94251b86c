package spec

import "strconv"

// Requirement is a condition on a node label. Create one with [In], [NotIn] or another function named after its operator.
type Requirement struct {
	// Key is the label. Required.
	Key string `json:"key,omitempty"`
	// Operator compares the label with Values. Required.
	Operator Operator `json:"operator,omitempty"`
	// Values has one or more items for In, one integer for the comparisons, and none for Exists and DoesNotExist.
	Values []string `json:"values,omitempty"`
	// MinValues, from 1 to 50, is how many different values a launch must be able to choose from. Default: one.
	MinValues int `json:"minValues,omitempty"`
}

// Operator compares a label with the values of a [Requirement].
type Operator string

// The operators. OperatorGte and OperatorLte need Karpenter 1.9.
const (
	OperatorIn           Operator = "In"
	OperatorNotIn        Operator = "NotIn"
	OperatorExists       Operator = "Exists"
	OperatorDoesNotExist Operator = "DoesNotExist"
	OperatorGt           Operator = "Gt"
	OperatorLt           Operator = "Lt"
	OperatorGte          Operator = "Gte"
	OperatorLte          Operator = "Lte"
)

// The labels that requirements most often name.
const (
	LabelCapacityType       = "karpenter.sh/capacity-type"
	LabelArch               = "kubernetes.io/arch"
	LabelOS                 = "kubernetes.io/os"
	LabelZone               = "topology.kubernetes.io/zone"
	LabelInstanceType       = "node.kubernetes.io/instance-type"
	LabelInstanceCategory   = "karpenter.k8s.aws/instance-category"
	LabelInstanceFamily     = "karpenter.k8s.aws/instance-family"
	LabelInstanceGeneration = "karpenter.k8s.aws/instance-generation"
	LabelInstanceSize       = "karpenter.k8s.aws/instance-size"
	LabelInstanceCPU        = "karpenter.k8s.aws/instance-cpu"
	LabelInstanceMemory     = "karpenter.k8s.aws/instance-memory" // In MiB.
	LabelInstanceHypervisor = "karpenter.k8s.aws/instance-hypervisor"
	LabelInstanceGPUName    = "karpenter.k8s.aws/instance-gpu-name"
	LabelInstanceGPUCount   = "karpenter.k8s.aws/instance-gpu-count"
)

// The values of [LabelCapacityType].
const (
	OnDemand = "on-demand"
	Spot     = "spot"
	Reserved = "reserved"
)

// The values of [LabelArch].
const (
	AMD64 = "amd64"
	ARM64 = "arm64"
)

// The values of [LabelOS].
const (
	Linux   = "linux"
	Windows = "windows"
)

// In requires a label to have one of the values.
func In(key string, values ...string) Requirement {
	return Requirement{Key: key, Operator: OperatorIn, Values: values}
}

// NotIn requires a label to have none of the values.
func NotIn(key string, values ...string) Requirement {
	return Requirement{Key: key, Operator: OperatorNotIn, Values: values}
}

// Exists requires a node to have a label.
func Exists(key string) Requirement { return Requirement{Key: key, Operator: OperatorExists} }

// DoesNotExist requires a node to lack a label.
func DoesNotExist(key string) Requirement {
	return Requirement{Key: key, Operator: OperatorDoesNotExist}
}

// Gt requires a label to be a number greater than the bound.
func Gt(key string, bound int) Requirement { return newComparison(key, OperatorGt, bound) }

// Lt requires a label to be a number less than the bound.
func Lt(key string, bound int) Requirement { return newComparison(key, OperatorLt, bound) }

// Gte requires a label to be a number no less than the bound. It needs Karpenter 1.9.
func Gte(key string, bound int) Requirement { return newComparison(key, OperatorGte, bound) }

// Lte requires a label to be a number no greater than the bound. It needs Karpenter 1.9.
func Lte(key string, bound int) Requirement { return newComparison(key, OperatorLte, bound) }

func newComparison(key string, operator Operator, bound int) Requirement {
	return Requirement{Key: key, Operator: operator, Values: []string{strconv.Itoa(bound)}}
}

// WithMinValues returns the requirement with its MinValues set.
func (r Requirement) WithMinValues(count int) Requirement {
	r.MinValues = count
	return r
}
