// Package eksctl reads eksctl's ClusterConfig.
package eksctl

import (
	"cmp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/helm"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/policy"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// ClusterConfig is eksctl's configuration of a cluster, with its access entries, add-ons and roles.
var ClusterConfig = format.Format{
	Name: "an eksctl ClusterConfig",
	Matches: func(d format.Document) (bool, error) {
		hasEksctlAPIVersion := strings.HasPrefix(cmp.Or(document.GetString(d.Body, "apiVersion"), "eksctl.io/"), "eksctl.io/")
		return hasEksctlAPIVersion && strings.EqualFold(document.GetString(d.Body, "kind"), "ClusterConfig"), nil
	},
	Read: format.ReadEach(readClusterConfig),
}

// A configReader reads one ClusterConfig.
type configReader struct {
	b       *model.Builder
	body    any
	source  model.Source
	cluster string
}

func readClusterConfig(b *model.Builder, body any, source model.Source) {
	c := configReader{b: b, body: body, cluster: document.GetString(body, "metadata", "name")}
	source.Env = b.Overrides.ResolveEnv(symbolic.KeepLiteral(document.GetString(body, "metadata", "region")), "")
	c.source = source.WithDisplayName("ClusterConfig " + c.cluster)
	b.AddCluster(&model.Cluster{
		Source: c.source, Name: c.cluster, Version: document.GetString(body, "metadata", "version"),
		AuthenticationMode: cmp.Or(document.GetString(body, "accessConfig", "authenticationMode"), "API_AND_CONFIG_MAP"),
		IPv6:               strings.EqualFold(document.GetString(body, "kubernetesNetworkConfig", "ipFamily"), "ipv6"),
		AutoMode:           document.GetBool(body, "autoModeConfig", "enabled"),
		BuiltInPools:       document.GetStrings(body, "autoModeConfig", "nodePools"),
	}, document.GetString(body, "iam", "serviceRoleARN"), document.GetString(body, "autoModeConfig", "nodeRoleARN"))
	b.Inventories = append(b.Inventories, &model.Inventory{Source: c.source, Cluster: c.cluster, Kind: model.AddonInventory})
	c.readEach(c.readMapping, "iamIdentityMappings")
	c.readEach(c.readAccessEntry, "accessConfig", "accessEntries")
	c.readEach(c.readNodeGroup, "managedNodeGroups")
	c.readEach(c.readNodeGroup, "nodeGroups")
	c.readEach(c.readFargateProfile, "fargateProfiles")
	c.readEach(c.readAddon, "addons")
	c.readEach(c.readAssociation, "iam", "podIdentityAssociations")
	c.readEach(c.readServiceAccount, "iam", "serviceAccounts")
	if block := document.Get(body, "karpenter"); block != nil {
		c.readKarpenter(block, c.source.Child("karpenter"))
	}
}

// readKarpenter reads the "karpenter" block. eksctl installs the chart from it, creates IAM resources that are not in the
// file, and grants the node role cluster access.
func (c configReader) readKarpenter(block any, source model.Source) {
	settings := document.Object{"clusterName": c.cluster}
	if document.GetBool(block, "withSpotInterruptionQueue") {
		settings["interruptionQueue"] = c.cluster
	}
	chart := &model.Chart{
		Source: source, Cluster: c.cluster, Namespace: karpenter.ChartName, Name: karpenter.ChartName, ChartName: karpenter.ChartName,
		Version: helm.ParseVersion(document.GetString(block, "version")),
	}
	helm.AddRelease(c.b, chart, model.ValuesLayer{Source: source, Values: document.Object{"settings": settings}}).Partial = true
	environment := permissions.ClusterEnvironment{Partition: source.Env.Partition, Account: source.Env.Account}
	c.b.ClusterAccesses = append(c.b.ClusterAccesses, &model.ClusterAccess{
		Source: source, Cluster: c.cluster, RoleARN: environment.RoleARN("eksctl-KarpenterNodeRole-" + c.cluster),
		Method: model.ViaEKS, Type: permissions.SelectAccessEntryType(launch.Linux),
	})
}

func (c configReader) readEach(readClusterConfig func(item any, source model.Source), keys ...string) {
	for i, item := range document.GetList(c.body, keys...) {
		readClusterConfig(item, c.source.Child(document.ToAnySlice(keys)...).Child(i))
	}
}

func (c configReader) readMapping(mapping any, source model.Source) {
	if arn := document.GetString(mapping, "arn"); arn != "" {
		c.b.ClusterAccesses = append(c.b.ClusterAccesses, &model.ClusterAccess{
			Source: source, Cluster: c.cluster, RoleARN: arn, Method: model.ViaAWSAuth,
			Username: document.GetString(mapping, "username"), Groups: document.GetStrings(mapping, "groups"),
		})
	}
}

func (c configReader) readAccessEntry(entry any, source model.Source) {
	c.b.ClusterAccesses = append(c.b.ClusterAccesses, &model.ClusterAccess{
		Source: source, Cluster: c.cluster, RoleARN: document.GetString(entry, "principalARN"),
		Method: model.ViaAccessEntry, Type: cmp.Or(document.GetString(entry, "type"), "STANDARD"),
		Policies: model.ParseAccessPolicyARNs(document.Get(entry, "accessPolicies"), "policyARN"),
	})
}

func (c configReader) readNodeGroup(group any, source model.Source) {
	c.b.NodeGroups = append(c.b.NodeGroups, &model.NodeGroup{
		Source: source.WithDisplayName("node group " + document.GetString(group, "name")), Cluster: c.cluster, Size: document.GetString(group, "desiredCapacity"),
		Windows: model.IsWindows(document.GetString(group, "amiFamily")), Taints: model.ParseTaints(document.Get(group, "taints")),
	})
	if arn := document.GetString(group, "iam", "instanceRoleARN"); arn != "" {
		c.b.ClusterAccesses = append(c.b.ClusterAccesses, &model.ClusterAccess{
			Source: source, Cluster: c.cluster, RoleARN: arn,
			Method: model.ViaEKS, Type: model.GetNodeGroupEntryType(document.GetString(group, "amiFamily")),
		})
	}
}

func (c configReader) readFargateProfile(profile any, source model.Source) {
	c.b.FargateProfiles = append(c.b.FargateProfiles, &model.FargateProfile{
		Source: source.WithDisplayName(document.GetString(profile, "name")), Cluster: c.cluster, Selectors: document.Get(profile, "selectors"),
	})
}

func (c configReader) readAddon(addon any, source model.Source) {
	// With an OIDC provider, eksctl creates a role for the CNI by default.
	hasRole := document.GetBool(c.body, "iam", "withOIDC") || document.GetBool(addon, "useDefaultPodIdentityAssociations")
	for _, key := range []string{"serviceAccountRoleARN", "attachPolicyARNs", "attachPolicy", "podIdentityAssociations"} {
		hasRole = hasRole || document.Get(addon, key) != nil
	}
	c.b.AddAddon(&model.Addon{Source: source, Cluster: c.cluster, Name: document.GetString(addon, "name")}, hasRole)
}

// roleKeys are the keys that configure the role of a Pod Identity association or a service account.
type roleKeys struct{ arn, managed, inline, boundary string }

func (c configReader) readAssociation(association any, source model.Source) {
	keys := roleKeys{"roleARN", "permissionPolicyARNs", "permissionPolicy", "permissionsBoundaryARN"}
	c.addBinding(association, keys, &model.ServiceAccountBinding{
		Source: source, Cluster: c.cluster, Namespace: document.GetString(association, "namespace"),
		ServiceAccount: document.GetString(association, "serviceAccountName"),
		PodIdentity:    true, NoSessionTags: document.GetBool(association, "disableSessionTags"),
	})
}

func (c configReader) readServiceAccount(account any, source model.Source) {
	keys := roleKeys{"attachRoleARN", "attachPolicyARNs", "attachPolicy", "permissionsBoundary"}
	c.addBinding(account, keys, &model.ServiceAccountBinding{
		Source: source, Cluster: c.cluster, Namespace: cmp.Or(document.GetString(account, "metadata", "namespace"), "default"),
		ServiceAccount: document.GetString(account, "metadata", "name"),
	})
}

// addBinding adds binding with its role: an existing role, or one that eksctl creates with a matching trust policy.
func (c configReader) addBinding(item any, keys roleKeys, binding *model.ServiceAccountBinding) {
	c.b.Bindings = append(c.b.Bindings, binding)
	if arn := document.GetString(item, keys.arn); arn != "" {
		binding.Role = c.b.FindOrImportRole("", arn, binding.Source)
		return
	}
	name := cmp.Or(document.GetString(item, "roleName"), symbolic.NewSegment("role-of-"+binding.ServiceAccount, c.cluster+binding.String()))
	role := c.b.FindOrImportRole(name, "", binding.Source)
	binding.Role = role
	if role.Origin != model.Imported { // The input already defines the role.
		return
	}
	role.Source, role.Origin = binding.Source, model.Planned
	role.ManagedARNs = append(role.ManagedARNs, document.GetStrings(item, keys.managed)...)
	role.BoundaryARN = document.GetString(item, keys.boundary)
	if body := document.Get(item, keys.inline); body != nil {
		role.Inline = append(role.Inline, policy.New(keys.inline, body, binding.Child(keys.inline)))
	}
}
