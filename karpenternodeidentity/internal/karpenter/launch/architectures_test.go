package launch

import (
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// parseRequirements reads "key operator value..." items separated by ";". A key without "/" is an instance label.
func parseRequirements(input string) Requirements {
	var requirements Requirements
	for item := range strings.SplitSeq(input, ";") {
		fields := strings.Fields(item)
		if !strings.Contains(fields[0], "/") {
			fields[0] = instanceLabelPrefix + fields[0]
		}
		requirements = append(requirements, Requirement{Key: fields[0], Operator: fields[1], Values: fields[2:]})
	}
	return requirements
}

func TestOmitsArchitecture(t *testing.T) {
	const anyType = "category In c m"
	for _, c := range []struct {
		requirements, amiTerms string
		expected               bool
	}{
		{requirements: anyType, expected: true},
		{requirements: anyType + "; kubernetes.io/arch Exists"},
		{requirements: anyType + "; kubernetes.io/os In windows"},
		{requirements: "family In m7i c7a"},
		{requirements: "family In m7g c8gn a1"},
		{requirements: "family In m7i m7g", expected: true},
		{requirements: "family NotIn m7g", expected: true},
		{requirements: "family In m20i"},
		{requirements: "family In m20i m20g", expected: true},
		{requirements: "family In p6e-gb200"},
		{requirements: "node.kubernetes.io/instance-type In m5.large t3.small"},
		{requirements: "node.kubernetes.io/instance-type In m5.large t4g.small", expected: true},
		{requirements: "category In g", expected: true},
		{requirements: "category In inf trn"},
		{requirements: "category In m; generation Lt 6"},
		{requirements: "cpu-manufacturer In aws"},
		{requirements: "cpu-manufacturer In intel amd"},
		{requirements: "gpu-name In a10g l4"},
		{requirements: "gpu-name In t4g"},
		{requirements: "gpu-name In t4 t4g", expected: true},
		{requirements: "gpu-manufacturer In amd"},
		{requirements: "gpu-count Gt 0", expected: true},
		{requirements: "accelerator-name In inferentia"},
		{requirements: "hypervisor In xen"},
		{requirements: anyType, amiTerms: "[{alias: bottlerocket@latest}]", expected: true},
		{requirements: anyType, amiTerms: "[{alias: windows2022@latest}]"},
		{requirements: anyType, amiTerms: "[{id: ami-1}]"},
		{requirements: anyType, amiTerms: "[{id: ami-1}, {id: ami-2}]", expected: true},
		{requirements: anyType, amiTerms: "[{ssmParameter: /images/node}]"},
		{requirements: anyType, amiTerms: "[{name: 'node-*'}]", expected: true},
		{requirements: anyType, amiTerms: "[{name: 'node-x86_64-*'}, {name: 'gpu-amd64-*'}]"},
		{requirements: anyType, amiTerms: "[{name: 'node-x86_64-*'}, {name: 'node-arm64-*'}]", expected: true},
		{requirements: anyType, amiTerms: "[{tags: {team: web}}]", expected: true},
	} {
		class, err := document.ParseOne([]byte("amiSelectorTerms: " + c.amiTerms))
		if err != nil {
			t.Fatal(err)
		}
		if actual := parseRequirements(c.requirements).OmitsArchitecture(NodeClassSpec(document.GetObject(class))); actual != c.expected {
			t.Errorf("OmitsArchitecture of %q with AMI terms %q = %t, expected %t", c.requirements, c.amiTerms, actual, c.expected)
		}
	}
}

func TestOmitsCapacityType(t *testing.T) {
	for _, c := range []struct {
		requirements string
		expected     bool
	}{
		{requirements: "family In m7i", expected: true},
		{requirements: "karpenter.sh/capacity-type NotIn spot"},
		{requirements: "karpenter.k8s.aws/capacity-reservation-id In cr-1"},
		{requirements: "karpenter.k8s.aws/capacity-reservation-id DoesNotExist", expected: true},
	} {
		if actual := parseRequirements(c.requirements).OmitsCapacityType(); actual != c.expected {
			t.Errorf("OmitsCapacityType of %q = %t, expected %t", c.requirements, actual, c.expected)
		}
	}
}
