package karpenternodeidentity

import (
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// The maximum lengths that IAM accepts.
const (
	maxRoleNameLength = 64
	maxIAMNameLength  = 128
	maxPathLength     = 512
)

var (
	iamNamePattern       = regexp.MustCompile(`^[\w+=,.@-]+$`)
	iamPathPattern       = regexp.MustCompile(`^/([\x21-\x7E]+/)?$`)
	parameterNamePattern = regexp.MustCompile(`^/?[\w.-]+(/[\w.-]+)*(:[\w.-]+)?$`)
)

func checkIAMName(diags *cdkutil.Diagnostics, field string, name *string, maxLength int) {
	switch {
	case name == nil || cdkutil.HasToken(*name) || cdkutil.IsLookupDummy(*name):
	case !iamNamePattern.MatchString(*name):
		diags.AddError(field, "%q is not a valid IAM name; use letters, digits and +=,.@_- or remove the prop to get a generated name", *name)
	case len(*name) > maxLength:
		diags.AddError(field, "%q has %d characters; use at most %d, or remove the prop to get a generated name", *name, len(*name), maxLength)
	}
}

func checkIAMPath(diags *cdkutil.Diagnostics, field string, path *string) {
	switch {
	case path == nil || cdkutil.IsLookupDummy(*path):
	case hasPolicySyntax(*path) || strings.Contains(*path, "//"):
		diags.AddError(field, `%q contains "*", "?", "${" or "//", which an IAM policy would not match literally; remove those characters`, *path)
	case cdkutil.HasToken(*path):
	case !iamPathPattern.MatchString(*path):
		diags.AddError(field, `%q is not a valid IAM path; start and end it with "/", as in "/team/", with no spaces`, *path)
	case len(*path) > maxPathLength:
		diags.AddError(field, "the IAM path has %d characters; use at most %d", len(*path), maxPathLength)
	}
}

// hasPolicySyntax reports whether text contains an IAM policy wildcard or variable.
func hasPolicySyntax(text string) bool {
	text = cdkutil.MaskTokens(text)
	return strings.ContainsAny(text, "*?") || strings.Contains(text, "${")
}

// checkRole wraps an existing role, and rejects it unless its ARN identifies exactly one role.
func checkRole(diags *cdkutil.Diagnostics, field string, existing awsiam.IRole) *cdkutil.Role {
	role := cdkutil.WrapRole(existing)
	switch path := diags.View.RolePath(role); {
	case cdkutil.IsLookupDummy(role.ARN):
		diags.RecordPendingLookup()
	case strings.Contains(role.ARN, "//"):
		diags.AddError(field, `role ARN %q contains "//"; import the role by ARN, or by "path/name" with no leading slash`, role.ARN)
	case strings.Contains(role.ARN, "/arn:"):
		diags.AddError(field, "role ARN %q contains a second ARN; import the role with Role_FromRoleArn", role.ARN)
	case hasPolicySyntax(role.ARN + path):
		diags.AddError(field, `role ARN or path %q contains "*", "?" or "${", so a policy that references it would match other `+
			"roles; use a role without those characters",
			role.ARN+" "+path)
	}
	return role
}

// checkRoleName warns if role is imported by a token ARN, from which CDK may parse the wrong name.
func checkRoleName(diags *cdkutil.Diagnostics, field string, role *cdkutil.Role) {
	if cdkutil.IsToken(role.ARN) && !cdkutil.IsDefined(role.CDK) && diags.View.RolePath(role) != "/" {
		diags.AddWarning("token-arn", "%s is imported by an ARN that is known only at deployment. If that ARN has a path, CDK parses "+
			"the path as the role name, and the deployment fails. Import the role by a literal ARN, or by an ARN built from its path and name.", field)
	}
}

// checkEBSKeys validates keys, and returns their distinct ARNs.
func checkEBSKeys(diags *cdkutil.Diagnostics, keys []awskms.IKey) []string {
	var arns []string
	for _, key := range keys {
		if key == nil {
			diags.AddError("EBSKeys", "an item is nil; remove it")
		} else if arn := checkKey(diags, "EBSKeys", key); !slices.Contains(arns, arn) {
			arns = append(arns, arn)
		}
	}
	return arns
}

// checkKey returns the ARN of key, and rejects an alias, which IAM does not match.
func checkKey(diags *cdkutil.Diagnostics, field string, key awskms.IKey) string {
	arn := *key.KeyArn()
	if _, isAlias := key.(awskms.IAlias); isAlias || strings.Contains(arn, ":alias/") {
		diags.UnlessLookupDummy(arn).AddError(field, "%s is a KMS alias, and IAM does not match alias ARNs; use the key itself, for "+
			"example from Key_FromKeyArn or Key_FromLookup", arn)
	} else {
		checkRegionalARN(diags.UnlessLookupDummy(arn), field, arn)
	}
	return arn
}

// checkRegionalARN rejects an ARN that contains a wildcard, or is in another region than the stack.
func checkRegionalARN(diags *cdkutil.Diagnostics, field, value string) {
	arn, isARN := iam.ParseARN(value)
	region := arn.Region
	if reference := diags.Stack.App.FindReference(value); reference != nil && reference.Resource != nil {
		region = reference.Stack.Region
	} else if !isARN {
		return
	}
	if hasPolicySyntax(value) {
		diags.AddError(field, `%q contains "*", "?" or "${"; use the full ARN of each resource`, value)
	} else if cdkutil.LiteralsDiffer(region, diags.Stack.Region) {
		diags.AddError(field, "%s is in region %s, but the controller runs in %s; use a resource in the controller's region",
			value, region, diags.Stack.Region)
	}
}

// checkAMIParameters validates SSM parameter names or ARNs, and returns their distinct ARNs.
func checkAMIParameters(diags *cdkutil.Diagnostics, parameters []string) []string {
	var arns []string
	for _, input := range parameters {
		parameter := strings.TrimSpace(input)
		arn := buildParameterARN(diags.Stack, parameter)
		checkParameter(diags.UnlessLookupDummy(parameter), parameter, arn)
		if !slices.Contains(arns, arn) {
			arns = append(arns, arn)
		}
	}
	return arns
}

func checkParameter(diags *cdkutil.Diagnostics, parameter, arn string) {
	const field = "AMIParameters"
	if r := diags.Stack.App.FindReference(parameter); r != nil && r.Type == "AWS::SSM::Parameter" && r.Attribute != "Arn" {
		diags.AddError(field, "%s is a token for a parameter's name or value, but a token must be an ARN; use the parameter's "+
			"ParameterArn()", parameter)
	}
	name := parameter
	if parsed, ok := iam.ParseARN(parameter); ok && parsed.Service == "ssm" && strings.HasPrefix(parsed.Resource, "parameter") {
		name = strings.TrimPrefix(parsed.Resource, "parameter")
	}
	if parameterNamePattern.MatchString(cdkutil.MaskTokens(name)) {
		checkRegionalARN(diags, field, arn)
	} else {
		diags.AddError(field, `%q is not a valid SSM parameter name or ARN; use letters, digits and "_.-/", with no wildcards`, parameter)
	}
}

func buildParameterARN(stack *cdkutil.Stack, parameter string) string {
	if cdkutil.IsToken(parameter) {
		return parameter
	}
	return getEnvironment(stack).ParameterARN(parameter)
}

// getEnvironment returns the partition, region and account of stack, for ARNs that contain no cluster name.
func getEnvironment(stack *cdkutil.Stack) permissions.ClusterEnvironment {
	return permissions.ClusterEnvironment{Partition: stack.Partition(), Region: stack.Region, Account: stack.Account}
}

// requireMinVersion rejects field if version is older than 1.minor.
func requireMinVersion(diags *cdkutil.Diagnostics, field string, version karpenter.Version, minor int) {
	if version.Minor < minor {
		diags.AddError(field, "Karpenter %s does not support this prop; use 1.%d or later, or remove the prop", version, minor)
	}
}

func getURLSuffix(stack *cdkutil.Stack) string {
	if cdkutil.HasToken(stack.Region) {
		return *stack.CDK.UrlSuffix()
	}
	return partition.ForRegion(stack.Region).URLSuffix
}
