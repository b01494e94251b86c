package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var deletedWhileDeclared = analyzer{
	ID: "deleted-while-declared", Severity: report.Error,
	Summary: "A release or object is still declared, but its old resource is deleted.",
	Description: "CDK's handlers delete by name, whoever else declares that name. So a chart or a manifest that gets another " +
		"logical id, or moves to another stack, is deleted, whichever stack is deployed first. Only the `DeletionPolicy` of the old " +
		"template prevents that.",
	Run: runDeletedWhileDeclared,
}

func runDeletedWhileDeclared(pass *report.Pass, a *analysis) {
	u := a.Update
	for _, old := range listOldEntities(u, changeset.Kept) {
		if !isDeletedWhileDeclared(old) || findCollision(u, old) != nil {
			continue
		}
		next := cmp.Or(model.First(listCreatedSuccessors(old)), old.Successors[0])
		owner := cmp.Or(next.ConstructPath, next.File)
		if next.Resource != nil {
			owner = next.Resource.FormatRelativeLabel(old.Resource)
		}
		message := fmt.Sprintf("%s stays, in %s, but %s.", old.Label, owner, old.DescribeDeletion("it"))
		if mayBeDeletedFirst(u, old, next) && !next.Overwrites() {
			message += describeStackOrder(u, old.Resource, next.Resource)
		}
		a.reportEntity(pass, next.Source, old, getDeletionImpact(u, old), report.Finding{
			Subject: newSubject(old.Label, old.LogicalID), Message: message, Fix: u.Remediation.DescribeMove(old, next),
		})
	}
}

// describeStackOrder returns a sentence, with a leading space, on why the deletion of old precedes the creation of next.
func describeStackOrder(u *changeset.Update, old, next *changeset.Resource) string {
	if u.Order.Precedes(old.Group, next.Group) {
		return fmt.Sprintf(" That happens first, as %s depends on %s.", next.StackLabel, old.StackLabel)
	}
	return fmt.Sprintf(" No dependency orders the two stacks; if %s is deployed first, it fails instead.", next.StackLabel)
}

// isDeletedWhileDeclared reports whether old's resource deletes it although the next state still declares it.
func isDeletedWhileDeclared(old *changeset.Entity) bool {
	keepsResource := slices.ContainsFunc(old.Successors, func(next *changeset.Entity) bool {
		return next.OwnerKey() == old.OwnerKey() && (old.Resource == nil || !old.Resource.IsReplaced())
	})
	return !keepsResource && old.IsDeleted()
}

// listCreatedSuccessors returns the successors of old whose resources the update creates.
func listCreatedSuccessors(old *changeset.Entity) []*changeset.Entity {
	return model.Filter(old.Successors, func(next *changeset.Entity) bool { return next.Resource != nil && next.Resource.IsCreated() })
}
