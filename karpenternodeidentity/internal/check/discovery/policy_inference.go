package discovery

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

func containsKarpenter(s string) bool {
	return strings.Contains(strings.ToLower(s), karpenter.ChartName)
}

func hasCondition(statements []iam.Statement, matches func(iam.Condition) bool) bool {
	return slices.ContainsFunc(statements, func(s iam.Statement) bool { return slices.ContainsFunc(s.Conditions, matches) })
}

// isControllerPolicy reports whether policies are intended for the Karpenter controller, based on their actions,
// conditions and names, and on roleName.
func isControllerPolicy(roleName string, policies ...*model.Policy) bool {
	merged := &model.Policy{}
	hasKarpenterName := containsKarpenter(roleName)
	isAutoModeCondition := func(c iam.Condition) bool { return strings.HasSuffix(c.Key, launch.AutoModeClassTag) }
	for _, p := range policies {
		if !p.IsAWSManaged() && !hasCondition(p.Statements, isAutoModeCondition) {
			merged.Statements = append(merged.Statements, p.Statements...)
			hasKarpenterName = hasKarpenterName || containsKarpenter(p.Name+p.ARN)
		}
	}
	hasKarpenterTagCondition := hasCondition(merged.Statements, func(c iam.Condition) bool { return containsKarpenter(c.Key) })
	return hasKarpenterTagCondition && merged.AllowsExplicitly("ec2:CreateFleet", "ec2:RunInstances") ||
		merged.AllowsExplicitly("ec2:CreateFleet") && (hasKarpenterName || merged.AllowsExplicitly("pricing:GetProducts"))
}

// inferClusterNames returns the cluster names in the policies' tag conditions or, if there are none, in their
// eks:DescribeCluster resources.
func inferClusterNames(policies model.Policies) []string {
	var names []string
	for _, s := range policies.CustomerAllowStatements() {
		for _, c := range s.Conditions {
			if name, ok := permissions.ParseClusterTagKey(c.Key); ok {
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		for _, arn := range policies.FindAllowedResources("eks:DescribeCluster") {
			if _, name, ok := strings.Cut(arn, ":cluster/"); ok {
				names = append(names, name)
			}
		}
	}
	return textfmt.Deduplicate(slices.DeleteFunc(names, model.IsPattern))
}

// envCandidates collects the partitions, regions and accounts referenced in the input.
type envCandidates struct{ partitions, regions, accounts []string }

func (h *envCandidates) add(partition, region, account string) {
	h.partitions = append(h.partitions, partition)
	h.regions = append(h.regions, region)
	h.accounts = append(h.accounts, account)
}

func collectEnvCandidates(policies model.Policies, actions ...string) envCandidates {
	var candidates envCandidates
	for _, action := range actions {
		for _, resource := range policies.FindAllowedResources(action) {
			if arn, ok := iam.ParseARN(resource); ok {
				candidates.add(arn.Partition, arn.Region, symbolic.KeepLiteral(arn.Account))
			}
		}
	}
	return candidates
}

// inferEnv returns the partition, region and account that policies use consistently; ambiguous fields are empty. The
// launch actions determine the region, with the cluster and queue ARNs as a fallback.
func inferEnv(policies model.Policies) partition.Env {
	fromLaunch := collectEnvCandidates(policies, "ec2:CreateFleet", "ec2:RunInstances")
	fromOtherActions := collectEnvCandidates(policies, "eks:DescribeCluster", "sqs:ReceiveMessage", model.PassRole)
	for _, s := range policies.CustomerAllowStatements() {
		for _, c := range s.Conditions {
			if s.AllowsByName("ec2:DescribeSubnets") && strings.EqualFold(c.Key, "aws:RequestedRegion") {
				fromLaunch.regions = append(fromLaunch.regions, c.Values...)
			}
		}
	}
	return partition.Env{
		Partition: findUniqueValue(fromLaunch.partitions, fromOtherActions.partitions),
		Region:    findUniqueValue(fromLaunch.regions, fromOtherActions.regions),
		Account:   findUniqueValue(fromOtherActions.accounts), // Launch resources may include subnets shared by another account.
	}
}

// findUniqueValue returns the only literal value in the first list that has any value, or "" if it is not unique.
func findUniqueValue(lists ...[]string) string {
	for _, values := range lists {
		values = slices.DeleteFunc(textfmt.Deduplicate(values), func(v string) bool { return v == "" || model.IsPattern(v) })
		if literals := slices.DeleteFunc(slices.Clone(values), symbolic.ContainsSymbol); len(literals) > 0 {
			values = literals // Symbols do not conflict with literal values.
		}
		if len(values) == 1 {
			return symbolic.KeepLiteral(values[0])
		}
		if len(values) > 1 {
			break
		}
	}
	return ""
}
