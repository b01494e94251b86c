package permissions

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/sliceutil"
)

// BuildPassRoleStatement returns the statement that allows the controller to launch nodes with the role ARNs in roles.
func (p ClusterEnvironment) BuildPassRoleStatement(roles []string) Statement {
	return BuildPassRoleStatement(roles, partition.ListEC2PrincipalsInPartition(p.Partition))
}

// BuildPassRoleStatement is [ClusterEnvironment.BuildPassRoleStatement] with explicit EC2 service principals.
func BuildPassRoleStatement(roles, services []string) Statement {
	return Statement{
		Sid: "PassNodeRoles", Policy: ImagesPolicy, Reason: "EC2 passes the node role to each instance on behalf of the controller.",
		Actions: []string{"iam:PassRole"}, Resources: roles, Conditions: []Condition{newEqualsCondition("iam:PassedToService", services...)},
	}
}

// NodePermissions selects the node permissions that a permissions boundary must allow.
type NodePermissions struct {
	// Roles are the ARNs of the node roles. If empty, any role in the account may be passed to EC2.
	Roles []string
	// IPv4 and IPv6 allow the VPC CNI's actions with the node role. SSM allows the SSM agent's actions.
	IPv4, IPv6, SSM bool
	// ParameterReads allows reading every SSM parameter, as [SSMPolicy] does.
	ParameterReads bool
}

func (n NodePermissions) buildStatements(p ClusterEnvironment) []Statement {
	actions := slices.Concat(WorkerTask.Actions(), RegistryTask.Actions())
	if n.IPv4 {
		actions = slices.Concat(actions, IPv4Actions, cniReadActions)
	}
	if n.IPv6 {
		actions = slices.Concat(actions, IPv6Actions, cniReadActions)
	}
	if n.SSM {
		actions = slices.Concat(actions, SSMAgentActions)
	}
	if n.ParameterReads {
		actions = slices.Concat(actions, SSMParameterActions)
	}
	statements := append(allowOnAllResources(actions...),
		Statement{Actions: slices.Concat(ClusterTask.Actions(), PodIdentityTask.Actions()), Resources: []string{p.ExpandPattern(ClusterARN)}})
	if n.IPv4 || n.IPv6 {
		statements = append(statements, allowInterfaceTagging(p.Partition, p.Region))
	}
	return statements
}

// BuildBoundary returns a permissions boundary for the controller and its nodes. It has the actions, resources and conditions of their
// policies, except for the tag conditions, with which it would exceed the size limit of a managed policy.
func (s Settings) BuildBoundary(nodes NodePermissions) []Statement {
	roles := nodes.Roles
	if len(roles) == 0 {
		roles = []string{s.RoleARN(Wildcard)}
	}
	// With the statements of these features, the exact merge may exceed the size of a managed policy.
	needsCompaction := s.Has(AllowRootVolumeReplacement) || s.Has(AllowReservationMigration)
	var merged []Statement
	for _, statement := range slices.Concat(s.SelectStatements(), []Statement{s.BuildPassRoleStatement(roles)}, nodes.buildStatements(s.ClusterEnvironment)) {
		conditions := slices.DeleteFunc(slices.Clone(statement.Conditions), func(c Condition) bool {
			return isTagKey(strings.ToLower(c.Key)) || c.Key == "aws:TagKeys"
		})
		statement = Statement{
			Actions: sliceutil.SortedUnique(statement.Actions), Resources: sliceutil.SortedUnique(statement.Resources), Conditions: conditions,
		}
		if needsCompaction && computeCompactionKey(statement) != "" {
			merged = mergeByCompactionKey(merged, statement)
		} else {
			merged = mergeStatement(merged, statement)
		}
	}
	return merged
}

// computeCompactionKey returns a key that is equal for statements on EC2 resources with the same condition keys. ec2:CreateTags has a
// separate key, because it applies to every resource type. It returns "" for any other statement.
func computeCompactionKey(statement Statement) string {
	if !strings.HasPrefix(statement.Actions[0], "ec2:") || slices.Contains(statement.Resources, Wildcard) {
		return ""
	}
	key := strconv.FormatBool(slices.Contains(statement.Actions, "ec2:CreateTags"))
	for _, c := range statement.Conditions {
		key += " " + c.Operator + " " + c.Key
	}
	return key
}

// mergeByCompactionKey merges statement into the element of statements with the same [computeCompactionKey], by the union of actions,
// resources and condition values. EC2 never authorizes most of the added pairs of action and resource type. The exception is root
// volume replacement from a snapshot.
func mergeByCompactionKey(statements []Statement, statement Statement) []Statement {
	index := slices.IndexFunc(statements, func(other Statement) bool { return computeCompactionKey(other) == computeCompactionKey(statement) })
	if index < 0 {
		return append(statements, statement)
	}
	target := &statements[index]
	target.Actions = sliceutil.SortedUnique(slices.Concat(target.Actions, statement.Actions))
	target.Resources = sliceutil.SortedUnique(slices.Concat(target.Resources, statement.Resources))
	for i, c := range statement.Conditions {
		target.Conditions[i].Values = sliceutil.SortedUnique(slices.Concat(target.Conditions[i].Values, c.Values))
	}
	return statements
}

// WithWildcardResources returns the settings with a wildcard ARN instead of multiple EBSKeys or AMIParameters. It is for a boundary that would
// otherwise exceed the size limit.
func (s Settings) WithWildcardResources() Settings {
	if len(s.EBSKeys) > 1 {
		s.EBSKeys = []string{s.ExpandPattern("arn:{partition}:kms:{region}:*:key/*")}
	}
	if len(s.AMIParameters) > 1 {
		s.AMIParameters = []string{s.ExpandPattern("arn:{partition}:ssm:{region}:*:parameter/*")}
	}
	return s
}

// mergeStatement adds statement to statements. It merges it into an element that differs only in actions or only in resources, which
// allows no additional request.
func mergeStatement(statements []Statement, statement Statement) []Statement {
	for i, other := range statements {
		switch {
		case fmt.Sprint(other.Conditions) != fmt.Sprint(statement.Conditions):
		case slices.Equal(other.Resources, statement.Resources):
			statements[i].Actions = sliceutil.SortedUnique(slices.Concat(other.Actions, statement.Actions))
			return statements
		case slices.Equal(other.Actions, statement.Actions):
			statements[i].Resources = sliceutil.SortedUnique(slices.Concat(other.Resources, statement.Resources))
			return statements
		}
	}
	return append(statements, statement)
}

// MeasurePolicySize returns the size of the policy document with these expanded statements, as IAM counts it.
func MeasurePolicySize(statements []Statement) int {
	return iam.MeasurePolicySize(document.EncodeJSON(BuildDocument(statements)))
}

// SplitIntoPolicies distributes expanded statements over managed policies. It groups them by [Statement.Policy], as the constructs do, and splits
// a group that exceeds the size limit.
func SplitIntoPolicies(statements []Statement) [][]Statement {
	var policies [][]Statement
	for _, name := range Policies {
		var current []Statement
		for _, statement := range statements {
			if statement.Policy != name {
				continue
			}
			for _, chunk := range splitStatement(statement) {
				if len(current) > 0 && MeasurePolicySize(append(slices.Clip(current), chunk)) > iam.MaxManagedPolicySize {
					policies, current = append(policies, current), nil
				}
				current = append(current, chunk)
			}
		}
		if len(current) > 0 {
			policies = append(policies, current)
		}
	}
	return policies
}

// splitStatement splits statement by its resources until each result is within the size limit of a managed policy.
func splitStatement(statement Statement) []Statement {
	if len(statement.Resources) < 2 || MeasurePolicySize([]Statement{statement}) <= iam.MaxManagedPolicySize {
		return []Statement{statement}
	}
	first, second := statement, statement
	first.Resources, second.Resources = statement.Resources[:len(statement.Resources)/2], statement.Resources[len(statement.Resources)/2:]
	second.Sid = "" // Both halves may be in one policy, where a Sid must be unique.
	return append(splitStatement(first), splitStatement(second)...)
}
