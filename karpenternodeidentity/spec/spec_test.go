package spec_test

import (
	"encoding/json"
	"fmt"
	"go/build"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

func ExampleNodePool() {
	pool := spec.NodePool{
		Limits: map[string]string{"cpu": "100"},
		Template: spec.Template{Spec: spec.Node{
			Requirements: []spec.Requirement{spec.Gt(spec.LabelInstanceGeneration, 4)},
		}},
	}
	text, _ := json.Marshal(pool)
	fmt.Println(string(text))
	// Output:
	// {"template":{"spec":{"requirements":[{"key":"karpenter.k8s.aws/instance-generation","operator":"Gt","values":["4"]}]}},"limits":{"cpu":"100"}}
}

func TestMarshalJSONMatchesKarpenterFields(t *testing.T) {
	tests := []struct {
		value    any
		expected string
	}{
		{value: spec.NodeClass{}, expected: `{}`},
		{value: spec.NodePool{}, expected: `{}`},
		{value: spec.NodePool{Replicas: new(0)}, expected: `{"replicas":0}`},
		{value: spec.NodeClass{AssociatePublicIPAddress: new(false)}, expected: `{"associatePublicIPAddress":false}`},
		{value: spec.NetworkInterface{}, expected: `{"networkCardIndex":0,"deviceIndex":0}`},
		{value: spec.AMIAlias("al2023@latest"), expected: `[{"alias":"al2023@latest"}]`},
		{value: spec.In("k", "a", "b").WithMinValues(2), expected: `{"key":"k","operator":"In","values":["a","b"],"minValues":2}`},
		{value: spec.NotIn("k", "a"), expected: `{"key":"k","operator":"NotIn","values":["a"]}`},
		{value: spec.Exists("k"), expected: `{"key":"k","operator":"Exists"}`},
		{value: spec.DoesNotExist("k"), expected: `{"key":"k","operator":"DoesNotExist"}`},
		{value: spec.Lt("k", 0), expected: `{"key":"k","operator":"Lt","values":["0"]}`},
		{value: spec.Gte("k", 1), expected: `{"key":"k","operator":"Gte","values":["1"]}`},
		{value: spec.Lte("k", 2), expected: `{"key":"k","operator":"Lte","values":["2"]}`},
	}
	for _, test := range tests {
		if actual, err := json.Marshal(test.value); err != nil || string(actual) != test.expected {
			t.Errorf("got %s, %v; expected %s", actual, err, test.expected)
		}
	}
}

func TestPackageImportsOnlyStandardLibrary(t *testing.T) {
	specPackage, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range specPackage.Imports {
		if imported, err := build.Import(path, ".", build.FindOnly); err != nil || !imported.Goroot {
			t.Errorf("imports %s (%v)", path, err)
		}
	}
}
