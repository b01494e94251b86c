package karpenternodeidentity

import "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"

// LogicalIDs selects how the logical ids of a construct's resources are derived. CloudFormation deletes a resource
// whose logical id changes, so the update guard rejects such a change if nodes depend on the resource.
type LogicalIDs int

// The logical id schemes.
const (
	// LogicalIDsStable derives ids from the cluster and the name of the release, node class, pool or node identity,
	// regardless of the construct's path in its stack.
	LogicalIDsStable LogicalIDs = iota + 1
	// LogicalIDsByPath derives ids from the construct path, as CDK does.
	LogicalIDsByPath
)

func checkLogicalIDs(diags *cdkutil.Diagnostics, ids LogicalIDs) {
	if ids != 0 && ids != LogicalIDsStable && ids != LogicalIDsByPath {
		diags.AddError("LogicalIDs", "%d is not a valid LogicalIDs value; use LogicalIDsStable or LogicalIDsByPath", ids)
	}
}

// A stableName is the key from which an identity's stable logical ids are derived.
type stableName struct {
	stack         *cdkutil.Stack
	cluster, name string
}

// A stableNameOwner is the identity that has a [stableName].
type stableNameOwner struct {
	path          string
	isInKarpenter bool
}

// reserveStableName rejects an identity whose resources would have the logical ids of an earlier one.
func (s *stageState) reserveStableName(diags *cdkutil.Diagnostics, cluster *cdkutil.Cluster, name string, isInKarpenter bool) {
	key := stableName{diags.Stack, getClusterName(cluster), name}
	owner, isReserved := s.stableNames[key]
	switch {
	case !isReserved:
		s.stableNames[key] = stableNameOwner{diags.Path(), isInKarpenter}
	case owner.path == diags.Path(): // An earlier attempt was rejected, or its construct was removed.
	case !owner.isInKarpenter || !isInKarpenter: // checkDuplicateKarpenters reports the remaining case.
		diags.AddError("id", "%s has the same id and cluster, so the stable logical ids would collide; choose another id for a node "+
			"identity, and create only one controller identity per cluster", owner.path)
	}
}

// getClusterName returns "" for a nil cluster.
func getClusterName(cluster *cdkutil.Cluster) string {
	if cluster == nil {
		return ""
	}
	return cluster.Name
}

// resolveStableIDs assigns the logical ids that were deferred until the tree is final.
func (s *stageState) resolveStableIDs() {
	for _, k := range s.karpenters {
		k.idScope.ResolveIDs()
	}
	for _, k := range s.controllers {
		if k.idScope != nil {
			k.idScope.ResolveIDs()
		}
	}
	for _, k := range s.nodeIdentities {
		if k.idScope != nil {
			k.idScope.ResolveIDs()
		}
	}
}
