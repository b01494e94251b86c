package document

import (
	"bytes"
	"encoding/json/jsontext"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// Lines maps JSON pointers to line numbers in a file. For speed, [Parse] records no
// positions, so Lines parses the file again, and only along the requested pointers.
type Lines struct{ documents []*lineNode }

// A lineNode is a value in the file, with its line number.
type lineNode struct {
	line int
	// parseChildren returns the members of an object by key, or the elements of a list by index. It is nil once it has run.
	parseChildren func() map[string]*lineNode
	children      map[string]*lineNode
}

// wrapperKeys are the keys under which CloudFormation and the AWS CLI nest a document.
var wrapperKeys = []string{"TemplateBody", "Fn::Sub", "PolicyVersion", "Document", "PolicyDocument", "Policy", "Content"}

// NewLines returns the line index of data, which [Parse] must accept.
func NewLines(data []byte) *Lines {
	content, err := DecodeToUTF8(data)
	if err != nil {
		return &Lines{}
	}
	return &Lines{parseLineNodes(content, 1)}
}

// FindLine returns the 1-based line of the value at pointer in the document with documentIndex, or 0 if there is no such
// document. If pointer leads into an intrinsic function or a single-line string, it returns the line of that.
func (l *Lines) FindLine(documentIndex int, pointer string) int {
	if documentIndex >= len(l.documents) {
		return 0
	}
	node := l.documents[documentIndex]
	for key := range jsontext.Pointer(pointer).Tokens() {
		if child := node.findChild(key); child != nil {
			node = child
		} else if key != "0" { // A single value counts as a list of one.
			break
		}
	}
	return node.line
}

func (n *lineNode) child(key string) *lineNode {
	if n.parseChildren != nil {
		n.children, n.parseChildren = n.parseChildren(), nil
	}
	return n.children[key]
}

// findChild returns the child with key, descending through [wrapperKeys] if necessary, or nil.
func (n *lineNode) findChild(key string) *lineNode {
	for range MaxDepth { // YAML aliases can form a cycle.
		if child := n.child(key); child != nil {
			return child
		}
		index := slices.IndexFunc(wrapperKeys, func(wrapperKey string) bool { return n.child(wrapperKey) != nil })
		switch {
		case index >= 0:
			n = n.child(wrapperKeys[index])
		case n.child("0") != nil && !isIndex(key): // The string argument of an Fn::Sub with variables.
			n = n.child("0")
		default:
			return nil
		}
	}
	return nil
}

func isIndex(key string) bool {
	_, err := strconv.Atoi(key)
	return err == nil
}

// parseLineNodes returns the non-empty documents of content, which starts on firstLine.
func parseLineNodes(content []byte, firstLine int) []*lineNode {
	var documents []*lineNode
	if looksLikeJSON(content) {
		scanner := newJSONScanner(content, firstLine)
		for node := scanner.readNode(); node != nil; node = scanner.readNode() {
			documents = append(documents, node)
		}
		if len(documents) > 0 { // A string for Fn::Sub may start like JSON and be valid only as YAML.
			return documents
		}
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var root yaml.Node
		if decoder.Decode(&root) != nil {
			return documents
		}
		if value := root.Content[0]; value.Tag != "!!null" {
			documents = append(documents, newYAMLLineNode(value, value.Line, firstLine-1))
		}
	}
}

// newYAMLLineNode wraps node and reports it on line. lineOffset is the number of lines before the YAML that contains node.
func newYAMLLineNode(node *yaml.Node, line, lineOffset int) *lineNode {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return &lineNode{line: lineOffset + line, parseChildren: func() map[string]*lineNode {
		children := map[string]*lineNode{}
		switch {
		case node.Kind == yaml.MappingNode:
			for i := 0; i+1 < len(node.Content); i += 2 {
				children[node.Content[i].Value] = newYAMLLineNode(node.Content[i+1], node.Content[i].Line, lineOffset)
			}
		case node.Kind == yaml.SequenceNode:
			for i, item := range node.Content {
				children[strconv.Itoa(i)] = newYAMLLineNode(item, item.Line, lineOffset)
			}
		case node.Style&yaml.LiteralStyle != 0: // A document in a literal block scalar keeps its line breaks.
			if embedded := parseLineNodes([]byte(node.Value), lineOffset+node.Line+1); len(embedded) > 0 {
				return embedded[0].parseChildren()
			}
		}
		return children
	}}
}

// A jsonScanner reads JSON values and tracks their line numbers.
type jsonScanner struct {
	decoder *jsontext.Decoder
	data    []byte
	// line is the line of the byte at offset.
	line, offset int
}

func newJSONScanner(data []byte, firstLine int) *jsonScanner {
	return &jsonScanner{decoder: newJSONDecoder(data), data: data, line: firstLine}
}

// readNode returns the next value, or nil at the end of the data, object or array, or after a syntax error.
func (s *jsonScanner) readNode() *lineNode {
	value, err := s.decoder.ReadValue()
	if err != nil {
		return nil
	}
	end := int(s.decoder.InputOffset())
	start := end - len(value)
	s.line += bytes.Count(s.data[s.offset:start], []byte("\n"))
	s.offset = start
	line := s.line
	return &lineNode{line: line, parseChildren: func() map[string]*lineNode {
		return newJSONScanner(s.data[start:end], line).readChildren()
	}}
}

// readChildren reads one value, whose syntax must be valid, and returns its children.
func (s *jsonScanner) readChildren() map[string]*lineNode {
	children := map[string]*lineNode{}
	switch start, _ := s.decoder.ReadToken(); start.Kind() {
	case jsontext.KindBeginObject:
		for s.decoder.PeekKind() == jsontext.KindString {
			token, _ := s.decoder.ReadToken()
			key := token.String()
			children[key] = s.readNode()
		}
	case jsontext.KindBeginArray:
		for node := s.readNode(); node != nil; node = s.readNode() {
			children[strconv.Itoa(len(children))] = node
		}
	default:
	}
	return children
}
