package launch

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

const (
	amd64, arm64 = "amd64", "arm64"

	gpuNameLabel          = gpuLabelPrefix + "name"
	reservationLabelInfix = "/capacity-reservation-"
)

// armGPUNames maps each arm64 instance family that has GPUs to its gpuNameLabel. No arm64 family has another accelerator.
var armGPUNames = map[string]string{"g5g": "t4g", "p6e-gb200": "gb200", "p6e-gb300": "gb300"}

// imageArchitecturePatterns match the architecture in the name or SSM parameter of an AMI.
var imageArchitecturePatterns = []*regexp.Regexp{regexp.MustCompile(`(?i)x86[_-]64|amd64`), regexp.MustCompile(`(?i)arm64|aarch64`)}

// OmitsCapacityType reports whether no requirement names the capacity type or selects a capacity reservation.
func (rs Requirements) OmitsCapacityType() bool {
	return !rs.HasLabel(CapacityLabel) && !slices.ContainsFunc(rs, func(r Requirement) bool {
		return strings.Contains(r.Key, reservationLabelInfix) && !r.matches("")
	})
}

// OmitsArchitecture reports whether no requirement names the architecture, and both amd64 and arm64 instance types match the
// requirements and can run the AMIs of class.
func (rs Requirements) OmitsArchitecture(class NodeClassSpec) bool {
	if rs.HasLabel(archLabel) || rs.AllowOnly(osLabel, Windows) || class.hasSingleArchitecture() {
		return false
	}
	found := map[string]bool{}
	for t := range rs.iterateTypes {
		if architecture := t.inferArchitecture(); rs.allowHardware(t, architecture) {
			found[architecture] = true
		}
		if found[amd64] && found[arm64] {
			return true
		}
	}
	return false
}

// inferArchitecture returns the architecture from the table or, if the table lacks it, from the family name.
func (t typeInfo) inferArchitecture() string {
	if t.architecture == amd64 || t.architecture == arm64 {
		return t.architecture
	}
	parts := familyNamePattern.FindStringSubmatch(t.labelValue(familyLabel))
	if parts != nil && (strings.HasPrefix(parts[3], "g") || strings.Contains(parts[3], "-gb")) {
		return arm64
	}
	return amd64
}

// allowHardware checks the CPU, GPU, accelerator and hypervisor labels whose values depend on the architecture of t.
func (rs Requirements) allowHardware(t typeInfo, architecture string) bool {
	if architecture == amd64 {
		names, isListed := rs.FindListedValues(gpuNameLabel)
		for _, name := range armGPUNames {
			names = slices.DeleteFunc(names, func(listed string) bool { return listed == name })
		}
		return len(rs.filterValues(manufacturerLabel, []string{"intel", "amd"})) > 0 && (!isListed || len(names) > 0)
	}
	gpuName := armGPUNames[t.labelValue(familyLabel)]
	return !slices.ContainsFunc(rs, func(r Requirement) bool {
		switch {
		case strings.HasPrefix(r.Key, acceleratorLabelPrefix), strings.HasPrefix(r.Key, gpuLabelPrefix) && gpuName == "":
			return !r.matches("")
		case r.Key == manufacturerLabel:
			return !r.matches("aws") && !r.matches("nvidia")
		case r.Key == hypervisorLabel:
			return !r.matches("nitro") && !r.matches("")
		case r.Key == gpuNameLabel:
			return !r.matches(gpuName)
		case r.Key == gpuLabelPrefix+"manufacturer":
			return !r.matches("nvidia")
		}
		return false
	})
}

// hasSingleArchitecture reports whether all AMIs that the class selects have the same architecture.
func (s NodeClassSpec) hasSingleArchitecture() bool {
	termCount, names := len(document.GetList(s["amiSelectorTerms"])), slices.Concat(s.collectStrings("amiSelectorTerms", "name"), s.Parameters())
	isExactName := len(names) == 1 && !strings.ContainsAny(names[0], "*?")
	switch {
	case s.OS() == Windows:
		return true
	case termCount == 1 && (isExactName || len(s.collectStrings("amiSelectorTerms", "id")) == 1):
		return true
	case termCount == 0 || len(names) < termCount:
		return false
	}
	return slices.ContainsFunc(imageArchitecturePatterns, func(pattern *regexp.Regexp) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return !pattern.MatchString(name) })
	})
}
