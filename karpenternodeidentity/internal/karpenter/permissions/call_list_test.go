package permissions

import "testing"

func TestCallIDsAreUnique(t *testing.T) {
	seen := map[CallID]bool{}
	for _, c := range ListCalls() {
		if c.ID == "" || seen[c.ID] {
			t.Errorf("the call with actions %v has the empty or duplicate ID %q", c.Actions, c.ID)
		}
		seen[c.ID] = true
	}
}
