// Package authz evaluates the IAM requests of an installation: the API calls of the controller and its nodes, and the
// requests to assume its roles and to send to its queue. It stores every decision, so rules only read results.
package authz

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A Need is the certainty that a request will be sent.
type Need int

// The values of [Need], in increasing order of certainty.
const (
	Unused Need = iota
	Possible
	Required
)

func requiredIf(condition bool) Need {
	if condition {
		return Required
	}
	return Unused
}

func possibleIf(condition bool) Need {
	if condition {
		return Possible
	}
	return Unused
}

// A Decision is a request and the result of evaluating it.
type Decision struct {
	permissions.Request
	iam.Verdict
	Need Need
	// Version is the Karpenter version that sends the request. It is set only for controller requests.
	Version karpenter.Version
	// Class and Pool are the objects that cause the request. Each is nil if no such object is in the input.
	Class *model.NodeClass
	Pool  *model.NodePool

	// AssumedKeys lists the condition keys whose assumed values cause a denial. If it is not empty, the denial is uncertain.
	AssumedKeys []string
	// TypeDenial is set if the denial depends on which instance type the pool selects.
	TypeDenial *InstanceTypeDenial
	// ResourceMayGrant is set if a KMS key policy or SQS queue policy may grant the permission that the role lacks.
	ResourceMayGrant bool
}

// Decisions contains all authorization results for one installation.
type Decisions struct {
	// Controller contains every request that the controller may send, including allowed ones.
	Controller []Decision
	// NodeTasks contains the requests of the node roles, grouped by task.
	NodeTasks []TaskDecisions
	// ParameterReads contains the SSM parameter reads in the user data of node classes.
	ParameterReads []ParameterDecision
	PassRoleScope  PassRoleScope
	Trust          Trust
	// DeniedEventRules are the EventBridge rules that match interruption events but are denied by the queue policy.
	DeniedEventRules []*model.EventRule
}

// An authorizer evaluates the requests of one installation.
type authorizer struct {
	*discovery.Installation
	model *model.Model
}

// Decide evaluates every request of inst.
func Decide(m *model.Model, inst *discovery.Installation) *Decisions {
	a := authorizer{inst, m}
	return &Decisions{
		Controller:       a.decideControllerRequests(),
		NodeTasks:        a.decideNodeTasks(),
		ParameterReads:   a.decideParameterReads(),
		PassRoleScope:    a.decidePassRoleScope(),
		Trust:            a.decideTrust(),
		DeniedEventRules: a.findDeniedEventRules(),
	}
}

// UnknownID is the symbol for a resource id that AWS assigns at launch.
var UnknownID = symbolic.NewSegment("id", "")
