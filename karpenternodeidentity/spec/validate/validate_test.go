package validate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec/validate"
)

type object = map[string]any

func ExampleManifest() {
	problems, _ := validate.Manifest(object{"kind": "NodePool", "spec": object{"limit": object{"cpu": 10}, "replicas": 2}}, "1.6")
	for _, problem := range problems {
		fmt.Println(problem)
	}
	// Output:
	// limit is an unknown field; use limits
	// replicas needs Karpenter 1.8 or later, but the version is 1.6; upgrade Karpenter, or remove it
	// template is missing; set nodeClassRef and requirements in template.spec
}

func TestManifestRejectsInvalidArguments(t *testing.T) {
	tests := []struct {
		manifest               any
		version, expectedError string
	}{
		{manifest: object{"kind": "NodePool", "spec": object{}}, version: "latest", expectedError: "not a Karpenter version"},
		{manifest: object{"kind": "Pod", "spec": object{}}, expectedError: `kind is "Pod"`},
		{manifest: object{"weight": 1}, expectedError: "no spec"},
		{manifest: []int{1}, expectedError: "no spec"},
		{manifest: func() {}, expectedError: "cannot marshal"},
	}
	for _, test := range tests {
		if _, err := validate.Manifest(test.manifest, test.version); err == nil || !strings.Contains(err.Error(), test.expectedError) {
			t.Errorf("got %v, expected an error that contains %q", err, test.expectedError)
		}
	}
}
