package launch

import (
	"slices"
	"strings"
)

// The tag keys that Karpenter sets. ClusterTagPrefix is followed by the cluster name.
const (
	ClusterTagPrefix = "kubernetes.io/cluster/"
	ClusterNameTag   = "eks:eks-cluster-name"
	PoolTag          = "karpenter.sh/nodepool"
	ClaimTag         = "karpenter.sh/nodeclaim"
	ClassTag         = "karpenter.k8s.aws/ec2nodeclass"
)

// IsReservedTag reports whether key is forbidden in spec.tags of an EC2NodeClass.
func IsReservedTag(key string) bool {
	return strings.HasPrefix(key, "kubernetes.io/cluster") ||
		slices.Contains([]string{"", ClusterNameTag, PoolTag, ClaimTag, ClassTag}, key)
}
