package cfn

import "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"

// An Import is a resource's reference to an output of another stack of the deployment.
type Import struct {
	Resource *Resource
	// Expression is the function call, as it is in the template.
	Expression document.Object
	Producer   *Stack
	OutputName string
	// ExportName is set for a strong reference (Fn::ImportValue), and empty for a weak one (Fn::GetStackOutput).
	ExportName string
}

// Value returns the resolved output.
func (i Import) Value() string { return document.GetString(i.Producer.resolveOutput(i.OutputName)) }

// ListImports returns the references in the properties of all resources whose producer is in the deployment.
func (d *Deployment) ListImports() []Import {
	var imports []Import
	for _, stack := range d.Stacks {
		for _, r := range stack.Resources() {
			imports = r.appendImports(imports, r.definition["Properties"])
		}
	}
	return imports
}

func (r *Resource) appendImports(imports []Import, value any) []Import {
	if list, isList := value.([]any); isList {
		for _, element := range list {
			imports = r.appendImports(imports, element)
		}
	}
	object := document.GetObject(value)
	for _, key := range document.SortedKeys(object) {
		var source output
		var exportName string
		switch key {
		case "Fn::ImportValue":
			exportName = document.GetString(r.Stack.resolve(object[key]))
			source, _ = r.Stack.findExport(exportName)
		case "Fn::GetStackOutput":
			source, _ = r.Stack.findOutput(r.Stack.resolve(object[key]))
		default:
			imports = r.appendImports(imports, object[key])
		}
		if source.stack != nil {
			imports = append(imports, Import{r, object, source.stack, source.name, exportName})
		}
	}
	return imports
}

// FindExportValue returns the value that Fn::ImportValue gives this stack for exportName, if the deployment exports it.
func (s *Stack) FindExportValue(exportName string) (string, bool) {
	source, found := s.findExport(exportName)
	if !found {
		return "", false
	}
	return document.GetString(source.stack.resolveOutput(source.name)), true
}
