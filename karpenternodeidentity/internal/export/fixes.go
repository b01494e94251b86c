package export

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

const (
	clusterNameFix = "set ClusterName on the cluster (Name on a CfnCluster)"
	stackEnvFix    = "set Env on the stack, with its account and region, or add --account and --region"
)

// namingFixes maps a resource type to the fix that makes its name and ARN known before deployment.
var namingFixes = map[string]string{
	"AWS::EKS::Cluster":          clusterNameFix,
	"Custom::AWSCDK-EKS-Cluster": clusterNameFix,
	"AWS::SQS::Queue":            "set InterruptionQueueName on the KarpenterControllerIdentity, or QueueName on your own queue",
	"AWS::IAM::Role":             "set RoleName on the KarpenterControllerIdentity, or on your own role",
	"AWS::IAM::InstanceProfile":  "set InstanceProfileName on the KarpenterNodeIdentity, or on your own profile",
	"AWS::SSM::Parameter":        "set ParameterName on the parameter",
	"AWS::KMS::Key":              "import the key by its ARN",
}

// describeFix returns the change to the app or the flags that makes the value of use known before deployment.
func describeFix(use cloudformation.OutputReference) string {
	if use.Stack == nil {
		return "pass the whole cdk.out directory, because the value is in another stack."
	}
	var needsEnv, needsValue bool
	symbolic.Replace(use.Value, func(unknown string) string {
		isEnv := unknown == use.Stack.Env.Account || unknown == use.Stack.Env.Region ||
			unknown == use.Stack.Env.Partition || unknown == use.Stack.Env.URLSuffix
		needsEnv, needsValue = needsEnv || isEnv, needsValue || !isEnv
		return ""
	})
	var steps []string
	if needsValue {
		steps = append(steps, describeValueFix(use))
	}
	if needsEnv {
		steps = append(steps, stackEnvFix)
	}
	return strings.Join(steps, "; and ") + "."
}

func describeValueFix(use cloudformation.OutputReference) string {
	template, id, attribute := findOutputReference(use.Stack.Template, use.Name)
	resourceType := document.GetString(template.Body, "Resources", id, "Type")
	isNameOrARN := attribute == "" || attribute == "Arn" || attribute == "QueueName"
	switch {
	case namingFixes[resourceType] != "" && isNameOrARN:
		return namingFixes[resourceType]
	case template == use.Stack.Template && document.Get(template.Body, "Parameters", id) != nil:
		return "add --parameter " + id + "=VALUE"
	case strings.Contains(use.Field, "subnetSelectorTerms"):
		return "set SubnetSelectorTerms in the node class's Spec, with tags or literal ids"
	case strings.Contains(use.Field, "securityGroupSelectorTerms"):
		return "set SecurityGroupSelectorTerms in the node class's Spec, with tags or literal ids"
	}
	return "replace the token with a literal string"
}

// findOutputReference returns the target of the Ref or Fn::GetAtt in output, following it into nested
// stacks. The id is "" for any other expression.
func findOutputReference(template *cfn.Template, output string) (owner *cfn.Template, id, attribute string) {
	value := document.Get(template.Body, "Outputs", output, "Value")
	id = document.GetString(value, "Ref")
	if parts := document.GetStrings(value, "Fn::GetAtt"); len(parts) == 2 {
		id, attribute = parts[0], parts[1]
	}
	if inner, isOutput := strings.CutPrefix(attribute, "Outputs."); isOutput && template.Nested[id] != nil {
		return findOutputReference(template.Nested[id], inner)
	}
	return template, id, attribute
}
