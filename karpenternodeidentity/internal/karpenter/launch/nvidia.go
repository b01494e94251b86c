package launch

import "slices"

const (
	// gpuPresentLabel is "true" on NVIDIA instance types and absent from others, from the minor release gpuPresentLabelSince.
	// Earlier releases treat it as a custom label.
	gpuPresentLabel      = "nvidia.com/gpu.present"
	gpuPresentLabelSince = 16

	gpuManufacturerLabel = "karpenter.k8s.aws/instance-gpu-manufacturer"
)

// hasNVIDIAGPU reports whether the type is in a GPU category. Of those, only g4ad has AMD GPUs.
func (t InstanceType) hasNVIDIAGPU() bool {
	return slices.Contains([]string{"g", "gr", "p"}, t.labelValue(categoryLabel)) && t.labelValue(familyLabel) != "g4ad"
}

// AllowNVIDIA reports whether any instance type that matches the requirements has an NVIDIA GPU, and whether all of them do. Both are
// false if a requirement is unresolved.
func (rs Requirements) AllowNVIDIA() (allowed, required bool) {
	if rs == nil || slices.ContainsFunc(rs, Requirement.isUnresolved) || len(rs.filterValues(gpuManufacturerLabel, []string{"nvidia"})) == 0 {
		return false, false
	}
	allowsOthers := false
	for t := range rs.iterateTypes {
		allowed, allowsOthers = allowed || t.hasNVIDIAGPU(), allowsOthers || !t.hasNVIDIAGPU()
	}
	requiredByLabel := len(rs.filterValues(gpuManufacturerLabel, []string{"", "amd"})) == 0
	return allowed, allowed && (requiredByLabel || !allowsOthers)
}

// findGPUPresentConflict returns the conflict if no instance type matches the requirements on gpuPresentLabel, or nil.
func (rs Requirements) findGPUPresentConflict() *Conflict {
	allowedValues := rs.filterValues(gpuPresentLabel, []string{"true", ""})
	conflict := &Conflict{Requirements: rs.filterByLabel(gpuPresentLabel), Fix: "Remove " + gpuPresentLabel + " from the NodePool."}
	switch {
	case len(allowedValues) == 0:
		conflict.Certain = true
		conflict.Reason = `from Karpenter 1.16 that label is "true" on NVIDIA instance types, and absent from all others`
		return conflict
	case slices.Contains(allowedValues, ""):
		return nil
	}
	if allowed, _ := rs.AllowNVIDIA(); allowed {
		return nil
	}
	conflict.Reason = "from Karpenter 1.16 only NVIDIA instance types have that label, and the NodePool allows no known NVIDIA type"
	return conflict
}
