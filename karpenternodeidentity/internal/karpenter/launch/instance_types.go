package launch

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/sliceutil"
)

// A policy must also be checked against instance types that are newer than families.txt. A type's name determines its family,
// category, generation and size, so a NodePool and a policy are compared on sample names: the names that either lists explicitly, and
// placeholder names that represent all other types.

// InstanceType is one sample of the instance types that a NodePool can select.
type InstanceType struct {
	Name string
	// IsExplicit is true if the NodePool or a policy lists the full name, so the type is assumed to exist.
	IsExplicit bool
}

// The name components that represent any value not listed explicitly.
const placeholder, placeholderGeneration = "zz", "99"

// maxSamples limits the number of generated samples. Realistic policies produce far fewer.
const maxSamples = 20_000

var (
	// As in providers/instancetype.
	familyPrefixPattern = regexp.MustCompile(`^([a-z]+)(?:-\d+tb)?(\d+)`)
	familyGlobPattern   = regexp.MustCompile(`^([a-z]*)[*?]*(\d*)(.*)$`)
	typeLabels          = []string{InstanceTypeLabel, familyLabel, categoryLabel, generationLabel, sizeLabel}
	wildcardReplacer    = strings.NewReplacer("*", "", "?", "1")
)

// labelValue returns the type's value for label, which must be one of typeLabels.
func (t InstanceType) labelValue(label string) string {
	family, size, _ := strings.Cut(t.Name, ".")
	switch label {
	case InstanceTypeLabel:
		return t.Name
	case familyLabel:
		return family
	case sizeLabel:
		return size
	}
	parts := familyPrefixPattern.FindStringSubmatch(family)
	switch {
	case parts == nil:
		return ""
	case label == categoryLabel:
		return parts[1]
	}
	return parts[2]
}

func (rs Requirements) allowType(t InstanceType) bool {
	return !slices.ContainsFunc(rs, func(r Requirement) bool {
		return slices.Contains(typeLabels, r.Key) && !r.mayMatch(t.labelValue(r.Key))
	})
}

// SampleInstanceTypes returns enough samples of the types that the requirements allow to distinguish the policy patterns. It returns nil if
// the requirements are unresolved.
func (rs Requirements) SampleInstanceTypes(patterns []string) []InstanceType {
	if rs == nil || slices.ContainsFunc(rs, func(r Requirement) bool { return slices.Contains(typeLabels, r.Key) && r.isUnresolved() }) {
		return nil
	}
	var samples []InstanceType
	seen := map[string]bool{}
	add := func(name string, isExplicit bool) {
		if t := (InstanceType{name, isExplicit}); !seen[name] && rs.allowType(t) {
			seen[name], samples = true, append(samples, t)
		}
	}
	if names, isListed := rs.FindListedValues(InstanceTypeLabel); isListed {
		for _, name := range names {
			add(name, true)
		}
		return samples
	}
	for _, pattern := range patterns {
		if strings.Contains(pattern, ".") && !strings.ContainsAny(pattern, "*?") {
			add(pattern, true)
		}
	}
	families, familiesListed := rs.FindListedValues(familyLabel)
	if !familiesListed {
		families = rs.sampleFamilies(patterns)
	}
	sizes, sizesListed := rs.FindListedValues(sizeLabel)
	if !sizesListed {
		sizes = sampleSizes(patterns)
	}
	for _, family := range families[:min(len(families), 1+maxSamples/max(len(sizes), 1))] {
		for _, size := range sizes {
			add(family+"."+size, familiesListed && sizesListed)
		}
	}
	return samples
}

func (rs Requirements) sampleFamilies(patterns []string) []string {
	var families []string
	categories, generations, suffixes := []string{placeholder}, []string{placeholderGeneration}, []string{placeholder}
	for _, pattern := range patterns {
		family, _, _ := strings.Cut(pattern, ".")
		if !strings.ContainsAny(family, "*?") {
			families = append(families, family)
			categories = append(categories, cmp.Or(InstanceType{Name: family}.labelValue(categoryLabel), placeholder))
			continue
		}
		parts := familyGlobPattern.FindStringSubmatch(family)
		if parts == nil {
			continue
		}
		categories = append(categories, cmp.Or(parts[1], placeholder))
		generations = append(generations, cmp.Or(parts[2], placeholderGeneration))
		suffix := wildcardReplacer.Replace(parts[3])
		suffixes = append(suffixes, suffix, suffix+placeholder)
	}
	for _, r := range rs {
		if r.Key != generationLabel {
			continue
		}
		for _, value := range r.Values {
			if bound, err := strconv.Atoi(value); err == nil {
				generations = append(generations, value, strconv.Itoa(bound+1), strconv.Itoa(max(bound-1, 1)))
			}
		}
	}
	if listedCategories, ok := rs.FindListedValues(categoryLabel); ok {
		categories = listedCategories
	}
	families, generations, suffixes = sliceutil.SortedUnique(families), sliceutil.SortedUnique(generations), sliceutil.SortedUnique(suffixes)
	// The samples that match no pattern come first, so that maxSamples never truncates them.
	for _, category := range sliceutil.SortedUnique(categories) {
		families = slices.Insert(families, 0, category+placeholderGeneration+placeholder)
	}
	for _, category := range sliceutil.SortedUnique(categories) {
		for _, generation := range generations {
			for _, suffix := range suffixes[:min(len(suffixes), max(maxSamples-len(families), 0))] {
				families = append(families, category+generation+suffix)
			}
		}
	}
	return families
}

func sampleSizes(patterns []string) []string {
	sizes := []string{placeholder}
	for _, pattern := range patterns {
		_, size, hasDot := strings.Cut(pattern, ".")
		if index := strings.IndexAny(pattern, "*?"); !hasDot && index >= 0 { // "*metal" constrains the size, and "p*" does not.
			size = pattern[index:]
		}
		if literal := wildcardReplacer.Replace(size); literal != "" {
			sizes = append(sizes, literal, wildcardReplacer.Replace(strings.ReplaceAll(size, "*", placeholder)))
		}
	}
	return sliceutil.SortedUnique(sizes)
}

// SuggestRequirements returns additional requirements that match at least one allowed sample and no forbidden sample, or nil if it finds none.
// patterns are the policy patterns from which the samples were generated.
func SuggestRequirements(allowed, forbidden []InstanceType, patterns []string) Requirements {
	// A value is suggested only if the NodePool or the policy lists it, and never if it is part of a placeholder name.
	collectValues := func(label string, types, excluded []InstanceType) []string {
		excludedValues := map[string]bool{}
		for _, t := range excluded {
			excludedValues[t.labelValue(label)] = true
		}
		var found []string
		for _, t := range types {
			value := t.labelValue(label)
			isExplicit := t.IsExplicit || label != InstanceTypeLabel && !strings.Contains(value, placeholder) && value != placeholderGeneration
			if label == familyLabel && !t.IsExplicit {
				isExplicit = slices.ContainsFunc(patterns, func(pattern string) bool { return strings.HasPrefix(pattern, value+".") })
			}
			if isExplicit && value != "" && !excludedValues[value] {
				found = append(found, value)
			}
		}
		return sliceutil.SortedUnique(found)
	}
	in := func(label string) Requirement {
		return Requirement{Key: label, Operator: "In", Values: collectValues(label, allowed, nil)}
	}
	notIn := func(label string) Requirement {
		return Requirement{Key: label, Operator: "NotIn", Values: collectValues(label, forbidden, allowed)}
	}
	for _, candidate := range []Requirements{
		{notIn(InstanceTypeLabel)}, {notIn(categoryLabel)}, {notIn(sizeLabel)}, {notIn(familyLabel)},
		{notIn(categoryLabel), notIn(sizeLabel)}, {notIn(familyLabel), notIn(sizeLabel)},
		{notIn(categoryLabel), notIn(familyLabel), notIn(sizeLabel)},
		{notIn(categoryLabel), notIn(familyLabel), notIn(sizeLabel), notIn(InstanceTypeLabel)},
		{in(categoryLabel)}, {in(familyLabel)}, {in(sizeLabel)},
		{in(categoryLabel), in(sizeLabel)}, {in(familyLabel), in(sizeLabel)},
		{in(categoryLabel), in(generationLabel)}, {in(categoryLabel), in(generationLabel), in(sizeLabel)}, {in(InstanceTypeLabel)},
	} {
		candidate = slices.DeleteFunc(candidate, func(r Requirement) bool { return len(r.Values) == 0 && r.Operator == "NotIn" })
		if slices.ContainsFunc(allowed, candidate.allowType) && !slices.ContainsFunc(forbidden, candidate.allowType) {
			return candidate
		}
	}
	return nil
}
