package permissions

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
)

// ClusterARN is the pattern of the cluster's ARN, for [ClusterEnvironment.ExpandPattern].
const ClusterARN = "arn:{partition}:eks:{region}:{account}:cluster/{cluster}"

// Wildcard is the IAM wildcard, used for an unrestricted region, account or resource.
const Wildcard = "*"

// ClusterEnvironment identifies a cluster by partition, region, account and name. The fields may contain tokens or symbols.
type ClusterEnvironment struct{ Partition, Region, Account, Cluster string }

// ExpandPattern replaces {partition}, {region}, {account} and {cluster} in pattern.
func (p ClusterEnvironment) ExpandPattern(pattern string) string {
	return p.newReplacer().Replace(pattern)
}

func (p ClusterEnvironment) newReplacer() *strings.Replacer {
	return strings.NewReplacer("{partition}", p.Partition, "{region}", p.Region, "{account}", p.Account, "{cluster}", p.Cluster)
}

// RoleARN returns the ARN of a role in the account. name may start with an IAM path.
func (p ClusterEnvironment) RoleARN(name string) string {
	return p.ExpandPattern("arn:{partition}:iam::{account}:role/") + name
}

// QueueARN returns the ARN of a queue of the account and region.
func (p ClusterEnvironment) QueueARN(name string) string {
	return p.ExpandPattern("arn:{partition}:sqs:{region}:{account}:") + name
}

// KeyARN returns the ARN of a KMS key of the account and region.
func (p ClusterEnvironment) KeyARN(id string) string {
	return p.ExpandPattern("arn:{partition}:kms:{region}:{account}:key/") + id
}

// ParameterARN returns the IAM resource ARN for an SSM parameter's name or ARN.
func (p ClusterEnvironment) ParameterARN(name string) string {
	if strings.HasPrefix(name, "arn:") {
		return name
	}
	// A version or label suffix is not part of the resource ARN.
	name, _, _ = strings.Cut(strings.TrimPrefix(name, "/"), ":")
	if strings.HasPrefix(name, "aws/service/") {
		p.Account = ""
	}
	return p.ExpandPattern("arn:{partition}:ssm:{region}:{account}:parameter/") + name
}

// Settings determines which statements the controller's policy has, and the values of their placeholders. Resources are ARNs.
type Settings struct {
	ClusterEnvironment
	Version karpenter.Version
	// OtherVersions are releases that may run too, as during a downgrade. A
	// statement is included when any of the releases needs it.
	OtherVersions []karpenter.Version

	Features

	// ScopeByNameTag identifies the cluster's resources by the value of the tag eks:eks-cluster-name, so that no condition key
	// contains the cluster name. Resources created before Karpenter 1.0 lack that tag, so access to them is denied.
	ScopeByNameTag bool

	// LaunchVPC is the id of the only VPC to launch into, or "" for any.
	LaunchVPC string
	// AMIOwners are the allowed owners of AMIs and snapshots: account IDs, [launch.OwnerAmazon], [launch.OwnerMarketplace] or [launch.OwnerSelf]. If empty,
	// any owner is allowed.
	AMIOwners []string

	Queue, QueueKey        string
	EBSKeys, AMIParameters []string
}

func (s Settings) cleansUpProfiles() bool { return s.Version.CleansUpProfiles(s.Has(IsolatedVPC)) }

// readsOwnProfiles reports whether the policy needs the statement ReadOwnProfiles. It does not if ReadAnyProfile is included.
func (s Settings) readsOwnProfiles() bool {
	if s.Has(ManageInstanceProfiles) {
		return !s.Version.ChangesClassRole()
	}
	return s.cleansUpProfiles()
}

func (s Settings) restrictsLaunch() bool { return s.LaunchVPC != "" || len(s.AMIOwners) > 0 }

// NewestVersion returns the newest of the releases that the settings cover.
func (s Settings) NewestVersion() karpenter.Version {
	newest := s.Version
	for _, other := range s.OtherVersions {
		if !newest.AtLeast(other.Minor, other.Patch) {
			newest = other
		}
	}
	return newest
}

// includes reports whether any of the releases requires an element of [Statements].
func (s Settings) includes(statement Statement) bool {
	for _, version := range append([]karpenter.Version{s.Version}, s.OtherVersions...) {
		s.Version = version
		if statement.Since <= version.Minor && (statement.When.predicate == nil || statement.When.predicate(s)) {
			return true
		}
	}
	return false
}

// SelectStatements returns the elements of [Statements] that the settings require, with their placeholders expanded.
func (s Settings) SelectStatements() []Statement {
	var statements []Statement
	for _, statement := range Statements {
		if s.includes(statement) {
			statements = append(statements, s.expandStatement(statement))
		}
	}
	return statements
}

// expandStatement replaces the placeholders in statement with the settings. It omits a condition that has no values after expansion.
func (s Settings) expandStatement(statement Statement) Statement {
	listValues := map[string][]string{
		"{queue}": {s.Queue}, "{queueKey}": {s.QueueKey}, "{ebsKeys}": s.EBSKeys, "{amiParameters}": s.AMIParameters,
		"{amiOwners}": s.ResolveOwners(s.AMIOwners), "{launchVpc}": nil,
	}
	if s.LaunchVPC != "" {
		// The ARN of a shared VPC contains its owner's account ID.
		listValues["{launchVpc}"] = []string{s.ExpandPattern("arn:{partition}:ec2:{region}:*:vpc/") + s.LaunchVPC}
	}
	replacer := s.newReplacer()
	expand := func(patterns []string) []string {
		var values []string
		for _, pattern := range patterns {
			expanded, ok := listValues[pattern]
			if !ok {
				expanded = []string{replacer.Replace(pattern)}
			}
			values = append(values, expanded...)
		}
		return values
	}
	conditions := statement.Conditions
	statement.Resources, statement.Conditions = expand(statement.Resources), nil
	for _, c := range conditions {
		if keyPrefix, isClusterTag := strings.CutSuffix(c.Key, launch.ClusterTagPrefix+"{cluster}"); isClusterTag && s.ScopeByNameTag {
			c = newEqualsCondition(keyPrefix+launch.ClusterNameTag, "{cluster}")
		}
		c.Key, c.Values = replacer.Replace(c.Key), expand(c.Values)
		if c.Operator == "StringEquals" && slices.ContainsFunc(c.Values, func(value string) bool { return strings.Contains(value, Wildcard) }) {
			c.Operator = "StringLike"
		}
		isDuplicate := slices.ContainsFunc(statement.Conditions, func(d Condition) bool { return d.Operator == c.Operator && d.Key == c.Key })
		if len(c.Values) > 0 && !isDuplicate {
			statement.Conditions = append(statement.Conditions, c)
		}
	}
	return statement
}

// BuildDocument returns one of [Policies], or nil when it would be empty.
func (s Settings) BuildDocument(policy string) document.Object {
	return BuildDocument(slices.DeleteFunc(s.SelectStatements(), func(statement Statement) bool { return statement.Policy != policy }))
}

// BuildImageStatements returns only the statements for the ARNs in ebsKeys and amiParameters. They have no Sid, to save space in the size
// quota of inline policies.
func (p ClusterEnvironment) BuildImageStatements(ebsKeys, amiParameters []string) []document.Object {
	s := Settings{ClusterEnvironment: p, Version: karpenter.Version{Minor: karpenter.NewestMinor}, EBSKeys: ebsKeys, AMIParameters: amiParameters}
	var statements []document.Object
	for _, statement := range s.SelectStatements() {
		if statement.Policy == ImagesPolicy {
			statement.Sid = ""
			statements = append(statements, statement.Object())
		}
	}
	return statements
}

// BuildDocument returns the policy document with the expanded statements, or nil if there are none.
func BuildDocument(statements []Statement) document.Object {
	if len(statements) == 0 {
		return nil
	}
	objects := make([]any, len(statements))
	for i, statement := range statements {
		objects[i] = statement.Object()
	}
	return document.Object{"Version": iam.Version, "Statement": objects}
}

// Object returns an expanded statement in the JSON form of a policy document.
func (s Statement) Object() document.Object {
	statement := document.Object{"Effect": "Allow", "Action": toStringOrList(s.Actions), "Resource": toStringOrList(s.Resources)}
	if s.Sid != "" {
		statement["Sid"] = s.Sid
	}
	for _, c := range s.Conditions {
		ensureObject(ensureObject(statement, "Condition"), c.Operator)[c.Key] = toStringOrList(c.Values)
	}
	return statement
}

func toStringOrList(values []string) any {
	if len(values) == 1 {
		return values[0]
	}
	return document.ToAnySlice(values)
}

func ensureObject(parent document.Object, key string) document.Object {
	if parent[key] == nil {
		parent[key] = document.Object{}
	}
	return document.GetObject(parent, key)
}

func buildEC2ARNs(types ...string) []string {
	arns := make([]string, len(types))
	for i, resourceType := range types {
		arns[i] = "arn:{partition}:ec2:{region}:*:" + resourceType + "/*"
	}
	return arns
}

func newEqualsCondition(key string, values ...string) Condition {
	return Condition{"StringEquals", key, values}
}

func newTagExistsCondition(key string) Condition { return Condition{"StringLike", key, []string{"*"}} }

func appendConditions(base []Condition, added ...Condition) []Condition {
	return slices.Concat(base, added)
}
