package rules

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var settingsDropped = analyzer{
	ID: "settings-dropped", Severity: report.Warning,
	Summary:     "A release, class or pool gets a new owner, which omits some of its settings.",
	Description: "Omitted settings revert to their defaults. For example, a node class's hop limit reverts to 1.",
	Run:         runSettingsDropped,
}

func runSettingsDropped(pass *report.Pass, a *analysis) {
	u := a.Update
	for _, old := range listOldEntities(u, changeset.Kept) {
		if next := old.Successor(); len(findDroppedSettings(u, old, next)) > 0 {
			a.report(pass, next.Source, impact{}, report.Finding{
				Subject: newSubject(old.Label, findDroppedSettings(u, old, next)...),
				Message: fmt.Sprintf("the new owner of %s leaves out %s.", old.Label, textfmt.FormatFullList(findDroppedSettings(u, old, next))),
				Fix:     "Set the fields that you want to keep. On KarpenterAddOn, use AddFromYAML for node classes and node pools, and HelmValues for the release.",
			})
		}
	}
}

// findDroppedSettings returns the paths that old's resource sets and next's resource omits.
func findDroppedSettings(u *changeset.Update, old, next *changeset.Entity) []string {
	var before, after, completed any
	var known []string
	switch {
	case next.Resource == nil || !next.Resource.IsCreated() || old.OwnerKey() == next.OwnerKey():
	case old.IsClass() || old.IsPool():
		before, completed = launch.WithDefaults(old.IsPool(), getSpec(old.Object)), launch.WithDefaults(old.IsPool(), getSpec(next.Object))
		after, known = getSpec(next.Object), []string{"role", "instanceProfile", "amiFamily"}
	case old.IsController() && findRelease(u.Old, old) != nil && findRelease(u.Next, next) != nil && !old.Live:
		before, after = karpenter.WithoutIRSA(findRelease(u.Old, old).Values), findRelease(u.Next, next).Values
		completed, known = after, []string{"serviceAccount", "settings.clusterEndpoint"}
	}
	if document.GetObject(after) == nil {
		return nil
	}
	return model.Filter(changeset.FindChangedPaths(before, completed, known), func(path string) bool {
		return !hasPath(after, path)
	})
}

// hasPath reports whether value contains the dotted path. The keys in path may themselves contain dots.
func hasPath(value any, path string) bool {
	for key, inner := range document.GetObject(value) {
		if rest, isBelow := strings.CutPrefix(path, key+"."); key == path || isBelow && hasPath(inner, rest) {
			return true
		}
	}
	return false
}
