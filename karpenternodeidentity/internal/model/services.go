package model

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A Queue is an SQS queue.
type Queue struct {
	Source
	// Key is the id, alias or ARN of its KMS key, or "".
	Name, ARN, Key string
	Policies       []iam.Policy
}

// A EventRule is an EventBridge rule.
type EventRule struct {
	Source
	ARN     string
	Pattern any
	Targets []string
	// InactiveReason is the reason why the rule receives no events, or "" if it is active.
	InactiveReason string
}

// MayMatchEvent reports whether the rule's event pattern may match event.
func (r *EventRule) MayMatchEvent(event permissions.Event) bool {
	fieldMayMatch := func(field, value string) bool {
		filters := document.GetList(r.Pattern, field)
		return filters == nil || slices.ContainsFunc(filters, func(filter any) bool {
			if exactValue, ok := filter.(string); ok {
				return symbolic.MayEqual(exactValue, value)
			}
			return strings.HasPrefix(value, document.GetString(filter, "prefix")) // Filters other than prefix are assumed to match.
		})
	}
	return r.Pattern != nil && fieldMayMatch("source", event.Source) && fieldMayMatch("detail-type", event.DetailType)
}

// MatchingEvents returns the Karpenter interruption events that the rule may match.
func (r *EventRule) MatchingEvents() []permissions.Event {
	return Filter(permissions.Events, r.MayMatchEvent)
}

// A KMSKey is a KMS key.
type KMSKey struct {
	Source
	ARN string
	// Policy is nil for the default key policy, which delegates access control to IAM.
	Policy *Policy
}
