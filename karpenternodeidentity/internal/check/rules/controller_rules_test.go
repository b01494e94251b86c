package rules_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestPodIdentityOnFargateOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"Fargate": {
			edits:    []string{moreResources, "Pods: {Type: AWS::EKS::FargateProfile, Properties: {ClusterName: !Ref Cluster, Selectors: [{Namespace: kube-system}]}}"},
			expected: []audittest.Expectation{audittest.Error("pod-identity-on-fargate", "Pods")},
		},
	})
}

func TestHelmMismatchOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"Helm's cluster": {
			edits:    []string{`"clusterName": "${Name}"`, `"clusterName": "${Name}-old"`},
			expected: []audittest.Expectation{audittest.Error("helm-mismatch", "settings.clusterName")},
		},
		"Helm's queue": {
			edits:    []string{`"interruptionQueue": "events"`, `"interruptionQueue": "other"`},
			expected: []audittest.Expectation{audittest.Warning("helm-mismatch", "settings.interruptionQueue")},
		},
		"Helm's queue on 1.3": {
			edits:    []string{`"interruptionQueue": "events"`, `"interruptionQueue": "other"`, "1.14.1", "1.3.0"},
			expected: []audittest.Expectation{audittest.Error("helm-mismatch", "exits")},
		},
		"Helm's service account": {
			edits:    []string{`"serviceAccount": {}`, `"serviceAccount": {"name": "other"}`},
			expected: []audittest.Expectation{audittest.Error("helm-mismatch", "kube-system/other")},
		},
		"no binding": {
			edits: []string{binding, audittest.IgnoredType}, expected: []audittest.Expectation{audittest.Warning("helm-mismatch", "Nothing in the input binds")},
		},
		"unbound, no tags": {
			edits:    []string{binding, audittest.IgnoredType, ", sts:TagSession", ""},
			expected: []audittest.Expectation{audittest.Warning("helm-mismatch", "Nothing"), audittest.Warning("controller-trust", "sts:TagSession")},
		},
		"unbound, untrusted": {
			edits:    []string{binding, audittest.IgnoredType, "pods.eks.", "lambda."},
			expected: []audittest.Expectation{audittest.Warning("helm-mismatch", "Nothing"), audittest.Error("controller-trust", "neither")},
		},
		"queue unused": {
			edits:    []string{`, "interruptionQueue": "events"`, ""},
			expected: []audittest.Expectation{audittest.Warning("helm-mismatch", "settings.interruptionQueue is empty")},
		},
	})
}

func TestInterruptionNotRoutedOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"event missing": {
			edits:    []string{"EC2 Spot Instance", "EC2 Spot"},
			expected: []audittest.Expectation{audittest.Warning("interruption-not-routed", "EC2 Spot Instance Interruption Warning")},
		},
		"queue policy excludes EventBridge": {
			edits:    []string{"Service: events.", "Service: sns."},
			expected: []audittest.Expectation{audittest.Warning("interruption-not-routed", "sqs:SendMessage")},
		},
		"AWS managed key": {
			edits:    []string{"QueueName: events", "QueueName: events, KmsMasterKeyId: alias/aws/sqs"},
			expected: []audittest.Expectation{audittest.Warning("interruption-not-routed", "AWS managed key")},
		},
		"rule disabled": {
			edits:    []string{"      EventPattern:", "      State: DISABLED\n      EventPattern:"},
			expected: []audittest.Expectation{audittest.Warning("interruption-not-routed", "rule Events", "disabled")},
		},
	})
}

func TestVersionUnknownOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"newer version": {edits: []string{"1.14.1", "1.40.0"}, expected: []audittest.Expectation{audittest.Warning("version-unknown", "1.40.0")}},
	})
}

func TestKubernetesVersionOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"an old Karpenter": {
			edits: setKubernetesVersion("1.35", "1.14.1", "1.8.2"), expected: []audittest.Expectation{audittest.Warning("kubernetes-version", "1.9")},
		},
	})
}

func TestFeatureGateOffOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"replicas": {
			edits:    addPoolField("replicas: 2"),
			expected: []audittest.Expectation{audittest.Error("feature-gate-off", "settings.featureGates.staticCapacity")},
		},
		"replicas, with gate": {edits: append(addPoolField("replicas: 2"), addHelmSettings(`"featureGates": {"staticCapacity": true}`)...)},
	})
}

func TestHelmValueUnknownOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"a misspelt value": {
			edits: setHelmValues(`"replica": 1`), expected: []audittest.Expectation{audittest.Warning("helm-value-unknown", "Rename it to replicas")},
		},
		"a misplaced value": {
			edits:    setHelmValues(`"batchIdleDuration": "2s"`),
			expected: []audittest.Expectation{audittest.Warning("helm-value-unknown", "settings.batchIdleDuration")},
		},
		"a free-form map": {edits: setHelmValues(`"podLabels": {"replica": "a"}`)},
	})
}

func TestHelmValueInvalidOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"an unknown log level": {edits: setHelmValues(`"logLevel": "verbose"`), expected: []audittest.Expectation{audittest.Error("helm-value-invalid", "debug")}},
	})
}

func TestNoComputeOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"a node group": {edits: addNodeGroup(twoNodes)},
		"one node": {
			edits: addNodeGroup("ScalingConfig: {DesiredSize: 1}"), expected: []audittest.Expectation{audittest.Warning("no-compute", "2 replicas")},
		},
		"a tainted group": {edits: addNodeGroup(taintedNodes), expected: []audittest.Expectation{audittest.Warning("no-compute", "taint system")}},
	})
}

func TestControllerDNSOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"CoreDNS is unschedulable": {
			edits:    append(addNodeGroup(taintedNodes), setHelmValues(tolerations)...),
			expected: []audittest.Expectation{audittest.Warning("controller-dns", "dnsPolicy")},
		},
		"the node's resolver": {edits: append(addNodeGroup(taintedNodes), setHelmValues(tolerations+`, "dnsPolicy": "Default"`)...)},
	})
}
