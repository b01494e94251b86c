package pipeline

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input"
)

// mergeSCPs adds StackSCPs to SCPs, each under a unique name, and returns their scopes by that name.
func (in *Input) mergeSCPs() map[string]string {
	scopes := map[string]string{}
	for _, scope := range document.SortedKeys(in.StackSCPs) {
		for _, file := range in.StackSCPs[scope] {
			name := FormatScopedName(file.Name, scope)
			scopes[name] = scope
			in.SCPs = append(slices.Clip(in.SCPs), input.File{Name: name, Data: file.Data})
		}
	}
	return scopes
}

// FormatScopedName returns the file name under which an SCP for one stage or stack is reported.
func FormatScopedName(name, scope string) string { return fmt.Sprintf("%s (for %s)", name, scope) }
