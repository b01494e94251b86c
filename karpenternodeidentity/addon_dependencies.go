package karpenternodeidentity

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

// addComputeDependencies makes the chart depend on the cluster's node groups and Fargate profiles. It warns if all that
// can run the controller are deployed after the chart. The audit rule no-compute reports a cluster that has none.
func (k *KarpenterAddOn) addComputeDependencies(inventory *cdkutil.Inventory) {
	cluster := k.controller.cluster
	hasCompute := cluster.Resource == nil // The nodes of an imported cluster are defined outside the app.
	var laterCompute []string
	addDependency := func(resource cdkutil.ClusterResource, hostsController bool) {
		if resource.CanBeDependencyOf(k.stack) {
			k.chart.Node().AddDependency(resource.Resource)
			hasCompute = hasCompute || hostsController
		} else if hostsController {
			laterCompute = append(laterCompute, cdkutil.GetPath(resource.Resource))
		}
	}
	for _, group := range inventory.List(cluster, cdkutil.NodeGroup) {
		addDependency(group, true)
	}
	for _, profile := range inventory.List(cluster, cdkutil.FargateProfile) {
		addDependency(profile, k.isSelectedBy(profile))
	}
	if cluster.Resource == nil {
		return
	}
	for _, group := range inventory.AutoScalingGroups {
		stack := k.stack.App.StackOf(group)
		if strings.HasPrefix(cdkutil.GetPath(group), cdkutil.GetPath(cluster.CDK)+"/") {
			addDependency(cdkutil.ClusterResource{Resource: group, Stack: stack}, true)
		} else if stack == cluster.DefiningStack { // The Auto Scaling group may have been connected to the cluster.
			hasCompute = true
		}
	}
	// The nodes that run the controller need their aws-auth mapping until the last node class is deleted.
	if auth := cluster.FindAWSAuth(); auth != nil {
		k.chart.Node().AddDependency(auth)
	}
	if !hasCompute && len(laterCompute) > 0 {
		k.stack.FinalView().AddWarning(k, "compute-order", "The controller can run only on %s, which is deployed after the chart, so "+
			"Helm will time out. Create a node group in this stack or an earlier one, for example with AddNodegroupCapacity.",
			strings.Join(laterCompute, " or "))
	}
}

func (k *KarpenterAddOn) isSelectedBy(profile cdkutil.ClusterResource) bool {
	pods := karpenter.Pods{Namespace: k.controller.namespace, Release: k.release, Values: k.values}
	return pods.SelectedBy(profile.FargateSelectors())
}

// addClassDependencies makes class depend on its identity, the chart and the controller's IAM resources. Karpenter
// caches a failed validation for up to 30 minutes, and the class's finalizer needs a running controller.
func (s *stageState) addClassDependencies(class *NodeClass, inventory *cdkutil.Inventory) {
	if class.object.resource == nil {
		return
	}
	class.identity.prerequisites.addAsDependencies(class, inventory)
	if addOn := s.addChartDependency(class.object, inventory); addOn != nil {
		addOn.addPassRoleDependency(class, inventory)
	}
}

// addChartDependency makes o depend on the add-on for its cluster, and returns that add-on, or nil if there is none.
func (s *stageState) addChartDependency(o *kubernetesObject, inventory *cdkutil.Inventory) *KarpenterAddOn {
	if o.resource == nil {
		return nil
	}
	addOn := s.findAddOn(o)
	if addOn != nil {
		o.construct.Node().AddDependency(addOn.chart)
		addOn.controller.prerequisites.addAsDependencies(o.construct, inventory)
	}
	return addOn
}

func (s *stageState) findAddOn(o *kubernetesObject) *KarpenterAddOn {
	for _, addOn := range s.addOns {
		if o.target == addOn.target {
			return addOn
		}
	}
	for _, addOn := range s.addOns {
		if addOn.controller.cluster.Equal(o.cluster) && o.stack.CanDependOn(addOn.stack) {
			return addOn
		}
	}
	return nil
}

// addPassRoleDependency makes the chart depend on the PassRole policy of class's identity. A controller that restarts
// with a new role validates the class immediately, and caches a failure for up to 30 minutes. The dependency is
// skipped if the identity may depend on a user-defined resource, which could create a cycle.
func (k *KarpenterAddOn) addPassRoleDependency(class *NodeClass, inventory *cdkutil.Inventory) {
	identity := class.identity
	if class.target != k.target || identity.stack != k.stack || !identity.hasOnlyDefaultPolicies || identity.passRolePolicy == nil {
		return
	}
	if inventory.Has(identity.passRolePolicy) && !cdkutil.HasDependencies(identity.role.CDK) {
		k.chart.Node().AddDependency(identity.passRolePolicy)
	}
}
