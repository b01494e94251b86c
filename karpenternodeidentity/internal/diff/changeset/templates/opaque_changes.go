package templates

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// findOpaqueChanges finds changes to nested stacks, macros and manifests whose content is unknown until deployment.
func (a *adapter) findOpaqueChanges(u *changeset.Update) {
	for s, converted := range map[*state]*changeset.State{a.old: u.Old, a.next: u.Next} {
		for _, gap := range s.Model.OpaqueSections {
			if r := s.Stacks.FindResource(gap.Source); r != nil && !isProviderStack(r) {
				a.addOpaqueChange(u, r, "its resources are not in the input",
					"Pass both cdk.out directories, or two directories that contain the nested and the processed templates.")
			}
		}
		for _, r := range converted.Resources {
			if parent := s.resources[r.Key].Stack.Parent(); r.Assumed && r.Usage.IsRequired && parent != nil && !isProviderStack(parent) {
				a.addOpaqueChange(u, parent, "only one input has its template", "Save the nested stack's template too, and pass the directory that contains both templates.")
			}
		}
		for _, r := range s.listOpaqueManifests() {
			a.addOpaqueChange(u, r, "its manifest is known only at deployment", "Set the missing values with --parameter.")
		}
	}
	a.reportUnmatchedTemplates(u)
	slices.SortFunc(u.OpaqueChanges, func(x, y changeset.OpaqueChange) int { return cmp.Compare(x.String()+x.Message, y.String()+y.Message) })
}

// isProviderStack reports whether a nested stack is one that CDK's EKS module keeps its Lambda functions in.
func isProviderStack(r *cfn.Resource) bool {
	return strings.Contains(r.LogicalID, "KubectlProviderNestedStack") ||
		strings.Contains(r.LogicalID, "ClusterResourceProviderNestedStack")
}

func (s *state) listOpaqueManifests() []*cfn.Resource {
	hasObjects := map[*cfn.Resource]bool{}
	for _, object := range s.Model.Objects {
		hasObjects[s.Stacks.FindResource(object.Source)] = true
	}
	return model.Filter(slices.Collect(maps.Values(s.resources)), func(r *cfn.Resource) bool {
		return r.Type == manifestType && !hasObjects[r] && symbolic.ContainsOpaque(r.StringProperty("Manifest"))
	})
}

// addOpaqueChange adds r to u.OpaqueChanges, unless it is identical in both states.
func (a *adapter) addOpaqueChange(u *changeset.Update, r *cfn.Resource, cause, fix string) {
	old, next := a.old.resources[r.Address()], a.next.resources[r.Address()]
	var source model.Source
	var verb string
	switch {
	case old == nil:
		source, verb = a.next.Stacks.FindSource(next), "is added"
	case next == nil:
		source, verb = a.old.Stacks.FindSource(old), "is removed"
	case formatContent(old) != formatContent(next):
		source, verb = a.next.Stacks.FindSource(next), "changes"
	default:
		return
	}
	u.OpaqueChanges = append(u.OpaqueChanges, changeset.OpaqueChange{
		Source: source, Cause: cause, Fix: fix,
		Message: fmt.Sprintf("Resource %s %s, and %s, so its impact is unknown.", source.LogicalID, verb, cause),
	})
}

func formatContent(r *cfn.Resource) string {
	if r.IsMacro() {
		return document.EncodeJSON(r.Definition())
	}
	return document.EncodeJSON(r.Property())
}

// reportUnmatchedTemplates reports an old template that may be wrongly attributed to another app:
// it is the only old input, or the app also declares one of its entities.
func (a *adapter) reportUnmatchedTemplates(u *changeset.Update) {
	for _, file := range a.old.unmatched {
		stack := ""
		if len(a.old.Model.Inputs) == 1 && len(u.StartedTransfers) == 0 {
			stack = a.next.templates[0].StackName
		}
		for _, old := range u.Old.Entities.All {
			for _, next := range old.Successors {
				if old.File == file.File && old.Resource != nil && !old.Resource.Retained && next.Resource != nil && !next.Resource.Assumed {
					stack = next.Stack.Root.Name
				}
			}
		}
		if stack != "" {
			u.OpaqueChanges = append(u.OpaqueChanges, changeset.OpaqueChange{
				Source:  model.Source{File: file.File},
				Message: "This template shares no name and no logical id with any stack of the app, so it is assumed to belong to another app and to be unchanged.",
				Fix:     "If it is one of the app's stacks, save it under that stack's name, such as " + stack + ".json.",
			})
		}
	}
}
