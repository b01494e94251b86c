package karpenternodeidentity

import (
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

func (k *KarpenterControllerIdentity) attachPolicies(props *KarpenterControllerIdentityProps) {
	k.arePoliciesExternal = !k.stack.CanAttachPolicies(k, k.role)
	var missingPolicies []string
	for _, name := range permissions.Policies {
		switch policy := k.settings.BuildDocument(name); {
		case policy == nil:
		case !k.arePoliciesExternal:
			// No name and no description: changing either would replace the policy.
			k.prerequisites.resources = append(k.prerequisites.resources, awsiam.NewCfnManagedPolicy(k, new(name+"Policy"), &awsiam.CfnManagedPolicyProps{
				PolicyDocument: policy, Roles: &[]any{k.role.Name}, Path: props.PolicyPath,
			}))
		case cdkutil.RolesAreCustomized(k):
			for _, statement := range document.GetList(policy, "Statement") {
				k.role.CDK.AddToPrincipalPolicy(awsiam.PolicyStatement_FromJson(statement))
			}
		default:
			missingPolicies = append(missingPolicies, document.EncodeJSON(policy))
		}
	}
	if len(missingPolicies) > 0 && !cdkutil.IsLookupDummy(k.role.ARN) {
		k.stack.EarlyView().AddWarning(k, "policies-not-attached",
			"Role %s, so no policy was attached. Karpenter cannot run until the role's owner attaches these %d managed policies: %s",
			k.stack.DescribeAttachFailure(k.role), len(missingPolicies), strings.Join(missingPolicies, " and "))
	}
}

// The maximum lengths of values that may be tokens.
const (
	maxPartitionLength    = len("aws-us-gov")
	maxRegionLength       = 20 // The longest region name has 15 characters.
	maxAccountLength      = 12
	maxClusterNameLength  = 100
	maxQueueNameLength    = 80
	maxARNPrefixLength    = len("arn::sqs:::") + maxPartitionLength + maxRegionLength + maxAccountLength
	maxQueueARNLength     = maxARNPrefixLength + maxQueueNameLength
	maxKeyARNLength       = maxARNPrefixLength + len("key/mrk-") + 32
	maxParameterARNLength = 1011 // The SSM limit applies to the whole ARN.
)

var maxPseudoParameterLengths = map[string]int{
	"AWS::Partition": maxPartitionLength, "AWS::Region": maxRegionLength, "AWS::AccountId": maxAccountLength,
}

// padTokens returns a string as long as text can be after its tokens resolve, assuming maxLength for unknown tokens.
func padTokens(text string, maxLength int) string {
	padded := cdkutil.ReplaceTokens(text, func(token string) string {
		if length, ok := maxPseudoParameterLengths[cdkutil.GetPseudoParameter(token)]; ok {
			return strings.Repeat("x", length)
		}
		return token
	})
	if cdkutil.HasToken(padded) {
		return strings.Repeat("x", maxLength)
	}
	return padded
}

func padAllTokens(values []string, maxLength int) []string {
	var paddedValues []string
	for i, value := range values {
		padded := padTokens(value, maxLength)
		if suffix := strconv.Itoa(i); slices.Contains(paddedValues, padded) { // Keep two tokens distinct, so that they are not deduplicated.
			padded = padded[:max(len(padded)-len(suffix), 0)] + suffix
		}
		paddedValues = append(paddedValues, padded)
	}
	return paddedValues
}

// padSettings returns s with every token padded to its maximum length.
func padSettings(s permissions.Settings) permissions.Settings {
	s.ClusterEnvironment = permissions.ClusterEnvironment{
		Partition: padTokens(s.Partition, maxPartitionLength),
		Region:    padTokens(s.Region, maxRegionLength),
		Account:   padTokens(s.Account, maxAccountLength),
		Cluster:   padTokens(s.Cluster, maxClusterNameLength),
	}
	s.Queue = strings.Repeat("x", maxQueueARNLength)
	s.QueueKey = padTokens(s.QueueKey, maxKeyARNLength)
	s.EBSKeys = padAllTokens(s.EBSKeys, maxKeyARNLength)
	s.AMIParameters = padAllTokens(s.AMIParameters, maxParameterARNLength)
	s.LaunchVPC = padTokens(s.LaunchVPC, maxVPCIDLength)
	s.AMIOwners = padAllTokens(s.AMIOwners, maxOwnerLength)
	return s
}

// checkPolicySize rejects settings whose managed policies can exceed the IAM size limit.
func checkPolicySize(diags *cdkutil.Diagnostics, s permissions.Settings) {
	s = padSettings(s)
	for _, name := range permissions.Policies {
		switch size := iam.MeasurePolicySize(document.EncodeJSON(s.BuildDocument(name))); {
		case size <= iam.MaxManagedPolicySize:
		case name == permissions.NodesPolicy:
			diags.AddError("AMIOwners", "the %s managed policy can reach %d characters, but the IAM limit is %d; list fewer owners",
				name, size, iam.MaxManagedPolicySize)
		default:
			diags.AddError("EBSKeys, AMIParameters", "the %s managed policy can reach %d characters, but the IAM limit is %d; list "+
				"fewer keys or parameters, use literal parameter names (a token counts as %d characters), or grant the rest to "+
				"Role() yourself",
				name, size, iam.MaxManagedPolicySize, maxParameterARNLength)
		}
	}
}
