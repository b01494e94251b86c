package metadata

import (
	"encoding/json/v2"
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// Deployed templates contain this encoding, and a change would update every stack.
func TestControllerEncodingIsStable(t *testing.T) {
	const expected = `{"cluster":{"text":"shop"},"credentials":"irsa","namespace":"","path":"Stack/C","role":{},"serviceAccount":"","version":""}`
	if actual := document.EncodeJSON(Controller{Path: "Stack/C", Cluster: Value{Literal: "shop"}, Credentials: IRSA}); actual != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
}

func TestControllerFeaturesRoundTrip(t *testing.T) {
	for _, feature := range permissions.FilterFeatures(func(f *permissions.Feature) bool { return f.MetadataKey != "" }) {
		original := Controller{Path: "Stack/C", Features: permissions.Features{feature}}
		var decoded Controller
		err := json.Unmarshal([]byte(document.EncodeJSON(original)), &decoded)
		if err != nil || decoded.Path != original.Path || !slices.Equal(decoded.Features, original.Features) {
			t.Errorf("%s: got %+v, %v", feature.MetadataKey, decoded, err)
		}
	}
}
