package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

const validPair = `
class: {amiSelectorTerms: [{alias: al2023@latest}], CLASS}
pool: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: self}, requirements: [REQUIRES], NODE}}, POOL}`

func (d *deployment) newEditedTrial(t *testing.T, name string, edits ...string) *trial {
	text := strings.NewReplacer(edits...).Replace(validPair)
	var pair struct{ Class, Pool object }
	err := yaml.Unmarshal([]byte(strings.NewReplacer(", CLASS", "", "REQUIRES", "", ", NODE", "", ", POOL", "").Replace(text)), &pair)
	if err == nil {
		err = utiljson.ConvertMapNumbers(object{"class": pair.Class, "pool": pair.Pool}, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	return d.newTrial(name, pair.Class, pair.Pool)
}

// expectFinding checks that a trial has launched nothing and has a finding whose fix has the words or, without a rule, the opposite.
func (w *testEnvironment) expectFinding(t *trial, rule, words string) {
	findings := must(audit.Check(w.stack.inputWith(t))).Findings
	named := slices.ContainsFunc(findings, func(f audit.Finding) bool { return f.Rule == rule && strings.Contains(f.Fix, words) })
	if rule == "" && (!t.launched || len(findings) > 0) || rule != "" && (t.launched || !named) {
		w.Errorf("want the finding %q with %q for %s; launched: %v; findings: %+v", rule, words, t, t.launched, findings)
	}
}

func TestEachFixLaunchesANode(t *testing.T) {
	t.Parallel()
	const taint = "{key: a, effect: NoSchedule}"
	requires := func(key, value string) string {
		return fmt.Sprintf("{key: %s, operator: In, values: [%s]}", key, value)
	}
	root := func(size string) string {
		return "blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeType: gp3, volumeSize: " + size + "}}]"
	}
	faults := []struct {
		rule, fix, anchor, broken, fixed string
		more                             []string
	}{
		{"image-unavailable", "al2023@latest", "al2023@latest", "al2@latest", "al2023@latest", nil},
		{"image-unavailable", "bottlerocket@latest", "al2023@latest", "bottlerocket@1.49", "bottlerocket@latest", nil},
		{"user-data-invalid", "[settings.kubernetes]", "CLASS", `userData: "#!/bin/sh\necho up"`, `userData: "[settings.kubernetes]\nkube-api-qps = 30"`,
			[]string{"al2023", "bottlerocket"}},
		{"volume-invalid", "20Gi", "CLASS", root("2Gi"), root("20Gi"), nil},
		{"volume-invalid", "volumeSize", "CLASS", "blockDeviceMappings: [{deviceName: /dev/xvda}]", root("20Gi"), nil},
		{"spec-refused", "5%", "CLASS", `kubelet: {evictionHard: {memory.available: ""}}`, "kubelet: {evictionHard: {memory.available: 5%}}", nil},
		{"tags-invalid", "Remove the tag", "CLASS", `tags: {"aws:team": a, team: a}`, "tags: {team: a}", nil},
		{"spec-refused", "one of the two", "NODE", "taints: [" + taint + ", " + taint + "]", "taints: [" + taint + "]", nil},
		{"node-class-missing", "nodeClassRef.name", "self", "missing", "self", nil},
		{"pool-unsatisfiable", "Allow linux", "REQUIRES", requires("kubernetes.io/os", "windows"), requires("kubernetes.io/os", "linux"), nil},
		{"pool-unsatisfiable", "on-demand", "REQUIRES", requires("karpenter.sh/capacity-type", "ondemand"), requires("karpenter.sh/capacity-type", "on-demand"), nil},
		{"pool-unsatisfiable", "m5.large", "REQUIRES", requires("node.kubernetes.io/instance-type", "m5.larg"), requires("node.kubernetes.io/instance-type", "m5.large"), nil},
		{"pool-unsatisfiable", "100Gi", "POOL", `limits: {memory: "100"}`, "limits: {memory: 100Gi}", nil},
	}
	stack := deployTrialStack(t)
	static := func() *trial { return stack.newEditedTrial(t, "static", "POOL", "replicas: 1") }
	t.Run("in a spec", func(t *testing.T) {
		w, trials := startEnvironment(t, stack), []*trial{static()}
		for i, f := range faults {
			trials = append(trials, stack.newEditedTrial(t, fmt.Sprint("broken-", i), append(f.more, f.anchor, f.broken)...),
				stack.newEditedTrial(t, fmt.Sprint("fixed-", i), append(f.more, f.anchor, f.fixed)...))
		}
		w.runTrials(trials)
		w.expectFinding(trials[0], "feature-gate-off", "settings.featureGates.staticCapacity to true")
		for i, f := range faults {
			w.expectFinding(trials[1+2*i], f.rule, f.fix)
			w.expectFinding(trials[2+2*i], "", "")
		}
	})
	for name, c := range map[string]struct {
		values    object
		rule, fix string
	}{
		"a value that stops the controller": {object{"logLevel": "verbose"}, "helm-value-invalid", "debug"},
		"that value mended, and the gate":   {values: object{"logLevel": "debug", "settings": object{"featureGates": object{"staticCapacity": true}}}},
	} {
		t.Run(name, func(t *testing.T) {
			w, tried := startEnvironment(t, stack.withValues(t, c.values)), static()
			w.runSingleTrial(tried)
			w.expectFinding(tried, c.rule, c.fix)
		})
	}
}
