package karpenternodeidentity

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/guard"
)

// A guardPlan collects what the guards of a stage protect.
type guardPlan struct {
	// These are by top-level stack.
	resources  map[*cdkutil.Stack][]guard.Resource
	dependents map[*cdkutil.Stack][]constructs.IConstruct
	// declarations has an item for each use of a cluster.
	declarations []declaration
}

// finalizeGuards gives each guard its properties, and puts it before the resources that it protects.
func (s *stageState) finalizeGuards(inventory *cdkutil.Inventory) {
	plan := &guardPlan{resources: map[*cdkutil.Stack][]guard.Resource{}, dependents: map[*cdkutil.Stack][]constructs.IConstruct{}}
	sharedControllers := s.trackControllerRoles()
	for _, k := range s.controllers {
		plan.addController(k, sharedControllers[k])
	}
	for _, k := range s.nodeIdentities {
		plan.addNodeIdentity(k)
	}
	for _, profile := range inventory.InstanceProfiles {
		if stack := s.app.cdk.StackOf(profile); s.guards[stack.TopLevel()] != nil {
			plan.addProfile(stack, profile)
		}
	}
	for _, k := range s.addOns {
		plan.addRelease(k)
	}
	for _, k := range s.gitOps {
		plan.declare(k.target.stack, k.target.cluster, guard.Release, chartName)
	}
	for _, class := range s.classes {
		plan.addObject(class.object, class.identity)
	}
	for _, pool := range s.pools {
		plan.addObject(pool.object, pool.class.identity)
	}
	for _, overlay := range s.overlays {
		plan.addObject(overlay.object, nil)
	}

	declared := plan.listDeclared()
	for stack, g := range s.guards {
		if g == nil || !inventory.Has(g.resource) {
			continue
		}
		resources := plan.sortResources(stack)
		g.setProperties(g.resource, guard.Properties{Resources: resources, Declared: declared[stack]})
		g.grantReadAccess(resources)
		for _, dependent := range plan.dependents[stack] {
			dependent.Node().AddDependency(g.resource)
		}
	}
}

// trackControllerRoles returns the controllers whose role gets iam:PassRole from another stack. A weak reference leaves
// that stack's template unchanged when the role is replaced, and the CDK CLI would skip it, so the grant describes the role.
func (s *stageState) trackControllerRoles() map[*KarpenterControllerIdentity]bool {
	shared := map[*KarpenterControllerIdentity]bool{}
	for _, k := range s.nodeIdentities {
		if k.passRolePolicy == nil {
			continue
		}
		if owner := s.app.cdk.FindDefiningStack(k.controllerRole.Name); owner != nil && owner.TopLevel() != k.stack.TopLevel() {
			core.AddResourceMetadata(cdkutil.FindFirstResource(k.passRolePolicy), "karpenter-identity:controllerRole", k.stack.DescribeRole(k.controllerRole.Name))
		}
		if controller := s.findController(k.stack.FinalView(), k); controller != nil && controller.stack.TopLevel() != k.stack.TopLevel() {
			shared[controller] = true
		}
	}
	return shared
}

func (p *guardPlan) add(stack *cdkutil.Stack, resource guard.Resource) {
	p.resources[stack.TopLevel()] = append(p.resources[stack.TopLevel()], resource)
}

// readPolicy reads the resource itself, since the user's aspects may have changed what the props asked for.
func readPolicy(resource awscdk.CfnResource, adopts bool) guard.Policy {
	switch policy := resource.CfnOptions().DeletionPolicy(); {
	case policy == awscdk.CfnDeletionPolicy_RETAIN && adopts:
		return guard.Adopt
	case policy == awscdk.CfnDeletionPolicy_RETAIN, policy == awscdk.CfnDeletionPolicy_RETAIN_EXCEPT_ON_CREATE:
		return guard.Retain
	}
	return ""
}

func (p *guardPlan) addDependent(stack *cdkutil.Stack, c constructs.IConstruct) {
	p.dependents[stack.TopLevel()] = append(p.dependents[stack.TopLevel()], c)
}

func (p *guardPlan) addController(k *KarpenterControllerIdentity, isShared bool) {
	p.addDependent(k.stack, k)
	p.useCluster(k.stack, k.cluster)
	if isShared {
		p.add(k.stack, guard.Resource{Kind: guard.ControllerRole, Name: k.stack.DescribeRole(k.role.Name), Cluster: encodeCluster(k.stack, k.cluster)})
	}
	if provider := k.cluster.FindOIDCProvider(); provider != nil && k.cluster.DefiningStack != nil {
		p.add(k.cluster.DefiningStack, guard.Resource{
			Kind: guard.OIDCProvider, LogicalID: k.cluster.DefiningStack.LogicalPath(provider), Policy: readPolicy(provider, false),
			Required: k.credentials == CredentialsIRSA,
		})
	}
}

func (p *guardPlan) addNodeIdentity(k *KarpenterNodeIdentity) {
	p.addDependent(k.stack, k)
	if k.cluster == nil {
		return
	}
	p.useCluster(k.stack, k.cluster)
	if !k.access.isManaged() {
		return
	}
	access := guard.Resource{
		Kind: guard.AccessEntry, Name: cmp.Or(strings.ToLower(k.stack.FinalView().ResolveLiteral(k.role.Name)), k.stack.DescribeRole(k.role.Name)),
		Cluster: encodeCluster(k.stack, k.cluster), Profile: k.stack.EncodeForGuard(k.profileName, true), AutoMode: k.isAutoMode,
	}
	if k.access == ClusterAccessAWSAuth {
		access.Kind = guard.AWSAuthMapping
		p.add(k.stack, access)
		return
	}
	p.declarations = append(p.declarations, declaration{k.cluster, k.stack, formatItem(access.Kind, access.Name), k.isRoleCreated})
	if entry := k.sharedEntry; entry != nil && entry.Stack.TopLevel() == k.stack.TopLevel() {
		access.LogicalID, access.Policy = entry.Stack.LogicalPath(entry.Resource), readPolicy(entry.Resource, false)
		access.Replacing, access.Principal = k.entryType(), k.stack.EncodeForGuard(k.role.ARN, true)
		if !strings.HasPrefix(access.Principal, "?") { // The role is not of this stack, so it may have an entry already.
			access.ClusterName = k.stack.EncodeForGuard(k.cluster.Name, true)
		}
		p.add(k.stack, access)
	}
}

// addProfile lists the user's profiles too, so that the guard can tell one that is deleted from one that we no longer use.
func (p *guardPlan) addProfile(stack *cdkutil.Stack, profile awsiam.CfnInstanceProfile) {
	resource := guard.Resource{
		Kind: guard.InstanceProfile, LogicalID: stack.LogicalPath(profile), Policy: readPolicy(profile, false),
		Replacing: stack.DescribePathAndName(profile.Path(), profile.InstanceProfileName()),
	}
	resource.Profile = "<" + resource.LogicalID + ">"
	for _, roleName := range document.GetStrings(stack.EarlyView().GetProperty(profile, "roles")) {
		resource.Replacing += " " + stack.DescribeRole(roleName)
		if role := stack.App.FindResource(roleName); role != nil && stack.App.FindDefiningStack(roleName).TopLevel() == stack.TopLevel() && readPolicy(role, false) == "" {
			resource.Policy = ""
		}
	}
	p.add(stack, resource)
}

func (p *guardPlan) addRelease(k *KarpenterAddOn) {
	p.addDependent(k.stack, k)
	p.declare(k.stack, k.controller.cluster, guard.Release, chartName)
	release := guard.Resource{
		Kind: guard.Release, Name: chartName, Cluster: encodeCluster(k.stack, k.controller.cluster),
		Replacing: k.controller.namespace + "/" + k.release,
		LogicalID: k.stack.LogicalPath(k.chartResource), Policy: readPolicy(k.chartResource, k.target.lifecycle.adoptExisting),
	}
	p.add(k.stack, release)
	if k.releaseCheck != nil {
		k.finalizeReleaseCheck(release)
	}
}

// addObject lists a class, a pool, or an overlay, whose identity is nil.
func (p *guardPlan) addObject(o *kubernetesObject, identity *KarpenterNodeIdentity) {
	p.declare(o.stack, o.cluster, guard.Kind(o.kind), o.name)
	if o.resource == nil {
		return
	}
	if o.target.controller == nil { // The others are below an add-on or an identity.
		p.addDependent(o.stack, o.construct)
	}
	resource := guard.Resource{
		Kind: guard.Kind(o.kind), Name: o.name, Cluster: encodeCluster(o.stack, o.cluster),
		LogicalID: o.stack.LogicalPath(o.resource), Policy: readPolicy(o.resource, o.lifecycle.adoptExisting),
	}
	if identity != nil {
		resource.Profile, resource.AutoMode = o.stack.EncodeForGuard(identity.profileName, true), identity.isAutoMode
	}
	p.add(o.stack, resource)
}

// sortResources returns a stack's resources in an order that the order of the user's statements does not affect.
func (p *guardPlan) sortResources(stack *cdkutil.Stack) []guard.Resource {
	byText := map[string]guard.Resource{}
	autoModeProfiles := map[string]bool{}
	for _, resource := range p.resources[stack] {
		autoModeProfiles[resource.Profile] = autoModeProfiles[resource.Profile] || resource.AutoMode
	}
	for _, resource := range p.resources[stack] {
		resource.AutoMode = autoModeProfiles[resource.Profile]
		byText[stack.DescribeValue(document.EncodeJSON(resource))] = resource
	}
	resources := []guard.Resource{}
	for _, text := range slices.Sorted(maps.Keys(byText)) {
		resources = append(resources, byText[text])
	}
	return resources
}

// encodeCluster never refers to another stack, which stack may not depend on otherwise.
func encodeCluster(stack *cdkutil.Stack, cluster *cdkutil.Cluster) string {
	if name := stack.FinalView().ResolveLiteral(cluster.Ref); name != "" {
		return name
	}
	return stack.EncodeForGuard(cluster.Ref, false)
}
