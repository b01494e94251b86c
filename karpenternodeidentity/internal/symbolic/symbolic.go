// Package symbolic embeds symbols, placeholders for values that are unknown before
// deployment, in strings, and compares such strings with three-valued logic.
//
// A symbol is a label and a hash between two Unicode private-use characters, so it is preserved by
// concatenation and by JSON and YAML encoding. It is always equal to itself.
package symbolic

import (
	"hash/fnv"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	opaqueMark    = "\uE000"
	segmentMark   = "\uE001"
	generatedMark = "\uE002"
	endMark       = "\uE003"

	maxLabelLength = 64
)

var (
	symbolPattern       = regexp.MustCompile(`[\x{E000}-\x{E002}]([\w.-]*)~[0-9a-f]+\x{E003}`)
	invalidLabelPattern = regexp.MustCompile(`[^\w.-]+`)
)

// AfterApply is the label of a value that a Terraform plan marks as "known after apply".
const AfterApply = "known-after-apply"

// NewOpaque returns a symbol that may represent any string. The label appears in messages. Two symbols
// are equal if both label and id are equal.
func NewOpaque(label, id string) string { return encodeSymbol(opaqueMark, label, id) }

// NewSegment returns a symbol for a non-empty string without "/" or ":", such as a region.
func NewSegment(label, id string) string { return encodeSymbol(segmentMark, label, id) }

// NewGenerated returns a symbol for a name with a random suffix, which equals no other generated name and no literal.
func NewGenerated(label, id string) string { return encodeSymbol(generatedMark, label, id) }

func encodeSymbol(mark, label, id string) string {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(label + "\x00" + id)) // A hash never fails to write.
	if strings.ContainsFunc(label, isInvalidLabelRune) {
		label = invalidLabelPattern.ReplaceAllString(label, ".")
	}
	return mark + label[:min(len(label), maxLabelLength)] + "~" + strconv.FormatUint(sum.Sum64(), 16) + endMark
}

// isInvalidLabelRune is a fast equivalent of invalidLabelPattern for one rune.
func isInvalidLabelRune(r rune) bool {
	return r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.-", r)
}

// ContainsSymbol reports whether s contains a symbol.
func ContainsSymbol(s string) bool { return strings.Contains(s, endMark) }

// IsUnresolved reports whether the decoded JSON value v is a string that contains a symbol.
func IsUnresolved(v any) bool {
	s, ok := v.(string)
	return ok && ContainsSymbol(s)
}

// ContainsOpaque reports whether s contains a symbol created by [NewOpaque].
func ContainsOpaque(s string) bool { return strings.Contains(s, opaqueMark) }

// IsSymbol reports whether s consists of exactly one symbol.
func IsSymbol(s string) bool { return ContainsSymbol(s) && NextToken(s) == s }

// NextToken returns the first symbol or character of s.
func NextToken(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	if first := s[:size]; first == opaqueMark || first == segmentMark || first == generatedMark {
		if end := strings.Index(s[:min(len(s), 2*maxLabelLength)], endMark); end >= 0 {
			return s[:end+len(endMark)]
		}
	}
	return s[:size]
}

// FormatSymbols formats each symbol in s as <label>.
func FormatSymbols(s string) string { return symbolPattern.ReplaceAllString(s, "<$1>") }

// Replace replaces each symbol in s with the result of replacement.
func Replace(s string, replacement func(symbol string) string) string {
	return symbolPattern.ReplaceAllStringFunc(s, replacement)
}

// IsGenerated reports whether s is a symbol made by [NewGenerated].
func IsGenerated(s string) bool { return IsSymbol(s) && strings.HasPrefix(s, generatedMark) }

// Split is [strings.Split]. It returns false if the value of a symbol in s may contain separator.
func Split(s, separator string) (parts []string, ok bool) {
	if ContainsOpaque(s) || ContainsSymbol(s) && !strings.ContainsAny(separator, "/:") {
		return nil, false
	}
	return strings.Split(s, separator), true
}

// FindSymbols returns the symbols in s, in order.
func FindSymbols(s string) []string { return symbolPattern.FindAllString(s, -1) }

// ParseLabel returns the label of a symbol.
func ParseLabel(symbol string) string { return strings.Trim(FormatSymbols(symbol), "<>") }
