// Package changeset describes which resources a deployment creates, updates, replaces, deletes or orphans, and in which order.
// It is independent of the input format: the adapters in its subpackages provide the resources.
// "Old" is the deployed state, and "next" is the desired state.
package changeset

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// An Update is the old and the next state, with the action on each resource and entity.
type Update struct {
	Old, Next   *State
	Remediation Remediation
	// OpaqueChanges are the changes whose content is not in the input.
	OpaqueChanges []OpaqueChange
	// StartedTransfers begin with this update. CompletedTransfers began earlier, and this update removes their old resource.
	StartedTransfers, CompletedTransfers []Transfer
	// Order is the deployment order of the next state's groups, or nil if the input has none.
	Order Order
	// Rejections come from the update guards. The next state contains the deployed version of each stack that they block.
	Rejections []Rejection
	// DeclaredPools is set with Rejections. It has the pools of the new app, those of blocked stacks included.
	DeclaredPools []*model.NodePool
	// StaleReferences are weak references that keep their old value, and ExportsInUse are strong ones that fail the update.
	StaleReferences, ExportsInUse []Reference
	// Assumptions are sentences for the report's "not checked" section.
	Assumptions []string
	// IsVersionAssumed is set if neither state specifies the Karpenter version.
	IsVersionAssumed bool
	// Controllers are the installations that are in both states.
	Controllers []Pair[*discovery.Installation]
	// Remaining contains what exists in the cluster after the update, whether or not it is declared.
	Remaining Inventory

	poolsByClass map[string][]*model.NodePool
	// deletedClusters are the old clusters that are deleted. One finding covers all entities on such a cluster.
	deletedClusters []*Entity
}

// Remediation formats fixes for the deployment tool. Each method returns a clause, unless stated otherwise.
type Remediation interface {
	// DescribeRetention describes how to remove the old resources without deleting their entities.
	DescribeRetention(old ...*Resource) string
	// DescribeAdoption describes how next adopts an existing entity so that a rollback does not delete it.
	DescribeAdoption(next *Resource) string
	// DescribeMove returns sentences that describe how to move an entity from old's resource to next's.
	DescribeMove(old, next *Entity) string
	// DescribeDependency describes how to make later depend on the resources whose logical IDs are earlier.
	DescribeDependency(later *Resource, earlier []string) string
}

// An OpaqueChange is a change whose content is not in the input. Message and Fix are sentences.
type OpaqueChange struct {
	model.Source
	// Cause distinguishes the changes at one source, such as two attributes.
	Cause        string
	Message, Fix string
}

// Resolve audits both states, and determines the action on each entity. An adapter calls it after it has set Old and Next.
func (u *Update) Resolve() error {
	if err := u.audit(); err != nil {
		return err
	}
	for _, s := range []*State{u.Old, u.Next} {
		s.Entities = s.findEntities()
		s.standaloneStages = s.findStandaloneStages()
	}
	u.Old.removeDuplicates()
	u.Controllers = pairControllers(u.Old.Installations(), u.Next.Installations())
	u.assignActions()
	u.findRemaining()
	u.Old.markDependencies()
	u.Next.markDependencies()
	return nil
}

// audit finds the installations of each state. A state that does not specify
// the Karpenter version uses that of the other state or, failing that, the newest.
func (u *Update) audit() error {
	var open []*State
	for _, s := range []*State{u.Old, u.Next} {
		if err := s.audit(); errors.Is(err, discovery.ErrNoVersion) {
			open = append(open, s)
		} else if err != nil {
			return err
		}
	}
	version := cmp.Or(u.Old.version(), u.Next.version())
	switch {
	case len(open) == 0:
	case version == "":
		version, u.IsVersionAssumed = fmt.Sprint("1.", karpenter.NewestMinor), true
		u.AddAssumption("The Karpenter version is unknown, so %s is assumed; set it with --karpenter-version.", version)
	default:
		u.AddAssumption("Only one input specifies the Karpenter version, so %s is assumed for both.", version)
	}
	for _, s := range open {
		s.AssumeVersion(version)
		if err := s.audit(); err != nil {
			return err
		}
	}
	return nil
}

// AddAssumption appends a formatted sentence to u.Assumptions.
func (u *Update) AddAssumption(format string, args ...any) {
	u.Assumptions = append(u.Assumptions, fmt.Sprintf(format, args...))
}
