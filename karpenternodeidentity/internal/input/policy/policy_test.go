package policy

import (
	"net/url"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

func TestUnwrapExtractsDocument(t *testing.T) {
	const content = `{"Id":"a b"}`
	for _, tc := range []struct {
		name string
		body any
	}{
		{name: "plain document", body: document.Object{"Id": "a b"}},
		{name: "get-policy-version", body: document.Object{"PolicyVersion": document.Object{"Document": document.Object{"Id": "a b"}}}},
		{name: "describe-policy", body: document.Object{"Policy": document.Object{"Content": content}}},
		{name: "space encoded as %20", body: document.Object{"PolicyDocument": url.PathEscape(content)}},
		{name: "space encoded as +", body: url.QueryEscape(content)},
	} {
		if actual, err := Unwrap(tc.body); err != nil || document.EncodeJSON(actual) != content {
			t.Errorf("%s: got %s, %v", tc.name, document.EncodeJSON(actual), err)
		}
	}
}

func TestNewMarksPolicyWithDuplicateKeyUnreadable(t *testing.T) {
	p := New("boundary", `{"Statement": [], "Statement": []}`, model.Source{File: "stack.json"})
	if !p.Unreadable || !document.IsDuplicateKey(p.Err) {
		t.Errorf("got Unreadable %t and error %v", p.Unreadable, p.Err)
	}
}
