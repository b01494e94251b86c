package discovery

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A policyGroup is a set of unattached controller policies from the same stack or for the same cluster.
type policyGroup struct {
	policies model.Policies
	// explicit is set for policy files that the user passed directly. discovered is set for policies from an account
	// snapshot or a directory scan.
	explicit, discovered bool
}

func (g *policyGroup) hasControllerPolicy() bool {
	return slices.ContainsFunc(g.policies, func(p *model.Policy) bool { return isControllerPolicy("", p) })
}

// groupUnattachedPolicies groups the controller policies that are attached to no role, in order of assignment priority.
func (d *Discovery) groupUnattachedPolicies() []*policyGroup {
	type key struct {
		stack                *model.Stack
		cluster              string
		explicit, discovered bool
	}
	var keys []key
	byKey := map[key]*policyGroup{}
	var withoutCluster model.Policies
	for _, p := range d.model.Policies {
		k := key{stack: p.Stack, explicit: p.ARN == "" && !p.FromDirectory, discovered: p.Live || p.Deployed || p.FromDirectory && !p.Complete}
		mayBeSupplementary := (p.Complete || containsKarpenter(p.Name)) && p.AllowsExplicitly(permissions.ListControllerActions()...)
		switch {
		case p.Attached, p.ARN == "" && allowsAllActions(p), !k.explicit && !mayBeSupplementary && !isControllerPolicy("", p):
			continue
		case k.discovered && !p.Complete:
			if k.cluster = strings.Join(inferClusterNames(model.Policies{p}), " "); k.cluster == "" && !isControllerPolicy("", p) {
				withoutCluster = append(withoutCluster, p)
				continue
			}
		}
		if byKey[k] == nil {
			byKey[k], keys = &policyGroup{explicit: k.explicit, discovered: k.discovered}, append(keys, k)
		}
		byKey[k].policies = append(byKey[k].policies, p)
	}
	var groups []*policyGroup
	for _, k := range keys {
		group := byKey[k]
		if k.discovered && k.stack == nil { // A policy without a cluster name may apply to any cluster.
			group.policies = append(group.policies, withoutCluster...)
		}
		if group.explicit || group.hasControllerPolicy() {
			groups = append(groups, group)
		}
	}
	// Explicit controller policies are assigned first, and groups with only supplementary policies last.
	getPriority := func(group *policyGroup) int {
		return slices.Index([]bool{group.explicit && group.hasControllerPolicy(), group.hasControllerPolicy(), true}, true)
	}
	slices.SortStableFunc(groups, func(a, b *policyGroup) int { return cmp.Compare(getPriority(a), getPriority(b)) })
	return groups
}

// assignUnattachedPolicies assigns each policy group to its matching controller, or creates an installation with a
// placeholder role for it. An element of referencedOnly is included in the result if it is assigned a group, or if
// found is empty.
func (d *Discovery) assignUnattachedPolicies(found, referencedOnly []*Installation) []*Installation {
	hadNoControllers := len(found) == 0
	for _, group := range d.groupUnattachedPolicies() {
		controllers := slices.Concat(found, model.Filter(referencedOnly, func(inst *Installation) bool { return !slices.Contains(found, inst) }))
		clusters := inferClusterNames(group.policies)
		matchesCluster := func(inst *Installation) symbolic.Truth {
			return compareClusterNames(collectClusterNames(inst), clusters)
		}
		owners := narrowCandidates(model.Filter(controllers, func(inst *Installation) bool { return inst.acceptsPolicyGroup(group, matchesCluster(inst)) }),
			func(inst *Installation) bool { return matchesCluster(inst) == symbolic.Yes }, func(inst *Installation) bool { return inst.Role.IsNameOnly() },
			newNearestDirectoryFilter(controllers, group.policies[0].Source), (*Installation).isPartial)
		// Snapshots and directories accumulate stale policies, so use them only if the cluster has no other controller.
		isStale := group.discovered && slices.ContainsFunc(found, func(inst *Installation) bool {
			return matchesCluster(inst) != symbolic.No || inst.Role.Live && group.policies[0].Live
		})
		switch {
		case len(owners) == 1:
			inst := owners[0]
			inst.AssignedPolicies = slices.Concat(inst.AssignedPolicies, group.policies)
			inst.assignedPoliciesComplete = inst.assignedPoliciesComplete || group.hasControllerPolicy() && inst.Role.IsNameOnly()
			if !slices.Contains(found, inst) {
				found = append(found, inst)
			}
		case group.hasControllerPolicy() && !isStale && d.explicitRole == nil:
			source := group.policies[0].Source
			source.LogicalID, source.ConstructPath = "", ""
			role := &model.Role{Source: source, Origin: model.Synthetic, Name: "controller"}
			found = append(found, &Installation{Source: source, Role: role, AssignedPolicies: group.policies, assignedPoliciesComplete: true})
		}
	}
	if hadNoControllers {
		found = append(found, model.Filter(referencedOnly, func(inst *Installation) bool { return !slices.Contains(found, inst) })...)
	}
	return found
}

// acceptsPolicyGroup reports whether group may belong to this controller. A role that already has a controller policy
// rejects most groups, because they could only mask its missing permissions.
func (inst *Installation) acceptsPolicyGroup(group *policyGroup, sameCluster symbolic.Truth) bool {
	hasControllerPolicy := isControllerPolicy("", inst.Policies()...)
	switch first := group.policies[0]; {
	case hasControllerPolicy && group.hasControllerPolicy() && sameCluster == symbolic.No:
		return false
	case group.explicit: // A stack that installs the chart is assumed to attach all of the role's policies.
		return !hasControllerPolicy || !group.hasControllerPolicy() || lacksCompleteRelease(inst) ||
			sameCluster == symbolic.Yes || len(inferClusterNames(group.policies)) == 0
	case group.discovered:
		return inst.Role.IsNameOnly() && !hasControllerPolicy
	case inst.Metadata != nil || len(inst.NodeMetadata) > 0:
		return false
	case inst.Role.Origin == model.Planned && inst.Role.Stack == first.Stack: // A stack that defines both would attach the policy itself.
		lacksDocument := func(p *model.Policy) bool { return p.Body == nil && !p.IsAWSManaged() }
		return len(inst.Role.UnknownPolicySources) > 0 || slices.ContainsFunc(inst.Role.Managed, lacksDocument)
	default:
		return !hasControllerPolicy || inst.Stack == first.Stack
	}
}

// allowsAllActions reports whether p allows "*", like FullAWSAccess. Such a standalone document is far more likely an
// SCP than a controller policy.
func allowsAllActions(p *model.Policy) bool {
	return slices.ContainsFunc(p.Statements, func(s iam.Statement) bool {
		return !s.Deny && !s.Actions.Not && slices.Contains(s.Actions.Values, "*")
	})
}

// findDetachedPolicies returns the policies in the account snapshot that are intended for inst but attached to no role.
func (d *Discovery) findDetachedPolicies(inst *Installation) model.Policies {
	snapshotHasRoles := slices.ContainsFunc(d.model.Snapshots, func(s *model.Snapshot) bool { return s.HasRoles })
	if inst.Role.Origin == model.Planned || !snapshotHasRoles {
		return nil
	}
	return model.Filter(d.model.Policies, func(p *model.Policy) bool {
		if !p.Live && !p.Deployed || p.IsAWSManaged() || p == inst.Role.Boundary || slices.Contains(inst.Role.Managed, p) {
			return false
		}
		clusters := inferClusterNames(model.Policies{p})
		mayMatchCluster := func(name string) bool { return symbolic.MayEqual(name, inst.ClusterName) }
		isForCluster := len(clusters) == 0 || slices.ContainsFunc(clusters, mayMatchCluster)
		return !p.Attached && isForCluster && (isControllerPolicy("", p) || containsKarpenter(p.Name) && p.AllowsExplicitly(permissions.ListControllerActions()...))
	})
}

// checkSnapshotHasPolicies returns an error if one of roles depends on managed policies and no snapshot includes their
// documents.
func (d *Discovery) checkSnapshotHasPolicies(roles []*model.Role) error {
	lacksDocument := func(p *model.Policy) bool { return p.Body == nil && !p.IsAWSManaged() }
	for _, r := range roles {
		if r.Origin != model.Deployed || !slices.ContainsFunc(r.Managed, lacksDocument) || isControllerPolicy("", r.Policies()...) {
			continue
		}
		if slices.ContainsFunc(d.model.Snapshots, func(s *model.Snapshot) bool { return s.HasPolicies }) {
			return nil
		}
		return fmt.Errorf("%s: the snapshot contains no managed policy documents, probably because it was created with --filter Role; "+
			"recreate it with --filter Role LocalManagedPolicy AWSManagedPolicy, or pass each policy with --policy ARN=FILE", r.File)
	}
	return nil
}
