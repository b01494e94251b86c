package input

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/terraform"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/terraform/tf"
)

// Stacks returns the templates of the top-level stacks.
func (p *Parsed) Stacks() []*cfn.Template { return p.stacks }

// SetStacks replaces the top-level stacks.
func (p *Parsed) SetStacks(stacks []*cfn.Template) { p.stacks = stacks }

// TerraformFiles returns the plans and states.
func (p *Parsed) TerraformFiles() (files []*tf.File) {
	for _, d := range p.documents[&terraform.Files] {
		file, _ := d.Body.(*tf.File)
		files = append(files, file)
	}
	return files
}

// WithPriorState returns a copy of the input that uses the prior state of each Terraform plan.
func (p *Parsed) WithPriorState() *Parsed {
	before := *p
	before.beforePlans = true
	return &before
}

// CheckParameters returns an error for a parameter that matches no template parameter or placeholder in inputs.
func CheckParameters(inputs ...*Parsed) error {
	for _, in := range inputs {
		for _, name := range document.SortedKeys(in.parameters) {
			if !slices.ContainsFunc(inputs, func(p *Parsed) bool { return p.usesParameter(name) }) {
				return fmt.Errorf("--parameter %q: no template parameter or placeholder has that name; "+
					"names are case-sensitive", name)
			}
		}
	}
	return nil
}

func (p *Parsed) usesParameter(parameter string) bool {
	declares := func(t *cfn.Template) bool { return document.Get(t.Body, "Parameters", parameter) != nil }
	return p.usedParameters[parameter] || slices.ContainsFunc(p.stacks, declares)
}
