package permissions

import (
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func parseSpec(t *testing.T, yaml string) document.Object {
	t.Helper()
	doc, err := document.ParseOne([]byte("spec: " + yaml))
	if err != nil {
		t.Fatal(err)
	}
	return document.GetObject(doc, "spec")
}

func TestRequestsHaveLaunchConditionKeys(t *testing.T) {
	const al2023 = `amiSelectorTerms: [{alias: al2023@latest}]`
	for _, c := range []struct {
		version, spec, request, key string
		// expected has a value for each request: "-" if the key is absent, "?" if it is unknown, and the prefix "~" if it is assumed.
		expected string
	}{
		{version: "1.14", spec: al2023, request: "RunInstances instance", key: "ec2:MetadataHttpTokens", expected: "required required"},
		{version: "1.14", spec: al2023, request: "CreateFleet instance", key: "ec2:MetadataHttpTokens", expected: "-"},
		{version: "1.14", spec: al2023, request: "RunInstances launch-template", key: "ec2:MetadataHttpTokens", expected: "-"},
		{
			version: "1.14", spec: "metadataOptions: {httpTokens: optional}", request: "RunInstances instance",
			key: "ec2:MetadataHttpPutResponseHopLimit", expected: "1 1",
		},
		{version: "1.14", spec: al2023, request: "RunInstances instance", key: MarketKey, expected: "on-demand spot"},
		{version: "1.14", spec: al2023, request: "RunInstances volume", key: InstanceTypeKey, expected: "-"},
		{version: "1.14", spec: al2023, request: "RunInstances volume", key: EncryptedKey, expected: "true"},
		{
			version: "1.12", spec: "amiSelectorTerms: [{alias: bottlerocket@latest}]", request: "CreateFleet volume",
			key: "ec2:VolumeSize", expected: "4 20",
		},
		{version: "1.14", spec: "amiFamily: Custom", request: "RunInstances volume", key: EncryptedKey, expected: "?"},
		{
			version: "1.14", spec: "blockDeviceMappings: [{ebs: {volumeSize: 100G}}]", request: "RunInstances volume",
			key: "ec2:VolumeSize", expected: "94",
		},
		{
			version: "1.14", spec: "blockDeviceMappings: [{ebs: {volumeSize: 1Ti}}]", request: "RunInstances volume", key: EncryptedKey,
			expected: "~false",
		},
		{
			version: "1.14", spec: al2023 + ", blockDeviceMappings: [{deviceName: /dev/xvdb, ebs: {encrypted: true}}]",
			request: "RunInstances volume", key: EncryptedKey, expected: "true ~false",
		},
		{version: "1.14", spec: al2023, request: "RunInstances network-interface", key: "ec2:AssociatePublicIpAddress", expected: "?"},
		{
			version: "1.14", spec: "associatePublicIPAddress: false", request: "RunInstances network-interface",
			key: "ec2:AssociatePublicIpAddress", expected: "false",
		},
		{version: "1.14", spec: al2023, request: "RunInstances image", key: OwnerKey, expected: "amazon"},
		{version: "1.14", spec: al2023, request: "CreateFleet image", key: "ec2:Public", expected: "true"},
		{
			version: "1.14", spec: "amiSelectorTerms: [{name: gold}]", request: "RunInstances image", key: OwnerKey,
			expected: "111122223333 amazon",
		},
		{
			version: "1.14", spec: "amiSelectorTerms: [{name: gold, owner: '444455556666'}]", request: "RunInstances image", key: OwnerKey,
			expected: "444455556666",
		},
		{version: "1.14", spec: "amiSelectorTerms: [{id: ami-1}]", request: "RunInstances image", key: OwnerKey, expected: "?"},
		{version: "1.14", spec: al2023, request: "DescribeInstances ", key: "ec2:Region", expected: "eu-west-1"},
		{version: "1.14", spec: al2023, request: "DescribeInstances ", key: "rds:StorageEncrypted", expected: "-"},
		{version: "1.2", spec: al2023, request: "dry RunInstances instance", key: MarketKey},
		{version: "1.3.1", spec: al2023, request: "dry RunInstances volume", key: EncryptedKey, expected: "~false"},
		{version: "1.3.3", spec: al2023, request: "dry RunInstances volume", key: EncryptedKey, expected: "true"},
		{version: "1.3.3", spec: al2023, request: "dry RunInstances instance", key: InstanceTypeKey, expected: "m5.large"},
		{version: "1.6.3", spec: al2023, request: "dry RunInstances instance", key: "ec2:MetadataHttpTokens", expected: "required"},
		{version: "1.6.3", spec: al2023, request: "dry RunInstances instance", key: "ec2:LaunchTemplate", expected: "-"},
		{version: "1.6.3", spec: al2023, request: "dry CreateFleet instance", key: InstanceTypeKey, expected: "~t3.micro"},
		{version: "1.6.3", spec: al2023, request: "dry CreateFleet subnet", key: VPCKey, expected: "-"},
		{version: "1.6.4", spec: al2023, request: "dry CreateFleet subnet", key: VPCKey, expected: "?"},
		{version: "1.6.4", spec: al2023, request: "dry RunInstances instance", key: "ec2:MetadataHttpTokens", expected: "~required"},
		{version: "1.14", spec: al2023, request: "dry RunInstances instance", key: MarketKey, expected: "on-demand"},
		{version: "1.14", spec: "amiFamily: Windows2022", request: "dry RunInstances instance", key: InstanceTypeKey, expected: "m5.large"},
	} {
		scenario := Scenario{ClusterEnvironment: testEnvironment, Version: parseVersion(t, c.version), ID: "1", Pool: "pool", Spec: parseSpec(t, "{"+c.spec+"}")}
		request, dryRun := strings.CutPrefix(c.request, "dry ")
		var actual []string
		for _, r := range scenario.Requests() {
			if r.DryRun != dryRun || r.Purpose == SharedSubnets || r.Action+" "+ParseResourceType(r.Resource) != "ec2:"+request {
				continue
			}
			values, presence := r.Context.Lookup(c.key)
			value := map[symbolic.Truth]string{symbolic.No: "-", symbolic.Maybe: "?", symbolic.Yes: strings.Join(values, ",")}[presence]
			if slices.Contains(r.UncertainKeys, c.key) {
				value = "~" + value
			}
			actual = append(actual, value)
		}
		if strings.Join(actual, " ") != c.expected {
			t.Errorf("%s, %s: %s of %s is %q, expected %q", c.version, c.spec, c.key, c.request, actual, c.expected)
		}
	}
}
