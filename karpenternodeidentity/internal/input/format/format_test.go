package format

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

func TestMergeFollowsHelmSemantics(t *testing.T) {
	type object = document.Object
	base := object{"settings": object{"queue": "a", "name": "b"}, "list": []any{1.0}, "gone": "c"}
	overlay := object{"settings": object{"queue": nil}, "list": []any{2.0}, "gone": nil}
	const expected = `{"list":[2],"settings":{"name":"b"}}`
	for _, merged := range []any{Merge(base, overlay), Merge(nil, base, overlay)} {
		if actual := document.EncodeJSON(merged); actual != expected {
			t.Errorf("got %s, expected %s: null deletes a key, and a list replaces a list", actual, expected)
		}
	}
	if actual := document.GetString(Merge(nil, base, overlay, base), "gone"); actual != "c" {
		t.Errorf("a later layer sets the key again, but got %q", actual)
	}
}
