package karpenter

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// Canonicalize serializes value so that values which Karpenter's drift hash treats as equal give equal strings. List order is ignored,
// and an empty value is equivalent to a missing one.
func Canonicalize(value any) string {
	if serialized, ok := document.FormatScalar(value); ok && serialized != "" {
		return strconv.Quote(serialized)
	}
	var parts []string
	if list, ok := value.([]any); ok {
		for _, element := range list {
			parts = append(parts, Canonicalize(element))
		}
	}
	for key, element := range document.GetObject(value) {
		if serialized := Canonicalize(element); serialized != "" || element == "" { // A tag or a label may have an empty value.
			parts = append(parts, strconv.Quote(key)+":"+serialized)
		}
	}
	if len(parts) == 0 {
		return ""
	}
	slices.Sort(parts)
	return "[" + strings.Join(parts, ",") + "]"
}
