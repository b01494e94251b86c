package authz

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// findResourcePolicies returns the KMS key policy or SQS queue policy that applies to r.Resource, or nil for other
// services. defined reports whether the input defines the resource.
func (c Caller) findResourcePolicies(m *model.Model, r iam.Request, from model.Source) (policies *iam.ResourcePolicies, defined bool) {
	service, _, _ := strings.Cut(strings.ToLower(r.Action), ":")
	if service != "kms" && service != "sqs" {
		return nil, false
	}
	arn, isARN := iam.ParseARN(r.Resource)
	policies = &iam.ResourcePolicies{
		Role: c.role.ARN, Partition: c.env.Partition, Account: c.env.Account,
		IsKMSKey: service == "kms", IsCrossAccount: isARN && !symbolic.MayEqual(arn.Account, c.env.Account),
	}
	if policies.Role == "" { // The role's IAM path is unknown.
		policies.Role = iam.ARN{Partition: policies.Partition, Service: "iam", Account: policies.Account, Resource: "role/"}.String() +
			symbolic.NewOpaque("path", c.role.Name) + c.role.Name
	}
	if key := m.FindKey(r.Resource, from); key != nil {
		if key.Policy != nil {
			policies.Policies = []iam.Policy{key.Policy.Policy}
		}
		// The default key policy delegates to IAM in the key's account, as a queue does.
		policies.IsKMSKey = key.Policy != nil
		return policies, true
	}
	if queue := m.FindQueueByARN(r.Resource, from); queue != nil {
		policies.Policies = queue.Policies
		return policies, true
	}
	return policies, false
}

// DecideWithResourcePolicy is like [Caller.Decide], but also applies the key policy or queue policy of r.Resource if m defines the resource.
func (c Caller) DecideWithResourcePolicy(m *model.Model, r iam.Request) iam.Verdict {
	if policies, defined := c.findResourcePolicies(m, r, c.role.Source); defined {
		c.Permissions.Resource = policies
	}
	return c.Decide(r)
}

// decideWithResourcePolicy sets the verdict of decision from the caller's policies and the key policy or queue policy.
func (a authorizer) decideWithResourcePolicy(caller Caller, decision Decision) Decision {
	callerVerdict := iam.Evaluate(caller.Permissions, decision.Request.Request)
	decision.Verdict = callerVerdict
	resourcePolicies, defined := caller.findResourcePolicies(a.model, decision.Request.Request, a.Source)
	if resourcePolicies == nil {
		return decision
	}
	// A same-account key that is missing from the input is assumed to delegate to IAM, although its policy may grant more.
	mayGrant := resourcePolicies.IsKMSKey
	if !defined {
		resourcePolicies.Policies = []iam.Policy{{Name: decision.Resource, Unreadable: true}}
	}
	if defined || resourcePolicies.IsCrossAccount {
		caller.Permissions.Resource = resourcePolicies
		decision.Verdict = iam.Evaluate(caller.Permissions, decision.Request.Request)
		mayGrant = decision.Outcome == iam.Unknown
	}
	if mayGrant && isImplicitIdentityDeny(callerVerdict) {
		decision.Verdict, decision.Need, decision.ResourceMayGrant = callerVerdict, min(decision.Need, Possible), true
	}
	return decision
}

// isImplicitIdentityDeny reports whether the only reason for the denial v is a missing Allow in the identity policies.
func isImplicitIdentityDeny(v iam.Verdict) bool {
	return v.Outcome == iam.Denied && len(v.Reasons) == 1 && v.Reasons[0].Layer == iam.Identity && !v.Reasons[0].IsExplicitDeny()
}

func (a authorizer) findDeniedEventRules() []*model.EventRule {
	if a.Queue == nil {
		return nil
	}
	return model.Filter(a.EventRules, func(r *model.EventRule) bool {
		send := iam.Request{
			Action: "sqs:SendMessage", Resource: a.Queue.ARN,
			Context: iam.Context{Values: map[string][]string{
				"aws:SourceArn": {r.ARN}, "aws:SourceAccount": {r.Env.Account}, "aws:SecureTransport": {"true"},
			}},
		}
		return len(r.MatchingEvents()) > 0 && evaluateResourcePolicies(a.Queue.Policies, "Service:events.amazonaws.com", send) == iam.Denied
	})
}

// evaluateResourcePolicies evaluates r for principal against the resource-based policies only.
func evaluateResourcePolicies(policies []iam.Policy, principal string, r iam.Request) iam.Outcome {
	r.Principal = principal
	return iam.Evaluate(iam.Permissions{Policies: policies}, r).Outcome
}
