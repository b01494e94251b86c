package test

import (
	"slices"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// An ownershipApp is a stack in which the add-on, or a KarpenterGitOps if addOn is false, owns one class and pools.
type ownershipApp struct {
	addOn   bool
	removal awscdk.RemovalPolicy
	id      string
	pools   []string
}

func (h ownershipApp) synthesize(t *testing.T) *fixture {
	f := newFixture(t)
	cluster := importKubectlCluster(f, true)
	controller := f.newControllerIdentity(controllerProps{Cluster: cluster})
	nodes := f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, ControllerRole: controller.Role()})
	var owner interface {
		AddNodeClass(string, *k.NodeClassProps) *k.NodeClass
		AddNodePool(string, *k.NodePoolProps) *k.NodePool
	}
	if h.addOn {
		owner = k.NewKarpenterAddOn(f.stack, h.id, &k.KarpenterAddOnProps{
			Controller: controller, LogicalIDs: k.LogicalIDsStable, RemovalPolicy: h.removal,
		})
	} else {
		owner = k.NewKarpenterGitOps(f.stack, h.id, &k.KarpenterGitOpsProps{Controller: controller})
	}
	class := owner.AddNodeClass("default", &k.NodeClassProps{Identity: nodes, Spec: newTagSelectorClassSpec()})
	for _, name := range h.pools {
		owner.AddNodePool(name, &k.NodePoolProps{NodeClass: class})
	}
	return f
}

func TestEditingGitOpsChangesNoResource(t *testing.T) {
	var first object
	for _, h := range []ownershipApp{{id: "GitOps"}, {id: "GitOps", pools: stringSlice("a", "b")}, {id: "Renamed", pools: stringSlice("b")}} {
		template := *h.synthesize(t).synthTemplate().ToJSON()
		delete(template["Resources"].(object), guardPrefix) // It lists the names of the objects.
		if first == nil {
			first = template
		}
		assertEqualJSON(t, template["Resources"], first["Resources"])
		assertEqualJSON(t, template["Outputs"], first["Outputs"])
	}
}

func TestDiffRequiresRetainToSwitchToGitOps(t *testing.T) {
	input := func(h ownershipApp) audit.Input {
		return audit.Input{Paths: stringSlice(*h.synthesize(t).app.Synth(nil).Directory())}
	}
	gitOps := input(ownershipApp{id: "Karpenter", pools: stringSlice("a")})
	for removal, expectsError := range map[awscdk.RemovalPolicy]bool{"": true, awscdk.RemovalPolicy_RETAIN: false} {
		deployed := input(ownershipApp{addOn: true, removal: removal, id: "Karpenter", pools: stringSlice("a")})
		findings := must(audit.Diff(deployed, gitOps)).Findings
		if slices.ContainsFunc(findings, func(f audit.Finding) bool { return f.Severity == audit.SeverityError }) != expectsError {
			t.Errorf("with the removal policy %q, diff finds %+v", removal, findings)
		}
	}
}
