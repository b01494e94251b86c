package symbolic

import (
	"strings"
	"unicode/utf8"
)

const (
	escapedStar         = "\uE004"
	escapedQuestionMark = "\uE005"

	// A match that exceeds these limits returns Maybe. IAM's own limits on patterns are far lower.
	maxLength = 1 << 14
	maxSteps  = 1 << 23
)

var wildcardEscaper = strings.NewReplacer("*", escapedStar, "?", escapedQuestionMark)

// Quote escapes the wildcards in s, and so returns a pattern that matches only s.
func Quote(s string) string { return wildcardEscaper.Replace(s) }

// Equal reports whether a and b are equal after deployment.
func Equal(a, b string) Truth {
	if a == b || !ContainsSymbol(a) && !ContainsSymbol(b) {
		return FromBool(a == b)
	}
	return Match(Quote(a), b)
}

// Match reports whether value matches pattern, in which "*" matches any string and "?" one character.
// It takes at most len(pattern) × len(value) steps.
func Match(pattern, value string) Truth { return match(pattern, value, false) }

// MatchFields is [Match] for colon-separated fields: only a "*" at the end of a field matches a colon.
func MatchFields(pattern, value string) Truth { return match(pattern, value, true) }

func match(pattern, value string, fields bool) Truth {
	for pattern != "" && value != "" {
		if isASCIILiteral(pattern[0]) && pattern[0] == value[0] { // Fast path for the most common case.
			pattern, value = pattern[1:], value[1:]
			continue
		}
		p, v := NextToken(pattern), NextToken(value)
		if p == "*" || p == "?" || p == escapedStar || p == escapedQuestionMark {
			break
		}
		if p != v {
			if !ContainsSymbol(p) && !ContainsSymbol(v) {
				return No
			}
			break
		}
		pattern, value = pattern[len(p):], value[len(v):]
	}
	if pattern == "*" {
		return Yes
	}
	if len(pattern) > maxLength || len(value) > maxLength {
		return Maybe
	}
	if hasSuffixMismatch(pattern, value) {
		return No
	}
	// Most strings fit in these stack buffers, which avoids heap allocation.
	var patternBuffer, valueBuffer [96]atom
	compare := func(expandSymbols bool) Truth {
		return intersectAtoms(
			appendAtoms(patternBuffer[:0], pattern, atomOptions{hasWildcards: true, fields: fields, expandSymbols: expandSymbols}),
			appendAtoms(valueBuffer[:0], value, atomOptions{expandSymbols: expandSymbols}))
	}
	if certain := compare(false); certain != No || !ContainsSymbol(pattern) && !ContainsSymbol(value) {
		return certain
	}
	return min(Maybe, compare(true))
}

// isASCIILiteral reports whether c is an ASCII character other than a wildcard.
func isASCIILiteral(c byte) bool { return c < utf8.RuneSelf && c != '*' && c != '?' }

// hasSuffixMismatch reports whether the literal suffixes of pattern and value rule out a match.
func hasSuffixMismatch(pattern, value string) bool {
	for p, v := len(pattern)-1, len(value)-1; p >= 0 && v >= 0 && isASCIILiteral(pattern[p]) && isASCIILiteral(value[v]); p, v = p-1, v-1 {
		if pattern[p] != value[v] {
			return true
		}
	}
	return false
}

// An atom matches one character of a class or, if repeat is set, any number of them.
type atom struct {
	text   string // Set for classLiteral and classUnique.
	class  class
	repeat bool
}

type class uint8

const (
	classLiteral   class = iota
	classUnique          // A whole symbol, or the random suffix of a generated name.
	classAny             // Any character, including classUnique.
	classCharacter       // Any character except classUnique.
	classField           // classAny except ":".
	classSegment         // classAny except ":" and "/".
	classPrefix          // classSegment except classUnique: the prefix of a generated name.
)

// atomOptions controls how appendAtoms splits a string.
type atomOptions struct {
	hasWildcards  bool // "*" and "?" are wildcards.
	fields        bool // See MatchFields.
	expandSymbols bool // A symbol matches all of its possible values, instead of only itself.
}

// appendAtoms appends the atoms of s to out.
func appendAtoms(out []atom, s string, options atomOptions) []atom {
	for s != "" {
		if isASCIILiteral(s[0]) {
			out, s = append(out, atom{text: s[:1]}), s[1:]
			continue
		}
		next := NextToken(s)
		s = s[len(next):]
		switch {
		case ContainsSymbol(next) && next != endMark:
			out = appendSymbolAtoms(out, next, options.expandSymbols)
		case !options.hasWildcards:
			out = append(out, atom{text: next})
		case next == "*":
			s = strings.TrimLeft(s, "*")
			star := atom{class: classAny, repeat: true}
			if options.fields && s != "" && s[0] != ':' {
				star.class = classField
			}
			out = append(out, star)
		case next == "?" && options.expandSymbols:
			out = append(out, atom{class: classAny})
		case next == "?":
			out = append(out, atom{class: classCharacter})
		case next == escapedStar:
			out = append(out, atom{text: "*"})
		case next == escapedQuestionMark:
			out = append(out, atom{text: "?"})
		default:
			out = append(out, atom{text: next})
		}
	}
	return out
}

func appendSymbolAtoms(out []atom, symbol string, expandSymbols bool) []atom {
	switch {
	case !expandSymbols:
		return append(out, atom{class: classUnique, text: symbol})
	case ContainsOpaque(symbol):
		return append(out, atom{class: classAny, repeat: true})
	case IsGenerated(symbol):
		return append(out, atom{class: classPrefix, repeat: true}, atom{class: classUnique, text: symbol})
	default:
		return append(out, atom{class: classSegment}, atom{class: classSegment, repeat: true})
	}
}

// overlaps reports whether some character matches both a and b.
func (a atom) overlaps(b atom) bool {
	if a.class > b.class {
		a, b = b, a
	}
	switch {
	case b.class <= classUnique:
		return a.text == b.text
	case a.class == classUnique:
		return b.class != classCharacter && b.class != classPrefix
	case a.class == classLiteral && b.class >= classField:
		return a.text != ":" && (b.class == classField || a.text != "/")
	default:
		return true
	}
}

// intersectAtoms reports whether some string matches both a and b. Cell j of row i is set if a[:i] and b[:j] can match the same string.
func intersectAtoms(a, b []atom) Truth {
	rows := append(make([]bool, 0, 256), make([]bool, 2*(len(b)+1))...)
	row, next := rows[:len(b)+1], rows[len(b)+1:]
	row[0] = true
	for i := 0; ; i++ {
		if i*len(b) > maxSteps {
			return Maybe
		}
		isReachable := false
		for j := range row {
			if !row[j] {
				continue
			}
			overlap := i < len(a) && j < len(b) && a[i].overlaps(b[j])
			if j < len(b) && (b[j].repeat || overlap && a[i].repeat) {
				row[j+1] = true
			}
			switch {
			case i < len(a) && a[i].repeat, overlap && b[j].repeat:
				next[j], isReachable = true, true
			case overlap:
				next[j+1], isReachable = true, true
			}
		}
		if i == len(a) || !isReachable {
			return FromBool(i == len(a) && row[len(b)])
		}
		row, next = next, row
		clear(next)
	}
}
