package rules

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

const notRegisteredSymptom = `Nodes start but never join: node claims show "Node not registered with cluster", ` +
	`and the kubelet logs "Unauthorized".`

// authenticationMode returns the cluster's authentication mode, or "" if it is unknown.
func (in *installation) authenticationMode() string {
	switch {
	// Auto Mode nodes need an access entry, even if the cluster also reads aws-auth.
	case in.AutoMode && (in.Cluster == nil || in.Cluster.AuthenticationMode != permissions.ConfigMapOnly):
		return permissions.EntriesOnly
	case in.Cluster == nil:
		return ""
	}
	return in.Cluster.AuthenticationMode
}

// clusterAccess is a node role's access to the cluster, grouped by method.
type clusterAccess struct {
	entries []*model.ClusterAccess
	// managed is the access that EKS creates, as for a managed node group.
	managed []*model.ClusterAccess
	// mappings is empty if the authentication mode ignores aws-auth.
	mappings []*model.ClusterAccess
}

func (in *installation) groupClusterAccess(node *discovery.Node) clusterAccess {
	filterByMethod := func(method model.AccessMethod) []*model.ClusterAccess {
		return model.Filter(node.Accesses, func(a *model.ClusterAccess) bool { return a.Method == method })
	}
	access := clusterAccess{entries: filterByMethod(model.ViaAccessEntry), managed: filterByMethod(model.ViaEKS)}
	if in.authenticationMode() != permissions.EntriesOnly {
		access.mappings = filterByMethod(model.ViaAWSAuth)
	}
	return access
}

func hasRolePath(mapping *model.ClusterAccess) bool { return strings.Count(mapping.RoleARN, "/") > 1 }

func usesInstanceIDNodeName(class *model.NodeClass) bool { return class.Spec.NamesNodesByInstance() }
