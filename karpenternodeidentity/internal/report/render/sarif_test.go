package render

import "testing"

func TestNewSARIFMessageEscapesLinksAndPlaceholders(t *testing.T) {
	if got, expected := newSARIFMessage(`[a](b) {0}`).Text, `[a\](b) {{0}}`; got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
}
