package authz

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// A ParameterDecision is IAM's verdict on an SSM parameter read in the user data of Class.
type ParameterDecision struct {
	permissions.ParameterRead
	iam.Verdict
	Node  *discovery.Node
	Class *model.NodeClass
}

func (a authorizer) decideParameterReads() []ParameterDecision {
	var decisions []ParameterDecision
	for _, node := range a.Nodes {
		for _, class := range node.Classes {
			reads := permissions.FindParameterReads(class.Field("userData"), a.ClusterEnvironment())
			if len(reads) == 0 {
				continue
			}
			caller := a.newRoleCaller(node.Role, node.Source)
			for _, read := range reads {
				decisions = append(decisions, ParameterDecision{ParameterRead: read, Verdict: caller.Decide(read.Request), Node: node, Class: class})
			}
		}
	}
	return decisions
}
