package rules_test

import (
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestUndecidedOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"key set at request time": {
			edits:    addDeny("ec2:RunInstances", "StringNotEquals: {aws:PrincipalOrgID: o-1}"),
			expected: []audittest.Expectation{audittest.Info("undecided", "aws:PrincipalOrgID")},
		},
		"unreadable policy": {
			edits:    []string{"iam:ListInstanceProfiles, ", "", "[!Ref Launch]", "[!Ref Launch, arn:aws:iam::aws:policy/Mystery]"},
			expected: []audittest.Expectation{audittest.Info("undecided", "Mystery")},
		},
	})
}

func TestSpecInvalidOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"misspelt field": {
			edits:    []string{moreSpec, "userdata: a"},
			expected: []audittest.Expectation{audittest.Error("spec-invalid", "spec.userdata", "Use userData")},
		},
	})
}

func TestImageUnavailableOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"AL2 on 1.33": {
			edits:    setKubernetesVersion("1.33", "al2023@", "al2@"),
			expected: []audittest.Expectation{audittest.Error("image-unavailable", "AL2", "1.33", "al2023@latest")},
		},
		"AL2 on 1.32":        {edits: setKubernetesVersion("1.32", "al2023@", "al2@")},
		"AL2 on any version": {edits: []string{"al2023@", "al2@"}},
		"a second @":         {edits: []string{"@latest", "@@latest"}, expected: []audittest.Expectation{audittest.Error("image-unavailable", "exits")}},
		"an old image": {
			edits: setKubernetesVersion("1.34", "@latest", "@v20240807"), expected: []audittest.Expectation{audittest.Warning("image-unavailable", "older")},
		},
	})
}

func TestUserDataInvalidOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"a script on Bottlerocket": {
			edits:    append(useBottlerocket, moreSpec, `userData: "#!/bin/sh\necho up"`),
			expected: []audittest.Expectation{audittest.Error("user-data-invalid", "TOML")},
		},
		"TOML on Bottlerocket": {edits: append(useBottlerocket, moreSpec, `userData: "[settings.kubernetes]\nmax-pods = 9"`)},
		"TOML on AL2023": {
			edits:    []string{moreSpec, `userData: "[settings.kubernetes]\nmax-pods = 9"`},
			expected: []audittest.Expectation{audittest.Warning("user-data-invalid", "does not read")},
		},
		"long user data": {
			edits:    []string{moreSpec, "userData: " + strings.Repeat("a", 17000)},
			expected: []audittest.Expectation{audittest.Error("user-data-invalid", "16384")},
		},
	})
}

func TestVolumeInvalidOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"a small root volume": {edits: setRootVolume("volumeSize: 2Gi"), expected: []audittest.Expectation{audittest.Error("volume-invalid", "20Gi")}},
		"a root volume":       {edits: setRootVolume("volumeSize: 20Gi, volumeType: gp3, iops: 3000")},
		"io1 without IOPS": {
			edits:    setRootVolume("volumeSize: 20Gi, volumeType: io1"),
			expected: []audittest.Expectation{audittest.Warning("volume-invalid", "requires iops")},
		},
		"a mapping without ebs": {
			edits:    []string{moreSpec, "blockDeviceMappings: [{deviceName: /dev/xvda}]"},
			expected: []audittest.Expectation{audittest.Warning("volume-invalid", "without ebs")},
		},
		"an undocumented device name": {
			edits:    append(setRootVolume("volumeSize: 20Gi"), "xvda", "xva"),
			expected: []audittest.Expectation{audittest.Warning("volume-invalid", "/dev/xva")},
		},
	})
}

func TestSpecRefusedOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"an empty threshold": {
			edits:    []string{moreSpec, `kubelet: {evictionHard: {memory.available: ""}}`},
			expected: []audittest.Expectation{audittest.Error("spec-refused", "memory.available", "is empty")},
		},
		"an empty threshold that is not parsed": {edits: []string{moreSpec, `kubelet: {evictionHard: {pid.available: ""}}`}},
		"podsPerCore on 1.15": {
			edits: append(setPodsPerCore, "1.14.1", "1.15.0"), expected: []audittest.Expectation{audittest.Error("spec-refused", "podsPerCore", "maxPods")},
		},
		"podsPerCore on 1.14": {edits: setPodsPerCore},
		"a taint twice": {
			edits:    []string{"nodeClassRef:", "taints: [" + taint + ", " + taint + "]\n          nodeClassRef:"},
			expected: []audittest.Expectation{audittest.Error("spec-refused", "repeats")},
		},
	})
}

func TestPoolUnsatisfiableOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"all CPUs reserved": {
			edits:    append(setRequirements("karpenter.k8s.aws/instance-size In large"), moreSpec, `kubelet: {kubeReserved: {cpu: "20"}}`),
			expected: []audittest.Expectation{audittest.Warning("pool-unsatisfiable", "200m")},
		},
		"ondemand": {
			edits: []string{"[on-demand]", "[ondemand]"}, expected: []audittest.Expectation{audittest.Error("pool-unsatisfiable", "on-demand")},
		},
		"Windows on Linux": {
			edits: setRequirements("kubernetes.io/os In windows"), expected: []audittest.Expectation{audittest.Error("pool-unsatisfiable", "linux")},
		},
		"a contradiction": {
			edits: setRequirements("team In a", "team NotIn a"), expected: []audittest.Expectation{audittest.Error("pool-unsatisfiable", "contradict")},
		},
		"Arm on Intel": {
			edits:    setRequirements(familyLabel+" In m5 c5", archLabel+" In arm64"),
			expected: []audittest.Expectation{audittest.Error("pool-unsatisfiable", "arm64")},
		},
		"Arm on Graviton": {edits: setRequirements(familyLabel+" In m5 c7g", archLabel+" In arm64")},
		"unknown manufacturer": {
			edits:    setRequirements("karpenter.k8s.aws/instance-gpu-manufacturer In nitro"),
			expected: []audittest.Expectation{audittest.Warning("pool-unsatisfiable", "nitro")},
		},
		"no such generation": {
			edits:    setRequirements("karpenter.k8s.aws/instance-generation In m5"),
			expected: []audittest.Expectation{audittest.Warning("pool-unsatisfiable", "m5")},
		},
		"a later family": {edits: setRequirements(familyLabel+" In m11g", archLabel+" In arm64")},
		"an unknown family": {
			edits:    setRequirements(familyLabel + " In zz9"),
			expected: []audittest.Expectation{audittest.Warning("pool-unsatisfiable", "newer than this library")},
		},
		"bytes of memory": {edits: addPoolField(`limits: {memory: "100"}`), expected: []audittest.Expectation{audittest.Warning("pool-unsatisfiable", "100Gi")}},
	})
}

func TestTagsInvalidOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"a reserved tag": {
			edits: []string{moreSpec, `tags: {"aws:team": a}`}, expected: []audittest.Expectation{audittest.Error("tags-invalid", "aws:team")},
		},
	})
}

func TestNodeClassMissingOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"another class": {
			edits:    []string{"nodeClassRef: {name: default}", "nodeClassRef: {name: default2}"},
			expected: []audittest.Expectation{audittest.Warning("node-class-missing", "nodeClassRef.name to default")},
		},
	})
}
