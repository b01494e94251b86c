package authz

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// An InstanceTypeDenial describes which of a pool's instance types are denied.
type InstanceTypeDenial struct {
	// DeniedTypes lists the denied types that the pool or a policy names explicitly. Other types may also be denied.
	DeniedTypes []string
	// AllDenied is set if every type that the pool can select is denied.
	AllDenied bool
	// SuggestedRequirements contains requirements that restrict the pool to allowed types, if any were found.
	SuggestedRequirements launch.Requirements
}

// A controllerAuthorizer evaluates controller requests, whose condition keys are only partly known before a launch.
type controllerAuthorizer struct {
	authorizer
	caller Caller
	// typeConditions are the caller's conditions on the instance type, and typePatterns are their literal values.
	typeConditions []iam.Condition
	typePatterns   []string
	// vpcConditions are the caller's conditions on the VPC.
	vpcConditions []iam.Condition
	// The first two caches are keyed by pool requirements, and the third by condition key.
	typeGroupCache    map[string][][]launch.InstanceType
	requirementCache  map[string]launch.Requirements
	conditionKeyCache map[string]bool
}

func (a authorizer) newControllerAuthorizer() *controllerAuthorizer {
	controller := &controllerAuthorizer{
		authorizer: a, caller: NewControllerCaller(a.model, a.Installation),
		typeGroupCache:    map[string][][]launch.InstanceType{},
		requirementCache:  map[string]launch.Requirements{},
		conditionKeyCache: map[string]bool{},
	}
	controller.caller.expandName = newNameExpander(a.Roles()...)

	controller.typeConditions = controller.caller.findConditions(permissions.InstanceTypeKey)
	controller.vpcConditions = controller.caller.findConditions(permissions.VPCKey)
	for _, c := range controller.typeConditions {
		controller.typePatterns = append(controller.typePatterns, model.Filter(c.Values, func(value string) bool { return !symbolic.ContainsSymbol(value) })...)
	}
	return controller
}

// hasConditionOn reports whether any of the caller's policies has a condition on key.
func (c *controllerAuthorizer) hasConditionOn(key string) bool {
	hasCondition, cached := c.conditionKeyCache[key]
	if !cached {
		hasCondition = len(c.caller.findConditions(key)) > 0
		c.conditionKeyCache[key] = hasCondition
	}
	return hasCondition
}

// decideRequest evaluates request for a pool with requirements. It returns several decisions if the result depends on
// the instance type, or if the request has both a definite and a possible denial.
func (c *controllerAuthorizer) decideRequest(request Decision, requirements launch.Requirements) []Decision {
	request.Request.Request = c.caller.addCallerContext(request.Request.Request)
	const ownerKey = "aws:ResourceAccount"
	if c.hasConditionOn(ownerKey) {
		if arn, _ := iam.ParseARN(request.Resource); arn.Account != "" {
			request.Context = request.Context.With(ownerKey, arn.Account)
		}
	}
	_, typeKnown := request.Context.Values[permissions.InstanceTypeKey]
	if len(c.typeConditions) > 0 && !typeKnown && permissions.HasKey(request.Request.Request, permissions.InstanceTypeKey) {
		if groups := c.groupInstanceTypes(requirements); len(groups) > 0 {
			return c.decideByInstanceType(request, requirements, groups)
		}
	}
	return c.decideWithAssumedKeys(request)
}

// decideWithAssumedKeys evaluates a request in which some condition keys have assumed values. An assumed value can
// produce a possible denial, but never proves that the request is allowed.
func (c *controllerAuthorizer) decideWithAssumedKeys(request Decision) []Decision {
	withAssumptions := c.decideWithResourcePolicy(c.caller, request)
	assumedKeys := model.Filter(request.UncertainKeys, c.hasConditionOn)
	if len(assumedKeys) == 0 {
		return []Decision{withAssumptions}
	}
	request.Context = request.Context.WithUnknownKeys(assumedKeys...)
	withoutAssumptions := c.decideWithResourcePolicy(c.caller, request)
	if withAssumptions.Outcome != iam.Denied {
		return []Decision{withoutAssumptions}
	}
	if withoutAssumptions.Outcome != iam.Denied {
		withAssumptions.Need, withAssumptions.AssumedKeys = min(withAssumptions.Need, Possible), assumedKeys
		return []Decision{withAssumptions}
	}
	additional := withAssumptions
	additional.Need, additional.AssumedKeys = min(withAssumptions.Need, Possible), assumedKeys
	additional.Reasons = model.Filter(withAssumptions.Reasons, func(r iam.Reason) bool {
		return r.IsExplicitDeny() && !slices.ContainsFunc(withoutAssumptions.Reasons, func(other iam.Reason) bool { return other.Statement == r.Statement })
	})
	withAssumptions.Reasons = withoutAssumptions.Reasons
	if len(additional.Reasons) == 0 {
		return []Decision{withAssumptions}
	}
	return []Decision{withAssumptions, additional}
}

// groupInstanceTypes returns sample instance types for requirements, grouped by identical results for all typeConditions.
func (c *controllerAuthorizer) groupInstanceTypes(requirements launch.Requirements) [][]launch.InstanceType {
	if requirements == nil {
		return nil
	}
	key := fmt.Sprint(requirements)
	if groups, cached := c.typeGroupCache[key]; cached {
		return groups
	}
	var groups [][]launch.InstanceType
	indexBySignature := map[string]int{}
	for _, sample := range requirements.SampleInstanceTypes(c.typePatterns) {
		var signature strings.Builder
		context := iam.Context{}.With(permissions.InstanceTypeKey, sample.Name)
		for _, condition := range c.typeConditions {
			signature.WriteString(condition.Evaluate(context).String())
		}
		groupIndex, seen := indexBySignature[signature.String()]
		if !seen {
			groupIndex, indexBySignature[signature.String()] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[groupIndex] = append(groups[groupIndex], sample)
	}
	c.typeGroupCache[key] = groups
	return groups
}

// decideByInstanceType evaluates request once for each group of instance types.
func (c *controllerAuthorizer) decideByInstanceType(
	request Decision, requirements launch.Requirements, groups [][]launch.InstanceType,
) []Decision {
	var decisions []Decision
	var allowed, denied []launch.InstanceType
	denial := &InstanceTypeDenial{}
	for _, group := range groups {
		typedRequest := request
		typedRequest.Context = request.Context.With(permissions.InstanceTypeKey, group[0].Name)
		isDenied := false
		for _, decision := range c.decideWithAssumedKeys(typedRequest) {
			typeDecision, otherDecision := decision, decision
			typeDecision.TypeDenial, typeDecision.Reasons = denial, model.Filter(decision.Reasons, dependsOnInstanceType)
			otherDecision.Reasons = slices.DeleteFunc(slices.Clone(decision.Reasons), dependsOnInstanceType)
			switch {
			case decision.Outcome != iam.Denied || len(typeDecision.Reasons) == 0:
				decisions = append(decisions, decision)
			case len(otherDecision.Reasons) == 0:
				decisions, isDenied = append(decisions, typeDecision), true
			default:
				decisions, isDenied = append(decisions, typeDecision, otherDecision), true
			}
		}
		if isDenied {
			denied = append(denied, group...)
		} else {
			allowed = append(allowed, group...)
		}
	}
	denial.AllDenied = len(allowed) == 0
	for _, t := range denied {
		if t.IsExplicit {
			denial.DeniedTypes = append(denial.DeniedTypes, t.Name)
		}
	}
	if len(denied) > 0 && !denial.AllDenied {
		denial.SuggestedRequirements = c.suggestRequirements(requirements, allowed, denied)
	}
	for i := range decisions {
		if decisions[i].TypeDenial != nil && !denial.AllDenied {
			decisions[i].Need = min(decisions[i].Need, Possible)
		}
	}
	return decisions
}

func (c *controllerAuthorizer) suggestRequirements(
	requirements launch.Requirements, allowed, denied []launch.InstanceType,
) launch.Requirements {
	key := fmt.Sprint(requirements, len(allowed), denied[0])
	if _, cached := c.requirementCache[key]; !cached {
		c.requirementCache[key] = launch.SuggestRequirements(allowed, denied, c.typePatterns)
	}
	return c.requirementCache[key]
}

func dependsOnInstanceType(r iam.Reason) bool {
	if r.IsExplicitDeny() {
		return len(r.Statement.FindConditions(permissions.InstanceTypeKey)) > 0
	}
	return r.Condition != nil && strings.EqualFold(r.Condition.Key, permissions.InstanceTypeKey)
}

// downgradeAvoidableDenials lowers a denial's need to [Possible] if the launch has an alternative request that is not
// denied.
func downgradeAvoidableDenials(decisions []Decision) {
	type choiceKey struct {
		call             permissions.CallID
		action, resource string
	}
	hasAlternative := map[choiceKey]bool{}
	for _, d := range decisions {
		if d.IsAlternative && d.Outcome != iam.Denied {
			hasAlternative[choiceKey{d.Call, d.Action, d.Resource}] = true
		}
	}
	for i, d := range decisions {
		if d.IsAlternative && d.Outcome == iam.Denied && hasAlternative[choiceKey{d.Call, d.Action, d.Resource}] {
			decisions[i].Need = min(d.Need, Possible)
		}
	}
}

// findSelectedVPCs maps logical id to VPC id for the resources in the stage of class that terms definitely select.
func (c *controllerAuthorizer) findSelectedVPCs(resources []*model.NetworkResource, class *model.NodeClass, terms any) map[string]string {
	if len(c.vpcConditions) == 0 {
		return nil
	}
	vpcs := map[string]string{}
	for _, n := range model.FindNearest(resources, class.Source, model.SameStack, func(n *model.NetworkResource) bool {
		sameStage := class.Stack == nil || n.Stack.Root.Stage == class.Stack.Root.Stage
		return sameStage && n.MayShareEnvironment(c.Source) && n.IsSelectedBy(terms)
	}) {
		// A VPC defined in the input may already be deployed and be referenced by its literal id in a policy, so a symbolic id
		// is not comparable with a literal one.
		isComparable := !slices.ContainsFunc(c.vpcConditions, func(condition iam.Condition) bool {
			return slices.ContainsFunc(condition.Values, func(arn string) bool {
				return symbolic.ContainsSymbol(iam.BaseName(arn)) != symbolic.ContainsSymbol(n.VPC)
			})
		})
		if n.VPC != "" && isComparable {
			vpcs[n.LogicalID] = n.VPC
		}
	}
	return vpcs
}
