package templates

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
)

// findStackOrder returns the order of a state's top-level stacks, by address. It follows the dependencies in
// the assembly's manifest, and the references between stacks, which are all that separate templates have.
func (s *state) findStackOrder() changeset.Order {
	dependencies := map[string][]string{}
	addressByPath := map[[2]string]string{}
	for _, t := range s.templates {
		addressByPath[[2]string{t.Stage, t.Path}] = t.Address
	}
	for _, t := range s.templates {
		for _, path := range t.Dependencies {
			dependencies[t.Address] = append(dependencies[t.Address], addressByPath[[2]string{t.Stage, path}])
		}
	}
	for _, reference := range s.listImports() {
		consumer := getRootAddress(reference.Resource.Stack)
		dependencies[consumer] = append(dependencies[consumer], getRootAddress(reference.Producer))
	}
	order := changeset.Order{}
	for _, t := range s.templates {
		earlier := map[string]bool{}
		var visit func(address string)
		visit = func(address string) {
			for _, dependency := range dependencies[address] {
				if !earlier[dependency] {
					earlier[dependency] = true
					visit(dependency)
				}
			}
		}
		visit(t.Address)
		order[t.Address] = earlier
	}
	return order
}

func getRootAddress(s *cfn.Stack) string { return s.Root.Template.Address }
