package schema

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// names maps each of a set of names to the minor release that added it.
type names map[string]int

// listForRelease returns the names that the release 1.minor has, sorted.
func (n names) listForRelease(minor int) []string {
	var found []string
	for _, name := range document.SortedKeys(n) {
		if n[name] <= minor {
			found = append(found, name)
		}
	}
	return found
}

// suggestName returns a fix with the choice most similar to name or, if none is similar, with all choices of the release.
func (p position) suggestName(name string, choices names) string {
	if suggestion := textfmt.FindNearest(name, document.SortedKeys(choices)); suggestion != "" {
		return "use " + suggestion
	}
	return "use " + textfmt.Join(choices.listForRelease(p.minor), "or")
}

// addUnknownField reports a field that the object's schema does not have.
func (p position) addUnknownField(name string, known fields) {
	choices := names{}
	for name, field := range known {
		choices[name] = field.since
	}
	fix := p.suggestName(name, choices)
	if locations := p.root.findFieldLocations(name, ""); len(locations) > 0 && len(locations) <= 2 {
		fix = "move it " + textfmt.Join(locations, "or")
	}
	p.field(name).addUnknownName("is an unknown field", fix)
}

// findFieldLocations describes each location, at or below the schema at path, that has a field with the name.
func (s *valueSchema) findFieldLocations(name, path string) []string {
	var locations []string
	switch {
	case s.fields[name] == nil:
	case path == "":
		locations = append(locations, "to the top level of the spec")
	case s.isList:
		locations = append(locations, "into an item of "+path)
	default:
		locations = append(locations, "under "+path)
	}
	for _, field := range document.SortedKeys(s.fields) {
		locations = append(locations, s.fields[field].findFieldLocations(name, strings.TrimPrefix(path+"."+field, "."))...)
	}
	return locations
}

// requireEnum allows only these values.
func requireEnum(values ...string) rule[string] {
	choices := names{}
	for _, value := range values {
		choices[value] = 0
	}
	return requireVersionedEnum(choices)
}

// requireVersionedEnum allows only these values, each from the release that added it.
func requireVersionedEnum(choices names) rule[string] {
	return func(p position, value string) {
		if since, ok := choices[value]; ok {
			p.checkRelease(since, "is "+formatValue(value)+", which ")
		} else {
			p.addUnknownName("is "+formatValue(value)+", which is not a supported value", p.suggestName(value, choices))
		}
	}
}

// requireEnumKey allows only these keys in a map.
func requireEnumKey(keys ...string) rule[string] {
	choices := names{}
	for _, key := range keys {
		choices[key] = 0
	}
	return func(p position, key string) {
		if _, ok := choices[key]; !ok {
			p.addUnknownName("is not a supported key", p.suggestName(key, choices))
		}
	}
}
