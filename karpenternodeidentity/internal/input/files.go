package input

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// markVisited records the absolute path of name, and reports whether this is its first visit.
func (p *Parsed) markVisited(name string) bool {
	name = format.AbsolutePath(name)
	isVisited := p.visitedPaths[name]
	p.visitedPaths[name] = true
	return !isVisited
}

// addPaths reads files before directories, so that an explicit file that is also in a directory counts as explicit.
func (p *Parsed) addPaths(request Request) error {
	var dirs []string
	for _, name := range request.Paths {
		var err error
		switch {
		case !isDirectory(name):
			err = p.addPath(name)
		case isAssembly(name):
			err = p.addAssembly(name)
		default:
			dirs = append(dirs, name)
		}
		if err != nil {
			return err
		}
	}
	for _, dir := range dirs {
		if err := p.addDirectory(dir); err != nil {
			return err
		}
	}
	return nil
}

func (p *Parsed) addAssembly(dir string) error {
	if !p.markVisited(dir) {
		return nil
	}
	stacks, err := cfn.ReadAssembly(dir)
	in := &model.Input{Name: dir, Formats: []string{"a cloud assembly"}}
	for _, stack := range stacks {
		in.Files = append(in.Files, stack.File)
		err = cmp.Or(err, p.addValueCount(stack.File, stack.ValueCount))
	}
	p.stacks = append(p.stacks, stacks...)
	p.inputs = append(p.inputs, in)
	return err
}

func (p *Parsed) addPath(name string) error {
	if !p.markVisited(name) {
		return nil
	}
	data, err := document.ReadFile(name)
	if err != nil {
		return err
	}
	return p.addFile(File{name, data})
}

func (p *Parsed) addFiles(request Request) error {
	for _, file := range request.Files {
		if err := p.addFile(file); err != nil {
			return err
		}
	}
	return nil
}

// addFile reads an explicitly passed file. Each of its documents must be in a supported format.
func (p *Parsed) addFile(file File) error {
	parsed, err := p.parseFile(file, false)
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	in := &model.Input{Name: file.Name}
	for _, d := range parsed.documents {
		isRecognized, err := p.addDocument(in, parsed, d)
		if !isRecognized {
			err = cmp.Or(describeUnsupportedFile(file.Data), err)
		}
		if err != nil && len(parsed.documents) > 1 {
			return fmt.Errorf("%s: document %d: %w", file.Name, d.Document+1, err)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	return p.registerInput(in, parsed)
}

// addDocument stores d under its format, and reports whether the format is recognized.
func (p *Parsed) addDocument(in *model.Input, file *parsedFile, d format.Document) (isRecognized bool, err error) {
	recordFormat := func(name string) {
		if !slices.Contains(in.Formats, name) {
			in.Formats = append(in.Formats, name)
		}
	}
	for _, candidate := range formats {
		matches, err := candidate.Matches(d)
		if matches && err == nil {
			if !candidate.IsCommandOutput {
				d = file.replacePlaceholders(d)
			}
			p.documents[candidate] = append(p.documents[candidate], d)
			recordFormat(candidate.Name)
		}
		if matches {
			return true, err
		}
	}
	if list, ok := d.Body.([]any); ok && len(list) > 0 && d.Pointer == "" { // Such as the output of `jq --slurp`.
		for i, item := range list {
			if isRecognized, err := p.addDocument(in, file, format.Document{Source: d.Child(i), Body: item}); err != nil {
				return isRecognized, err
			}
		}
		return true, nil
	}
	template, err := cfn.NewTemplate(d.File, d.Body)
	switch {
	case err != nil:
		return true, err
	case template == nil:
		return false, describeUnsupportedDocument(d.Body)
	case file.hasUnquotedPlaceholders:
		return true, errors.New("is a template with ${...} outside quotes, which is not valid YAML; put the value in quotes")
	}
	p.templates = append(p.templates, template)
	recordFormat("a CloudFormation template")
	return true, nil
}

func (p *Parsed) linkTemplates(Request) error {
	roots, err := cfn.LinkNestedTemplates(p.templates)
	if err != nil {
		return err
	}
	p.stacks = append(p.stacks, roots...)
	return nil
}
