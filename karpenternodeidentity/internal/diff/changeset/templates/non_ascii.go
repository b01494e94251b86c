package templates

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
)

// restoreNonASCII undoes the masking of GetTemplate in the old template of each pair, and returns the files that it changed.
// It copies each masked string segment from the next state, provided that masking the copy gives that segment.
// The CDK CLI masks the next template instead, but the rules must see the real values there.
func restoreNonASCII(pairs []changeset.Pair[*cfn.Template], next *state) (restoredFiles []string) {
	// A resource may move to another stack, so all next templates are the fallback.
	fallback := segmentIndex{}
	for _, t := range listWithNested(next.templates...) {
		if !next.assumed[t] {
			fallback.addTemplate(t)
		}
	}
	visited := map[*cfn.Template]bool{}
	var restorePair func(before, after *cfn.Template)
	restorePair = func(before, after *cfn.Template) {
		if before == nil || after == nil || visited[before] {
			return
		}
		visited[before] = true
		if mayBeMasked(before) {
			index := segmentIndex{}
			index.addTemplate(after)
			if restoreTemplate(before, index, fallback) {
				restoredFiles = append(restoredFiles, before.File)
			}
		}
		for _, id := range document.SortedKeys(before.Nested) {
			restorePair(before.Nested[id], after.Nested[id])
		}
	}
	for _, pair := range pairs {
		restorePair(pair.Old, pair.Next)
	}
	return restoredFiles
}

// listWithNested returns the templates and their nested templates, each once.
func listWithNested(roots ...*cfn.Template) []*cfn.Template {
	var templates []*cfn.Template
	visited := map[*cfn.Template]bool{}
	var visit func(t *cfn.Template)
	visit = func(t *cfn.Template) {
		if visited[t] {
			return
		}
		visited[t], templates = true, append(templates, t)
		for _, id := range document.SortedKeys(t.Nested) {
			visit(t.Nested[id])
		}
	}
	for _, root := range roots {
		visit(root)
	}
	return templates
}

// maskNonASCII replaces each non-ASCII code point with one "?", as GetTemplate does. That includes code points outside the BMP.
func maskNonASCII(value string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return '?'
		}
		return r
	}, value)
}

// mayBeMasked reports whether t can be output of GetTemplate. `--query TemplateBody` removes the envelope, so it is detected by content.
func mayBeMasked(t *cfn.Template) bool {
	if inAssembly(t) && t.AssemblyFile == "" {
		return false
	}
	body := document.EncodeJSON(t.Body)
	return strings.Contains(body, "?") && body == maskNonASCII(body)
}

// A segmentIndex maps the lookup keys of a masked segment to the original segment.
type segmentIndex map[string]string

func (index segmentIndex) addTemplate(t *cfn.Template) {
	mapSegments(t.Body, "", func(segment string, keys []string) string {
		for _, key := range keys {
			if _, exists := index[key]; !exists {
				index[key] = segment
			}
		}
		return segment
	})
}

// restoreTemplate replaces t.Body with a copy whose masked segments come from the first index that has them.
func restoreTemplate(t *cfn.Template, indexes ...segmentIndex) (changed bool) {
	t.Body = document.GetObject(mapSegments(t.Body, "", func(segment string, keys []string) string {
		for _, index := range indexes {
			for _, key := range keys {
				if original, found := index[key]; found {
					changed = changed || original != segment
					return original
				}
			}
		}
		return segment
	}))
	return changed
}

// A segmentMapper returns the replacement of a segment. The lookup keys are masked, and ordered from most to least specific.
type segmentMapper func(segment string, keys []string) string

// mapSegments returns a copy of value, which is at the JSON pointer, with mapper applied to its strings and object keys.
func mapSegments(value any, pointer string, mapper segmentMapper) any {
	if object := document.GetObject(value); object != nil {
		mapped := make(document.Object, len(object))
		for _, key := range document.SortedKeys(object) {
			mapped[mapStringSegments(key, pointer, mapper)] = mapSegments(object[key], pointer+"/"+maskNonASCII(key), mapper)
		}
		return mapped
	}
	switch value := value.(type) {
	case []any:
		mapped := make([]any, len(value))
		for i, element := range value {
			mapped[i] = mapSegments(element, pointer+"/"+strconv.Itoa(i), mapper)
		}
		return mapped
	case string:
		return mapStringSegments(value, pointer, mapper)
	}
	return value
}

// mapStringSegments applies mapper to each segment of value that has a "?" once masked. A segment ends at a double quote
// or a line break, so a field of an embedded manifest is matched even when another field of that manifest changes.
func mapStringSegments(value, pointer string, mapper segmentMapper) string {
	if !strings.Contains(maskNonASCII(value), "?") {
		return value
	}
	var result strings.Builder
	// In embedded JSON, the two segments before a value are its key and the colon.
	var previous [2]string
	occurrences := map[string]int{}
	for line := range strings.Lines(value) {
		for segment := range strings.SplitAfterSeq(line, `"`) {
			masked := maskNonASCII(segment)
			if strings.Contains(masked, "?") {
				withContext := changeset.JoinKey(previous[0], previous[1], masked)
				occurrences[withContext]++
				segment = mapper(segment, []string{changeset.JoinKey(pointer, withContext, strconv.Itoa(occurrences[withContext])), withContext, masked})
			}
			result.WriteString(segment)
			previous = [2]string{previous[1], masked}
		}
	}
	return result.String()
}
