package plans

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// remediation formats fixes for a Terraform configuration.
type remediation struct{}

func (remediation) DescribeRetention(old ...*changeset.Resource) string {
	var blocks, addresses []string
	for _, r := range old {
		blocks = append(blocks, fmt.Sprintf("`removed { from = %s }`", r.LogicalID))
		addresses = append(addresses, "'"+strings.ReplaceAll(r.LogicalID, "'", `'\''`)+"'")
	}
	// A removed block takes no instance key, and cannot name a block that stays.
	if slices.ContainsFunc(old, func(r *changeset.Resource) bool { return r.IsReplaced() || strings.Contains(r.LogicalID, "[") }) {
		return fmt.Sprintf("run `terraform state rm %s` and plan again", strings.Join(addresses, " "))
	}
	return fmt.Sprintf("add %s, with `lifecycle { destroy = false }` inside", textfmt.FormatList(blocks))
}

func (remediation) DescribeAdoption(next *changeset.Resource) string {
	return fmt.Sprintf("add an import block with `to = %s`", next.LogicalID)
}

func (remediation) DescribeDependency(later *changeset.Resource, earlier []string) string {
	return fmt.Sprintf("add %s to the depends_on of %s", textfmt.FormatList(earlier), later.LogicalID)
}

func (f remediation) DescribeMove(old, next *changeset.Entity) string {
	switch {
	case old.Resource == nil:
		return fmt.Sprintf("To adopt it, %s.", f.DescribeAdoption(next.Resource))
	case next.Resource == nil:
		return fmt.Sprintf("To transfer its ownership, %s.", f.DescribeRetention(old.Resource))
	case !old.Resource.IsRemoved():
		return fmt.Sprintf("Declare it only in %s.", old.LogicalID)
	case old.Resource.Other == next.Resource && old.Resource.ReplacedBy[0] == changeset.ForcedReplacement:
		return fmt.Sprintf("Do not replace it: omit -replace and replace_triggered_by, or run `terraform untaint '%s'`.", old.LogicalID)
	case old.Resource.Other == next.Resource && old.Object == nil:
		return fmt.Sprintf("Undo the change of %s.", old.Resource.ReplacedBy[0])
	case old.Resource.Other == next.Resource:

		return fmt.Sprintf("Undo the change of %s. Otherwise give it another name too, and `lifecycle { create_before_destroy = true }`.",
			old.Resource.ReplacedBy[0])
	case !old.Resource.Removal.Deletes:
		return fmt.Sprintf("The old resource is forgotten, so %s.", f.DescribeAdoption(next.Resource))
	case old.Resource.Type.Name != next.Resource.Type.Name || old.File != next.File:
		return fmt.Sprintf("To move it, %s, and %s.", f.DescribeRetention(old.Resource), f.DescribeAdoption(next.Resource))
	}
	return fmt.Sprintf("Add a moved block with `from = %s` and `to = %s`.", old.LogicalID, next.LogicalID)
}
