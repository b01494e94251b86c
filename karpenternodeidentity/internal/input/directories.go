package input

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/kubernetes"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// walkDirectory calls visit for each file under root, in lexical order, and visitAssembly for each cloud assembly. It skips
// hidden directories and node_modules.
func walkDirectory(root string, visitAssembly, visit func(name string) error) error {
	// The separator makes the walk follow a root that is a symbolic link.
	root += string(filepath.Separator)
	return filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !entry.IsDir():
			return visit(filepath.Clean(name))
		case name == root:
			return nil
		case strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules":
			return filepath.SkipDir
		case isAssembly(name):
			return cmp.Or(visitAssembly(name), filepath.SkipDir)
		}
		return nil
	})
}

func isDirectory(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// isAssembly reports whether dir is a cloud assembly. Other tools also write a manifest.json.
func isAssembly(dir string) bool {
	data, err := document.ReadFile(filepath.Join(dir, "manifest.json"))
	if err != nil {
		return false
	}
	_, err = os.Stat(filepath.Join(dir, "cdk.out"))
	return err == nil || bytes.Contains(data, []byte(`"artifacts"`))
}

// isDocumentFile reports whether name is a regular file with a supported extension.
func isDocumentFile(name string) bool {
	info, err := os.Stat(name)
	extensions := []string{".json", ".yaml", ".yml", ".template", ".tfstate"}
	return err == nil && info.Mode().IsRegular() && slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

// addDirectory reads every supported file under dir, and records the others as ignored.
func (p *Parsed) addDirectory(dir string) error {
	previousCount := len(p.inputs)
	addAssembly := func(name string) error {
		err := p.addAssembly(name)
		if err != nil && !errors.Is(err, document.ErrLimit) {
			p.reportSkipped(name, err)
			return nil
		}
		return err
	}
	err := walkDirectory(dir, addAssembly, func(name string) error {
		if !p.markVisited(name) {
			return nil
		}
		return p.addDiscoveredFile(dir, name)
	})
	found := p.inputs[previousCount:]
	if err == nil && len(p.inputs) == 0 {
		return fmt.Errorf("%s: the directory is empty; pass cdk.out after `cdk synth`, or a directory of manifests", dir)
	}
	for _, in := range found {
		in.Directory = dir
	}
	return err
}

// relevantKeyPattern identifies a template, snapshot or policy that exceeds a limit and therefore was not parsed.
var relevantKeyPattern = regexp.MustCompile(`\b(Resources|RoleDetailList|Statement)"?\s*:`)

// addDiscoveredFile reads a file that was found in a directory. It fails only if a relevant file exceeds a limit. After any
// other error, the remaining files are still checked.
func (p *Parsed) addDiscoveredFile(dir, name string) error {
	in := &model.Input{Name: name, Directory: dir}
	if !isDocumentFile(name) || isTerraformJSON(name) {
		p.inputs = append(p.inputs, in)
		p.reportUnsupportedFile(dir, name)
		return nil
	}
	data, err := document.ReadFile(name)
	var parsed *parsedFile
	if err == nil {
		parsed, err = p.parseFile(File{name, data}, true)
	}
	if err != nil {
		p.inputs = append(p.inputs, in)
		if errors.Is(err, document.ErrLimit) && (mayBeRelevant(name, data) || relevantKeyPattern.Match(data)) {
			return fmt.Errorf("%s: %w", name, err)
		}
		if mayBeRelevant(name, data) || errors.As(err, new(terraformError)) {
			p.reportSkipped(name, err)
		}
		return nil
	}
	for _, d := range parsed.documents {
		isRecognized, err := p.addDocument(in, parsed, d)
		if err != nil && isRecognized && (mayBeRelevant(name, data) || !isPolicyOrTemplate(d.Body)) {
			p.reportSkipped(name, err)
		}
	}
	return p.registerInput(in, parsed)
}

// isPolicyOrTemplate reports whether body is a policy or a template. Repositories often have some that are unrelated to
// Karpenter.
func isPolicyOrTemplate(body any) bool {
	return document.Get(body, "Statement") != nil || document.Get(body, "Resources") != nil
}

// iamKeywordPattern matches guardrails and account snapshots, which affect Karpenter without mentioning it.
var iamKeywordPattern = regexp.MustCompile(`Effect\\?"?\s*:\s*\\?"?Deny|SERVICE_CONTROL_POLICY|RoleDetailList`)

var kindPattern = regexp.MustCompile(`(?m)^kind: *["']?(\w+)`)

// mayBeRelevant reports whether an unparsable file mentions Karpenter or IAM guardrails. It is false for a file that
// contains only unsupported Kubernetes kinds.
func mayBeRelevant(name string, data []byte) bool {
	kinds := kindPattern.FindAllSubmatch(data, -1)
	isSupported := func(match [][]byte) bool { return kubernetes.SupportsKind(string(match[1])) }
	if len(bytes.TrimSpace(data)) == 0 || len(kinds) > 0 && !slices.ContainsFunc(kinds, isSupported) {
		return false
	}
	return karpenter.ContainsKeyword(filepath.Base(name)+string(data)) || iamKeywordPattern.Match(data)
}

func (p *Parsed) reportSkipped(name string, err error) *model.InputError {
	problem := &model.InputError{
		Source: model.Source{File: name, FromDirectory: true}, Err: fmt.Errorf("%s: %w", name, err), MayAffectKarpenter: true,
	}
	p.problems = append(p.problems, problem)
	return problem
}
