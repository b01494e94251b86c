package document

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Object is a JSON object.
type Object = map[string]any

// Get returns the value at the path keys in v, or nil if the path does not exist.
func Get(v any, keys ...string) any {
	for _, key := range keys {
		object, _ := v.(Object)
		v = object[key]
	}
	return v
}

// FormatScalar formats a string, number or boolean as a string. ok is false for other types.
func FormatScalar(v any) (s string, ok bool) {
	switch v := v.(type) {
	case string:
		return v, true
	case json.Number:
		return v.String(), true
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64), true
	case bool:
		return strconv.FormatBool(v), true
	}
	return "", false
}

// GetString returns the scalar at keys as a string, or "".
func GetString(v any, keys ...string) string {
	s, _ := FormatScalar(Get(v, keys...))
	return s
}

// GetBool reports whether the value at keys is true, or "true" in any letter case.
func GetBool(v any, keys ...string) bool { return strings.EqualFold(GetString(v, keys...), "true") }

// GetObject returns the object at keys, or nil.
func GetObject(v any, keys ...string) Object {
	object, _ := Get(v, keys...).(Object)
	return object
}

// GetList returns the list at keys. A single value counts as a list of one.
func GetList(v any, keys ...string) []any {
	switch v := Get(v, keys...).(type) {
	case nil:
		return nil
	case []any:
		return v
	default:
		return []any{v}
	}
}

// GetStrings returns the scalar elements of [GetList] as strings.
func GetStrings(v any, keys ...string) []string {
	var values []string
	for _, item := range GetList(v, keys...) {
		if s, ok := FormatScalar(item); ok {
			values = append(values, s)
		}
	}
	return values
}

// SortedKeys returns the keys of m, sorted.
func SortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// EncodeJSON encodes v compactly, with sorted keys and no HTML escaping. Logical ids hash this output, so it must never change. It
// therefore uses encoding/json, whose defaults differ from those of encoding/json/v2.
func EncodeJSON(v any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return fmt.Sprint(v)
	}
	return strings.TrimSuffix(out.String(), "\n")
}

// EncodeIndentedJSON encodes v as indented JSON with a trailing newline.
func EncodeIndentedJSON(v any) (string, error) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(v)
	return out.String(), err
}

// ToAnySlice converts values to a generic JSON list.
func ToAnySlice(values []string) []any {
	list := make([]any, len(values))
	for i, s := range values {
		list[i] = s
	}
	return list
}
