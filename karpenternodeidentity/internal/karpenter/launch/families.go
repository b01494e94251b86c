package launch

import (
	_ "embed"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

// familiesFile has a line for each instance family that Karpenter lists.
//
//go:embed families.txt
var familiesFile string

// unknownColumn is a value in families.txt that upstream does not publish.
const unknownColumn = "?"

// A typeInfo is an instance type with its hardware data.
type typeInfo struct {
	InstanceType
	// hypervisor is "" for a type that is newer than the table, for which only the name is known.
	hypervisor, architecture string
	// vCPUs and memoryMiB are the minimum and the maximum, which differ only for an estimate.
	vCPUs, memoryMiB [2]int
}

type typeTable struct {
	types []typeInfo
	// names is the set of family names and type names. newestGeneration maps each category to its highest generation.
	names            map[string]bool
	newestGeneration map[string]int
}

var loadTypeTable = sync.OnceValue(func() typeTable {
	table := typeTable{names: map[string]bool{}, newestGeneration: map[string]int{}}
	for line := range strings.Lines(familiesFile) {
		fields := strings.Fields(line)
		if strings.HasPrefix(line, "#") {
			continue
		}
		family := InstanceType{Name: fields[0]}
		generation, _ := strconv.Atoi(family.labelValue(generationLabel)) // A few families have no generation.
		category := family.labelValue(categoryLabel)
		table.newestGeneration[category] = max(table.newestGeneration[category], generation)
		table.names[family.Name] = true
		for _, column := range fields[3:] {
			parts := strings.Split(column, ":")
			name := family.Name + "." + parts[0]
			table.names[name] = true
			table.types = append(table.types, typeInfo{
				InstanceType: InstanceType{name, true}, hypervisor: fields[1], architecture: fields[2],
				vCPUs: karpenter.ParseRange(parts[1], [2]int{8, 4096}), memoryMiB: karpenter.ParseRange(parts[2], [2]int{512, 1 << 26}),
			})
		}
	}
	return table
})

var (
	familyNamePattern = regexp.MustCompile(`^([a-z]+)(\d+)([a-z][a-z\d-]*)?$`)
	sizeNamePattern   = regexp.MustCompile(`^(nano|micro|small|medium|large|\d*xlarge|metal(-\d+xl)?)$`)
)

// mayBeNewer reports whether family is missing from the table and has a plausible name for a family released later.
func (table typeTable) mayBeNewer(family string) bool {
	parts := familyNamePattern.FindStringSubmatch(family)
	if parts == nil || table.names[family] {
		return false
	}
	generation, _ := strconv.Atoi(parts[2]) // On overflow, Atoi returns the maximum int.
	newestGeneration, known := table.newestGeneration[parts[1]]
	return known && generation >= newestGeneration-1 // AWS adds variants to a generation for a year or two.
}

// The labels whose values can be derived from the table or from the type name.
const (
	cpuLabel               = "karpenter.k8s.aws/instance-cpu"
	memoryLabel            = "karpenter.k8s.aws/instance-memory"
	hypervisorLabel        = "karpenter.k8s.aws/instance-hypervisor"
	manufacturerLabel      = "karpenter.k8s.aws/instance-cpu-manufacturer"
	nvmeLabel              = "karpenter.k8s.aws/instance-local-nvme"
	gpuLabelPrefix         = "karpenter.k8s.aws/instance-gpu-"
	acceleratorLabelPrefix = "karpenter.k8s.aws/instance-accelerator-"
)

// hardwareLabelValues maps each manufacturer and hypervisor label to all its values. "" means that a type lacks the label.
var hardwareLabelValues = map[string][]string{
	gpuLabelPrefix + "manufacturer":         {"", "nvidia", "amd", "habana"},
	acceleratorLabelPrefix + "manufacturer": {"", "aws", "xilinx", "qualcomm"},
	manufacturerLabel:                       {"intel", "amd", "aws", "nvidia"},
	hypervisorLabel:                         {"", "nitro", "xen"},
}

// findLabelValues returns the possible values of label for the type, with "" for an absent label, or nil if they are unknown. For a
// numeric range, it returns both bounds and the candidates between them.
func (t typeInfo) findLabelValues(label string, candidates []string) []string {
	if slices.Contains(typeLabels, label) {
		if value := t.labelValue(label); value != "" && (!strings.Contains(t.Name, placeholder) || label != InstanceTypeLabel && label != sizeLabel) {
			return []string{value}
		}
		return nil
	}
	switch {
	case t.hypervisor == "":
		return hardwareLabelValues[label]
	case label == cpuLabel:
		return sampleRange(t.vCPUs[0], t.vCPUs[1], candidates)
	case label == memoryLabel:
		return sampleRange(t.memoryMiB[0], t.memoryMiB[1], candidates)
	case label == archLabel && t.architecture != unknownColumn:
		return []string{t.architecture}
	case label == hypervisorLabel && t.hypervisor != unknownColumn && !strings.HasPrefix(t.labelValue(sizeLabel), "metal"):
		return []string{t.hypervisor}
	}
	// The other labels follow EC2's naming convention.
	parts := familyNamePattern.FindStringSubmatch(t.labelValue(familyLabel))
	if parts == nil {
		return hardwareLabelValues[label]
	}
	variant := strings.TrimSuffix(parts[3], "-flex")
	switch isCommonCategory := slices.Contains([]string{"c", "m", "r", "t"}, parts[1]); {
	case label == manufacturerLabel && t.architecture == "arm64":
		return []string{"aws"}
	case label == manufacturerLabel && isCommonCategory && strings.HasPrefix(variant, "a"):
		return []string{"amd"}
	case label == manufacturerLabel && isCommonCategory:
		return []string{"intel"}
	case isCommonCategory && (strings.HasPrefix(label, gpuLabelPrefix) || strings.HasPrefix(label, acceleratorLabelPrefix)):
		return []string{""}
	case label == nvmeLabel && isCommonCategory && !strings.Contains(variant, "d"):
		return []string{""}
	}
	return hardwareLabelValues[label]
}

func sampleRange(minimum, maximum int, candidates []string) []string {
	values := []string{strconv.Itoa(minimum), strconv.Itoa(maximum)}
	for _, candidate := range candidates {
		if number, err := strconv.Atoi(candidate); err == nil && minimum < number && number < maximum {
			values = append(values, candidate)
		}
	}
	return values
}
