package cdkutil

import (
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// The update guard must run before the resources that it lists, so its properties cannot reference them. The functions
// in this file identify resources without a Ref. They require the final tree. Deployed guards compare their results,
// so the results must not change.

// LogicalPath returns the logical id of element, prefixed with the logical ids of its enclosing nested stacks.
func (s *Stack) LogicalPath(element awscdk.CfnElement) string {
	logicalID := document.GetString(core.Resolve(s.CDK, element.LogicalId()))
	if s.Parent == nil {
		return logicalID
	}
	return s.Parent.LogicalPath(s.CDK.NestedStackResource()) + "/" + logicalID
}

// DescribeValue returns text with each token replaced by a description, which is the same in every stack and every synthesis.
func (s *Stack) DescribeValue(text string) string {
	return ReplaceTokens(s.expandLazyTokens(text), func(token string) string {
		if reference := s.App.FindReference(token); reference != nil && reference.Resource != nil {
			return reference.Stack.TopLevel().Name() + ":" + reference.Stack.LogicalPath(reference.Resource)
		}
		if description := s.describeToken(token); description != "<null>" { // A generated name resolves to null.
			return strings.ReplaceAll(description, " ", "")
		}
		return ""
	})
}

// DescribeRole is [Stack.DescribeValue] for a role's name or ARN. The result changes when CloudFormation replaces the role.
func (s *Stack) DescribeRole(nameOrARN string) string {
	name := iam.BaseName(s.expandLazyTokens(nameOrARN))
	role, isDefined := s.App.FindResource(name).(awsiam.CfnRole)
	if !isDefined {
		return foldRoleName(s.DescribeValue(name))
	}
	return s.DescribeValue(name) + s.DescribePathAndName(role.Path(), role.RoleName())
}

// DescribePathAndName is [Stack.DescribeValue] for the path and the name of a role or an instance profile.
func (s *Stack) DescribePathAndName(path, name *string) string {
	description := "/"
	if path != nil {
		description = s.DescribeValue(*path)
	}
	if name != nil {
		description += s.DescribeValue(*name)
	}
	return description
}

// EncodeForGuard encodes text in one of the value formats of guard.Resource, for the guard of s's top-level stack.
// With mayImport, the result can reference a stack that is deployed earlier.
func (s *Stack) EncodeForGuard(text string, mayImport bool) string {
	text = s.expandLazyTokens(text)
	if local := s.App.FindReference(text); local != nil && local.Resource != nil && local.Attribute == "Ref" && local.Stack.TopLevel() == s.TopLevel() {
		return "<" + local.Stack.LogicalPath(local.Resource) + ">"
	}
	for _, token := range FindTokens(text) {
		if !s.isKnownBeforeDeployment(token, mayImport) {
			return "?" + s.DescribeValue(text)
		}
	}
	return text
}

// isKnownBeforeDeployment reports whether a token has its value before any resource of s's top-level stack is updated.
func (s *Stack) isKnownBeforeDeployment(token string, mayImport bool) bool {
	if GetPseudoParameter(token) != "" {
		return true
	}
	reference := s.App.FindReference(token)
	switch {
	case reference == nil:
		expression := s.describeToken(token)
		return strings.HasPrefix(expression, `<{"Fn::ImportValue":"`) || strings.HasPrefix(expression, `<"`)
	case reference.Stack.TopLevel() == s.TopLevel():
		return reference.Resource == nil && reference.Stack == s.TopLevel() // A CloudFormation parameter.
	}
	return mayImport && s.CanDependOn(reference.Stack)
}

// expandLazyTokens replaces each lazy token in text with the text that it produces.
func (s *Stack) expandLazyTokens(text string) string {
	return ReplaceTokens(text, func(token string) string {
		if !s.App.isOpaque(token) {
			return token
		}
		if produced, ok := s.evaluateLazy(token); ok && produced != token {
			return s.expandLazyTokens(produced)
		}
		return token
	})
}
