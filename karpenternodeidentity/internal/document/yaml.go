package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseYAML fails if aliases expand data to more than maxValues values. It converts yaml.Node itself, because the library's
// decoder drops short-form tags, and turns 1.10 into 1.1 and a policy's Version into a date.
func parseYAML(data []byte, maxValues int) ([]any, error) {
	if estimateYAMLNodes(data) > maxYAMLNodes {
		return nil, errTooManyNodes
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var c yamlConverter
	anchorCounts, valueCount := map[*yaml.Node]int{}, 0
	var documents []any
	for {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("invalid YAML: %s%s", strings.TrimPrefix(err.Error(), "yaml: "), quoteErrorLine(data, err))
		}
		valueCount += countExpandedNodes(root.Content[0], anchorCounts)
		if len(anchorCounts) > 0 && valueCount > maxValues || valueCount > MaxValues {
			return nil, fmt.Errorf("YAML aliases expand past %w of %d values for %d bytes of YAML; "+
				"remove aliases that are recursive or repeated many times", ErrLimit, maxValues, len(data))
		}
		value, err := c.convert(root.Content[0], 0)
		if err != nil {
			return nil, err
		}
		if value != nil {
			documents = append(documents, value)
		}
	}
}

var errorLinePattern = regexp.MustCompile(`line (\d+):`)

// quoteErrorLine returns a message suffix that quotes the line of err, with tabs and no-break spaces made visible.
func quoteErrorLine(data []byte, err error) string {
	const maxQuotedLength = 120
	lineNumber := 1 // The parser omits the line number for line 1.
	if match := errorLinePattern.FindStringSubmatch(err.Error()); match != nil {
		lineNumber, _ = strconv.Atoi(match[1])
	} else if strings.Contains(err.Error(), "anchor") {
		return ""
	}
	lines := bytes.SplitN(data, []byte("\n"), lineNumber+2)
	// For a tab or a no-break space, the parser may report the preceding line.
	hasUnusualSpace := func(line []byte) bool { return bytes.ContainsAny(line, "\t\u00a0") }
	if lineNumber < len(lines) && !hasUnusualSpace(lines[lineNumber-1]) && hasUnusualSpace(lines[lineNumber]) {
		lineNumber++
	}
	if lineNumber < 1 || lineNumber > len(lines) {
		return ""
	}
	line := strings.NewReplacer("\t", "<tab>", "\u00a0", "<no-break space>", "\r", "").Replace(fmt.Sprintf("%.*s", maxQuotedLength, lines[lineNumber-1]))
	quoted := fmt.Sprintf("; line %d is %q", lineNumber, line)
	if hasUnusualSpace(lines[lineNumber-1]) {
		quoted += "; use plain spaces"
	}
	return quoted
}

type yamlConverter struct {
	// preserveNumbers is set inside a Kubernetes object, where 4 and "4" differ. CloudFormation and IAM treat both as
	// strings.
	preserveNumbers bool
}

func (c *yamlConverter) convert(node *yaml.Node, depth int) (value any, err error) {
	switch {
	case depth > MaxDepth:
		return nil, fmt.Errorf("line %d: %w", node.Line, errTooDeep)
	case node.Kind == yaml.AliasNode:
		return c.convert(node.Alias, depth+1)
	case node.Kind == yaml.MappingNode:
		value, err = c.convertMapping(node, depth)
	case node.Kind == yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i := 0; i < len(list) && err == nil; i++ {
			list[i], err = c.convert(node.Content[i], depth+1)
		}
		value = list
	case node.Tag == "!!null":
	case node.Tag == "!!bool":
		value = strings.EqualFold(node.Value, "true")
	case c.preserveNumbers && (node.Tag == "!!int" || node.Tag == "!!float") && json.Valid([]byte(node.Value)):
		value = json.Number(node.Value)
	default:
		value = node.Value
	}
	switch tag, isLocalTag := strings.CutPrefix(node.Tag, "!"); {
	case !isLocalTag || tag == "" || tag[0] == '!':
		return value, err
	case tag == "Ref" || tag == "Condition":
		return Object{tag: value}, err
	default:
		return Object{"Fn::" + tag: value}, err
	}
}

func (c *yamlConverter) convertMapping(node *yaml.Node, depth int) (Object, error) {
	if !c.preserveNumbers && slices.ContainsFunc(node.Content, func(n *yaml.Node) bool { return n.Value == "kind" }) {
		c.preserveNumbers = true
		defer func() { c.preserveNumbers = false }()
	}
	object := make(Object, len(node.Content)/2)
	var mergeSources []any
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, keyLine := node.Content[i], node.Content[i].Line
		value, err := c.convert(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		switch _, isDuplicate := object[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			return nil, fmt.Errorf("line %d: a mapping key must be a scalar; if this is a Helm template, render it first", key.Line)
		case key.Tag == "!!merge":
			mergeSources = append(mergeSources, GetList(value)...)
		case isDuplicate:
			return nil, &DuplicateKeyError{Key: key.Value, Line: keyLine, Hint: ", or put --- between documents"}
		default:
			object[key.Value] = value
		}
	}
	for _, source := range mergeSources {
		for key, value := range GetObject(source) {
			if _, exists := object[key]; !exists {
				object[key] = value
			}
		}
	}
	return object, nil
}
