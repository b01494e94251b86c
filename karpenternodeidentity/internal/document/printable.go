package document

import (
	"strconv"
	"strings"
	"unicode"
)

// EscapeNonPrintable escapes the non-graphic characters of s, such as terminal control sequences.
func EscapeNonPrintable(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
