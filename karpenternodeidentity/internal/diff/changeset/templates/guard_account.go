package templates

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/guard"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// A deployedAccount implements [guard.Account] for one stack from the old state. It assumes that every pool has running nodes.
type deployedAccount struct {
	*adapter
	order changeset.Order
	// root is the next state's top-level stack that has the guard.
	root        *cfn.Stack
	guardSource model.Source
}

// findPhysicalID returns the Ref of a deployed resource of the stack, or "".
func (d deployedAccount) findPhysicalID(logicalPath string) string {
	if r := d.old.resources[getRootAddress(d.root)+"/"+logicalPath]; r != nil {
		return cloudformation.ResolveAttribute(r, "")
	}
	return ""
}

// resolveGuardName returns the deployed value of a name in one of the forms of [guard.Resource], or "" if it is unknown.
func (d deployedAccount) resolveGuardName(name string) string {
	if logicalPath, isLocal := strings.CutPrefix(name, "<"); isLocal {
		return d.findPhysicalID(strings.TrimSuffix(logicalPath, ">"))
	}
	if strings.HasPrefix(name, "?") {
		return ""
	}
	return name
}

// isOnCluster reports whether an old entity can be on the cluster of resource.
func (d deployedAccount) isOnCluster(cluster string, source model.Source, resource guard.Resource) bool {
	isSameStage := source.Stack == nil || changeset.ParseStageName(source.Stack.Root.Stage) == changeset.ParseStageName(d.root.Template.Stage)
	isNewCluster := strings.HasPrefix(resource.Cluster, "<") && d.resolveGuardName(resource.Cluster) == ""
	return isSameStage && !isNewCluster && model.MayShareCluster(cluster, source, d.resolveGuardName(resource.Cluster), d.guardSource)
}

// HasInstance implements [guard.Account].
func (d deployedAccount) HasInstance(resource guard.Resource, removedPools []guard.Resource) bool {
	old, profile := d.old.Model, d.resolveGuardName(resource.Profile)
	if len(old.Classes) == 0 {
		return d.isReplacedNodeProfile(profile) && !d.installsKarpenter()
	}
	classNames := map[string]bool{}
	for _, class := range old.Classes {
		if (profile == "" || class.Field("instanceProfile") == profile) && d.isOnCluster(class.Cluster, class.Source, resource) {
			classNames[class.Name] = true
		}
	}
	return slices.ContainsFunc(old.Pools, func(pool *model.NodePool) bool {
		isRemoved := slices.ContainsFunc(removedPools, func(removed guard.Resource) bool { return removed.Name == pool.Name })
		return classNames[pool.Class] && d.isOnCluster(pool.Cluster, pool.Source, resource) && !isRemoved && !d.isDrainedEarlier(pool)
	})
}

// isReplacedNodeProfile is for an input without node classes. Nodes are assumed
// to have a node identity's profile if its successor is not deployed yet.
func (d deployedAccount) isReplacedNodeProfile(profile string) bool {
	isDeployed := func(name string) bool {
		return slices.ContainsFunc(d.old.Model.NodeMetadata, func(identity *model.NodeMetadata) bool { return identity.Profile == name })
	}
	return isDeployed(profile) && slices.ContainsFunc(d.next.Model.NodeMetadata, func(identity *model.NodeMetadata) bool {
		return identity.Profile == profile || !isDeployed(identity.Profile)
	})
}

// installsKarpenter reports whether this update is the first to install the release. It does not
// adopt one, so it fails if Karpenter is running; otherwise there is no node.
func (d deployedAccount) installsKarpenter() bool {
	properties := readGuardProperties(d.next.resources[getRootAddress(d.root)+"/"+guard.LogicalIDPrefix])
	return len(d.old.Model.Charts) == 0 && slices.ContainsFunc(properties.Resources, func(r guard.Resource) bool {
		return r.Kind == guard.Release && r.Policy != guard.Adopt
	})
}

// isDrainedEarlier reports whether a stack that is deployed before the guard's deletes pool, and no stack declares it any more.
func (d deployedAccount) isDrainedEarlier(pool *model.NodePool) bool {
	return d.isDeletedEarlier(pool.Source) && !slices.ContainsFunc(d.next.Model.Pools, func(next *model.NodePool) bool { return next.Name == pool.Name })
}

// isDeletedEarlier reports whether a stack that is deployed before the guard's deletes the resource of an old entity.
func (d deployedAccount) isDeletedEarlier(source model.Source) bool {
	r := d.old.Stacks.FindResource(source)
	return r != nil && d.order.Precedes(getRootAddress(r.Stack), getRootAddress(d.root)) && d.isDeleted(r)
}

// isForeign reports whether an old entity exists when the guard runs, and resource is not deployed.
func (d deployedAccount) isForeign(cluster string, source model.Source, resource guard.Resource) bool {
	isDeployed := d.old.resources[getRootAddress(d.root)+"/"+resource.LogicalID] != nil
	return !isDeployed && d.isOnCluster(cluster, source, resource) && !d.isDeletedEarlier(source)
}

// HasForeignEntry implements [guard.Account].
func (d deployedAccount) HasForeignEntry(entry guard.Resource) bool {
	entry.Cluster = cmp.Or(entry.ClusterName, entry.Cluster)
	return slices.ContainsFunc(d.old.Model.ClusterAccesses, func(access *model.ClusterAccess) bool {
		cluster := d.old.Model.FindCluster(access.Cluster, access.Source)
		isEntry := access.Method == model.ViaAccessEntry || access.Method == model.ViaEKS && (cluster == nil || cluster.AuthenticationMode != permissions.ConfigMapOnly)
		return isEntry && strings.EqualFold(iam.BaseName(access.RoleARN), iam.BaseName(entry.Principal)) && d.isForeign(access.Cluster, access.Source, entry)
	})
}

// HasForeignRelease implements [guard.Account].
func (d deployedAccount) HasForeignRelease(release guard.Resource) bool {
	return slices.ContainsFunc(d.old.Model.Charts, func(chart *model.Chart) bool {
		return chart.Namespace+"/"+chart.Name == release.Replacing && d.isForeign(chart.Cluster, chart.Source, release)
	})
}
