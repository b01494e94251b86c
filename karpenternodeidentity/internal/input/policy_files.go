package input

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/policy"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// parsePolicies parses a file from --policy or --scp, and replaces its placeholders.
func (p *Parsed) parsePolicies(in *model.Input, file File) ([]format.Document, error) {
	parsed, err := p.parseFile(file, false)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name, err)
	}
	var documents []format.Document
	for _, d := range parsed.documents {
		documents = append(documents, parsed.replacePlaceholders(d))
	}
	if _, err := policy.MergeSCPs(documents); err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name, cmp.Or(describeNonPolicy(documents[0]), err))
	}
	in.Formats = []string{policy.Document.Name}
	return documents, p.registerInput(in, parsed)
}

// describeNonPolicy returns an error that names the apparent format of a document that is not a policy, or nil.
func describeNonPolicy(d format.Document) error {
	for _, f := range formats {
		if matches, _ := f.Matches(d); matches && f != &policy.Document && f != &policy.DescribedSCP {
			return fmt.Errorf("is not a policy document, but %s; pass it as a PATH", f.Name)
		}
	}
	if err := describeUnsupportedDocument(d.Body); !errors.Is(err, errUnknownFormat) {
		return err
	}
	return nil
}

func (p *Parsed) addPolicies(request Request) error {
	for _, rawARN := range document.SortedKeys(request.Policies) {
		file, arn := request.Policies[rawARN], strings.TrimSpace(rawARN)
		documents, err := p.parsePolicies(&model.Input{Name: file.Name, Flag: "--policy", ARN: arn}, file)
		if err != nil {
			return err
		}
		if len(documents) > 1 {
			return fmt.Errorf("%s: contains %d documents; expected exactly one", file.Name, len(documents))
		}
		p.policies[arn] = documents[0]
	}
	return nil
}

func (p *Parsed) addSCP(file File, dir string) error {
	documents, err := p.parsePolicies(&model.Input{Name: file.Name, Flag: "--scp", Directory: dir}, file)
	p.scps = append(p.scps, documents)
	return err
}

func (p *Parsed) addSCPs(request Request) error {
	for _, file := range request.SCPs {
		if err := p.addSCP(file, ""); err != nil {
			return err
		}
	}
	for _, dir := range request.SCPDirectories {
		if err := p.addSCPDirectory(dir); err != nil {
			return err
		}
	}
	return nil
}

// addSCPDirectory reads each policy under dir as an SCP. A malformed file is an error, because it may contain a Deny.
func (p *Parsed) addSCPDirectory(dir string) error {
	previousCount := len(p.scps)
	recordIgnoredFile := func(name string) {
		p.inputs = append(p.inputs, &model.Input{Name: name, Flag: "--scp", Directory: dir})
	}
	visit := func(name string) error {
		if !isDocumentFile(name) {
			recordIgnoredFile(name)
			return nil
		}
		p.markVisited(name) // A PATH that contains this directory must not read the file again.
		data, err := document.ReadFile(name)
		if err != nil {
			return err
		}
		bodies, err := document.Parse(data)
		isUnrelated := err == nil && len(bodies) > 0 && !slices.ContainsFunc(bodies, mayBePolicy)
		if isUnrelated {
			recordIgnoredFile(name)
			return nil
		}
		return p.addSCP(File{name, data}, dir)
	}
	err := walkDirectory(dir, visit, visit) // A cloud assembly is not a document file, so it is recorded as ignored.
	if err == nil && len(p.scps) == previousCount {
		return fmt.Errorf("--scp %s: the directory contains no policy in a .json or .yaml file", dir)
	}
	return err
}

func mayBePolicy(body any) bool {
	inner, err := policy.Unwrap(body)
	return err != nil || document.Get(inner, "Statement") != nil || document.Get(inner, "Version") != nil
}

// rejectPositionalSCPs detects "--scp a.json b.json", the shell expansion of "--scp *.json". The second file would be read
// as the controller's identity policy, and grant the actions that it only permits as an SCP.
func (p *Parsed) rejectPositionalSCPs(Request) error {
	for _, d := range p.documents[&policy.Document] {
		isInSameDirectory := func(scp []format.Document) bool { return filepath.Dir(scp[0].File) == filepath.Dir(d.File) }
		if parsed, err := policy.Parse(d); err == nil && !d.FromDirectory && looksLikeSCP(parsed) && slices.ContainsFunc(p.scps, isInSameDirectory) {
			return fmt.Errorf("%s: seems to be a service control policy, but as a PATH it would be read as the controller's identity policy; "+
				"put --scp before each file, or pass their directory to --scp", d.File)
		}
	}
	return nil
}

// looksLikeSCP reports whether every Allow in p is for "*" or for all actions of a service.
func looksLikeSCP(p *model.Policy) bool {
	isSpecificAction := func(action string) bool { return action != "*" && !strings.HasSuffix(action, ":*") }
	return !slices.ContainsFunc(p.Statements, func(s iam.Statement) bool {
		return !s.Deny && !s.Actions.Not && slices.ContainsFunc(s.Actions.Values, isSpecificAction)
	})
}

// buildPolicies adds the policies from --policy and --scp. [Parse] has already reported their errors.
func (p *Parsed) buildPolicies(b *model.Builder) {
	for _, arn := range document.SortedKeys(p.policies) {
		rawARN, _ := policy.Parse(p.resolvePlaceholders(b, p.policies[arn])[0])
		b.OverridePolicy(arn, rawARN)
	}
	for _, documents := range p.scps {
		level, _ := policy.MergeSCPs(p.resolvePlaceholders(b, documents...))
		b.SCPs = append(b.SCPs, level)
	}
}
