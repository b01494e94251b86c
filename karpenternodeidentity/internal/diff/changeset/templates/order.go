package templates

import (
	"regexp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
)

// waitsFor reports whether CloudFormation deploys a resource only after another one of its stack.
func waitsFor(later, earlier *cfn.Resource) bool {
	if later.Stack != earlier.Stack {
		return false
	}
	resources := document.GetObject(later.Stack.Template.Body, "Resources")
	reached := map[string]bool{}
	var visit func(id string)
	visit = func(id string) {
		for _, other := range append(document.GetStrings(resources[id], "DependsOn"), listReferences(document.Get(resources[id], "Properties"))...) {
			if !reached[other] {
				reached[other] = true
				visit(other)
			}
		}
	}
	visit(later.LogicalID)
	return reached[earlier.LogicalID]
}

var substitution = regexp.MustCompile(`\$\{(\w+)`)

// listReferences returns the logical IDs and parameter names that an unresolved value refers to.
func listReferences(value any) []string {
	var names []string
	if list, ok := value.([]any); ok {
		for _, element := range list {
			names = append(names, listReferences(element)...)
		}
	}
	for key, argument := range document.GetObject(value) {
		switch texts := document.GetStrings(argument); {
		case len(texts) == 0:
		case key == "Ref", key == "Fn::GetAtt":
			name, _, _ := strings.Cut(texts[0], ".")
			names = append(names, name)
		case key == "Fn::Sub":
			for _, match := range substitution.FindAllStringSubmatch(texts[0], -1) {
				names = append(names, match[1])
			}
		}
		names = append(names, listReferences(argument)...)
	}
	return names
}
