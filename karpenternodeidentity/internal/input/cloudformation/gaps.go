package cloudformation

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// readGaps adds the nested stacks and macros whose resources are not in the input.
func (r *Reader) readGaps() {
	for _, stack := range r.Deployment.Stacks {
		for _, resource := range stack.Resources() {
			switch {
			case resource.IsMacro():
				r.addMacro(resource)
			case resource.IsMissingStack():
				parameterTokens := tokenize(document.EncodeJSON(resource.Property("Parameters")))
				r.b.OpaqueSections = append(r.b.OpaqueSections, &model.OpaqueSection{Source: r.FindSource(resource), Kinds: model.AllResources, ParameterTokens: parameterTokens})
				r.recordResourceError(resource)
			}
		}
	}
	r.markUnknownPolicies()
}

// tokenize splits s at JSON and ARN delimiters, and returns the set of tokens.
func tokenize(s string) map[string]bool {
	tokens := map[string]bool{}
	for token := range strings.FieldsFuncSeq(s, func(c rune) bool { return strings.ContainsRune(`"/:, `, c) }) {
		tokens[token] = true
	}
	return tokens
}

// addMacro adds a gap for macro, unless it only creates irrelevant resource types, such as SNS topics.
func (r *Reader) addMacro(macro *cfn.Resource) {
	if contents := classifyMacro(macro.LogicalID, macro.Definition()); contents != 0 {
		r.b.OpaqueSections = append(r.b.OpaqueSections, &model.OpaqueSection{Source: r.FindSource(macro), Kinds: contents})
	}
}

func classifyMacro(name string, definition any) model.ResourceKinds {
	arguments := document.GetList(definition)
	if !strings.HasPrefix(name, "Fn::ForEach::") || len(arguments) != 3 {
		return model.AllResources
	}
	var contents model.ResourceKinds
	for id, resource := range document.GetObject(arguments[2]) {
		if strings.HasPrefix(id, "Fn::") {
			contents |= classifyMacro(id, resource)
		} else {
			contents |= classifyResourceType(document.GetString(resource, "Type"))
		}
	}
	return contents
}

func classifyResourceType(resourceType string) model.ResourceKinds {
	switch {
	case slices.Contains([]string{"AWS::IAM::Policy", "AWS::IAM::RolePolicy", "AWS::IAM::ManagedPolicy"}, resourceType):
		return model.PolicyResources
	case strings.HasPrefix(resourceType, "AWS::EKS::"), strings.HasPrefix(resourceType, "Custom::AWSCDK-EKS-"):
		return model.ClusterResources
	case !strings.HasPrefix(resourceType, "AWS::"), strings.HasPrefix(resourceType, "AWS::CloudFormation::"):
		return model.AllResources
	}
	return 0
}

// markUnknownPolicies records on each role the gaps that may attach policies to it.
func (r *Reader) markUnknownPolicies() {
	gapsByStack := map[*model.Stack][]*model.OpaqueSection{}
	for _, gap := range r.b.OpaqueSections {
		for name := range gap.ParameterTokens {
			if role := r.b.FindRole(name, "", gap.Source); role != nil && gap.Kinds&model.PolicyResources != 0 {
				role.UnknownPolicySources = append(role.UnknownPolicySources, "whatever "+gap.LogicalID+" attaches")
			}
		}
		if gap.ParameterTokens == nil {
			gapsByStack[gap.Stack] = append(gapsByStack[gap.Stack], gap)
		}
	}
	for _, role := range r.b.Roles {
		for _, gap := range gapsByStack[role.Stack] {
			if role.Origin == model.Planned && gap.MayReference(model.PolicyResources, role.Name) {
				role.UnknownPolicySources = append(role.UnknownPolicySources, "whatever "+gap.LogicalID+" attaches")
			}
		}
	}
}

// readDanglingReferences adds the references to undefined names that were found during resolution.
func (r *Reader) readDanglingReferences() {
	for _, d := range r.Deployment.DanglingReferences() {
		source := r.stackSource(d.Stack)
		if d.LogicalID != "" {
			source = source.Child("Resources", d.LogicalID)
			source.LogicalID = d.LogicalID
		}
		r.b.UndefinedReferences = append(r.b.UndefinedReferences, &model.UndefinedReference{Source: source, Name: d.Name})
	}
}
