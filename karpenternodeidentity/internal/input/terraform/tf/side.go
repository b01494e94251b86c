package tf

import (
	"cmp"
	"encoding/json/jsontext"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A ResourceSet is the set of resources before or after a plan is applied. A state has only the latter.
type ResourceSet struct {
	// Resources includes data sources, and is in file order.
	Resources []*Resource
	// Env is the default provider's environment.
	Env partition.Env

	file *File
	// name makes the symbols for unknown values unique to the file.
	name string
	// byBlock is keyed by address without the instance key. byType is keyed by resource type and by each ancestor module.
	byBlock map[string][]*Resource
	byType  map[[2]string][]*Resource
	// inputs caches the dependencies of each module's input variables.
	inputs map[string]dependencySet
}

// A Resource is a resource instance in a [ResourceSet].
type Resource struct {
	*Change
	// IsForgotten is set if the plan removes the resource from the state without destroying it.
	IsForgotten bool

	side *ResourceSet
	// raw returns the values in the file. unknown and sensitive return masks of the same shape, with true at each affected
	// value.
	raw, unknown, sensitive func() document.Object
	resolved                document.Object
}

// NewResourceSet returns the resources before the plan if before is set, and otherwise after it. name is the file name.
func (f *File) NewResourceSet(name string, before bool, overrides partition.Overrides) *ResourceSet {
	s := &ResourceSet{file: f, name: name, byBlock: map[string][]*Resource{}, byType: map[[2]string][]*Resource{}, inputs: map[string]dependencySet{}}
	for _, c := range f.Changes {
		values, unknown, sensitive := c.Detail.After, c.Detail.Unknown, c.Detail.AfterSensitive
		isForgotten := !before && c.HasAction("forget") && !c.HasAction("create")
		if before || isForgotten {
			values, unknown, sensitive = c.Detail.Before, nil, c.Detail.BeforeSensitive
		}
		if len(values) == 0 || string(values) == "null" || isForgotten && f.isReimported(c) {
			continue
		}
		r := &Resource{Change: c, IsForgotten: isForgotten, side: s, raw: decodeLazily(values), unknown: decodeLazily(unknown), sensitive: decodeLazily(sensitive)}
		s.Resources = append(s.Resources, r)
		s.byBlock[joinAddress(c.Module, c.blockAddress())] = append(s.byBlock[joinAddress(c.Module, c.blockAddress())], r)
		calls := splitModuleAddress(c.Module)
		for depth := range len(calls) + 1 {
			key := [2]string{c.Type, strings.Join(calls[:depth], ".")}
			s.byType[key] = append(s.byType[key], r)
		}
	}
	s.Env = overrides.ResolveEnv(s.inferRegionAndAccount())
	return s
}

func decodeLazily(data jsontext.Value) func() document.Object {
	return sync.OnceValue(func() document.Object {
		values, err := document.ParseJSON(data) // The file's syntax is valid, so only a limit can fail this.
		if err != nil || len(values) == 0 {
			return nil
		}
		return document.GetObject(values[0])
	})
}

// FindByType returns the resources and data sources of a type.
func (s *ResourceSet) FindByType(name string) []*Resource { return s.byType[[2]string{name, ""}] }

func (s *ResourceSet) inferRegionAndAccount() (region, account string) {
	region = s.file.region
	for _, r := range s.FindByType("aws_caller_identity") {
		account = cmp.Or(account, document.GetString(r.raw(), "account_id"))
	}
	for _, kind := range []string{"aws_eks_cluster", "aws_eks_access_entry", "aws_sqs_queue", "aws_region", "aws_iam_role"} {
		for _, r := range s.FindByType(kind) {
			arn, _ := iam.ParseARN(cmp.Or(document.GetString(r.raw(), "arn"), document.GetString(r.raw(), "access_entry_arn")))
			region, account = cmp.Or(region, arn.Region, document.GetString(r.raw(), "region")), cmp.Or(account, arn.Account)
			if kind == "aws_region" {
				region = cmp.Or(region, document.GetString(r.raw(), "name"))
			}
		}
	}
	return region, account
}

// Env returns the partition, region and account of the resource.
func (r *Resource) Env(overrides partition.Overrides) partition.Env {
	arn, _ := iam.ParseARN(document.GetString(r.raw(), "arn"))
	region := cmp.Or(document.GetString(r.raw(), "region"), arn.Region, symbolic.KeepLiteral(r.side.Env.Region))
	return overrides.ResolveEnv(region, cmp.Or(arn.Account, symbolic.KeepLiteral(r.side.Env.Account)))
}

// StringValue returns a scalar attribute as a string, or "". keys select a value in the attribute's first nested block.
func (r *Resource) StringValue(attribute string, keys ...string) string {
	return document.GetString(GetNested(r.Value(attribute), keys...))
}

// GetNested returns the value at keys in nested blocks, each of which is a one-element list. It returns an unknown block
// unchanged.
func GetNested(value any, keys ...string) any {
	for _, key := range keys {
		if list := document.GetList(value); len(list) > 0 {
			value = list[0]
		}
		if !symbolic.IsUnresolved(value) {
			value = document.Get(value, key)
		}
	}
	return value
}

// Values returns every attribute.
func (r *Resource) Values() document.Object {
	values := document.Object{}
	for _, attribute := range slices.Concat(document.SortedKeys(r.raw()), document.SortedKeys(r.unknown())) {
		values[attribute] = r.Value(attribute)
	}
	return values
}

// Value returns an attribute, with symbols for sensitive values and for unknown values that cannot be inferred.
func (r *Resource) Value(attribute string) any {
	return maskSensitive(r.UnmaskedValue(attribute), r.sensitive()[attribute])
}

// UnmaskedValue is [Resource.Value] without masking of sensitive values. The caller must [Mask] anything that a report could
// contain.
func (r *Resource) UnmaskedValue(attribute string) any {
	if !hasTrue(r.unknown()[attribute]) {
		return r.raw()[attribute]
	}
	if value, isCached := r.resolved[attribute]; isCached {
		return value
	}
	if r.resolved == nil {
		r.resolved = document.Object{}
	}
	r.resolved[attribute] = r.newUnknownSymbol(attribute) // The temporary symbol breaks reference cycles.
	r.resolved[attribute] = r.resolve(attribute)
	return r.resolved[attribute]
}

// IsSensitive reports whether any part of attribute is marked sensitive.
func (r *Resource) IsSensitive(attribute string) bool { return hasTrue(r.sensitive()[attribute]) }

// IsUnknown reports whether the plan marks any part of attribute as unknown.
func (r *Resource) IsUnknown(attribute string) bool { return hasTrue(r.unknown()[attribute]) }

// PriorValue returns the prior value of a scalar attribute, or "".
func (c *Change) PriorValue(attribute string) string {
	return document.GetString(decodeLazily(c.Detail.Before)(), attribute)
}

func hasTrue(marks any) bool {
	if list, isList := marks.([]any); isList {
		return slices.ContainsFunc(list, hasTrue)
	}
	for _, mark := range document.GetObject(marks) {
		if hasTrue(mark) {
			return true
		}
	}
	return marks == true
}

// replaceMarked returns a copy of value in which each part that is true in marks is the result of calling replace with that
// part and its path.
func replaceMarked(value, marks any, path []any, replace func(value any, path []any) any) any {
	if marks == true {
		return replace(value, path)
	}
	if !hasTrue(marks) {
		return value
	}
	if list, isList := marks.([]any); isList {
		items := slices.Clone(document.GetList(value))
		for i := range min(len(list), len(items)) {
			items[i] = replaceMarked(items[i], list[i], append(slices.Clip(path), i), replace)
		}
		return items
	}
	object := document.Object{}
	maps.Copy(object, document.GetObject(value))
	for key, mark := range document.GetObject(marks) {
		if hasTrue(mark) {
			object[key] = replaceMarked(object[key], mark, append(slices.Clip(path), key), replace)
		}
	}
	return object
}

func maskSensitive(value, marks any) any {
	return replaceMarked(value, marks, nil, func(secret any, _ []any) any { return Mask(secret) })
}

// Mask returns a symbol that does not reveal value. Only equal values get equal symbols.
func Mask(value any) any {
	if value == nil || value == "" || symbolic.IsSymbol(document.GetString(value)) {
		return value
	}
	return symbolic.NewOpaque("sensitive", document.EncodeJSON(value))
}
