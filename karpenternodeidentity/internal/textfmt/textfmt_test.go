package textfmt

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func TestCapitalizationHandlesMultibyteRunes(t *testing.T) {
	for input, expected := range map[string]string{
		"": "", "role a": "Role a", "équipe": "Équipe", symbolic.NewOpaque("kind", "") + " stays": "<kind> stays",
	} {
		if actual := Sanitize(Capitalize(input)); actual != expected {
			t.Errorf("got %q, expected %q", actual, expected)
		}
	}
}
