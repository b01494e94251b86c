package schema

import (
	"fmt"
	"regexp"
	"sync"
	"unicode/utf8"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// The format of a Kubernetes quantity: a decimal with a unit or an exponent.
const (
	decimal        = `[+-]?(\d+\.?\d*|\.\d+)`
	quantityFormat = `a quantity, such as "100", "500m" or "64Gi"`
	quantity       = decimal + `([KMGTPE]i|[numkMGTPE]|[eE]` + decimal + `)?`
)

var checkQuantity = requirePattern(`^`+quantity+`$`, quantityFormat)

// requirePattern requires a match of pattern, for which messages use description. As in a CRD, it may match anywhere unless it is
// anchored.
func requirePattern(pattern, description string) rule[string] {
	expression := compileLazily(pattern)
	return func(p position, value string) {
		if !expression().MatchString(value) {
			p.addError("is "+formatValue(value), "use "+description)
		}
	}
}

func requireNonEmpty(p position, value string) {
	if value == "" {
		p.addError("is empty", "set a value, or remove it")
	}
}

func limitLength(maximum int) rule[string] {
	return func(p position, value string) {
		if length := utf8.RuneCountInString(value); length > maximum {
			p.addError(fmt.Sprintf("has %d characters", length), fmt.Sprint("use at most ", maximum))
		}
	}
}

func limitItems(maximum int) rule[[]any] {
	return func(p position, items []any) {
		if len(items) > maximum {
			p.addError(fmt.Sprintf("has %d items", len(items)), fmt.Sprint("use at most ", maximum))
		}
	}
}

func limitKeys(maximum int) rule[document.Object] {
	return func(p position, object document.Object) {
		if keys := filterSetKeys(object, document.SortedKeys(object)...); len(keys) > maximum {
			p.addError(fmt.Sprintf("has %d keys", len(keys)), fmt.Sprint("use at most ", maximum))
		}
	}
}

func requireKeys(p position, object document.Object) {
	if len(filterSetKeys(object, document.SortedKeys(object)...)) == 0 {
		p.addError("is empty", "add an entry, or remove it")
	}
}

func requireUniqueItems(p position, items []any) {
	seen := map[string]bool{}
	for i, item := range items {
		if name, ok := asResolvedString(item); ok {
			if seen[name] {
				p.item(i).addError("repeats "+formatValue(name), "remove the duplicate")
			}
			seen[name] = true
		}
	}
}

func requireItems(fix string) rule[[]any] {
	return func(p position, items []any) {
		if len(items) == 0 {
			p.addError("is empty", fix)
		}
	}
}

// requireOneOf requires at least one of the fields. The message lists only those that the release has.
func requireOneOf(choices names) rule[document.Object] {
	all := document.SortedKeys(choices)
	return func(p position, object document.Object) {
		if len(filterSetKeys(object, all...)) == 0 {
			p.addMissing("needs "+textfmt.Join(choices.listForRelease(p.minor), "or"), "add one")
		}
	}
}

// forbidCombination rejects an object that has the field name together with any of others.
func forbidCombination(name string, others ...string) rule[document.Object] {
	return func(p position, object document.Object) {
		if conflicting := filterSetKeys(object, others...); object[name] != nil && len(conflicting) > 0 {
			p.field(name).addError("cannot be combined with "+textfmt.Join(conflicting, "and"), "keep one of them")
		}
	}
}

// forbidCombinationInAllTerms is [forbidCombination] for a list of terms. Like the CRDs, it rejects the list only if every term has
// the combination.
func forbidCombinationInAllTerms(name string, others ...string) rule[[]any] {
	return func(p position, terms []any) {
		for _, term := range terms {
			if document.Get(term, name) == nil || len(filterSetKeys(document.GetObject(term), others...)) == 0 {
				return
			}
		}
		for i, term := range terms {
			forbidCombination(name, others...)(p.item(i), document.GetObject(term))
		}
	}
}

// requireDependency requires the field other if the field name is set.
func requireDependency(name, other string) rule[document.Object] {
	return func(p position, object document.Object) {
		if object[name] != nil && object[other] == nil {
			p.field(other).addMissing("is missing, but "+name+" requires it", "add it, or remove "+name)
		}
	}
}

// lazyRegexps maps each pattern to its function from [compileLazily], as the releases share most patterns.
var lazyRegexps sync.Map

// compileLazily compiles pattern on first use, so that commands which validate nothing do not compile it.
func compileLazily(pattern string) func() *regexp.Regexp {
	compile, _ := lazyRegexps.LoadOrStore(pattern, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) }))
	return compile.(func() *regexp.Regexp)
}
