// Package document parses JSON and YAML into generic Go values, within documented limits, and provides accessors for them.
package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A DuplicateKeyError reports a key that occurs twice in one object. Keeping either value would silently drop the other.
type DuplicateKeyError struct {
	Key string
	// Line is the 1-based line of the second occurrence, in the file or the embedded string that was parsed.
	Line int
	// Hint is an additional fix, or "".
	Hint string
}

func (e *DuplicateKeyError) Error() string {
	return fmt.Sprintf("line %d: the key %q appears twice in one object; merge the two values under one key%s", e.Line, e.Key, e.Hint)
}

// IsDuplicateKey reports whether err wraps a [DuplicateKeyError].
func IsDuplicateKey(err error) bool { return errors.As(err, new(*DuplicateKeyError)) }

// ReadFile reads a file of at most [MaxBytes]. Errors include path.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // The file is read-only, so Close cannot lose data.
	if info, err := file.Stat(); err == nil && info.Size() > MaxBytes {
		return nil, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	return Read(path, file)
}

// Read reads at most [MaxBytes] from r. Errors start with name.
func Read(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err == nil && len(data) > MaxBytes {
		err = errTooLarge
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return data, nil
}

// Parse returns the non-empty JSON or YAML documents in data, which is UTF-8, or UTF-16 with a byte-order mark. Numbers keep
// their literal form, and short-form tags such as !Ref become CloudFormation's full-form objects. A repeated key is a
// [DuplicateKeyError].
func Parse(data []byte) ([]any, error) { return parse(data, extraValuesPerFile) }

// ParseOne is [Parse] for data that must contain exactly one document.
func ParseOne(data []byte) (any, error) { return requireSingleDocument(Parse(data)) }

// ParseFile reads a file that must contain exactly one document. Errors include path.
func ParseFile(path string) (any, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	body, err := ParseOne(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return body, nil
}

// ParseEmbedded is [Parse] for a string value of another document.
func ParseEmbedded(content string) ([]any, error) { return parse([]byte(content), 0) }

// ParseOneEmbedded is [ParseEmbedded] for a string that must contain exactly one document.
func ParseOneEmbedded(content string) (any, error) {
	return requireSingleDocument(ParseEmbedded(content))
}

// parse lets YAML aliases expand data to one value for each byte, plus extraValues.
func parse(data []byte, extraValues int) ([]any, error) {
	if len(data) > MaxBytes {
		return nil, errTooLarge
	}
	decoded, err := DecodeToUTF8(data)
	if err != nil {
		return nil, err
	}
	if looksLikeJSON(decoded) { // JSON is also YAML, but the JSON parser is ten times as fast.
		return ParseJSON(decoded)
	}
	return parseYAML(decoded, min(len(decoded)+extraValues, MaxValues))
}

// jsonStartPattern distinguishes JSON from flow-style YAML, whose first key has no double quotes.
// It also matches JSON with comments, so that the error is about the comment and not about YAML.
var jsonStartPattern = regexp.MustCompile(`^(//.*\s*)*[\[{][\s\[{]*(["\]},\d-]|/[/*]|$)`)

func looksLikeJSON(data []byte) bool {
	data = bytes.TrimSpace(data)
	return jsonStartPattern.Match(data[:min(len(data), 1<<12)])
}

// DecodeToUTF8 returns data as UTF-8 without a byte-order mark.
func DecodeToUTF8(data []byte) ([]byte, error) {
	if len(data) > 0 && data[0] < utf8.RuneSelf { // Without a byte-order mark, no copy is needed.
		return data, nil
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return decoded, err
}

func requireSingleDocument(documents []any, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("contains %d documents; expected exactly one", len(documents))
	}
	return documents[0], nil
}
