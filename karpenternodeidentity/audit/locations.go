package audit

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/pipeline"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata/assembly"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// A locator adds lines and construct paths to findings. It reads a file only for a finding in it.
type locator struct {
	model       *Model
	linesByFile map[string]*document.Lines
	metadata    assembly.Metadata
}

// renderReport returns the output form of result, with lines, construct paths and the app's acknowledgements.
func (m *Model) renderReport(result *report.Report) *Report {
	rendered := newReport(result)
	rendered.Checked = append(rendered.Checked, m.synthFiles.checked...)
	rendered.NotChecked = append(rendered.NotChecked, m.synthFiles.notChecked...)
	l := locator{model: m, linesByFile: map[string]*document.Lines{}, metadata: assembly.Metadata{SynthFiles: m.synthFiles.byDirectory}}
	for i, finding := range result.Findings {
		l.addLines(&rendered.Findings[i], finding.Source, finding.Related)
		if finding.Source.Stack != nil {
			l.addConstruct(&rendered.Findings[i], finding.Source)
			rendered.Findings[i].ConstructPaths = l.findConstructPaths(finding.Source, finding.LogicalIDs())
		}
	}
	return rendered
}

func (l *locator) addLines(finding *Finding, source, related model.Source) {
	switch {
	case finding.Line > 0:
	case related.File == source.File:
		finding.Line = l.findLine(related)
	default:
		finding.Line = l.findLine(source)
		if line := l.findLine(related); line > 0 {
			finding.RelatedFile, finding.RelatedLine = textfmt.Sanitize(related.File), line
		}
	}
}

func (l *locator) findLine(source model.Source) int {
	if source.Stack != nil && source.Stack.Generated {
		return 0
	}
	if l.linesByFile[source.File] == nil {
		l.linesByFile[source.File] = document.NewLines(l.model.readFile(source.File))
	}
	return l.linesByFile[source.File].FindLine(source.Document, source.Pointer)
}

// readFile returns the content of an input file, or nil if it cannot be read again.
func (m *Model) readFile(name string) []byte {
	for _, file := range m.run.Model.Inputs {
		if file.Name == name && file.PreprocessedData != nil {
			return file.PreprocessedData
		}
	}
	if data, ok := m.inMemory[name]; ok {
		return data
	}
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, _ := document.ReadFile(name) // data is nil on error.
	return data
}

// filesByName returns the content of the in-memory files.
func (in *Input) filesByName() map[string][]byte {
	files := map[string][]byte{}
	for _, file := range in.Policies {
		files[file.Name] = file.Data
	}
	for _, file := range slices.Concat(in.SCPs, in.Files) {
		files[file.Name] = file.Data
	}
	for scope, scps := range in.StackSCPs {
		for _, file := range scps {
			files[pipeline.FormatScopedName(file.Name, scope)] = file.Data
		}
	}
	return files
}

// addConstruct adds the construct path, source location and acknowledgement that the cloud assembly records for source.
func (l *locator) addConstruct(finding *Finding, source model.Source) {
	root := source.Stack.Root
	if root.Stage == "" {
		return
	}
	path := cmp.Or(source.ConstructPath, l.metadata.Stack(root.File).FindConstructPath(source.File, source.LogicalID))
	code := l.metadata.FindSourceLine(root.File, path)
	finding.ConstructPath, finding.SourceFile, finding.SourceLine = textfmt.Sanitize(path), textfmt.Sanitize(code.File), code.Line
	for _, id := range listAcknowledgementIDs(finding) {
		if reason, ok := l.metadata.FindAcknowledgement(root.File, path, id); ok {
			acceptFinding(finding, "Acknowledged in the app: "+reason)
		}
	}
}

// findConstructPaths returns the construct paths of the logicalIDs that CDK generated in the stack of source, or nil.
func (l *locator) findConstructPaths(source model.Source, logicalIDs []string) (paths map[string]string) {
	resource, root := l.model.run.Stacks.FindResource(source), source.Stack.Root
	for _, id := range model.Filter(logicalIDs, hasHashSuffix) {
		var path string
		if resource != nil {
			path = document.GetString(resource.Stack.Template.Body, "Resources", id, "Metadata", "aws:cdk:path")
		}
		if path == "" && root.Stage != "" {
			path = l.metadata.Stack(root.File).FindConstructPath(source.File, id)
		}
		if path == "" {
			continue
		}
		if paths == nil {
			paths = map[string]string{}
		}
		paths[id] = textfmt.Sanitize(textfmt.TrimDefaultChild(path))
	}
	return paths
}

// hasHashSuffix reports whether logicalID ends in the hash that CDK appends. Any other ID is already readable.
func hasHashSuffix(logicalID string) bool {
	const hashLength = 8
	return len(logicalID) > hashLength && strings.Trim(logicalID[len(logicalID)-hashLength:], "0123456789ABCDEF") == ""
}

// WithConstructPaths returns f, one of the report's findings, with construct paths
// instead of the generated logical IDs of the resources that it refers to.
func (r *Report) WithConstructPaths(f Finding) Finding {
	var pairs []string
	for _, id := range document.SortedKeys(f.ConstructPaths) {
		pairs = append(pairs, id, f.ConstructPaths[id])
	}
	replacer := strings.NewReplacer(pairs...)
	f.Message, f.Symptom, f.Fix = replacer.Replace(f.Message), replacer.Replace(f.Symptom), replacer.Replace(f.Fix)
	if f.ConstructPath != "" {
		f.Location = f.File + ": " + textfmt.TrimDefaultChild(f.ConstructPath)
	}
	return f
}
