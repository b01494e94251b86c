package kubernetes

import (
	"cmp"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// requiredFields lists, for each mergeable kind, the paths under "spec" that distinguish a complete object from a patch.
var requiredFields = map[string][][]string{
	"ec2nodeclass": {{"amiSelectorTerms"}, {"subnetSelectorTerms"}, {"securityGroupSelectorTerms"}},
	"nodeclass":    {{"subnetSelectorTerms"}, {"securityGroupSelectorTerms"}},
	"nodepool":     {{"template", "spec", "nodeClassRef", "name"}, {"template", "spec", "requirements"}},
	"helmrelease":  {{"chart", "spec", "chart"}, {"chartRef"}, {"interval"}},
	"application":  {{"destination"}, {"source", "repoURL"}, {"sources"}},
}

// mergeImplicitPatches merges objects with the same kind and name, like a Kustomize base and its patches. The result is
// independent of file order. Live objects are never merged.
func mergeImplicitPatches(objects []*model.Object) []*model.Object {
	type name struct{ kind, name string }
	isMergeable := func(o *model.Object) bool { return requiredFields[normalizeKind(o)] != nil && !o.Live }
	groups := map[name][]*model.Object{}
	for _, o := range model.Filter(objects, isMergeable) {
		groups[name{normalizeKind(o), o.Name}] = append(groups[name{normalizeKind(o), o.Name}], o)
	}
	var result []*model.Object
	for _, o := range objects {
		switch group := groups[name{normalizeKind(o), o.Name}]; {
		case !isMergeable(o) || len(group) == 1:
			result = append(result, o)
		case group[0] == o:
			result = append(result, mergeGroup(group)...)
		}
	}
	return result
}

// mergeGroup returns each variant that group may be deployed as. The most complete objects are the bases. Conflicting
// patches belong to different overlays, so each produces its own variant.
func mergeGroup(group []*model.Object) []*model.Object {
	group = slices.Clone(group)
	slices.SortStableFunc(group, func(x, y *model.Object) int {
		return cmp.Or(cmp.Compare(countRequiredFields(y), countRequiredFields(x)), cmp.Compare(x.File, y.File))
	})
	bases := model.Filter(group, func(o *model.Object) bool { return countRequiredFields(o) == countRequiredFields(group[0]) })
	common, conflicting := partitionByConflict(group[len(bases):])
	if compatible, conflictingBases := partitionByConflict(bases); len(conflictingBases) == 0 {
		bases = []*model.Object{mergePatches(compatible[0], compatible[1:]...)}
	}
	var variants []*model.Object
	for _, base := range bases {
		base = mergePatches(base, common...)
		if len(conflicting) == 0 {
			variants = append(variants, base)
		}
		for _, variant := range conflicting {
			result := mergePatches(base, variant)
			result.Source, result.MergedSources = variant.Source, append(result.MergedSources, base.Source)
			variants = append(variants, result)
		}
	}
	return variants
}

func countRequiredFields(o *model.Object) int {
	return len(model.Filter(requiredFields[normalizeKind(o)], func(keys []string) bool { return document.Get(o.Body["spec"], keys...) != nil }))
}

// partitionByConflict separates the objects that set a spec field to a different value than another object does.
func partitionByConflict(objects []*model.Object) (compatible, conflicting []*model.Object) {
	fields := make([]map[string]string, len(objects))
	firstValues, hasConflict := map[string]string{}, map[string]bool{}
	for i, o := range objects {
		fields[i] = map[string]string{}
		flattenFields(o.Body["spec"], "", fields[i])
		for field, value := range fields[i] {
			firstValues[field] = cmp.Or(firstValues[field], value)
			hasConflict[field] = hasConflict[field] || firstValues[field] != value
		}
	}
	for i, o := range objects {
		if slices.ContainsFunc(document.SortedKeys(fields[i]), func(field string) bool { return hasConflict[field] }) {
			conflicting = append(conflicting, o)
		} else {
			compatible = append(compatible, o)
		}
	}
	return compatible, conflicting
}

// flattenFields adds the leaf values of a spec to fields, keyed by path. A node class's role and instanceProfile count as
// one field.
func flattenFields(value any, path string, fields map[string]string) {
	switch object := document.GetObject(value); {
	case object != nil:
		for key, item := range object {
			flattenFields(item, path+"/"+key, fields)
		}
	case value != nil && (path == "/role" || path == "/instanceProfile"):
		fields["identity"] = max(fields["identity"], path+document.EncodeJSON(value))
	default:
		fields[path] = document.EncodeJSON(value)
	}
}

func mergePatches(base *model.Object, patches ...*model.Object) *model.Object {
	result := *base
	result.MergedSources = slices.Clone(base.MergedSources)
	var bodies []any
	for _, patch := range patches {
		bodies = append(bodies, patch.Body)
		result.Namespace = cmp.Or(patch.Namespace, result.Namespace)
		result.MergedSources = append(result.MergedSources, patch.Source)
	}
	result.Body = document.GetObject(format.Merge(base.Body, bodies...))
	return &result
}
