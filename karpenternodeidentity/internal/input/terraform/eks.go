package terraform

import (
	"cmp"
	"maps"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/terraform/tf"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func (u *Unit) readCluster(r *tf.Resource, source model.Source) {
	mode := r.StringValue("access_config", "authentication_mode")
	if mode == "" {
		mode = permissions.ConfigMapOnly
	}
	u.b.AddCluster(&model.Cluster{
		Source: source, Name: r.StringValue("name"), Version: r.StringValue("version"), AuthenticationMode: symbolic.KeepLiteral(mode),
		Issuer:   strings.TrimPrefix(symbolic.KeepLiteral(r.StringValue("identity", "oidc", "issuer")), "https://"),
		IPv6:     r.StringValue("kubernetes_network_config", "ip_family") == "ipv6",
		AutoMode: r.StringValue("compute_config", "enabled") == "true", AutoModeUnknown: symbolic.ContainsSymbol(r.StringValue("compute_config", "enabled")),
		BuiltInPools: document.GetStrings(tf.GetNested(r.Value("compute_config"), "node_pools")),
	}, r.StringValue("role_arn"), findAutoModeNodeRole(r))
}

func findAutoModeNodeRole(cluster *tf.Resource) string {
	if cluster.StringValue("compute_config", "enabled") != "true" {
		return ""
	}
	return cluster.StringValue("compute_config", "node_role_arn")
}

func (u *Unit) readAccessEntry(r *tf.Resource, source model.Source) {
	u.b.ClusterAccesses = append(u.b.ClusterAccesses, &model.ClusterAccess{
		Source: source, Cluster: r.StringValue("cluster_name"), RoleARN: r.StringValue("principal_arn"),
		Method: model.ViaAccessEntry, Type: cmp.Or(r.StringValue("type"), "STANDARD"), Policies: []string{},
	})
}

func (u *Unit) readAccessPolicy(r *tf.Resource, _ model.Source) {
	isOtherPolicy := iam.BaseName(r.StringValue("policy_arn")) != launch.AutoModeAccessPolicy && !symbolic.ContainsOpaque(r.StringValue("policy_arn"))
	if isOtherPolicy || r.StringValue("access_scope", "type") == "namespace" {
		return
	}
	for _, a := range u.b.ClusterAccesses {
		if a.Policies != nil && symbolic.MayEqual(a.RoleARN, r.StringValue("principal_arn")) && symbolic.MayEqual(a.Cluster, r.StringValue("cluster_name")) {
			a.Policies = append(a.Policies, r.StringValue("policy_arn"))
		}
	}
}

func (u *Unit) readAssociation(r *tf.Resource, source model.Source) {
	binding := &model.ServiceAccountBinding{
		Source: source, Cluster: r.StringValue("cluster_name"), Namespace: r.StringValue("namespace"), ServiceAccount: r.StringValue("service_account"),
		PodIdentity: true, NoSessionTags: r.StringValue("disable_session_tags") == "true",
	}
	if r.StringValue("target_role_arn") == "" { // With a target role, the pods assume that role, and role_arn is only used for role chaining.
		binding.Role = u.b.FindOrImportRole("", r.StringValue("role_arn"), source)
	}
	u.b.Bindings = append(u.b.Bindings, binding)
}

func (u *Unit) readNodeGroup(r *tf.Resource, source model.Source) {
	cluster, amiType := r.StringValue("cluster_name"), r.StringValue("ami_type")
	u.b.ClusterAccesses = append(u.b.ClusterAccesses, &model.ClusterAccess{
		Source: source, Cluster: cluster, RoleARN: r.StringValue("node_role_arn"), Method: model.ViaEKS, Type: model.GetNodeGroupEntryType(amiType),
	})
	group := &model.NodeGroup{
		Source: source, Cluster: cluster, Size: r.StringValue("scaling_config", "desired_size"),
		Windows: model.IsWindows(amiType), Taints: model.ParseTaints(r.Value("taint")),
	}
	if len(document.GetList(r.Value("launch_template"))) == 0 && !symbolic.IsUnresolved(r.Value("labels")) { // User data may add labels.
		group.Labels = document.Object{}
		maps.Copy(group.Labels, document.GetObject(r.Value("labels")))
	}
	u.b.NodeGroups = append(u.b.NodeGroups, group)
}

// readInstances adds EC2 instances, whose user data may join them to any cluster.
func (u *Unit) readInstances(_ *tf.Resource, source model.Source) {
	u.b.NodeGroups = append(u.b.NodeGroups, &model.NodeGroup{Source: source})
}

func (u *Unit) readFargateProfile(r *tf.Resource, source model.Source) {
	u.b.FargateProfiles = append(u.b.FargateProfiles, &model.FargateProfile{Source: source, Cluster: r.StringValue("cluster_name"), Selectors: r.Value("selector")})
}

func (u *Unit) readAddon(r *tf.Resource, source model.Source) {
	hasRole := r.StringValue("service_account_role_arn") != "" || len(document.GetList(r.Value("pod_identity_association"))) > 0
	u.b.AddAddon(&model.Addon{Source: source, Cluster: r.StringValue("cluster_name"), Name: r.StringValue("addon_name"), Managed: true}, hasRole)
}
