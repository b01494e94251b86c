// Package assembly reads the metadata of a cloud assembly: construct paths, acknowledgements, source lines, and the inputs
// that the app passed to the audit at synthesis.
package assembly

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// A SourceLine is a location in the app's source code.
type SourceLine struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

// A Stack is the metadata of a top-level stack and its nested stacks, keyed by construct path.
type Stack struct {
	// byLogicalID has several paths for a logical id that occurs in several nested stacks.
	byLogicalID  map[string][]string
	templates    map[string]string
	acknowledged Acknowledgements
	sources      map[string]SourceLine
}

// Acknowledgements maps a construct path and an acknowledged id to the reason. The app's path is "".
type Acknowledgements map[string]map[string]string

// Add records that id is acknowledged at constructPath.
func (a Acknowledgements) Add(constructPath, id, reason string) {
	if a[constructPath] == nil {
		a[constructPath] = map[string]string{}
	}
	a[constructPath][id] = reason
}

// Metadata lazily reads the stack metadata of cloud assemblies. The zero value is ready to use. Unreadable metadata is
// treated as absent, so it acknowledges no finding.
type Metadata struct {
	// SynthFiles contains each assembly's synth file, by directory.
	SynthFiles map[string]*SynthFile

	artifacts map[string]map[string]any // By directory and template file.
	stacks    map[string]*Stack
}

// Stack returns the metadata of the top-level stack whose template file is template.
func (m *Metadata) Stack(template string) *Stack {
	if m.stacks == nil {
		m.artifacts, m.stacks = map[string]map[string]any{}, map[string]*Stack{}
	}
	if s := m.stacks[template]; s != nil {
		return s
	}
	dir := filepath.Dir(template)
	if m.artifacts[dir] == nil {
		m.artifacts[dir] = map[string]any{}
		for _, artifact := range document.GetObject(parseFileOrNil(filepath.Join(dir, manifestFile)), "artifacts") {
			m.artifacts[dir][document.GetString(artifact, "properties", "templateFile")] = artifact
		}
	}
	s := &Stack{
		byLogicalID: map[string][]string{}, templates: map[string]string{},
		acknowledged: Acknowledgements{}, sources: map[string]SourceLine{},
	}
	artifact := m.artifacts[dir][filepath.Base(template)]
	s.addEntries(document.GetObject(artifact, "metadata"))
	if file := document.GetString(artifact, "additionalMetadataFile"); filepath.IsLocal(file) {
		s.addEntries(document.GetObject(parseFileOrNil(filepath.Join(dir, file))))
	}
	m.stacks[template] = s
	return s
}

const manifestFile = "manifest.json"

func parseFileOrNil(name string) any {
	body, _ := document.ParseFile(name) // body is nil on error.
	return body
}

func (s *Stack) addEntries(metadata document.Object) {
	for _, key := range document.SortedKeys(metadata) {
		constructPath := strings.TrimPrefix(key, "/")
		for _, entry := range document.GetList(metadata[key]) {
			switch document.GetString(entry, "type") {
			case "aws:cdk:logicalId":
				id := document.GetString(entry, "data")
				s.byLogicalID[id] = append(s.byLogicalID[id], constructPath)
				s.addTrace(constructPath, document.GetStrings(entry, "trace"))
			case "aws:cdk:creationStack":
				s.addTrace(constructPath, document.GetStrings(entry, "data"))
			case "aws:cdk:templateFile":
				s.templates[constructPath] = document.GetString(entry, "data")
			case "aws:cdk:acknowledged-rules":
				for id, reason := range document.GetObject(entry, "data") {
					s.acknowledged.Add(constructPath, id, document.GetString(reason))
				}
			}
		}
	}
}

var (
	stackFramePattern   = regexp.MustCompile(`\((.+?):(\d+)(?::\d+)?\)$`)
	libraryFramePattern = regexp.MustCompile(`node_modules|node:|jsii-|[/\\]pkg[/\\]mod[/\\]|[/\\]karpenternodeidentity[/\\]`)
)

// addTrace records the innermost stack frame that is in the app's code.
func (s *Stack) addTrace(constructPath string, frames []string) {
	for _, frame := range frames {
		if match := stackFramePattern.FindStringSubmatch(frame); match != nil && !libraryFramePattern.MatchString(match[1]) {
			line, _ := strconv.Atoi(match[2]) // A line number that overflows is not reported as an error.
			s.sources[constructPath] = SourceLine{match[1], line}
			return
		}
	}
}

// FindConstructPath returns the construct path of a logical id in one of the stack's templates, or "".
func (s *Stack) FindConstructPath(template, logicalID string) string {
	paths := s.byLogicalID[logicalID]
	for _, constructPath := range paths {
		if file, _ := findNearest(s.templates, constructPath); file == filepath.Base(template) {
			return constructPath
		}
	}
	if len(paths) == 1 {
		return paths[0]
	}
	return ""
}

// FindAcknowledgement returns the reason for which id is acknowledged at constructPath or an ancestor.
func (m *Metadata) FindAcknowledgement(template, constructPath, id string) (reason string, ok bool) {
	for _, result := range []Acknowledgements{m.Stack(template).acknowledged, m.findSynthFile(template).Acknowledgements} {
		for _, scope := range listScopes(constructPath) {
			if reason, ok := result[scope][id]; ok {
				return reason, true
			}
		}
	}
	return "", false
}

// FindSourceLine returns the line that created the construct at constructPath, or its nearest ancestor with a known line. A file
// under the working directory has a relative path.
func (m *Metadata) FindSourceLine(template, constructPath string) SourceLine {
	source, ok := findNearest(m.findSynthFile(template).Sources, constructPath)
	if !ok {
		source, _ = findNearest(m.Stack(template).sources, constructPath)
	}
	if dir, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(dir, source.File); err == nil && filepath.IsLocal(relative) {
			source.File = relative
		}
	}
	return source
}

// findSynthFile returns the synth file of the assembly that contains template, which may be in a nested stage.
func (m *Metadata) findSynthFile(template string) *SynthFile {
	for dir := template; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		if file := m.SynthFiles[dir]; file != nil {
			return file
		}
	}
	return &SynthFile{}
}

// listScopes returns constructPath and its ancestors, ending with the app's path.
func listScopes(constructPath string) []string {
	var result []string
	for ; constructPath != "" && constructPath != "." && constructPath != "/"; constructPath = path.Dir(constructPath) {
		result = append(result, constructPath)
	}
	return append(result, "")
}

func findNearest[V any](byPath map[string]V, constructPath string) (value V, ok bool) {
	for _, scope := range listScopes(constructPath) {
		if found, has := byPath[scope]; has {
			return found, true
		}
	}
	return value, false
}
