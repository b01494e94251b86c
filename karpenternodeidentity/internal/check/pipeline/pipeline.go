// Package pipeline runs the stages of the audit in order: input, model,
// discovery, authz and rules. Package audit is its public API.
package pipeline

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/rules"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

// A Run is an input that has been parsed and resolved.
type Run struct {
	Model *model.Model
	input.Readers
	Discovery *discovery.Discovery

	flags discovery.Flags
}

// Load reads an input and finds its controllers.
func Load(in Input) (*Run, error) {
	parsed, err := Parse(in)
	if err != nil {
		return nil, err
	}
	if err := input.CheckParameters(parsed.Files); err != nil {
		return nil, err
	}
	run := parsed.Build(nil)
	// One file may contain the value of a symbol in another.
	if known := run.Discovery.InferSymbolBindings(); len(known) > 0 {
		run = parsed.Build(known)
	}
	if err := run.Err(); err != nil {
		return nil, err
	}
	return run, nil
}

// Parsed is an input whose files are parsed, but not yet resolved.
type Parsed struct {
	Files *input.Parsed
	Flags discovery.Flags

	region, account string
	scpScopes       map[string]string
}

// Parse reads an input's files.
func Parse(in Input) (*Parsed, error) {
	if err := in.Normalize(); err != nil {
		return nil, err
	}
	scopes := in.mergeSCPs()
	files, err := input.Parse(input.Request{
		Paths: in.Paths, Files: in.Files, Policies: in.Policies, SCPs: in.SCPs, SCPDirectories: in.SCPFolders, Parameters: in.Parameters,
	})
	if err != nil {
		return nil, err
	}
	flags := discovery.Flags{
		KarpenterVersion: in.KarpenterVersion, Cluster: in.Cluster, ControllerRole: in.ControllerRole,
		NodeRoles: in.NodeRoles, ConstructsOnly: in.ConstructsOnly,
	}
	return &Parsed{Files: files, Flags: flags, region: in.Region, account: in.Account, scpScopes: scopes}, nil
}

// Build resolves the input, with bindings as the values of some symbols. [Run.Err] returns any error.
func (p *Parsed) Build(bindings map[string]string) *Run {
	m, readers := p.Files.Build(partition.Overrides{Region: p.region, Account: p.account, Bindings: bindings})
	m.SCPScopes = p.scpScopes
	return &Run{Model: m, Readers: readers, Discovery: discovery.FindControllers(m, p.Flags), flags: p.Flags}
}

// Err returns the first error in the input. At synth, and for a file that was
// found in a directory, the rules report that instead, and the rest is audited.
func (r *Run) Err() error {
	if err := r.Stacks.Deployment.Err(); err != nil {
		return err
	}
	for _, problem := range r.Model.InputErrors {
		if !r.flags.ConstructsOnly && !problem.Skipped && !problem.FromDirectory {
			return problem.Err
		}
	}
	return nil
}

// AssumeVersion sets the Karpenter version of an input that has none.
func (r *Run) AssumeVersion(version string) {
	r.flags.KarpenterVersion = version
	r.Discovery = discovery.FindControllers(r.Model, r.flags)
}

// Decide resolves the installations and evaluates all of their requests.
func (r *Run) Decide() (*rules.AuditInput, error) {
	discovered, err := r.Discovery.ResolveInstallations()
	if err != nil {
		return nil, err
	}
	if err := checkSize(r.Model, discovered.Installations); err != nil {
		return nil, err
	}
	subject := &rules.AuditInput{Model: r.Model, Result: discovered, Decisions: map[*discovery.Installation]*authz.Decisions{}}
	for _, in := range discovered.Installations {
		subject.Decisions[in] = authz.Decide(r.Model, in)
	}
	return subject, nil
}

// Check runs every rule.
func (r *Run) Check() (*report.Report, error) {
	subject, err := r.Decide()
	if err != nil {
		return nil, err
	}
	return rules.Check(subject), nil
}
