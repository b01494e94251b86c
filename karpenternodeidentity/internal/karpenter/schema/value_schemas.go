package schema

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// A valueSchema validates one value of a spec.
type valueSchema struct {
	check rule[any]
	// since is the minor release that added the field.
	since int
	// fix is set only for a required field. It is the suggested fix if the field is missing.
	fix string
	// fields are the fields of an object, or of the objects in a list.
	fields fields
	isList bool
	// enum has the allowed values of a generated enum field.
	enum names
}

type fields map[string]*valueSchema

// A rule reports the problems of a value that has the correct type.
type rule[T any] func(position, T)

func applyRules[T any](p position, value T, rules []rule[T]) {
	for _, rule := range rules {
		rule(p, value)
	}
}

// applyUntilRejected stops at the first problem other than an unknown name, as a field's rules may overlap.
func applyUntilRejected(p position, value string, rules []rule[string]) {
	for _, rule := range rules {
		problemCount := len(p.problems)
		if rule(p, value); len(p.problems) > problemCount && !p.problems[problemCount].Unknown {
			return
		}
	}
}

// withRequired returns a copy of the schema for a required field.
func (s valueSchema) withRequired(fix string) *valueSchema {
	s.fix = fix
	return &s
}

// newTypedSchema returns the schema for values of Go type T, for which messages use description.
func newTypedSchema[T any](description string, check rule[T]) *valueSchema {
	return &valueSchema{check: func(p position, value any) {
		if known, ok := value.(T); ok {
			check(p, known)
		} else if !isFullyUnresolved(value) {
			p.addError("is "+formatValue(value), "use "+description)
		}
	}}
}

func newStringSchema(rules ...rule[string]) *valueSchema {
	return &valueSchema{check: func(p position, value any) {
		if known, ok := asResolvedString(value); ok {
			applyUntilRejected(p, known, rules)
		} else if !isUnresolved(value) {
			scalar, _ := document.FormatScalar(value)
			p.addError("is "+formatValue(value), fmt.Sprintf("use a string, such as %q", cmp.Or(scalar, "text")))
		}
	}}
}

var booleanSchema = &valueSchema{check: func(p position, value any) {
	if _, ok := value.(bool); !ok && !isUnresolved(value) {
		isYAMLBoolean := slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, strings.ToLower(document.GetString(value)))
		p.addProblem(Problem{YAMLBoolean: isYAMLBoolean}, "is "+formatValue(value), "use true or false, without quotes")
	}
}}

func newIntegerSchema(minimum, maximum float64) *valueSchema {
	return &valueSchema{check: func(p position, value any) {
		switch number, ok := asResolvedNumber(value); {
		case isUnresolved(value):
		case !ok || number != math.Trunc(number):
			p.addError("is "+formatValue(value), "use an integer, without quotes")
		case number < minimum:
			p.addError("is "+formatValue(value), fmt.Sprintf("use at least %.0f", minimum))
		case number > maximum:
			p.addError("is "+formatValue(value), fmt.Sprintf("use at most %.0f", maximum))
		}
	}}
}

var countSchema = newIntegerSchema(0, math.MaxInt32)

// allowInteger returns a schema that also accepts an unquoted integer.
func allowInteger(s *valueSchema) *valueSchema {
	return &valueSchema{check: func(p position, value any) {
		if number, ok := asResolvedNumber(value); !ok || number != math.Trunc(number) {
			s.check(p, value)
		}
	}}
}

var checkTimestamp = requirePattern(
	`(?i)^\d{4}-\d\d-\d\dt\d\d:\d\d:\d\d(.\d+)?(z|[+-]\d\d:\d\d)(t|$)`, `a timestamp such as "2030-01-31T12:00:00Z"`)

// timestampSchema reports a list only as a warning, because the API server accepts one for any string field with a format.
var timestampSchema = &valueSchema{check: func(p position, value any) {
	if _, isList := value.([]any); isList {
		p.addWarning("is a list", "use a single timestamp")
	} else {
		newStringSchema(checkTimestamp).check(p, value)
	}
}}

func newListSchema(item *valueSchema, rules ...rule[[]any]) *valueSchema {
	s := newTypedSchema("a list", func(p position, items []any) {
		for i, value := range items {
			item.check(p.item(i), value)
		}
		applyRules(p, items, rules)
	})
	s.fields, s.isList = item.fields, true
	return s
}

// newMapSchema returns the schema of an object with user-defined keys. The key rule may be nil.
func newMapSchema(key rule[string], item *valueSchema, rules ...rule[document.Object]) *valueSchema {
	return newTypedSchema("a map", func(p position, object document.Object) {
		for _, name := range filterSetKeys(object, document.SortedKeys(object)...) {
			if key != nil && !isUnresolved(name) {
				key(p.key(name), name)
			}
			item.check(p.key(name), object[name])
		}
		applyRules(p, object, rules)
	})
}

// newObjectSchema returns the schema of an object with only the known fields. A null field is treated as omitted.
func newObjectSchema(known fields, rules ...rule[document.Object]) *valueSchema {
	names := document.SortedKeys(known)
	s := newTypedSchema("an object", func(p position, object document.Object) {
		for _, name := range filterSetKeys(object, document.SortedKeys(object)...) {
			switch field := known[name]; {
			case isUnresolved(name):
			case field == nil:
				p.addUnknownField(name, known)
			case !p.field(name).checkRelease(field.since, ""):
				field.check(p.field(name), object[name])
			}
		}
		for _, name := range names {
			if fix := known[name].fix; fix != "" && object[name] == nil {
				p.field(name).addMissing("is missing", fix)
			}
		}
		applyRules(p, object, rules)
	})
	s.fields = known
	return s
}

// applySince applies r only to the release 1.minor and later releases.
func applySince[T any](minor int, r rule[T]) rule[T] {
	return func(p position, value T) {
		if p.minor >= minor {
			r(p, value)
		}
	}
}
