package authz_test

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model/modeltest"
)

const (
	queueARN = "arn:aws:sqs:eu-west-1:111122223333:interruptions"
	keyARN   = "arn:aws:kms:eu-west-1:111122223333:key/1234"
)

var allowAll = modeltest.FormatAllow("*", "*")

// formatDeny returns a statement that denies action if the condition key compares to value with operator.
func formatDeny(action, operator, key, value string) string {
	return fmt.Sprintf(`{"Effect": "Deny", "Action": %q, "Resource": "*", "Condition": {%q: {%q: %q}}}`, action, operator, key, value)
}

// formatPrincipalAllow returns a resource policy statement that allows action to one principal.
func formatPrincipalAllow(action, principalType, principal string) string {
	return fmt.Sprintf(`{"Effect": "Allow", "Action": %q, "Principal": {%q: %q}}`, action, principalType, principal)
}

// A fixture is an installation of Karpenter 1.14 on cluster "demo", with one node role that has no policies.
type fixture struct {
	builder *model.Builder
	inst    *discovery.Installation
	node    *discovery.Node
}

// newFixture returns a fixture whose controller role has statements.
func newFixture(statements ...string) *fixture {
	b, stack := model.NewBuilder(partition.Overrides{}), modeltest.NewStackSource("", "app")
	nodeRole := modeltest.AddRole(b, stack, "nodes")
	node := &discovery.Node{Source: stack, Role: nodeRole, ARN: nodeRole.ARN}
	return &fixture{builder: b, node: node, inst: &discovery.Installation{
		Source: stack, Role: modeltest.AddRole(b, stack, "controller", statements...), HostClusterName: "demo", Nodes: []*discovery.Node{node},
		Settings: discovery.Settings{ClusterName: "demo", Version: &karpenter.Version{Minor: 14}},
	}}
}

func (f *fixture) parsePolicy(statements ...string) *model.Policy {
	return modeltest.MustParsePolicy(f.inst.Source, statements...)
}

// addClass adds a class that uses the node role.
func (f *fixture) addClass(spec launch.NodeClassSpec) {
	class := modeltest.AddClass(f.builder, f.inst.Source, "default", spec)
	f.inst.Classes, f.node.Classes = append(f.inst.Classes, class), append(f.node.Classes, class)
}

func (f *fixture) decide() *authz.Decisions { return authz.Decide(f.builder.Finish(), f.inst) }

// findMaxNeed returns the highest need among the decisions for action.
func findMaxNeed(decisions []authz.Decision, action string) authz.Need {
	need := authz.Unused
	for _, d := range decisions {
		if d.Action == action {
			need = max(need, d.Need)
		}
	}
	return need
}

func filterDenials(decisions []authz.Decision) []authz.Decision {
	return model.Filter(decisions, func(d authz.Decision) bool { return d.Outcome == iam.Denied })
}
