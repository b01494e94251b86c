package rules_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestLimitsOfRecentReleases(t *testing.T) {
	const (
		family       = "karpenter.k8s.aws/instance-family"
		gpuPresent   = "nvidia.com/gpu.present"
		rootGates    = `"featureGates": {"inPlaceDrift": true}, "awsFeatureGates": {"replaceRootVolume": true}`
		migrateGate  = `"awsFeatureGates": {"reservedCapacityMigration": true}`
		driftAction  = "amiDriftAction: ReplaceRootVolume"
		reservations = "capacityReservationSelectorTerms: [{id: cr-1}]"
	)
	bottlerocketEdits := func(kubernetes, volumeSize, requirement string) []string {
		return append(append(setKubernetesVersion(kubernetes, "al2023@", "bottlerocket@"), setRootVolume("volumeSize: "+volumeSize)...), setRequirements(requirement)...)
	}
	for _, c := range []struct {
		name, version string
		edits         []string
		expected      []audittest.Expectation
	}{
		{name: "defaults", version: "1.16.0"},
		{
			name:     "Kubernetes 1.31",
			version:  "1.16.0",
			edits:    setKubernetesVersion("1.31"),
			expected: []audittest.Expectation{audittest.Warning("kubernetes-version", "1.32", "1.15")},
		},
		{
			name:     "image older than Kubernetes 1.36",
			version:  "1.16.0",
			edits:    setKubernetesVersion("1.36", "@latest", "@v20260304"),
			expected: []audittest.Expectation{audittest.Warning("image-unavailable", "older")},
		},

		{
			name:     "gpu.present false",
			version:  "1.16.0",
			edits:    setRequirements(gpuPresent + " In false"),
			expected: []audittest.Expectation{audittest.Error("pool-unsatisfiable", "gpu.present")},
		},
		{name: "gpu.present as a custom label", version: "1.15.5", edits: setRequirements(gpuPresent + " In false")},
		{name: "gpu.present excluded", version: "1.16.0", edits: setRequirements(gpuPresent + " NotIn true")},
		{
			name: "gpu.present with GPUs", version: "1.16.0", edits: setRequirements(gpuPresent+" In true", family+" In g6 m6i"),
		},
		{
			name:     "gpu.present without GPUs",
			version:  "1.16.0",
			edits:    setRequirements(gpuPresent+" In true", family+" In m6i"),
			expected: []audittest.Expectation{audittest.Warning("pool-unsatisfiable", "only NVIDIA")},
		},

		{
			name:     "short interval",
			version:  "1.13.0",
			edits:    addHelmSettings(`"subnetRefreshInterval": "59s"`),
			expected: []audittest.Expectation{audittest.Error("helm-value-invalid", "1m")},
		},
		{name: "minimum interval", version: "1.13.0", edits: addHelmSettings(`"subnetRefreshInterval": "60s"`)},
		{name: "pricing region", version: "1.16.0", edits: addHelmSettings(`"pricingEndpointRegion": "ap-south-1"`)},
		{
			name:     "invalid pricing region",
			version:  "1.16.0",
			edits:    addHelmSettings(`"pricingEndpointRegion": "us-west-2"`),
			expected: []audittest.Expectation{audittest.Error("helm-value-invalid", "us-east-1")},
		},

		{
			name:     "NVIDIA only",
			version:  "1.15.5",
			edits:    bottlerocketEdits("1.37", "4Gi", family+" In g6"),
			expected: []audittest.Expectation{audittest.Error("volume-invalid", "6Gi")},
		},
		{
			name:     "NVIDIA allowed",
			version:  "1.15.5",
			edits:    bottlerocketEdits("1.37", "4Gi", family+" In g6 m6i"),
			expected: []audittest.Expectation{audittest.Warning("volume-invalid", "6Gi")},
		},
		{name: "no NVIDIA", version: "1.15.5", edits: bottlerocketEdits("1.37", "4Gi", family+" In g4ad m6i")},
		{name: "NVIDIA with 6Gi", version: "1.15.5", edits: bottlerocketEdits("1.37", "6Gi", family+" In g6")},
		{name: "NVIDIA on 1.36", version: "1.15.5", edits: bottlerocketEdits("1.36", "4Gi", family+" In g6")},
		{
			name:    "gp3a",
			version: "1.16.0",
			edits:   setRootVolume("volumeSize: 20Gi, volumeType: gp3a, iops: 1000, throughput: 500"),
		},

		{
			name:     "drift action without gates",
			version:  "1.16.0",
			edits:    []string{moreSpec, driftAction},
			expected: []audittest.Expectation{audittest.Warning("feature-gate-off", "inPlaceDrift"), audittest.Warning("feature-gate-off", "replaceRootVolume")},
		},
		{name: "gates without drift action", version: "1.16.0", edits: addHelmSettings(rootGates)},
		{
			name:     "root volume replacement denied",
			version:  "1.16.0",
			edits:    append(addHelmSettings(rootGates), moreSpec, driftAction),
			expected: []audittest.Expectation{audittest.Warning("request-denied", "ReplaceRootVolumeTask")},
		},
		{name: "migration gate without reservations", version: "1.16.0", edits: addHelmSettings(migrateGate)},
		{
			name:     "migration denied",
			version:  "1.16.0",
			edits:    append(addHelmSettings(migrateGate), moreSpec, reservations),
			expected: []audittest.Expectation{audittest.Warning("request-denied", "ModifyInstanceCapacityReservationAttributes")},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditTemplate(t, append(c.edits, "1.14.1", c.version)...)}}, c.expected...)
		})
	}
}
