package launch

import (
	"slices"
	"testing"
)

func TestInstanceTypeLabelValues(t *testing.T) {
	for _, test := range []struct {
		instanceType, label string
		expected            []string
	}{
		{instanceType: "t3a.nano", label: memoryLabel, expected: []string{"512", "512"}},
		{instanceType: "g5.xlarge", label: memoryLabel, expected: []string{"16384", "16384"}},
		{instanceType: "m5.metal", label: cpuLabel, expected: []string{"96", "96"}},
		{instanceType: "g5g.xlarge", label: archLabel, expected: []string{"arm64"}},
		{instanceType: "u-6tb1.56xlarge", label: archLabel, expected: []string{"amd64"}},
		{instanceType: "m4.large", label: hypervisorLabel, expected: []string{"xen"}},
		// The generator has no hardware data for the types below.
		{instanceType: "t9g.small", label: archLabel, expected: []string{"arm64"}},
		{instanceType: "r9gd.large", label: memoryLabel, expected: []string{"16384", "16384"}},
		{instanceType: "hpc6a.48xlarge", label: cpuLabel, expected: []string{"96", "192"}},
		{instanceType: "p6e-gb200.36xlarge", label: archLabel},
	} {
		types := loadTypeTable().types
		index := slices.IndexFunc(types, func(info typeInfo) bool { return info.Name == test.instanceType })
		if index < 0 {
			t.Errorf("families.txt lacks %s", test.instanceType)
		} else if actual := types[index].findLabelValues(test.label, nil); !slices.Equal(actual, test.expected) {
			t.Errorf("%s of %s: got %q, expected %q", test.label, test.instanceType, actual, test.expected)
		}
	}
}
