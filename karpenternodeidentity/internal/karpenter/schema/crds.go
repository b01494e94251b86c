package schema

import (
	"cmp"
	_ "embed"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

//go:embed crds.txt
var crdsFile string

// A crdField is one field of a CRD in every release. The child "[]" is a list's item, and "{}" a map's value.
type crdField struct {
	minors      karpenter.MinorRange
	constraints []constraint
	children    map[string]*crdField
}

// A constraint is an OpenAPI keyword with its value.
type constraint struct {
	keyword, value string
	minors         karpenter.MinorRange
}

// loadCRDs returns a field whose children are the spec of each kind.
var loadCRDs = sync.OnceValue(func() *crdField {
	root := &crdField{children: map[string]*crdField{}}
	for line := range strings.Lines(crdsFile) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		columns := strings.Split(strings.TrimSpace(line), "\t")
		field, minors := root, karpenter.ParseMinorRange(columns[3])
		for name := range strings.SplitSeq(columns[0], ".") {
			if field.children[name] == nil {
				field.children[name] = &crdField{minors: minors, children: map[string]*crdField{}}
			}
			field = field.children[name]
		}
		field.minors = karpenter.MinorRange{First: min(field.minors.First, minors.First), Last: max(field.minors.Last, minors.Last)}
		field.constraints = append(field.constraints, constraint{columns[1], columns[2], minors})
	}
	return root
})

// An annotation adds what crds.txt lacks for a field: the equivalents of its CEL rules, and descriptions for messages. The annotation
// of a list or a map also applies to its items or values.
type annotation struct {
	// format describes the field's pattern. Default: the pattern itself.
	format string
	// fix is the suggested fix if the field is required but missing or empty. Default: derived from its type.
	fix         string
	key         rule[string]
	stringRules []rule[string]
	list        []rule[[]any]
	object      []rule[document.Object]
	fields      annotations
	// wrap replaces the field's schema.
	wrap func(*valueSchema) *valueSchema
}

type annotations map[string]annotation

// defineKind returns a function that returns the schema of a kind's spec in the release 1.minor, building it on first use.
func defineKind(kind string, a annotation) func(minor int) *valueSchema {
	var schemas [karpenter.NewestMinor + 1]func() *valueSchema
	for minor := range schemas {
		schemas[minor] = sync.OnceValue(func() *valueSchema { return loadCRDs().children[kind].buildSchema(minor, a) })
	}
	return func(minor int) *valueSchema { return schemas[minor]() }
}

// buildSchema returns the field's schema in the release 1.minor or, if that lacks the field, in the nearest release that has it.
func (f *crdField) buildSchema(minor int, a annotation) *valueSchema {
	minor = min(max(minor, f.minors.First), f.minors.Last)
	keywords, enum := map[string]string{}, names{}
	for _, c := range f.constraints {
		if c.keyword == "enum" && minor <= c.minors.Last { // A later release's value gets its own message.
			enum[c.value] = c.minors.First
		} else if c.minors.Contains(minor) {
			keywords[c.keyword] = c.value
		}
	}

	var s valueSchema
	switch keywords["type"] {
	case "string":
		s = *buildString(keywords, enum, a)
	case "int-or-string":
		s = *allowInteger(buildString(keywords, enum, a))
	case "integer":
		s = *buildInteger(keywords)
	case "boolean":
		s, a.fix = *booleanSchema, "use true or false"
	case "array":
		s = *newListSchema(f.children["[]"].buildSchema(minor, a), append(buildListRules(keywords, a), a.list...)...)
	case "object":
		s = *f.buildObject(minor, keywords, a)
	default:
		s.check = func(position, any) {}
	}
	if a.wrap != nil {
		s = *a.wrap(new(s))
	}
	s.since, s.enum = f.minors.First, enum
	if keywords["required"] != "" && len(enum) > 0 {
		s.fix = cmp.Or(a.fix, "use "+textfmt.Join(enum.listForRelease(minor), "or"))
	} else if keywords["required"] != "" {
		s.fix = cmp.Or(a.fix, "add it")
	}
	return &s
}

func (f *crdField) buildObject(minor int, keywords map[string]string, a annotation) *valueSchema {
	if value := f.children["{}"]; value != nil {
		rules := []rule[document.Object]{limitKeys(parseBound(keywords["maxProperties"], math.MaxInt))}
		if keywords["minProperties"] != "" {
			rules = append(rules, requireKeys)
		}
		return newMapSchema(a.key, value.buildSchema(minor, a), rules...)
	}
	known := fields{}
	for name, child := range f.children {
		if minor <= child.minors.Last || keywords["preserveUnknownFields"] != "" {
			known[name] = child.buildSchema(minor, a.fields[name])
			if minor < child.minors.First {
				known[name].fix = ""
			}
		}
	}
	return newObjectSchema(known, a.object...)
}

func buildString(keywords map[string]string, enum names, a annotation) *valueSchema {
	if keywords["format"] == "date-time" {
		return timestampSchema
	}
	rules := slices.Clone(a.stringRules)
	if len(enum) > 0 {
		rules = append(rules, requireVersionedEnum(enum))
	}
	if pattern := keywords["pattern"]; pattern != "" {
		rules = append(rules, requirePattern(pattern, cmp.Or(a.format, "a string that matches "+pattern)))
	}
	if keywords["minLength"] != "" {
		rules = append(rules, requireNonEmpty)
	}
	return newStringSchema(append(rules, limitLength(parseBound(keywords["maxLength"], math.MaxInt)))...)
}

func buildInteger(keywords map[string]string) *valueSchema {
	minimum, maximum := math.MinInt, math.MaxInt
	if keywords["format"] == "int32" {
		minimum, maximum = math.MinInt32, math.MaxInt32
	}
	return newIntegerSchema(float64(parseBound(keywords["minimum"], minimum)), float64(parseBound(keywords["maximum"], maximum)))
}

func buildListRules(keywords map[string]string, a annotation) []rule[[]any] {
	rules := []rule[[]any]{limitItems(parseBound(keywords["maxItems"], math.MaxInt))}
	if keywords["minItems"] != "" {
		rules = append(rules, requireItems(cmp.Or(a.fix, "add an item")))
	}
	if keywords["listType"] == "set" {
		rules = append(rules, requireUniqueItems)
	}
	return rules
}

func parseBound(input string, fallback int) int {
	if bound, err := strconv.Atoi(input); err == nil {
		return bound
	}
	return fallback
}
