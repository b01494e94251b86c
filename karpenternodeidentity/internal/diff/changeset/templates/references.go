package templates

import (
	"maps"
	"reflect"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func (s *state) listImports() []cfn.Import {
	if len(s.templates) < 2 {
		return nil
	}
	return s.Stacks.Deployment.ListImports()
}

func (a *adapter) newReference(old cfn.Import, name string) changeset.Reference {
	return changeset.Reference{
		Consumer: a.old.Stacks.FindSource(old.Resource), Name: name,
		ConsumerStack: formatStackLabel(old.Resource.Stack.Root), ProducerStack: formatStackLabel(old.Producer.Root),
	}
}

// isSkipped reports whether the CDK CLI skips a top-level stack, which it does if the template and the tags are unchanged.
// It is false if one state only assumes the template.
func (a *adapter) isSkipped(old, next *cfn.Template) bool {
	return !a.old.assumed[old] && !a.next.assumed[next] && reflect.DeepEqual(old.Body, next.Body) && reflect.DeepEqual(old.Tags, next.Tags)
}

// pinStaleReferences replaces each Fn::GetStackOutput of a skipped stack with its deployed value, if the output changes.
// It returns those references as the old state has them. The caller must resolve the states again.
func (a *adapter) pinStaleReferences() []cfn.Import {
	var stale []cfn.Import
	valuesByTemplate := map[*cfn.Template]map[string]string{}
	for _, old := range a.old.listImports() {
		next := a.next.resources[old.Resource.Address()]
		if old.ExportName != "" || next == nil || !symbolic.IsDifferent(old.Value(), document.GetString(next.Stack.Resolve(old.Expression))) ||
			!a.isSkipped(old.Resource.Stack.Root.Template, next.Stack.Root.Template) {
			continue
		}
		if valuesByTemplate[next.Stack.Template] == nil {
			valuesByTemplate[next.Stack.Template] = map[string]string{}
		}
		valuesByTemplate[next.Stack.Template][document.EncodeJSON(old.Expression)] = old.Value()
		stale = append(stale, old)
	}
	for t, values := range valuesByTemplate {
		a.next.setBody(t, document.GetObject(replaceOutputs(t.Body, values)))
	}
	return stale
}

// replaceOutputs returns a copy of value in which each Fn::GetStackOutput whose JSON is a key of values has that value.
func replaceOutputs(value any, values map[string]string) any {
	switch value := value.(type) {
	case []any:
		copied := make([]any, len(value))
		for i, element := range value {
			copied[i] = replaceOutputs(element, values)
		}
		return copied
	case document.Object:
		if value["Fn::GetStackOutput"] != nil {
			if pinned, found := values[document.EncodeJSON(value)]; found {
				return pinned
			}
		}
		copied := maps.Clone(value)
		for key, element := range value {
			copied[key] = replaceOutputs(element, values)
		}
		return copied
	}
	return value
}

// findExportsInUse returns the deployed imports of exports that change or are removed while the import still exists.
func (a *adapter) findExportsInUse(order changeset.Order) []changeset.Reference {
	stillImported := map[[2]string]bool{}
	for _, next := range a.next.listImports() {
		stillImported[[2]string{getRootAddress(next.Resource.Stack), next.ExportName}] = true
	}
	nextRoots := a.next.indexRootStacks()
	var listReferences []changeset.Reference
	for _, old := range a.old.listImports() {
		consumer, producer := getRootAddress(old.Resource.Stack), getRootAddress(old.Producer)
		isReleasedFirst := order.Precedes(consumer, producer) && !stillImported[[2]string{consumer, old.ExportName}]
		if old.ExportName == "" || nextRoots[producer] == nil || isReleasedFirst {
			continue
		}
		if value, isExported := nextRoots[producer].FindExportValue(old.ExportName); !isExported || symbolic.IsDifferent(old.Value(), value) {
			reference := a.newReference(old, old.ExportName)
			reference.IsRemoved = !isExported
			listReferences = append(listReferences, reference)
		}
	}
	return listReferences
}

// indexRootStacks returns the top-level stacks by address.
func (s *state) indexRootStacks() map[string]*cfn.Stack {
	roots := map[string]*cfn.Stack{}
	for _, stack := range s.Stacks.Deployment.Stacks {
		roots[getRootAddress(stack)] = stack.Root
	}
	return roots
}
