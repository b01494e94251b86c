package rules_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestSpecAndChartFindingsDependOnTheRelease(t *testing.T) {
	newerVersion := audittest.Warning("version-unknown", "1.99.0")
	expression, withoutIOPS := setRootVolume(`volumeSize: "vcpus * 5 + 30"`), setRootVolume("volumeSize: 20Gi, volumeType: io2")
	memoryLimit, webhook := setHelmValues(`"controller": {"memoryLimit": "1Gi"}`), setHelmValues(`"webhook": {"enabled": false}`)
	for _, test := range []struct {
		name, version string
		edits         []string
		expected      []audittest.Expectation
	}{
		{
			name:     "expression without its gate",
			version:  "1.16.0",
			edits:    expression,
			expected: []audittest.Expectation{audittest.Error("feature-gate-off", "volumeSize", "nodeClassCEL")},
		},
		{
			name:    "expression with its gate",
			version: "1.16.0",
			edits:   append(expression, addHelmSettings(`"awsFeatureGates": {"nodeClassCEL": true}`)...),
		},
		{
			name:     "io2 without iops",
			version:  "1.16.0",
			edits:    withoutIOPS,
			expected: []audittest.Expectation{audittest.Error("spec-invalid", "ebs.iops")},
		},
		{name: "new chart value", version: "1.16.0", edits: memoryLimit},
		{
			name:     "chart value of a later release",
			version:  "1.14.1",
			edits:    memoryLimit,
			expected: []audittest.Expectation{audittest.Warning("helm-value-unknown", "memoryLimit yet")},
		},
		{
			name:     "removed chart value",
			version:  "1.14.1",
			edits:    webhook,
			expected: []audittest.Expectation{audittest.Warning("helm-value-unknown", "no longer has the value webhook")},
		},
		{
			name:     "newer release, missing field",
			version:  "1.99.0",
			edits:    withoutIOPS,
			expected: []audittest.Expectation{newerVersion, audittest.Warning("spec-invalid", "ebs.iops")},
		},
		{
			name:     "newer release, bound",
			version:  "1.99.0",
			edits:    addPoolField("weight: 101"),
			expected: []audittest.Expectation{newerVersion, audittest.Warning("spec-invalid", "weight")},
		},
		{
			name:     "newer release, controller validation",
			version:  "1.99.0",
			edits:    []string{moreSpec, "kubelet: {imageGCHighThresholdPercent: 101}"},
			expected: []audittest.Expectation{newerVersion, audittest.Warning("spec-refused", "imageGCHighThresholdPercent")},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditTemplate(t, append(test.edits, "1.14.1", test.version)...)}}, test.expected...)
		})
	}
}
