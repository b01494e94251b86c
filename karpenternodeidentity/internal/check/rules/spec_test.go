package rules_test

import (
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

const (
	poolHead     = "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: more}\n"
	completePool = poolHead + `spec:
  weight: 10
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}]
`
)

func TestSpecsInFiles(t *testing.T) {
	pool := func(edits ...string) string { return strings.NewReplacer(edits...).Replace(completePool) }
	for name, c := range map[string]struct {
		version  string
		files    []string
		expected []audittest.Expectation
	}{
		"valid": {files: []string{completePool}},
		"two problems": {
			files:    []string{pool("weight: 10", "limit: {}", `["4"]`, "[4]")},
			expected: []audittest.Expectation{audittest.Error("spec-invalid", "Use limits"), audittest.Error("spec-invalid", "values[0] is 4")},
		},
		"quoted number": {
			files: []string{pool("10", `"10"`)}, expected: []audittest.Expectation{audittest.Error("spec-invalid", "Node pool more", "without quotes")},
		},
		"too new": {
			version:  "1.13",
			files:    []string{pool("weight: 10", "disruption: {consolidationPolicy: Balanced, consolidateAfter: 0s}")},
			expected: []audittest.Expectation{audittest.Error("spec-invalid", "1.14")},
		},
		"newer version": {
			version:  "1.40",
			files:    []string{pool("weight", "future")},
			expected: []audittest.Expectation{audittest.Warning("version-unknown", "1.40"), audittest.Warning("spec-invalid", "spec.future")},
		},
		"missing field": {
			files:    []string{pool("weight: 10", "disruption: {budgets: []}")},
			expected: []audittest.Expectation{audittest.Error("spec-invalid", "consolidateAfter is missing")},
		},
		"its base has the field": {
			files: []string{pool("weight: 10", "disruption: {consolidateAfter: 1m}"), pool("weight: 10", "disruption: {budgets: []}")},
		},
		"a patch": {files: []string{poolHead + "spec: {disruption: {budgets: []}, limits: {$patch: replace}}"}},
		"a wrong patch": {
			files: []string{completePool, poolHead + "spec: {weight: 0}"}, expected: []audittest.Expectation{audittest.Error("spec-invalid", "at least 1")},
		},
		"placeholders":     {files: []string{pool("10", "${WEIGHT}", `"4"`, "<GENERATION>")}},
		"live":             {files: []string{pool("more}", "more, uid: a}", "weight", "future")}},
		"another NodePool": {files: []string{pool("karpenter.sh/v1", "example.com/v1", "weight", "size")}},
		"v1beta1":          {files: []string{pool("/v1", "/v1beta1")}, expected: []audittest.Expectation{audittest.Error("spec-invalid", "does not serve")}},
	} {
		t.Run(name, func(t *testing.T) {
			in := audit.Input{KarpenterVersion: c.version, Files: []audit.File{audittest.EditTemplate(t)}}
			for i, text := range c.files {
				in.Files = append(in.Files, audittest.NewFile(strings.Repeat("p", i+1)+".yaml", text))
			}
			audittest.AssertFindings(t, in, c.expected...)
		})
	}
}

func TestSpecInvalidAcceptsYAMLBoolean(t *testing.T) {
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditTemplate(t, moreSpec, "detailedMonitoring: yes")}})
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditTemplate(t, moreSpec, "detailedMonitoring: maybe")}}, audittest.Error("spec-invalid", "true or false"))
}
