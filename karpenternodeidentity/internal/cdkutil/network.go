package cdkutil

import (
	"slices"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// networkedCluster is implemented by the L2 clusters of both EKS modules. On an imported cluster, a getter throws if
// the attribute was not provided.
type networkedCluster interface {
	Vpc() awsec2.IVpc
	ClusterSecurityGroupId() *string
}

// vpc returns nil if the cluster construct does not expose its VPC.
func (c *Cluster) vpc() awsec2.IVpc {
	if cluster, ok := c.CDK.(networkedCluster); ok {
		return TryGet(cluster.Vpc)
	}
	return nil
}

// SecurityGroupID returns the id of the cluster security group, or nil if the cluster construct does not expose it.
func (c *Cluster) SecurityGroupID() *string {
	if cluster, ok := c.CDK.(networkedCluster); ok {
		return TryGet(cluster.ClusterSecurityGroupId)
	}
	return nil
}

// NodeSubnetIDs returns the cluster's private subnets, or else its isolated subnets. If the cluster has neither, it
// returns the private or else the isolated subnets of its VPC.
func (c *Cluster) NodeSubnetIDs(view View) []string {
	vpc := c.vpc()
	if vpc == nil {
		return nil
	}
	private, isolated := getSubnetIDs(vpc.PrivateSubnets()), getSubnetIDs(vpc.IsolatedSubnets())
	for _, ids := range [][]string{c.filterClusterSubnets(view, private), c.filterClusterSubnets(view, isolated), private, isolated} {
		if len(ids) > 0 {
			// A list token cannot be expanded into ids.
			return slices.DeleteFunc(ids, IsListToken)
		}
	}
	return nil
}

// HasOnlyIsolatedSubnets reports whether all final subnets of a defined cluster, or all subnets of an imported
// cluster's VPC, are isolated.
func (c *Cluster) HasOnlyIsolatedSubnets() bool {
	vpc := c.vpc()
	if vpc == nil {
		return false
	}
	isolated := getSubnetIDs(vpc.IsolatedSubnets())
	if len(isolated) == 0 {
		return false
	}
	if c.Resource == nil {
		return len(*vpc.PrivateSubnets())+len(*vpc.PublicSubnets()) == 0
	}
	view := c.DefiningStack.FinalView()
	return len(c.filterClusterSubnets(view, isolated)) == len(document.GetList(c.GetProperty(view, "resourcesVpcConfig", "subnetIds")))
}

// filterClusterSubnets returns the ids that are in the resourcesVpcConfig of a defined cluster.
func (c *Cluster) filterClusterSubnets(view View, ids []string) []string {
	if c.Resource == nil || len(ids) == 0 {
		return nil
	}
	view.stack = c.DefiningStack
	isClusterSubnet := map[string]bool{}
	for _, id := range document.GetList(c.GetProperty(view, "resourcesVpcConfig", "subnetIds")) {
		isClusterSubnet[document.EncodeJSON(id)] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		return IsListToken(id) || !isClusterSubnet[document.EncodeJSON(view.ResolveValue(id))]
	})
}

func getSubnetIDs(subnets *[]awsec2.ISubnet) []string {
	var ids []string
	for _, subnet := range *subnets {
		ids = append(ids, *subnet.SubnetId())
	}
	return ids
}

// Network returns the ids of the cluster's VPC and of all its subnets. vpcID is "" if the cluster construct does not
// expose the VPC.
func (c *Cluster) Network() (vpcID string, subnets []string) {
	vpc := c.vpc()
	if vpc == nil {
		return "", nil
	}
	return *vpc.VpcId(), slices.Concat(getSubnetIDs(vpc.PrivateSubnets()), getSubnetIDs(vpc.IsolatedSubnets()), getSubnetIDs(vpc.PublicSubnets()))
}
