package cloudformation

import (
	"cmp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// stackNamePrefixLength is the number of stack name characters that a generated role name is guaranteed to start with.
const stackNamePrefixLength = 20

// ResolveAttribute returns the Fn::GetAtt attribute name of r, or its Ref value if name is "". It returns "" for resource types and
// attributes that the audit does not model.
func ResolveAttribute(r *cfn.Resource, name string) string {
	env := r.Stack.Env
	globalARN := func(kind, name string) string {
		resource := kind + cmp.Or(r.StringProperty("Path"), "/") + name
		return iam.ARN{Partition: env.Partition, Service: "iam", Account: env.Account, Resource: resource}.String()
	}
	regionalARN := func(service, resource string) string {
		return iam.ARN{Partition: env.Partition, Service: service, Region: env.Region, Account: env.Account, Resource: resource}.String()
	}
	nameOrGenerated := func(property ...string) string { return cmp.Or(r.StringProperty(property...), r.GeneratedName()) }

	var values map[string]string
	switch r.Type {
	case "AWS::IAM::Role":
		role := cmp.Or(r.StringProperty("RoleName"), generateRoleName(r))
		values = map[string]string{"": role, "Arn": globalARN("role", role)}
	case "AWS::IAM::InstanceProfile":
		profile := nameOrGenerated("InstanceProfileName")
		values = map[string]string{"": profile, "Arn": globalARN("instance-profile", profile)}
	case "AWS::IAM::ManagedPolicy":
		arn := globalARN("policy", nameOrGenerated("ManagedPolicyName"))
		values = map[string]string{"": arn, "PolicyArn": arn}
	case "AWS::IAM::OIDCProvider", "Custom::AWSCDKOpenIdConnectProvider":
		arn := globalARN("oidc-provider", strings.TrimPrefix(r.StringProperty("Url"), "https://"))
		values = map[string]string{"": arn, "Arn": arn}
	case "AWS::EKS::Cluster", "Custom::AWSCDK-EKS-Cluster":
		cluster := cmp.Or(r.StringProperty("Name"), nameOrGenerated("Config", "name"))
		issuer := "oidc.eks." + env.Region + "." + env.URLSuffix + "/id/" + r.AssignedID()
		values = map[string]string{
			"": cluster, "Arn": regionalARN("eks", "cluster/"+cluster),
			"OpenIdConnectIssuer": issuer, "OpenIdConnectIssuerUrl": "https://" + issuer,
		}
	case "AWS::SQS::Queue":
		queue := nameOrGenerated("QueueName")
		url := "https://sqs." + env.Region + "." + env.URLSuffix + "/" + env.Account + "/" + queue
		values = map[string]string{"": url, "QueueUrl": url, "QueueName": queue, "Arn": regionalARN("sqs", queue)}
	case "AWS::Events::Rule":
		rule := nameOrGenerated("Name")
		values = map[string]string{"": rule, "Arn": regionalARN("events", "rule/"+rule)}
	case "AWS::KMS::Key":
		values = map[string]string{"": r.GeneratedName(), "KeyId": r.GeneratedName(), "Arn": regionalARN("kms", "key/"+r.GeneratedName())}
	case "AWS::KMS::Alias":
		values = map[string]string{"": r.StringProperty("AliasName")}
	case "AWS::EC2::VPC", "AWS::EC2::Subnet", "AWS::EC2::SecurityGroup":
		values = getNetworkAttributes(r)
	case "AWS::Lambda::Function":
		function := nameOrGenerated("FunctionName")
		values = map[string]string{"": function, "Arn": regionalARN("lambda", "function:"+function)}
	case "AWS::SSM::Parameter":
		values = map[string]string{"": nameOrGenerated("Name")}
	}
	return values[name]
}

// generateRoleName prefixes the generated name with the stack name, as CloudFormation does, so that a permissions boundary
// that requires another prefix evaluates to a denial.
func generateRoleName(r *cfn.Resource) string {
	prefix := r.Stack.Root.Template.StackName
	if prefix == "" || symbolic.ContainsSymbol(prefix) {
		return r.GeneratedName()
	}
	prefix += "-"
	return prefix[:min(len(prefix), stackNamePrefixLength)] + r.GeneratedName()
}
