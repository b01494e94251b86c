// Package audit finds, offline, the IAM and configuration errors that make Karpenter fail. It evaluates the
// requests that a Karpenter release sends against the policies in templates,
// account snapshots and SCPs. It needs neither CDK nor Node.js.
//
// Error messages name the flags of the karpenter-identity command; each has a
// field of the same name in [Input].
package audit

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/pipeline"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input"
)

// File is an input file that is already in memory. Its fields are Name, which appears
// in findings and errors, and Data.
type File = input.File

// Input is what to audit. Every setting defaults to the value in the files. [pipeline.Input] documents each field:
//
//   - Paths and Files: cloud assemblies, templates, Terraform plans, account snapshots, manifests and Helm values.
//   - Policies, SCPs, SCPFolders and StackSCPs: the policy documents that those files do not contain.
//   - KarpenterVersion, Cluster, ControllerRole, NodeRoles, Region, Account and Parameters: the flags of the same names.
//   - ConstructsOnly: check only what this library's constructs are part of, as the audit at synth does.
type Input pipeline.Input

// ErrNothingToCheck is returned if the input contains no Karpenter resource.
var ErrNothingToCheck = discovery.ErrNothingToCheck

// Check audits the input. An error means that the input is invalid.
func Check(in Input) (*Report, error) {
	m, err := Load(in)
	if err != nil {
		return nil, err
	}
	return m.Check()
}

// Model is the resolved input: roles, instance profiles, clusters and Karpenter
// objects. It is not safe for concurrent use.
type Model struct {
	run        *pipeline.Run
	synthFiles synthFiles
	inMemory   map[string][]byte
}

// Load reads the input into a model, which can be checked or queried.
func Load(in Input) (*Model, error) {
	synthFile, err := in.loadSynthFiles()
	if err != nil {
		return nil, inputError{err}
	}
	run, err := pipeline.Load(pipeline.Input(in))
	if err != nil {
		return nil, inputError{err}
	}
	return &Model{run: run, synthFiles: synthFile, inMemory: in.filesByName()}, nil
}
