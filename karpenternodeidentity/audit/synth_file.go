package audit

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata/assembly"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// synthFiles are the files that the audit at synth wrote to the input's cloud assemblies.
type synthFiles struct {
	byDirectory         map[string]*assembly.SynthFile
	checked, notChecked []string
}

// loadSynthFiles adds the documents that each app passed to AuditOf to in. The caller's own documents take precedence.
func (in *Input) loadSynthFiles() (synthFiles, error) {
	result := synthFiles{byDirectory: map[string]*assembly.SynthFile{}}
	for _, path := range in.Paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() || result.byDirectory[filepath.Clean(path)] != nil {
			continue
		}
		synthFile, err := assembly.ReadSynthFile(path)
		switch {
		case errors.Is(err, assembly.ErrStale):
			result.notChecked = append(result.notChecked, textfmt.Sanitize(err.Error()+", and was not used."))
		case err != nil:
			return result, err
		case synthFile != nil:
			result.byDirectory[filepath.Clean(path)] = synthFile
			if names := in.addDocuments(synthFile); len(names) > 0 {
				result.checked = append(result.checked,
					textfmt.Sanitize(fmt.Sprintf("%s: with the documents that the app passed to AuditOf: %s.", path, textfmt.FormatList(names))))
			}
		}
	}
	return result, nil
}

// shareFiles adds the files that the apps passed to AuditOf to other. They describe resources that no deployment changes.
func (s synthFiles) shareFiles(other *Input) {
	for _, directory := range document.SortedKeys(s.byDirectory) {
		other.addDocuments(&assembly.SynthFile{Files: s.byDirectory[directory].Files})
	}
}

// addDocuments adds the documents of synthFile that are not in the input yet, and returns their names.
// It does not modify the caller's slices and maps.
func (in *Input) addDocuments(synthFile *assembly.SynthFile) (names []string) {
	appendNew := func(files []File, additions []assembly.File) []File {
		for _, file := range additions {
			if !slices.ContainsFunc(files, func(existing File) bool { return bytes.Equal(existing.Data, file.Data) }) {
				files = append(slices.Clip(files), File(file))
				names = append(names, file.Name)
			}
		}
		return files
	}
	in.SCPs, in.Files = appendNew(in.SCPs, synthFile.SCPs), appendNew(in.Files, synthFile.Files)

	stackSCPs := map[string][]File{}
	maps.Copy(stackSCPs, in.StackSCPs)
	for _, scope := range document.SortedKeys(synthFile.StackSCPs) {
		stackSCPs[scope] = appendNew(stackSCPs[scope], synthFile.StackSCPs[scope])
	}
	in.StackSCPs = stackSCPs

	policies := map[string]File{}
	maps.Copy(policies, in.Policies)
	for _, arn := range document.SortedKeys(synthFile.Policies) {
		if _, exists := policies[arn]; !exists {
			policies[arn] = File(synthFile.Policies[arn])
			names = append(names, synthFile.Policies[arn].Name)
		}
	}
	in.Policies = policies
	return names
}
