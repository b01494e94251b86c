package karpenternodeidentity

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/managedpolicy"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

var policyNamePattern = regexp.MustCompile(`^([\w+=,.@-]+/)*[\w+=,.@-]{1,128}$`)

// checkManagedPolicies validates the managed policy props, and returns the names of the created role's AWS managed policies.
func checkManagedPolicies(diags *cdkutil.Diagnostics, props *KarpenterNodeIdentityProps) []string {
	names := []string{permissions.WorkerPolicy, permissions.RegistryPolicy}
	if props.AutoMode {
		names[0] = launch.AutoModeWorkerPolicy
	}
	if !props.OmitCNIPolicy && !props.AutoMode {
		names = append(names, permissions.CNIPolicy)
	}
	for _, input := range props.ManagedPolicyNames {
		if name := checkPolicyName(diags.UnlessLookupDummy(input), input); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if index := slices.Index(props.ManagedPolicies, nil); index >= 0 {
		diags.AddError("ManagedPolicies", "item %d is nil; remove it", index)
	}
	return names
}

// checkPolicyName validates input, and returns the AWS managed policy's name including its IAM path.
func checkPolicyName(diags *cdkutil.Diagnostics, input string) string {
	name := strings.TrimPrefix(strings.TrimSpace(input), "/")
	bareName := iam.BaseName(name)
	switch path, known := managedpolicy.LookupPath(bareName); {
	case strings.HasPrefix(strings.ToLower(name), "arn:"):
		diags.AddError("ManagedPolicyNames", "%q is an ARN; specify an AWS managed policy by its name, %q, and pass any other policy "+
			"in ManagedPolicies",
			input, bareName)
	case cdkutil.HasToken(name):
	case !policyNamePattern.MatchString(name):
		diags.AddError("ManagedPolicyNames", "%q is not a valid policy name; use one name per item, such as "+
			"CloudWatchAgentServerPolicy",
			input)
	case !known:
		diags.AddWarning("policy-name", "ManagedPolicyNames contains %q, which is not a known AWS managed policy. The deployment "+
			"fails if the policy does not exist. %s", name, suggestPolicyFix(bareName))
	case path == managedpolicy.ServiceLinkedPath:
		diags.AddWarning("policy-name", "ManagedPolicyNames contains %q, which can be attached only to a service-linked role, so the "+
			"deployment will fail. Remove it.", name)
		return path + bareName
	default:
		return path + bareName
	}
	return name
}

func suggestPolicyFix(name string) string {
	if name == "AmazonEKS_CNI_IPv6_Policy" {
		return "That name is a convention for a customer managed policy; set IPFamily: IPFamilyV6 instead."
	}
	if suggestion := managedpolicy.FindNearest(name); suggestion != "" {
		return fmt.Sprintf("Acknowledge this warning if the policy is new; or did you mean %q?", suggestion)
	}
	return "If it is a customer managed policy, pass it in ManagedPolicies, for example from ManagedPolicy_FromManagedPolicyName."
}
