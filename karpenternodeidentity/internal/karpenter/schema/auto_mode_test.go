package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/schema"
)

func TestAutoModeFieldsAndLabels(t *testing.T) {
	templates := map[string]string{
		"NodeClass": "role: nodes\nsubnetSelectorTerms: [{id: subnet-1}]\nsecurityGroupSelectorTerms: [{id: sg-1}]\n%s",
		"NodePool": "template: {spec: {nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: a}, " +
			"requirements: [{operator: Exists, key: %s}]}}",
	}
	const interfaces = "advancedNetworking: {networkInterfaces: [{networkCardIndex: %d, deviceIndex: 0, interfaceType: efa-only%s}]}"
	for _, c := range []struct{ kind, input, expectedWarning string }{
		{kind: "NodePool", input: "karpenter.k8s.aws/instance-tenancy"},
		{kind: "NodePool", input: "eks.amazonaws.com/instance-tenancy", expectedWarning: "use karpenter.k8s.aws/instance-tenancy"},
		{kind: "NodePool", input: "eks.amazonaws.com/instance-numa-nodes"},
		{kind: "NodePool", input: "eks.amazonaws.com/instance-numa-node", expectedWarning: "use eks.amazonaws.com/instance-numa-nodes"},
		{kind: "NodePool", input: "eks.amazonaws.com/device-manager-efa"},
		{kind: "NodePool", input: "kubernetes.io/os"},
		{kind: "NodePool", input: "node.kubernetes.io/windows-build", expectedWarning: "Linux"},
		{kind: "NodeClass", input: "placementGroupSelector: {id: pg-1}\nadvancedSecurity: {kernelLockdown: none}"},
		{kind: "NodeClass", input: "advancedNetworking: {ipv4PrefixSize: Auto, enableV4Egress: true}"},
		{kind: "NodeClass", input: "advancedCompute: {kernel: {sysctl: {vm.swappiness: 1}}, hugepages: {pages: [{size: 1Gi, count: 1}]}}"},
		{kind: "NodeClass", input: "advancedCompute: {kubelet: {maxPods: 111}}", expectedWarning: "at most 110"},
		{kind: "NodeClass", input: fmt.Sprintf(interfaces, 1, "")},
		{kind: "NodeClass", input: fmt.Sprintf(interfaces, 0, ""), expectedWarning: "use \"interface\""},
		{kind: "NodeClass", input: fmt.Sprintf(interfaces, 1, ", secondaryIPv4Count: 2"), expectedWarning: "networkCardIndex 0"},
		{kind: "NodeClass", input: "podSubnetSelectorTerms: [{id: subnet-2}]\npodSecurityGroupSelectorTerms: [{id: sg-2}]"},
		{kind: "NodeClass", input: "podSubnetSelectorTerms: [{id: subnet-2}]", expectedWarning: "podSecurityGroupSelectorTerms is missing"},
		{kind: "NodeClass", input: "podSecurityGroupSelectorTerms: [{id: sg-2}]", expectedWarning: "podSubnetSelectorTerms is missing"},
	} {
		var spec any
		if err := yaml.Unmarshal(fmt.Appendf(nil, templates[c.kind], c.input), &spec); err != nil {
			t.Fatal(err)
		}
		problems := schema.ValidateSpec(c.kind, document.GetObject(spec), karpenter.Version{})
		hasExpectedWarning := len(problems) == 1 && problems[0].Warning && strings.Contains(problems[0].String(), c.expectedWarning)
		if c.expectedWarning == "" && len(problems) > 0 || c.expectedWarning != "" && !hasExpectedWarning {
			t.Errorf("%s: problems are %v, expected the warning %q", c.input, problems, c.expectedWarning)
		}
	}
}
