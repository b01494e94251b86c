package document

import (
	"bytes"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// The limits on input. docs/audit.md lists them.
const (
	// MaxBytes limits the size of one file.
	MaxBytes = 128 << 20
	// MaxDepth limits the nesting of lists and objects.
	MaxDepth = 200
	// MaxValues limits the [CountValues] of one file, and of all input files together.
	MaxValues = 5_000_000
	// MaxResources limits the resources of all stacks, those of a Terraform file, and the roles and policies of a snapshot.
	MaxResources = 400_000
	// BytesPerValue is the length of string content that counts as one more value.
	BytesPerValue = 64

	// maxYAMLNodes limits the keys and values of a YAML file. The YAML parser allocates about 200 bytes for each.
	maxYAMLNodes = 2_000_000
	// extraValuesPerFile is how many values a YAML file may expand to beyond one for each of its bytes.
	// YAML that is embedded in a string gets no extra values, because one file can contain many such strings.
	extraValuesPerFile = 50_000
)

// ErrLimit is wrapped by the error for an input that has, or expands to, too many values.
var ErrLimit = errors.New("the limit")

// ErrTooManyValues is the error for an input that exceeds [MaxValues].
var ErrTooManyValues = fmt.Errorf("the input exceeds %w of %d values; pass only the part that concerns Karpenter", ErrLimit, MaxValues)

var (
	errTooLarge     = fmt.Errorf("larger than the limit of %d MiB; pass only the part that concerns Karpenter", MaxBytes>>20)
	errTooDeep      = fmt.Errorf("nested deeper than the limit of %d levels", MaxDepth)
	errTooManyNodes = fmt.Errorf("the YAML exceeds %w of %d keys and values; pass only the part that concerns Karpenter, "+
		"or convert it to JSON", ErrLimit, maxYAMLNodes)
)

// CountValues returns the number of scalars, lists and objects in v, including v.
// Each [BytesPerValue] bytes of a string or a key count as one more.
func CountValues(v any) int {
	count := 1
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			count += CountValues(item)
		}
	case Object:
		for key, item := range v {
			count += len(key)/BytesPerValue + CountValues(item)
		}
	default:
		scalar, _ := FormatScalar(v)
		count += len(scalar) / BytesPerValue
	}
	return count
}

// estimateJSONValues estimates the number of values in JSON from its punctuation, without allocating.
func estimateJSONValues(data []byte) int {
	return bytes.Count(data, []byte(",")) + bytes.Count(data, []byte("[")) + bytes.Count(data, []byte("{"))
}

// estimateYAMLNodes estimates the number of keys and values in YAML from its punctuation, without allocating.
func estimateYAMLNodes(data []byte) int {
	count := 0
	for i, c := range data {
		isIndicator := i+1 == len(data) || data[i+1] <= ' ' || data[i+1] > '~'
		switch {
		case c == '[', c == '-' && isIndicator:
			count++
		case c == '{', c == ',', (c == ':' || c == '?') && isIndicator:
			count += 2 // A key and its value.
		}
	}
	return count
}

// countExpandedNodes returns the number of nodes under node once its aliases are expanded, or MaxValues+1 if that is less.
// It takes linear time, because anchorCounts caches the result for each anchor.
func countExpandedNodes(node *yaml.Node, anchorCounts map[*yaml.Node]int) int {
	if node.Kind == yaml.AliasNode {
		count, isComplete := anchorCounts[node.Alias]
		if !isComplete { // The alias is inside its own anchor, so it expands without end.
			return MaxValues + 1
		}
		return count
	}
	count := 1 + (len(node.Value)+len(node.Tag))/BytesPerValue
	for _, child := range node.Content {
		count = min(count+countExpandedNodes(child, anchorCounts), MaxValues+1)
	}
	if node.Anchor != "" {
		anchorCounts[node] = count
	}
	return count
}
