package kubernetes_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/inputtest"
)

func TestManifestsApplyKustomizePatches(t *testing.T) {
	const class = "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {name: default}\nspec: {role: base}"
	for _, tc := range []struct {
		name, patch, expectedRole string
		expectedProblemCount      int
	}{
		{name: "merge patch", patch: `{patch: "{kind: EC2NodeClass, metadata: {name: default}, spec: {role: new}}"}`, expectedRole: "new"},
		{name: "JSON patch", patch: `{target: {kind: EC2NodeClass}, patch: "- {op: replace, path: /spec/role, value: new}"}`, expectedRole: "new"},
		{name: "other target", patch: `{target: {kind: Service}, patch: "- {op: remove, path: /spec/role}"}`, expectedRole: "base"},
		{
			name: "duplicate key", patch: `{target: {kind: EC2NodeClass}, patch: '{"spec": {"role": "a", "role": "b"}}'}`,
			expectedRole: "base", expectedProblemCount: 1,
		},
	} {
		m := inputtest.BuildModel(t, map[string]string{
			"class.yaml": class, "kustomization.yaml": "resources: [class.yaml]\npatches: [" + tc.patch + "]",
		})
		role := document.GetString(inputtest.RequireOne(t, m.Classes).Body, "spec", "role")
		if role != tc.expectedRole || len(m.InputErrors) != tc.expectedProblemCount {
			t.Errorf("%s: got role %q and %d problems", tc.name, role, len(m.InputErrors))
		}
	}
}

func TestReleaseValuesFollowToolPrecedence(t *testing.T) {
	for _, tc := range []struct{ name, manifest string }{
		{name: "Argo CD parameters override values", manifest: `
kind: Application
spec:
  source:
    chart: karpenter
    helm: {values: "settings: {clusterName: overridden}", parameters: [{name: settings.clusterName, value: shop}]}
`},
		{name: "Flux values override valuesFrom", manifest: `
kind: ConfigMap
metadata: {name: defaults}
data: {values.yaml: "settings: {clusterName: overridden}"}
---
kind: HelmRelease
spec: {chart: {spec: {chart: karpenter}}, valuesFrom: [{kind: ConfigMap, name: defaults}], values: {settings: {clusterName: shop}}}
`},
		{name: "Helmfile set overrides values", manifest: `
releases:
  - {chart: karpenter, values: [{settings: {clusterName: overridden}}], set: [{name: settings.clusterName, value: shop}]}
`},
	} {
		m := inputtest.BuildModel(t, map[string]string{"release.yaml": tc.manifest})
		if actual := inputtest.RequireOne(t, m.Releases).ClusterName(); actual != "shop" {
			t.Errorf("%s: got cluster %q, expected shop", tc.name, actual)
		}
	}
}
