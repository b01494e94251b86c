package templates

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// remediation formats fixes for a template or, if a resource belongs to one of this library's constructs, for the CDK app.
type remediation struct{ *changeset.Update }

const retain = "DeletionPolicy: Retain (in CDK, RemovalPolicy RETAIN)"

// constructPathPattern matches the construct path of an add-on's chart, or of a class, pool or overlay, which may be in an add-on.
var constructPathPattern = regexp.MustCompile(`^(.*)/(?:(?:CRDs|Chart)|([^/]+)/Manifest)/Resource/Default$`)

// findOwningConstruct returns the path of this library's construct whose props control r, or "".
// If the whole add-on is added or removed, it returns the add-on's path for the add-on's children too.
func findOwningConstruct(s *changeset.State, r *changeset.Resource) string {
	match := constructPathPattern.FindStringSubmatch(r.ConstructPath)
	if match == nil || len(s.Model.ControllerMetadata)+len(s.Model.NodeMetadata) == 0 {
		return ""
	}
	isAddOnsChart := func(release *model.Release) bool {
		return release.ConstructPath == match[1]+"/Chart/Resource/Default" && s.FindResource(release.Source).IsRemoved()
	}
	if match[2] == "" || slices.ContainsFunc(s.Model.Releases, isAddOnsChart) {
		return match[1]
	}
	return match[1] + "/" + match[2]
}

func (f remediation) DescribeRetention(old ...*changeset.Resource) string {
	var constructs, ids []string
	for _, r := range old {
		if construct := findOwningConstruct(f.Old, r); construct != "" {
			constructs = append(constructs, construct)
		}
		ids = append(ids, r.LogicalID)
	}
	if len(constructs) == len(ids) {
		return "first deploy the old app with RemovalPolicy: awscdk.RemovalPolicy_RETAIN on " + textfmt.FormatList(constructs)
	}
	return fmt.Sprintf("first deploy the old template with %s on %s", retain, textfmt.FormatList(ids))
}

func (f remediation) DescribeAdoption(next *changeset.Resource) string {
	if construct := findOwningConstruct(f.Next, next); construct != "" {
		return "deploy " + construct + " with AdoptExisting: true"
	}
	if next.Type.Name == manifestType {
		return fmt.Sprintf("deploy %s with %s and Overwrite", next.LogicalID, retain)
	}
	return fmt.Sprintf("deploy %s with %s", next.LogicalID, retain)
}

func (f remediation) DescribeDependency(later *changeset.Resource, earlier []string) string {
	return fmt.Sprintf("add %s to the DependsOn of %s", textfmt.FormatList(earlier), later.LogicalID)
}

func (f remediation) DescribeMove(old, next *changeset.Entity) string {
	switch {
	case old.Resource == nil:
		return fmt.Sprintf("To adopt it, %s.", f.DescribeAdoption(next.Resource))
	case next.Resource == nil:
		return textfmt.Capitalize(f.DescribeRetention(old.Resource)) + ", and then remove it from the stack."
	case !old.Resource.IsRemoved() && old.Kind == changeset.Object:
		return fmt.Sprintf("Declare it only in %s. To move it, %s and then remove it, or disable pruning and remove it from that manifest; then %s.",
			old.LogicalID, f.DescribeRetention(old.Resource), f.DescribeAdoption(next.Resource))
	case !old.Resource.IsRemoved():
		return fmt.Sprintf("Declare it only in %s.", old.LogicalID)
	case old.Kind == changeset.Association:
		return fmt.Sprintf("Keep it in %s, or give the service account another name in the same deployment.", old.LogicalID)
	case old.Kind != changeset.Object && old.Kind != changeset.Release:
		return fmt.Sprintf("Keep it in %s. To move it, %s, then remove the resource, and then import it under its new logical id, "+
			"as `cdk import` does.", old.LogicalID, f.DescribeRetention(old.Resource))
	case !old.Resource.Removal.Deletes:
		return fmt.Sprintf("The old resource is retained, so adopt it: %s.", f.DescribeAdoption(next.Resource))
	}
	steps := fmt.Sprintf("Leave it where it is, or move it in two deployments: (1) %s; (2) with this change, %s. "+
		"Remove those settings in any later deployment.", strings.TrimPrefix(f.DescribeRetention(old.Resource), "first "), f.DescribeAdoption(next.Resource))
	if next.Resource.Retained {
		steps += " Retain in the new template alone does not help: a removed resource uses the DeletionPolicy of the deployed template."
	}
	return steps
}
