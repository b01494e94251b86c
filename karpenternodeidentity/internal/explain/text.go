package explain

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	escape      = 0x1b
	noRune rune = -1
)

// appendNormalized appends entry to out without backslash escapes of any depth, ANSI color codes and
// box-drawing characters. It preserves newlines.
func appendNormalized(out, entry []byte) []byte {
	for len(entry) > 0 {
		plain := measurePlainPrefix(entry)
		out = append(out, entry[:plain]...)
		entry = entry[plain:]
		if len(entry) == 0 {
			break
		}
		r, size := utf8.DecodeRune(entry)
		if r == '\\' {
			r, size = decodeEscape(entry)
		}
		entry = entry[size:]
		switch {
		case r == escape:
			entry = entry[measureColorCode(entry):]
		case r == noRune, r == '\r' && bytes.HasPrefix(entry, []byte("\n")):
		case unicode.IsSpace(r) || '─' <= r && r <= '╿':
			out = append(out, ' ')
		default:
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}

// measurePlainPrefix returns the number of leading bytes of text that need no normalization.
func measurePlainPrefix(text []byte) int {
	const each, high = 0x0101010101010101, 0x8080808080808080
	index := 0
	for ; index+8 <= len(text); index += 8 { // Skip eight bytes at a time while none is a control byte, a backslash or non-ASCII.
		word := binary.LittleEndian.Uint64(text[index:])
		if (word|(word-each*' ')|((word^each*'\\')-each))&high != 0 {
			break
		}
	}
	for index < len(text) && !needsNormalization[text[index]] {
		index++
	}
	return index
}

// needsNormalization is true for the bytes that appendNormalized must examine.
var needsNormalization = func() (table [256]bool) {
	for b := range table {
		table[b] = b == '\\' || b == escape || b == '\r' || b == '\t' || b >= utf8.RuneSelf
	}
	return table
}()

// decodeEscape decodes the leading backslashes of text and the character that they escape.
func decodeEscape(text []byte) (r rune, size int) {
	rest := bytes.TrimLeft(text, `\`)
	size = len(text) - len(rest)
	switch {
	case len(rest) == 0:
	case rest[0] == 'n' || rest[0] == 't' || rest[0] == 'r':
		return ' ', size + 1
	case rest[0] == 'u' && len(rest) > 4:
		if code, err := strconv.ParseUint(string(rest[1:5]), 16, 16); err == nil {
			return rune(code), size + 5
		}
	}
	return noRune, size // The next byte is a literal.
}

// measureColorCode returns the length of the ANSI color code that follows an escape byte, or 0.
func measureColorCode(text []byte) int {
	if len(text) == 0 || text[0] != '[' {
		return 0
	}
	rest := bytes.TrimLeft(text[1:], "0123456789;")
	if len(rest) == 0 || rest[0] != 'm' && rest[0] != 'K' {
		return 0
	}
	return len(text) - len(rest) + 1
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func isAlphanumeric(b byte) bool { return alphabetIndex[b] != 0 }

// parseWord returns the first run of letters and digits that starts within maxSkip bytes of offset.
func parseWord(text []byte, offset int) []byte {
	const maxSkip = 8
	start := offset
	for start < len(text) && start < offset+maxSkip && !isAlphanumeric(text[start]) {
		start++
	}
	end := start
	for end < len(text) && isAlphanumeric(text[end]) {
		end++
	}
	return text[start:end]
}

// parseName returns the name or ARN at the start of text, skipping colons and quotes.
func parseName(text []byte) string {
	const maxLength = 300
	text = bytes.TrimLeft(text[:min(len(text), maxLength)], ": \n\"'|")
	if end := bytes.IndexAny(text, " \n\"',;)"); end >= 0 {
		text = text[:end]
	}
	return string(bytes.TrimRight(text, ".…"))
}

// joinWrappedName removes the white space, quotes and borders from a name or ARN that may span several lines.
func joinWrappedName(text []byte) string {
	name := make([]byte, 0, 256)
	for _, b := range bytes.TrimLeft(text, ": \n") {
		if !isPadding[b] {
			name = append(name, b)
		}
	}
	return string(name)
}

// isPadding is true for the bytes that line wrapping and quoting insert into a name.
var isPadding = [256]bool{' ': true, '\n': true, '|': true, '"': true, '\'': true}

// collapseWhitespace replaces each run of white space with one space.
func collapseWhitespace(text []byte) string { return strings.Join(strings.Fields(string(text)), " ") }

// The delimiters of an excerpt: those of a line and of a JSON string.
var (
	excerptStartDelimiters = toByteSlices("\n", `":"`, `": "`, `="`)
	excerptEndDelimiters   = toByteSlices(`"}`, `","`, "\n", " Encoded authorization")
)

// findExcerptStart returns the start offset of the excerpt for a match that begins at start.
func findExcerptStart(text []byte, start int) int {
	const maxLength = 100
	from := max(0, start-maxLength)
	head := text[from:start]
	opening := -1
	for _, delimiter := range excerptStartDelimiters {
		if index := bytes.LastIndex(head, delimiter); index >= 0 {
			opening = max(opening, index+len(delimiter))
		}
	}
	if opening < 0 && from > 0 {
		opening = bytes.IndexByte(head, ' ') // Start at a whole word.
	}
	return from + max(0, opening)
}

// findExcerptEnd returns the end offset of the excerpt for a match that ends at end.
func findExcerptEnd(text []byte, end int) int {
	const maxLength = 160
	to := min(len(text), end+maxLength)
	for _, delimiter := range excerptEndDelimiters {
		if index := bytes.Index(text[end:to], delimiter); index >= 0 {
			to = end + index
		}
	}
	return to
}

// buildFingerprint concatenates the words of message that have no digit or hyphen, so that messages
// which differ only in ids and timestamps are equal.
func buildFingerprint(message []byte) string {
	words := make([]byte, 0, 256)
	start, isVariable := 0, false
	for _, b := range message {
		switch {
		case isAlphanumeric(b) || b == '-':
			isVariable = isVariable || isDigit(b) || b == '-'
			words = append(words, b)
		case isVariable:
			words, isVariable = words[:start], false
		default:
			start = len(words)
		}
	}
	if isVariable {
		words = words[:start]
	}
	return string(words)
}
