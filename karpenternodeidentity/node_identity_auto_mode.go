package karpenternodeidentity

import (
	"slices"

	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
)

// checkAutoMode rejects the props that EKS Auto Mode does not support.
func (k *KarpenterNodeIdentity) checkAutoMode(diags *cdkutil.Diagnostics, props *KarpenterNodeIdentityProps) {
	if props.Cluster == nil {
		diags.AddError("Cluster", "missing, but AutoMode requires it; set it to the cluster that runs EKS Auto Mode")
	}
	if props.OS == OSWindows {
		diags.AddError("OS, AutoMode", "EKS Auto Mode has no Windows nodes; remove OS, or install self-managed Karpenter with NewKarpenter")
	}
	unsupported := cdkutil.JoinSetFields(map[string]bool{"IPFamily": props.IPFamily != 0, "AMIParameters": len(props.AMIParameters) > 0})
	if unsupported != "" {
		diags.AddError(unsupported, "not supported with AutoMode, in which EKS manages pod networking and selects the AMI; remove the prop")
	}
	if !slices.Contains([]ClusterAccess{0, ClusterAccessEntry, ClusterAccessNone}, props.ClusterAccess) {
		diags.AddError("ClusterAccess", "an Auto Mode node role requires its own access entry; remove ClusterAccess")
	}
	if props.LogicalIDs == LogicalIDsByPath {
		diags.AddError("LogicalIDs", "with AutoMode, logical ids are always stable; remove LogicalIDs")
	}
	k.inheritsIPFamily, k.isIPv6 = false, false
}

// passRolePolicyPath returns the construct path from which the name of the PassRole policy is derived.
func (k *KarpenterNodeIdentity) passRolePolicyPath() string {
	if k.isAutoMode {
		return k.path + "/PassRole"
	}
	return k.path
}

// describeMissingGrantImpact describes the effect of a controller role that lacks the PassRole policy.
func (k *KarpenterNodeIdentity) describeMissingGrantImpact() string {
	if k.isAutoMode && len(k.imageGrants.ebsKeys) == 0 {
		return "Unless the role has " + launch.ComputePolicy + ", no node can launch"
	}
	return "No node can launch"
}

// completeAutoModeEntry sets the access policy of entry, and adds a dependency so that it is deleted before the
// profile and the role.
func (k *KarpenterNodeIdentity) completeAutoModeEntry(entry awseks.CfnAccessEntry) {
	entry.SetAccessPolicies([]any{&awseks.CfnAccessEntry_AccessPolicyProperty{
		PolicyArn:   new("arn:" + k.stack.Partition() + ":eks::aws:cluster-access-policy/" + launch.AutoModeAccessPolicy),
		AccessScope: &awseks.CfnAccessEntry_AccessScopeProperty{Type: new("cluster")},
	}})
	if cdkutil.IsDefined(k.profile) && core.StackOf(k.profile) == k.stack.CDK {
		entry.Node().AddDependency(k.profile)
	}
}

// hasBuiltInRole reports whether the cluster's built-in Auto Mode pools use the identity's role. EKS then creates the
// access entry.
func (k *KarpenterNodeIdentity) hasBuiltInRole() bool {
	arn := k.cluster.BuiltInNodeRoleARN()
	return k.isAutoMode && arn != "" && k.stack.FinalView().RoleKey(arn) == k.roleKey()
}

// checkAutoModeCluster validates an Auto Mode identity against the final cluster and its node groups.
func (k *KarpenterNodeIdentity) checkAutoModeCluster(diags *cdkutil.Diagnostics, inventory *cdkutil.Inventory) {
	if !k.isAutoMode {
		return
	}
	if enabled := k.cluster.GetProperty(diags.View, "computeConfig", "enabled"); k.cluster.Resource != nil && (enabled == nil || enabled == false) {
		diags.AddError("AutoMode, Cluster", "the cluster does not run EKS Auto Mode; use an awseksv2.Cluster without "+
			"DefaultCapacityType, or remove AutoMode and install self-managed Karpenter with NewKarpenter")
	}
	clusterRoleARN := document.GetString(k.cluster.GetProperty(k.cluster.DefiningStack.EarlyView(), "roleArn"))
	if clusterRoleARN != "" && diags.View.RolesDiffer(clusterRoleARN, k.controllerRole.ARN) {
		diags.AddError("ControllerRole", "the role is not the cluster's own IAM role, which EKS Auto Mode uses to launch nodes; "+
			"remove ControllerRole, or set it to that role")
	}
	for _, group := range inventory.ListWithRole(k.cluster, cdkutil.NodeGroup, k.roleKey()) {
		diags.AddError("AutoMode", "node group %s uses the same role, but EKS allows one access entry type per role; use a separate role for each",
			cdkutil.GetPath(group.Resource))
	}
}
