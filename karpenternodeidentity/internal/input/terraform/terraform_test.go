package terraform_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/inputtest"
)

// newReleaseState returns a state file with a Karpenter helm_release whose values attribute is sensitive.
func newReleaseState(values string) map[string]string {
	return map[string]string{"terraform.tfstate": `{"version": 4, "terraform_version": "1.9.0", "resources": [
		{"mode": "managed", "type": "helm_release", "name": "karpenter", "instances": [{
			"attributes": {"chart": "karpenter", "values": [` + strconv.Quote(values) + `]},
			"sensitive_attributes": [[{"value": "values"}]]}]}]}`}
}

func TestReaderMasksSensitiveValuesExceptNames(t *testing.T) {
	m := inputtest.BuildModel(t, newReleaseState("settings: {clusterName: shop}\ntoken: secret"))
	release := inputtest.RequireOne(t, m.Releases)
	if values := document.EncodeJSON(release.Values); release.ClusterName() != "shop" || strings.Contains(values, "secret") {
		t.Errorf("got values %s, expected cluster shop and a masked token", values)
	}
}

func TestReaderReportsInvalidValuesWithoutQuotingThem(t *testing.T) {
	for _, tc := range []struct{ name, values, expected string }{
		{name: "syntax error", values: "token: secret: x", expected: "values is not valid YAML"},
		{name: "duplicate key", values: "token: secret\ntoken: secret", expected: `line 2: the key "token" appears twice`},
	} {
		message := inputtest.RequireOne(t, inputtest.BuildModel(t, newReleaseState(tc.values)).InputErrors).Err.Error()
		if !strings.Contains(message, tc.expected) || strings.Contains(message, "secret") {
			t.Errorf("%s: got %q, expected %q and no value", tc.name, message, tc.expected)
		}
	}
}
