package changeset

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/guard"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// A Rejection is a reason for which a stack's update guard fails the deployment.
type Rejection struct {
	guard.Problem
	// Source is the resource of the problem or, if it has none, the guard.
	Source model.Source
	// Stack is the display name of the top-level stack.
	Stack string
	// IsRename is set for a Helm release that gets another name or namespace.
	IsRename bool
}
