package placeholder

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func TestReplaceAll(t *testing.T) {
	for _, tc := range []struct{ name, input, expected string }{
		{name: "provided value", input: "role-${CLUSTER}", expected: "role-shop"},
		{name: "shell default", input: "${CLUSTER:-demo}", expected: "shop"},
		{name: "angle brackets", input: "<CLUSTER>", expected: "shop"},
		{name: "Go template", input: "{{ .CLUSTER }}", expected: "shop"},
		{name: "unknown name", input: "${ROLE}", expected: symbolic.NewOpaque("ROLE", "placeholder")},
		{name: "IAM policy variable", input: "${aws:username}", expected: "${aws:username}"},
		{name: "authenticator variable", input: "{{EC2PrivateDNSName}}", expected: "{{EC2PrivateDNSName}}"},
	} {
		if actual := NewReplacer(map[string]string{"CLUSTER": "shop"}).ReplaceAll(tc.input); actual != tc.expected {
			t.Errorf("%s: got %q, expected %q", tc.name, actual, tc.expected)
		}
	}
}

func TestResolveSymbolsSubstitutesRegionOutsideUserData(t *testing.T) {
	body := NewReplacer(nil).ReplaceInDocument(document.Object{"region": "${AWS_REGION}", "userData": "${AWS_REGION}"})
	const expected = `{"region":"eu-west-1","userData":"${AWS_REGION}"}`
	if actual := document.EncodeJSON(ResolveSymbols(body, partition.Overrides{Region: "eu-west-1"})); actual != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
}
