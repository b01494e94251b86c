// Package input parses files and builds a model from them. Each format has an adapter in a subpackage, and an entry in the
// formats table.
package input

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/awscli"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/eksctl"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/helm"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/kubernetes"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/placeholder"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/policy"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/terraform"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// formats are matched against each document, and later read, in this order. A document that matches none must be a template.
var formats = []*format.Format{
	&terraform.Files,
	&awscli.Snapshot,
	&awscli.EKS,
	&eksctl.ClusterConfig,
	&helm.StatusOutput,
	&helm.ChartFile,
	&helm.Values,
	&kubernetes.Helmfile,
	&kubernetes.Manifests,
	&policy.DescribedSCP,
	&policy.Trust,
	&policy.Document,
}

// A File is an input that is already in memory.
type File struct {
	Name string
	Data []byte
}

// A Request specifies the files to read.
type Request struct {
	Paths []string
	Files []File
	// Policies contains the documents of managed policies, by ARN.
	Policies       map[string]File
	SCPs           []File
	SCPDirectories []string
	Parameters     map[string]string
}

// Parsed is an input whose documents are parsed and grouped by format.
type Parsed struct {
	parameters map[string]string
	malformed  cloudformation.ResourceErrors
	stacks     []*cfn.Template // Top-level stacks only.
	templates  []*cfn.Template // From individual files, before nested stacks are linked.
	documents  map[*format.Format][]format.Document
	policies   map[string]format.Document // By ARN.
	scps       [][]format.Document        // By file.

	// beforePlans selects the prior state of each Terraform plan instead of its planned state.
	beforePlans bool

	// valueCount is the number of values in all files that are in a supported format.
	valueCount int

	inputs   []*model.Input
	problems []*model.InputError
	// terraformSourceFiles contains the Terraform source files that mention Karpenter, by directory.
	terraformSourceFiles map[string][]string
	// visitedPaths and hasPlaceholders are keyed by file. usedParameters is the set of parameters that replaced a
	// placeholder.
	visitedPaths, hasPlaceholders, usedParameters map[string]bool
}

// Parse reads and parses every file of a request.
func Parse(request Request) (*Parsed, error) {
	p := &Parsed{
		parameters: request.Parameters, malformed: cloudformation.ResourceErrors{},
		documents: map[*format.Format][]format.Document{}, policies: map[string]format.Document{},
		terraformSourceFiles: map[string][]string{}, visitedPaths: map[string]bool{}, hasPlaceholders: map[string]bool{}, usedParameters: map[string]bool{},
	}
	for _, step := range []func(Request) error{p.addSCPs, p.addPaths, p.addFiles, p.addPolicies, p.rejectPositionalSCPs, p.reportTerraformSource, p.linkTemplates} {
		if err := step(request); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Readers give access to the values of stacks and plans that the model does not contain.
type Readers struct {
	Stacks *cloudformation.Reader
	Plans  *terraform.Reader
}

// Build builds a model of the input. If it finds malformed resources, it builds the model again without them.
func (p *Parsed) Build(overrides partition.Overrides) (*model.Model, Readers) {
	malformedCount := len(p.malformed)
	m, readers := p.build(overrides)
	if len(p.malformed) > malformedCount {
		return p.build(overrides)
	}
	return m, readers
}

func (p *Parsed) build(overrides partition.Overrides) (*model.Model, Readers) {
	b := model.NewBuilder(overrides)
	b.Inputs, b.InputErrors, b.Parameters = p.inputs, slices.Clone(p.problems), document.SortedKeys(p.parameters)
	p.buildPolicies(b)
	// Read definitions before references to them, and templates before the account's live state.
	stacks := cloudformation.NewReader(b, p.stacks, p.parameters, p.malformed)
	plans := terraform.NewReader(b, p.documents[&terraform.Files], p.beforePlans)
	stacks.ReadDefinitions()
	plans.ReadDefinitions()
	p.readFormats(b, func(f *format.Format) bool { return f.ProvidesDefinitions })
	stacks.ReadReferences()
	plans.ReadReferences()
	p.readFormats(b, func(f *format.Format) bool { return !f.ProvidesDefinitions })
	for _, f := range formats {
		if f.Finish != nil {
			f.Finish(b)
		}
	}
	return b.Finish(), Readers{stacks, plans}
}

func (p *Parsed) readFormats(b *model.Builder, include func(*format.Format) bool) {
	for _, f := range model.Filter(formats, include) {
		f.Read(b, p.resolvePlaceholders(b, p.documents[f]...))
	}
}

// resolvePlaceholders returns copies of documents with the environment set, and with known placeholders substituted.
func (p *Parsed) resolvePlaceholders(b *model.Builder, documents ...format.Document) []format.Document {
	documents = slices.Clone(documents)
	for i, d := range documents {
		documents[i].Env = b.Overrides.ResolveEnv("", "")
		if p.hasPlaceholders[d.File] {
			documents[i].Body = placeholder.ResolveSymbols(d.Body, b.Overrides)
		}
	}
	return documents
}
