package tf

import (
	"cmp"
	"encoding/json/jsontext"
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// A moduleConfig is a module's configuration in a plan. It omits locals and dynamic blocks, and lists only the references of
// each expression.
type moduleConfig struct {
	Resources []struct {
		Address     string         `json:"address"`
		Expressions jsontext.Value `json:"expressions"`
	} `json:"resources"`
	Calls   map[string]moduleCall `json:"module_calls"`
	Outputs document.Object       `json:"outputs"`

	expressions map[string]func() document.Object
}

type moduleCall struct {
	Expressions document.Object `json:"expressions"`
	Module      *moduleConfig   `json:"module"`
}

const instanceKeySyntax = `\[(?:\d+|"(?:[^"\\]|\\.)*")\]`

var (
	moduleCallPattern = regexp.MustCompile(`module\.([^.\[]+)(?:` + instanceKeySyntax + `)?`)
	referencePattern  = regexp.MustCompile(`^((?:data\.)?[^.\[]+)\.([^.\[]+)(` + instanceKeySyntax + `)?(?:\.([^.\[]+))?`)
)

// splitModuleAddress splits a module address into its calls, such as `module.a[0]`.
func splitModuleAddress(module string) []string {
	if module == "" {
		return nil
	}
	return moduleCallPattern.FindAllString(module, -1)
}

func findParentModule(module string) string {
	calls := splitModuleAddress(module)
	return strings.Join(calls[:max(len(calls)-1, 0)], ".")
}

// findModuleCall returns the module block for the address module. The root module's block has no expressions.
func (s *ResourceSet) findModuleCall(module string) moduleCall {
	found := moduleCall{Module: s.file.configuration}
	for _, match := range moduleCallPattern.FindAllStringSubmatch(module, -1) {
		if found.Module != nil {
			found = found.Module.Calls[match[1]]
		}
	}
	return found
}

// expressions returns the expressions in the resource's configuration block, by attribute.
func (r *Resource) expressions() document.Object {
	module := r.side.findModuleCall(r.Module).Module
	if module == nil {
		return nil
	}
	if module.expressions == nil {
		module.expressions = map[string]func() document.Object{}
		for _, block := range module.Resources {
			module.expressions[block.Address] = decodeLazily(block.Expressions)
		}
	}
	if expressions := module.expressions[r.blockAddress()]; expressions != nil {
		return expressions()
	}
	return nil
}

// IsConfigured reports whether the configuration in the plan sets attribute.
func (r *Resource) IsConfigured(attribute string) bool { return r.expressions()[attribute] != nil }

// A dependency is an unknown resource attribute that may make an expression unknown. attribute is empty if the plan does not
// name it.
type dependency struct {
	*Resource
	attribute string
}

// valueAs returns the dependency's value if it is of the expected kind, and otherwise "".
func (c dependency) valueAs(expected kind) string {
	attributes := expected[c.Type]
	if len(attributes) == 0 || c.attribute != "" && !slices.Contains(attributes, c.attribute) {
		return ""
	}
	return c.StringValue(cmp.Or(c.attribute, attributes[0]))
}

// A dependencySet contains all dependencies that may make an expression unknown.
type dependencySet struct {
	list []dependency
	// unresolvedModules lists the modules whose locals the expression references. A local may refer to anything in its
	// module.
	unresolvedModules []string
}

// maxDependencies limits the number of dependencies, and the depth to which references are followed.
const maxDependencies = 32

func (result *dependencySet) add(c dependency) {
	if len(result.list) <= maxDependencies && !slices.Contains(result.list, c) {
		result.list = append(result.list, c)
	}
}

// findDependencies returns the dependencies of expression, which is nil in a dynamic block. A reference that the plan omits
// may be any resource of the expected kind that is in scope.
func (r *Resource) findDependencies(expression any, expected kind) dependencySet {
	var result dependencySet
	if expression == nil {
		result.unresolvedModules = []string{r.Module}
	}
	r.side.collectDependencies(&result, expression, r.Module, string(r.Key), 0)
	for i := 0; i < len(result.unresolvedModules); i++ {
		module := result.unresolvedModules[i]
		inputs := r.side.findModuleInputs(module)
		for _, c := range inputs.list {
			if expected[c.Type] != nil {
				result.add(c)
			}
		}
		result.unresolvedModules = textfmt.Deduplicate(append(result.unresolvedModules, inputs.unresolvedModules...))
		for _, name := range document.SortedKeys(expected) {
			result.addUnknown(r.side.byType[[2]string{name, module}], expected[name])
		}
	}
	return result
}

func (result *dependencySet) addUnknown(resources []*Resource, attributes []string) {
	for _, other := range resources {
		if len(result.list) > maxDependencies {
			return
		}
		isListed := slices.ContainsFunc(result.list, func(c dependency) bool { return c.Resource == other })
		if !isListed && slices.ContainsFunc(attributes, other.IsUnknown) {
			result.add(dependency{Resource: other})
		}
	}
}

func (s *ResourceSet) findModuleInputs(module string) dependencySet {
	inputs, isCached := s.inputs[module]
	if !isCached && module != "" {
		s.collectDependencies(&inputs, s.findModuleCall(module).Expressions, findParentModule(module), "", 0)
		inputs.unresolvedModules = nil // Ignore locals: nearly every module call references one, and most are only names.
		s.inputs[module] = inputs
	}
	return inputs
}

// collectDependencies adds the dependencies of each expression nested in expression, evaluated in module for the instance
// key.
func (s *ResourceSet) collectDependencies(result *dependencySet, expression any, module, key string, depth int) {
	if depth > maxDependencies {
		return
	}
	if blocks, isList := expression.([]any); isList {
		for _, block := range blocks {
			s.collectDependencies(result, block, module, key, depth+1)
		}
	}
	references := document.GetStrings(expression, "references")
	for _, name := range document.SortedKeys(document.GetObject(expression)) {
		if name != "constant_value" && name != "references" {
			s.collectDependencies(result, document.Get(expression, name), module, key, depth+1)
		}
	}
	if !slices.Contains(references, "each.key") && !slices.Contains(references, "count.index") {
		key = ""
	}
	for i, ref := range references {
		// Terraform lists the prefixes of each reference after it.
		isPrefix := i > 0 && (strings.HasPrefix(references[i-1], ref+".") || strings.HasPrefix(references[i-1], ref+"["))
		if parts := referencePattern.FindStringSubmatch(ref); parts != nil && !isPrefix {
			s.collectReference(result, parts[1:], module, key, depth+1)
		}
	}
}

func (s *ResourceSet) collectReference(result *dependencySet, parts []string, module, ownKey string, depth int) {
	head, name, index, attribute := parts[0], parts[1], parts[2], parts[3]
	switch {
	case head == "var" && module != "":
		s.collectDependencies(result, s.findModuleCall(module).Expressions[name], findParentModule(module), "", depth)
	case head == "local", head == "each" && name == "value":
		result.unresolvedModules = textfmt.Deduplicate(append(result.unresolvedModules, module))
	case head == "module":
		child := joinAddress(module, "module."+name+index)
		if config := s.findModuleCall(child).Module; config != nil && attribute != "" {
			s.collectDependencies(result, document.Get(config.Outputs, attribute, "expression"), child, "", depth)
		} else {
			result.unresolvedModules = textfmt.Deduplicate(append(result.unresolvedModules, module))
		}
	default:
		instances := s.byBlock[joinAddress(module, head+"."+name)]
		key := cmp.Or(strings.Trim(index, "[]"), ownKey)
		if instanceIndex := slices.IndexFunc(instances, func(r *Resource) bool { return string(r.Key) == key }); instanceIndex >= 0 {
			instances = instances[instanceIndex : instanceIndex+1]
		}
		for _, r := range instances[:min(len(instances), maxDependencies+1)] {
			if r.IsUnknown(attribute) || attribute == "" && hasTrue(r.unknown()) {
				result.add(dependency{r, attribute})
			}
		}
	}
}
