package cdkutil

import (
	"slices"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// An Inventory indexes the resources in the final tree of a stage.
type Inventory struct {
	// AutoScalingGroups may belong to any cluster, or to none.
	AutoScalingGroups []awscdk.CfnResource
	// InstanceProfiles includes both library-created and user-defined profiles.
	InstanceProfiles []awsiam.CfnInstanceProfile

	app              *App
	indexes          map[constructs.IConstruct]int
	clusterResources map[resourceGroup][]ClusterResource
	customResources  []constructs.Construct // Manifests, patches and charts.
	associations     []associationResource
}

// ClusterResourceKind is a kind of resource that belongs to a cluster.
type ClusterResourceKind int

// The kinds of cluster resource.
const (
	NodeGroup ClusterResourceKind = iota
	AccessEntry
	PodIdentityAgent
	OtherAddOn
	FargateProfile
)

type resourceGroup struct {
	clusterKey string
	kind       ClusterResourceKind
}

// A ClusterResource is a resource that belongs to a cluster.
type ClusterResource struct {
	Resource awscdk.CfnResource
	Stack    *Stack
	// RoleARN is the role of a node group or an access entry.
	RoleARN string
}

// clusterScopedResource is a resource with a ClusterName property.
type clusterScopedResource interface {
	awscdk.CfnResource
	ClusterName() *string
}

// These interfaces identify resource types by method set, which needs no call into CDK and covers both EKS modules.
type (
	nodeGroupResource interface {
		clusterScopedResource
		NodeRole() *string
	}
	accessEntryResource interface {
		clusterScopedResource
		PrincipalArn() *string
	}
	addOnResource interface {
		clusterScopedResource
		AddonName() *string
	}
	fargateResource interface {
		clusterScopedResource
		PodExecutionRoleArn() *string
	}
)

// BuildInventory indexes the final tree of stage. It does not classify the resources in excluded, which their constructs track.
func (a *App) BuildInventory(stage awscdk.Stage, excluded map[constructs.IConstruct]bool) *Inventory {
	inventory := &Inventory{app: a, indexes: map[constructs.IConstruct]int{}, clusterResources: map[resourceGroup][]ClusterResource{}}
	for index, c := range *stage.Node().FindAll(constructs.ConstructOrder_PREORDER) {
		inventory.indexes[c] = index
		if !excluded[c] {
			inventory.classify(c)
		}
	}
	return inventory
}

func (i *Inventory) classify(c constructs.IConstruct) {
	switch c := c.(type) {
	case nodeGroupResource:
		i.add(NodeGroup, c, *c.ClusterName(), *c.NodeRole())
	case accessEntryResource:
		i.add(AccessEntry, c, *c.ClusterName(), *c.PrincipalArn())
	case addOnResource:
		if i.app.StackOf(c).FinalView().Key(*c.AddonName()) == permissions.PodIdentityAgent {
			i.add(PodIdentityAgent, c, *c.ClusterName(), "")
		} else {
			i.add(OtherAddOn, c, *c.ClusterName(), "")
		}
	case associationResource:
		i.associations = append(i.associations, c)
	case fargateResource:
		i.add(FargateProfile, c, *c.ClusterName(), "")
	case awseks.FargateProfile: // awseks uses a custom resource. The awseksv2 type also matches, but contains a fargateResource.
		resource := i.app.FindResource(*c.FargateProfileName())
		if _, isNative := resource.(fargateResource); resource != nil && !isNative {
			i.add(FargateProfile, resource, document.GetString(*resource.CfnProperties(), "Config", "clusterName"), "")
		}
	case interface {
		awscdk.CfnResource
		AutoScalingGroupName() *string
		MaxSize() *string
	}:
		i.AutoScalingGroups = append(i.AutoScalingGroups, c)
	case awsiam.CfnInstanceProfile:
		i.InstanceProfiles = append(i.InstanceProfiles, c)
	case awscdk.CustomResource:
		i.customResources = append(i.customResources, c)
	}
}

func (i *Inventory) add(kind ClusterResourceKind, resource awscdk.CfnResource, clusterName, roleARN string) {
	stack := i.app.StackOf(resource)
	stack.RecordReferences(clusterName, roleARN)
	group := resourceGroup{stack.FinalView().Key(clusterName), kind}
	i.clusterResources[group] = append(i.clusterResources[group], ClusterResource{Resource: resource, Stack: stack, RoleARN: roleARN})
}

// Has reports whether c is in the stage. The user may have removed it.
func (i *Inventory) Has(c constructs.IConstruct) bool {
	_, found := i.indexes[c]
	return found
}

// Remove removes c from the construct tree and from the inventory.
func (i *Inventory) Remove(c constructs.IConstruct) {
	RemoveConstruct(c)
	delete(i.indexes, c)
}

// IndexOf returns the index of c in a preorder traversal of the stage.
func (i *Inventory) IndexOf(c constructs.IConstruct) int { return i.indexes[c] }

// List returns the resources of kind that belong to cluster c, in tree order.
func (i *Inventory) List(c *Cluster, kind ClusterResourceKind) []ClusterResource {
	return slices.DeleteFunc(slices.Clone(i.clusterResources[resourceGroup{c.Key(), kind}]), func(m ClusterResource) bool {
		return !m.Stack.MayShareEnvironment(c.ConsumerStack)
	})
}

// ListWithRole returns the node groups or access entries of c whose role has roleKey; see [View.RoleKey].
func (i *Inventory) ListWithRole(c *Cluster, kind ClusterResourceKind, roleKey string) []ClusterResource {
	return slices.DeleteFunc(i.List(c, kind), func(m ClusterResource) bool { return m.Stack.FinalView().RoleKey(m.RoleARN) != roleKey })
}

// ListKubernetesProperties returns, as JSON, the properties of each manifest, patch and chart in the stage.
func (i *Inventory) ListKubernetesProperties() []string {
	var properties []string
	for _, c := range i.customResources {
		resource, ok := c.Node().DefaultChild().(awscdk.CfnResource)
		if !ok {
			continue
		}
		switch *resource.CfnResourceType() {
		case *awseksv2.KubernetesManifest_RESOURCE_TYPE(), *awseksv2.HelmChart_RESOURCE_TYPE(), "Custom::AWSCDK-EKS-KubernetesPatch":
			properties = append(properties, document.EncodeJSON(i.app.StackOf(resource).FinalView().GetProperty(resource)))
		}
	}
	return properties
}

// CanBeDependencyOf reports whether resources of stack can depend on m without a cycle.
func (m ClusterResource) CanBeDependencyOf(stack *Stack) bool {
	if m.Stack == stack {
		return true
	}
	if roleStack := stack.App.FindDefiningStack(m.RoleARN); roleStack != nil && roleStack.IsWithin(stack) && !m.Stack.IsWithin(stack) {
		return false
	}
	return stack.CanDependOn(m.Stack)
}

// FargateSelectors returns the final selectors of a Fargate profile.
func (m ClusterResource) FargateSelectors() any { return getSelectors(m.Stack.FinalView(), m.Resource) }

func getSelectors(view View, profile awscdk.CfnResource) any {
	if _, isNative := profile.(fargateResource); isNative {
		return view.GetProperty(profile, "selectors")
	}
	return view.GetProperty(profile, "Config", "selectors")
}

// ListFargateSelectors returns the selectors of the cluster construct's current Fargate profiles, by construct path.
func (c *Cluster) ListFargateSelectors() map[string]any {
	if c.Resource == nil {
		return nil
	}
	selectors := map[string]any{}
	for _, child := range *c.CDK.Node().Children() {
		profile, ok := child.(awseks.FargateProfile) // The awseksv2 type has the same methods.
		if !ok {
			continue
		}
		if reference := c.ConsumerStack.App.FindReference(*profile.FargateProfileName()); reference != nil && reference.Resource != nil {
			selectors[reference.Path()] = getSelectors(c.DefiningStack.EarlyView(), reference.Resource)
		}
	}
	return selectors
}
