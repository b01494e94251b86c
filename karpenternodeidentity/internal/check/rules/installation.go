package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// An installation is the subject of an [installationRule].
type installation struct {
	*discovery.Installation
	Model     *model.Model
	Flags     discovery.Flags
	Decisions *authz.Decisions

	// policyIndex caches the result of [installation.findPolicy]'s scan.
	policyIndex *policyIndex
}

// listRoles returns the controller role and the node roles, each with the source at which its findings are reported.
func listRoles(in *discovery.Installation) []*discovery.Node {
	return slices.Concat([]*discovery.Node{{Source: in.Source, Role: in.Role}}, in.Nodes)
}

// pools yields each node pool of the installation with its node class.
func (in *installation) pools(yield func(*model.NodePool, *model.NodeClass) bool) {
	for _, class := range in.Classes {
		for _, pool := range in.Model.FindPools(class) {
			if !yield(pool, class) {
				return
			}
		}
	}
}

// usesConstructs reports whether this library defines the controller identity or a node identity.
func (in *installation) usesConstructs() bool { return in.Metadata != nil || len(in.NodeMetadata) > 0 }

// minimumVersion returns the Karpenter version or, if it is unknown, the oldest supported one.
func (in *installation) minimumVersion() karpenter.Version {
	return *cmp.Or(in.Version, &karpenter.Version{})
}

// kubernetesVersion returns the cluster's Kubernetes version, or "" if it is unknown.
func (in *installation) kubernetesVersion() string {
	for _, cluster := range in.Model.FindClusters(in.HostClusterName, in.Source) {
		if karpenter.ParseKubernetesMinor(cluster.Version) > 0 {
			return strings.TrimSpace(cluster.Version)
		}
	}
	return ""
}

// hasHelmValues reports whether the input has a release whose values or Deployment can be read.
func (in *installation) hasHelmValues() bool {
	return in.Release != nil && !in.Release.HasUnresolvedValues()
}

// hasFinalHelmValues reports whether the release's values cannot be overridden later, for example by --set.
func (in *installation) hasFinalHelmValues() bool {
	return !in.Release.Partial && (in.Release.Complete || in.Release.Live)
}

// findPodIdentityBinding returns the controller's Pod Identity association, or nil. It takes precedence over IRSA.
func (in *installation) findPodIdentityBinding() *model.ServiceAccountBinding {
	return model.First(model.Filter(in.ControllerBindings, func(b *model.ServiceAccountBinding) bool { return b.PodIdentity }))
}

// hasCompleteList reports whether the input has all of the cluster's access entries or add-ons, depending on kind.
// A stack that defines the cluster has both.
func (in *installation) hasCompleteList(kind model.InventoryKind) bool {
	return in.Cluster != nil && in.Cluster.Complete || len(in.Model.FindInventories(kind, in.HostClusterName, in.Source)) > 0
}
