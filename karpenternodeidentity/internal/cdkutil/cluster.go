package cdkutil

import (
	"cmp"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawseks"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// A Cluster wraps a defined or imported cluster of either EKS module, as used from one stack.
type Cluster struct {
	CDK interfacesawseks.IClusterRef
	// Ref is the cluster name as a reference, which makes a resource that uses it depend on the cluster.
	Ref string
	// Name is the cluster's literal name at the time of [Diagnostics.CheckCluster], or else Ref.
	Name string
	// ConsumerStack is the stack of the construct whose props contain the cluster.
	ConsumerStack *Stack
	// Resource and DefiningStack are the cluster's resource and its stack. They are nil for an imported cluster.
	Resource      awscdk.CfnResource
	DefiningStack *Stack

	arn        string
	ownerStack *Stack
}

// CheckCluster wraps cluster, and rejects an invalid name or an environment other than that of d.Stack.
func (d *Diagnostics) CheckCluster(cluster interfacesawseks.IClusterRef) *Cluster {
	names := cluster.ClusterRef()
	c := &Cluster{CDK: cluster, Ref: *names.ClusterName, Name: *names.ClusterName, ConsumerStack: d.Stack, arn: *names.ClusterArn}
	if reference := d.Stack.App.FindReference(c.Ref); reference != nil {
		c.Name = cmp.Or(reference.getLiteralName(), c.Ref)
		switch cluster.(type) {
		case awseks.Cluster, awseksv2.Cluster, awscdk.CfnResource:
			c.Resource = reference.Resource
			c.DefiningStack = reference.Stack
		}
	}

	if IsLookupDummy(c.Name) {
		d.RecordPendingLookup()
	} else if !HasToken(c.Name) && !permissions.ClusterNamePattern.MatchString(c.Name) {
		d.AddError("Cluster", `%q is not a valid EKS cluster name; use the name, not the ARN: up to 100 letters, digits, "-" and "_"`, c.Name)
	}
	account, region := c.getEnvironment()
	if LiteralsDiffer(account, d.Stack.Account) || LiteralsDiffer(region, d.Stack.Region) {
		d.UnlessLookupDummy(account, region).AddError("Cluster", "the cluster is in account %s and region %s, but this construct is "+
			"in %s; use the same account and region for both",
			account, region, *d.Stack.CDK.Environment())
	}
	return c
}

func (c *Cluster) getEnvironment() (account, region string) {
	if c.DefiningStack != nil {
		return c.DefiningStack.Account, c.DefiningStack.Region
	}
	// An imported L2 cluster has only a name, and inherits the environment of its stack.
	if _, isL2 := c.CDK.(awscdk.IResource); !isL2 {
		if arn, ok := iam.ParseARN(c.arn); ok {
			return arn.Account, arn.Region
		}
	}
	return c.ConsumerStack.Account, c.ConsumerStack.Region
}

// OwnerStack returns the stack that defines or imports the cluster.
func (c *Cluster) OwnerStack() *Stack {
	if c.ownerStack == nil {
		c.ownerStack = c.ConsumerStack.App.StackOf(c.CDK.Node().Scope()) // c.CDK may be a Go wrapper, which jsii cannot marshal.
	}
	return c.ownerStack
}

// Environment returns the partition, region, account and name of the cluster, for building ARNs.
func (c *Cluster) Environment() permissions.ClusterEnvironment {
	return permissions.ClusterEnvironment{Partition: c.ConsumerStack.Partition(), Region: c.ConsumerStack.Region, Account: c.ConsumerStack.Account, Cluster: c.Name}
}

// Key returns a value that is equal for all constructs that represent this cluster. It requires the final tree.
func (c *Cluster) Key() string { return c.ConsumerStack.FinalView().Key(c.Ref) }

// Equal reports whether c and other represent the same cluster. It requires the final tree.
func (c *Cluster) Equal(other *Cluster) bool {
	return c.Key() == other.Key() && c.ConsumerStack.MayShareEnvironment(other.ConsumerStack)
}

// HasUnresolvedName reports whether the cluster is imported by a token, which may resolve to any cluster's name.
func (c *Cluster) HasUnresolvedName() bool { return c.Resource == nil && HasToken(c.Name) }

// L2AuthenticationMode returns the authentication mode of a defined L2 cluster. It returns "" for an imported cluster,
// and for a CfnCluster, whose mode is final only in the template.
func (c *Cluster) L2AuthenticationMode() string {
	switch cluster := c.CDK.(type) {
	case awseks.Cluster:
		return cmp.Or(string(cluster.AuthenticationMode()), permissions.ConfigMapOnly)
	case awseksv2.Cluster:
		return permissions.EntriesOnly
	}
	return ""
}

// GetProperty returns the CfnCluster property at keys, or nil for an imported cluster.
func (c *Cluster) GetProperty(view View, keys ...string) any {
	if c.Resource == nil {
		return nil
	}
	view.stack = c.DefiningStack
	if _, isCustomResource := c.CDK.(awseks.Cluster); isCustomResource {
		return view.GetProperty(c.Resource, append([]string{"Config"}, keys...)...)
	}
	return view.GetProperty(c.Resource, keys...)
}

// IsIPv6 reports whether the cluster's pods have IPv6 addresses.
func (c *Cluster) IsIPv6(view View) bool {
	if !view.isFinal || c.Resource == nil {
		switch cluster := c.CDK.(type) {
		case awseks.ICluster:
			return cluster.IpFamily() == awseks.IpFamily_IP_V6
		case awseksv2.ICluster:
			return cluster.IpFamily() == awseksv2.IpFamily_IP_V6
		}
	}
	return document.GetString(c.GetProperty(view, "kubernetesNetworkConfig", "ipFamily")) == "ipv6"
}

// RoleManagedPolicies returns the final managed policy ARNs of the cluster's IAM role as JSON, if the app defines that role.
func (c *Cluster) RoleManagedPolicies() (arns string, known bool) {
	roleARN, _ := c.GetProperty(c.DefiningStack.EarlyView(), "roleArn").(string)
	reference := c.ConsumerStack.App.FindReference(roleARN)
	if reference == nil || reference.Type != roleType {
		return "", false
	}
	return document.EncodeJSON(reference.Stack.FinalView().GetProperty(reference.Resource, "managedPolicyArns")), true
}

// Role returns the role of an L2 cluster that the app defines, or nil.
func (c *Cluster) Role() awsiam.IRole {
	switch cluster := c.CDK.(type) {
	case awseks.Cluster:
		return cluster.Role()
	case awseksv2.Cluster:
		return cluster.Role()
	}
	return nil
}

// BuiltInNodeRoleARN returns the node role ARN of Auto Mode's built-in pools, or "" if the app does not set one.
func (c *Cluster) BuiltInNodeRoleARN() string {
	if c.Resource == nil {
		return ""
	}
	return document.GetString(c.GetProperty(c.DefiningStack.EarlyView(), "computeConfig", "nodeRoleArn"))
}

// OIDCProviderARN returns the ARN of the cluster's OIDC provider. A defined cluster creates the provider on first use.
func (c *Cluster) OIDCProviderARN() *string {
	switch cluster := c.CDK.(type) {
	case awseks.ICluster:
		return cluster.OpenIdConnectProvider().OpenIdConnectProviderArn()
	case awseksv2.ICluster:
		return cluster.OpenIdConnectProvider().OpenIdConnectProviderArn()
	}
	return nil
}

// FindAWSAuth returns the aws-auth construct that the cluster has created, or nil.
func (c *Cluster) FindAWSAuth() constructs.IConstruct {
	return c.CDK.Node().TryFindChild(new("AwsAuth"))
}

// FindOIDCProvider returns the resource of the provider that a defined cluster has created, or nil.
func (c *Cluster) FindOIDCProvider() awscdk.CfnResource {
	for _, id := range []string{"OpenIdConnectProvider", "OidcProviderNative"} {
		if provider := c.CDK.Node().TryFindChild(&id); provider != nil {
			return FindFirstResource(provider)
		}
	}
	return nil
}

// HasOIDCProvider reports whether [Cluster.OIDCProviderARN] would return an ARN, without creating the provider.
func (c *Cluster) HasOIDCProvider() bool {
	switch cluster := c.CDK.(type) {
	case awseks.Cluster, awseksv2.Cluster:
		return true
	case awseks.ICluster:
		return TryGet(cluster.OpenIdConnectProvider) != nil
	case awseksv2.ICluster:
		return TryGet(cluster.OpenIdConnectProvider) != nil
	}
	return false
}

// EnsurePodIdentityAgent returns the Pod Identity agent add-on of a defined cluster, and whether this call created it.
// An L2 cluster owns its add-on, which is nil if the user removed it. For a CfnCluster, the add-on is created in
// scope.
func (c *Cluster) EnsurePodIdentityAgent(scope constructs.Construct) (agent *ClusterResource, created bool) {
	var getClusterAgent func() constructs.IConstruct
	switch cluster := c.CDK.(type) {
	case awseks.Cluster:
		getClusterAgent = func() constructs.IConstruct { return cluster.EksPodIdentityAgent() }
	case awseksv2.Cluster:
		getClusterAgent = func() constructs.IConstruct { return cluster.EksPodIdentityAgent() }
	default:
		parent := constructs.NewConstruct(scope, new("PodIdentityAgent"))
		props := &awseks.CfnAddonProps{ClusterName: &c.Ref, AddonName: new(permissions.PodIdentityAgent)}
		return &ClusterResource{Resource: awseks.NewCfnAddon(parent, new("Resource"), props), Stack: c.ConsumerStack}, true
	}
	created = c.CDK.Node().TryFindChild(new("EksPodIdentityAgentAddon")) == nil
	resource, ok := getClusterAgent().Node().DefaultChild().(awscdk.CfnResource)
	if !ok {
		return nil, false
	}
	return &ClusterResource{Resource: resource, Stack: c.DefiningStack}, created
}
