package changeset

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// An Edit is a change to a required resource that no rule analyzes.
type Edit struct {
	*Resource
	// Description is a verb phrase, such as "is deleted", that follows the resource's name.
	Description string
	// Property is the first changed property, or "".
	Property string
}

// ListUnanalyzedEdits returns every change to a required resource that may have an impact and that no rule analyzes.
func (u *Update) ListUnanalyzedEdits() []Edit {
	auditedTypes := map[string]bool{}
	for _, next := range u.Next.Resources {
		auditedTypes[next.Type.Name] = auditedTypes[next.Type.Name] || next.Usage.IsAudited
	}
	var edits []Edit
	for _, old := range u.Old.Resources {
		isAnalyzed := old.Usage.IsAudited && (old.Type.Lifecycle == Analyzed || old.Type.Lifecycle == Interchangeable && auditedTypes[old.Type.Name])
		switch {
		case !old.Usage.IsRequired:
		case old.IsRemoved() && slices.ContainsFunc(u.Old.ListAttachmentTargets(old), (*Resource).IsRemoved) && !u.hasKeptTarget(old): // It is removed with its target.
		case old.Other == nil:
			// A resource that refers to it changes too, unless the reference is a literal name.
			isStillRequired := old.Usage.isRoot && u.isStillUsed(old) || u.hasKeptTarget(old) || slices.ContainsFunc(old.names, func(name string) bool { return u.Next.referencedNames[name] })
			if old.Removal.Deletes && !isAnalyzed && isStillRequired {
				edits = append(edits, Edit{Resource: old, Description: "is deleted"})
			}
		case old.IsReplaced() && !isAnalyzed:
			edits = append(edits, Edit{old.Other, "is replaced, because of " + textfmt.FormatList(old.ReplacedBy), old.ReplacedBy[0]})
		default:
			if paths := old.findUnanalyzedPaths(); len(paths) > 0 {
				edits = append(edits, Edit{old.Other, "changes in " + textfmt.FormatFullList(paths), paths[0]})
			}
		}
	}
	for _, next := range u.Next.Resources {
		isOld := func(target *Resource) bool { return !target.IsCreated() && target.Other.Usage.IsRequired }
		if next.Usage.IsRequired && next.Other == nil && next.Type.Lifecycle == Unanalyzed && slices.ContainsFunc(u.Next.ListAttachmentTargets(next), isOld) ||
			next.Usage.isRoot && !next.Usage.IsAudited && next.Other == nil && len(u.Controllers) > 0 {
			edits = append(edits, Edit{Resource: next, Description: "is added"})
		}
	}
	return edits
}

// isStillUsed reports false for a queue's policy or event rule if no next installation has a queue.
func (u *Update) isStillUsed(old *Resource) bool {
	return old.Type.Lifecycle != Interchangeable || slices.ContainsFunc(u.Next.Installations(), func(in *discovery.Installation) bool {
		return in.Queue != nil
	})
}

// hasKeptTarget reports whether old is attached to a resource that is kept and still required.
func (u *Update) hasKeptTarget(old *Resource) bool {
	return slices.ContainsFunc(u.Old.ListAttachmentTargets(old), func(target *Resource) bool { return !target.IsRemoved() && target.Other.Usage.IsRequired })
}

func (r *Resource) findUnanalyzedPaths() []string {
	known := slices.Concat(r.Type.NoImpact, r.ReplacedBy)
	if r.Usage.IsAudited {
		known = append(known, r.Type.Analyzed...)
	}
	old, next := r.Properties(), r.Other.Properties()
	return slices.DeleteFunc(FindChangedPaths(old, next, known), func(path string) bool {
		keys := strings.Split(path, ".")
		return slices.Contains(r.Type.AppendSafe, path) && isAppendOnly(document.GetList(old, keys...), document.GetList(next, keys...))
	})
}

func isAppendOnly(old, next []any) bool {
	added := map[string]bool{}
	for _, item := range next {
		added[document.EncodeJSON(item)] = true
	}
	if slices.ContainsFunc(old, func(item any) bool { return !added[document.EncodeJSON(item)] }) {
		return false
	}
	return strings.Count(document.EncodeJSON(next), `"Deny"`) <= strings.Count(document.EncodeJSON(old), `"Deny"`)
}

// FindChangedPaths returns the dotted paths at which old and next differ, except the known paths and their descendants.
// A list is compared as one value.
func FindChangedPaths(old, next any, known []string) []string {
	var paths []string
	var visit func(path string, old, next any)
	visit = func(path string, old, next any) {
		before, after := document.GetObject(old), document.GetObject(next)
		switch {
		case slices.Contains(known, path):
		case (before != nil || old == nil) && (after != nil || next == nil):
			for _, key := range textfmt.Deduplicate(slices.Concat(document.SortedKeys(before), document.SortedKeys(after))) {
				visit(strings.TrimPrefix(path+"."+key, "."), before[key], after[key])
			}
		case formatCanonical(old) != formatCanonical(next):
			paths = append(paths, cmp.Or(path, "all of its values"))
		}
	}
	visit("", old, next)
	return paths
}

// formatCanonical formats value so that 5 equals "5", and an empty list equals nil.
func formatCanonical(value any) string {
	if list, isList := value.([]any); value == nil || isList && len(list) == 0 {
		return ""
	}
	if text, isScalar := document.FormatScalar(value); isScalar {
		return text
	}
	return document.EncodeJSON(value)
}
