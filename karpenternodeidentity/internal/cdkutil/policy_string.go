package cdkutil

import (
	"fmt"
	"regexp"

	"github.com/aws/aws-cdk-go/awscdk/v2"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

var substitutionPattern = regexp.MustCompile(tokenPattern.String() + `|\$\{`)

// EncodePolicyAsString returns policy as one Fn::Sub string, the only form in which a condition key can contain a
// token. CfnJson would require a Lambda function.
func EncodePolicyAsString(resource awscdk.CfnResource, policy document.Object) awscdk.IResolvable {
	variables := map[string]*string{}
	names := map[string]string{}
	text := substitutionPattern.ReplaceAllStringFunc(document.EncodeJSON(policy), func(token string) string {
		if token == "${" {
			return "${!"
		}
		if name := GetPseudoParameter(token); name != "" {
			return "${" + name + "}"
		}
		if names[token] == "" {
			names[token] = fmt.Sprint("Value", len(variables)+1)
			variables[names[token]] = &token
		}
		return "${" + names[token] + "}"
	})
	core.Acknowledge(resource, "CloudFormation-Validate::E3510",
		"CloudFormation takes a policy document as a string, the only form in which a condition key can hold a deploy-time value.")
	return core.EncodeAny(core.FnSub(text, variables))
}
