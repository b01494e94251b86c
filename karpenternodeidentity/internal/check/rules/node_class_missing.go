package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var nodeClassMissing = inputRule{
	ID: "node-class-missing", Severity: report.Warning,
	Summary: "A node pool references a node class that is not in the input.",
	Description: "Reported when the input has other node classes for the pool's cluster, and when the group or kind in `nodeClassRef` is " +
		"misspelled. It is a warning, because the node class may be deployed from elsewhere.",
	Run: checkClassReferences,
}

func checkClassReferences(pass *report.Pass, input *AuditInput) {
	hasClass, hasConstructs := findPoolsWithClass(input.Model), findConstructStacks(input.Model)
	for _, pool := range input.Model.Pools {
		if pool.Class != "" && !symbolic.ContainsSymbol(pool.Class) && (!input.Flags.ConstructsOnly || !pool.Complete || hasConstructs[pool.Stack]) {
			checkClassReference(pass, input.Model, pool, hasClass[pool])
		}
	}
}

func checkClassReference(pass *report.Pass, m *model.Model, pool *model.NodePool, hasClass bool) {
	group, kind := "karpenter.k8s.aws", "EC2NodeClass"
	reference := document.Get(pool.Spec, "template", "spec", "nodeClassRef")
	isAutoModeTarget := func(class *model.NodeClass) bool { return class.AutoMode && class.Name == pool.Class }
	if pool.AutoMode || document.GetString(reference, "kind") == launch.AutoModeClassKind && slices.ContainsFunc(m.Classes, isAutoModeTarget) {
		group, kind = launch.AutoModeGroup, launch.AutoModeClassKind
	}

	differs := func(field, expected string) bool {
		actual := document.GetString(reference, field)
		return actual != "" && !symbolic.MayEqual(actual, expected)
	}
	finding := report.Finding{Symptom: "The node pool never becomes Ready, and its pods stay Pending."}
	switch {
	case differs("group", group) && differs("kind", kind) && !hasClass: // The pool is for another cloud provider.
		return
	case differs("group", group) || differs("kind", kind):
		finding.Message = fmt.Sprintf("has a nodeClassRef with the kind %s and the group %s.", document.GetString(reference, "kind"), document.GetString(reference, "group"))
		finding.Fix = fmt.Sprintf("Set the group to %s and the kind to %s.", group, kind)
	case hasClass, pool.AutoMode && pool.Class == launch.BuiltInClass:
		return
	default:
		names := listCandidateClassNames(m, pool)
		if len(names) == 0 || slices.ContainsFunc(names, symbolic.ContainsSymbol) || len(m.OpaqueSections) > 0 {
			reportClassNotInInput(pass, pool)
			return
		}
		finding.Message = fmt.Sprintf("references the node class %s, but the input has only %s.", pool.Class, textfmt.FormatList(names))
		finding.Fix = fmt.Sprintf("Set nodeClassRef.name to %s, or add that node class.", cmp.Or(textfmt.FindNearest(pool.Class, names), "one of those"))
	}
	reportSpecField(pass, pool.Object, finding, "template", "spec", "nodeClassRef")
}

func reportClassNotInInput(pass *report.Pass, pool *model.NodePool) {
	pass.Skipf("Node pool %s: its node class %q is not in the input.", pool.Name, pool.Class)
}

// listCandidateClassNames returns the names of node classes that pool could reference.
func listCandidateClassNames(m *model.Model, pool *model.NodePool) (names []string) {
	const maxNames = 100 // Enough for the message and for a spelling suggestion.
	for _, class := range m.Classes {
		if class.AutoMode == pool.AutoMode && model.MayShareCluster(class.Cluster, class.Source, pool.Cluster, pool.Source) {
			names = append(names, class.Name)
		}
		if len(names) == maxNames {
			break
		}
	}
	return names
}
