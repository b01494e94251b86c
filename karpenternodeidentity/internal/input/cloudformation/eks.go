package cloudformation

import (
	"cmp"
	"maps"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func newCluster(r *cfn.Resource, source model.Source, mode, ipFamily string) *model.Cluster {
	return &model.Cluster{
		Source: source, Name: ResolveAttribute(r, ""), Issuer: ResolveAttribute(r, "OpenIdConnectIssuer"),
		Version:            cmp.Or(r.StringProperty("Version"), r.StringProperty("Config", "version")),
		AuthenticationMode: cmp.Or(mode, permissions.ConfigMapOnly), IPv6: strings.EqualFold(ipFamily, "ipv6"),
	}
}

func readCluster(b *model.Builder, r *cfn.Resource, source model.Source) {
	cluster := newCluster(r, source, r.StringProperty("AccessConfig", "AuthenticationMode"), r.StringProperty("KubernetesNetworkConfig", "IpFamily"))
	cluster.AutoMode = document.GetBool(r.Property("ComputeConfig", "Enabled"))
	cluster.AutoModeUnknown = symbolic.IsUnresolved(r.Property("ComputeConfig")) || symbolic.IsUnresolved(r.Property("ComputeConfig", "Enabled"))
	cluster.BuiltInPools = document.GetStrings(r.Property("ComputeConfig", "NodePools"))
	b.AddCluster(cluster, r.StringProperty("RoleArn"), r.StringProperty("ComputeConfig", "NodeRoleArn"))
}

func readCustomCluster(b *model.Builder, r *cfn.Resource, source model.Source) {
	mode := r.StringProperty("Config", "accessConfig", "authenticationMode")
	b.Clusters = append(b.Clusters, newCluster(r, source, mode, r.StringProperty("Config", "kubernetesNetworkConfig", "ipFamily")))
}

func readAccessEntry(b *model.Builder, r *cfn.Resource, source model.Source) {
	b.ClusterAccesses = append(b.ClusterAccesses, &model.ClusterAccess{
		Source: source, Cluster: r.StringProperty("ClusterName"), RoleARN: r.StringProperty("PrincipalArn"),
		Method: model.ViaAccessEntry, Type: cmp.Or(r.StringProperty("Type"), "STANDARD"), Policies: model.ParseAccessPolicyARNs(r.Property("AccessPolicies"), "PolicyArn"),
	})
}

func readNodegroup(b *model.Builder, r *cfn.Resource, source model.Source) {
	b.ClusterAccesses = append(b.ClusterAccesses, &model.ClusterAccess{
		Source: source, Cluster: r.StringProperty("ClusterName"), RoleARN: r.StringProperty("NodeRole"),
		Method: model.ViaEKS, Type: model.GetNodeGroupEntryType(r.StringProperty("AmiType")),
	})
	group := &model.NodeGroup{
		Source: source, Cluster: r.StringProperty("ClusterName"), Size: cmp.Or(r.StringProperty("ScalingConfig", "DesiredSize"), "2"),
		Windows: model.IsWindows(r.StringProperty("AmiType")), Taints: model.ParseTaints(r.Property("Taints")),
	}
	if r.Property("LaunchTemplate") == nil && !symbolic.IsUnresolved(r.Property("Labels")) { // User data may add labels.
		group.Labels = document.Object{}
		maps.Copy(group.Labels, document.GetObject(r.Property("Labels")))
	}
	b.NodeGroups = append(b.NodeGroups, group)
}

// readInstances adds EC2 instances, whose user data may join them to any cluster.
func readInstances(b *model.Builder, _ *cfn.Resource, source model.Source) {
	b.NodeGroups = append(b.NodeGroups, &model.NodeGroup{Source: source})
}

func readFargateProfile(b *model.Builder, r *cfn.Resource, source model.Source) {
	b.FargateProfiles = append(b.FargateProfiles, &model.FargateProfile{
		Source: source, Cluster: r.StringProperty("ClusterName"), Selectors: r.Property("Selectors"),
	})
}

func readCustomFargateProfile(b *model.Builder, r *cfn.Resource, source model.Source) {
	b.FargateProfiles = append(b.FargateProfiles, &model.FargateProfile{
		Source: source, Cluster: r.StringProperty("Config", "clusterName"), Selectors: r.Property("Config", "selectors"),
	})
}

func readAssociation(b *model.Builder, r *cfn.Resource, source model.Source) {
	b.Bindings = append(b.Bindings, &model.ServiceAccountBinding{
		Source: source, Cluster: r.StringProperty("ClusterName"), Namespace: r.StringProperty("Namespace"), ServiceAccount: r.StringProperty("ServiceAccount"),
		Role:        b.FindOrImportRole("", r.StringProperty("RoleArn"), source),
		PodIdentity: true, NoSessionTags: document.GetBool(r.Property("DisableSessionTags")),
	})
}

func readAddon(b *model.Builder, r *cfn.Resource, source model.Source) {
	hasRole := r.StringProperty("ServiceAccountRoleArn") != "" || len(document.GetList(r.Property("PodIdentityAssociations"))) > 0
	b.AddAddon(&model.Addon{Source: source, Cluster: r.StringProperty("ClusterName"), Name: r.StringProperty("AddonName"), Managed: true}, hasRole)
}
