package tf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A kind lists, by resource type, the attributes whose value an attribute can take. The first attribute is the default.
type kind map[string][]string

var (
	roleARN   = kind{"aws_iam_role": {"arn"}}
	roleName  = kind{"aws_iam_role": {"name", "id"}}
	policyARN = kind{"aws_iam_policy": {"arn", "id"}}
	policy    = kind{policyDocumentType: {"json", "minified_json"}}
	cluster   = kind{"aws_eks_cluster": {"name", "id"}}
	key       = kind{"aws_kms_key": {"arn", "id", "key_id"}}
	// arnsByService lists the resources that a policy statement can reference, by service. Their ARNs are used without a
	// suffix.
	arnsByService = map[string]kind{
		"iam": {"aws_iam_role": {"arn"}, "aws_iam_instance_profile": {"arn"}},
		"sqs": {"aws_sqs_queue": {"arn"}}, "kms": {"aws_kms_key": {"arn"}}, "eks": {"aws_eks_cluster": {"arn"}},
	}
)

// kindsByAttribute maps an attribute name to the kind that a reference must have to be taken as the attribute's whole value.
var kindsByAttribute = map[string]kind{
	"role": roleName, "roles": roleName, "role_name": roleName,
	"principal_arn": roleARN, "role_arn": roleARN, "node_role_arn": roleARN, "service_account_role_arn": roleARN,
	"policy_arn": policyARN, "policy_arns": policyARN, "managed_policy_arns": policyARN, "permissions_boundary": policyARN,
	"policy": policy, "assume_role_policy": policy, "source_policy_documents": policy, "override_policy_documents": policy,
	"cluster_name": cluster, "kms_master_key_id": key, "target_key_id": key, "key_id": key,
	"queue_url": {"aws_sqs_queue": {"url", "id"}}, "arn": arnsByService["sqs"], "rule": {"aws_cloudwatch_event_rule": {"name", "id"}},
	"vpc_id": {"aws_vpc": {"id"}}, "resource_id": {"aws_subnet": {"id"}, "aws_security_group": {"id"}},
}

// kindsByHelmSetting is [kindsByAttribute] for the value of a Helm release's `set` block, keyed by the suffix of its name.
var kindsByHelmSetting = map[string]kind{
	"role-arn": roleARN, "clusterName": cluster, "interruptionQueue": {"aws_sqs_queue": {"name"}},
}

// dynamicBlockNames are the blocks that may be dynamic, in which case the plan omits their expressions.
var dynamicBlockNames = []string{"statement", "set", "set_list", "set_sensitive"}

func (r *Resource) newUnknownSymbol(path ...any) string {
	return symbolic.NewOpaque(symbolic.AfterApply, fmt.Sprint(r.side.name, r.Address, path))
}

// resolve infers an attribute that is partly or wholly unknown.
func (r *Resource) resolve(attribute string) any {
	expression, isConfigured := r.expressions()[attribute]
	marks := r.unknown()[attribute]
	if derived := r.deriveAttribute(attribute); derived != nil && !r.hasUnknownConfiguredName(attribute) {
		return derived
	}
	switch hasConfiguration := r.side.file.configuration != nil; {
	case marks == true && !isConfigured && hasConfiguration && !slices.Contains(dynamicBlockNames, attribute):
		return r.predictComputedValue(attribute)
	case r.Type == policyDocumentType && attribute == "statement":
		return r.resolveStatements(document.GetList(expression))
	}
	return r.resolveUnknowns(r.raw()[attribute], marks, expression, []any{attribute}, kindsByAttribute[attribute])
}

// hasUnknownConfiguredName reports whether the configuration sets the unknown attribute, so that it cannot be derived.
func (r *Resource) hasUnknownConfiguredName(attribute string) bool {
	_, isConfigured := r.expressions()[attribute]
	return isConfigured && (attribute != "name" || document.GetString(r.raw(), "name_prefix") == "")
}

// predictComputedValue returns the prior value of a provider-computed attribute, which an update rarely changes. For other
// actions the audit does not need it.
func (r *Resource) predictComputedValue(attribute string) any {
	if r.HasAction("update") {
		return decodeLazily(r.Detail.Before)()[attribute]
	}
	return nil
}

// resolveUnknowns returns value with each unknown part replaced by its dependency's value if that is unambiguous, and
// otherwise by a symbol.
func (r *Resource) resolveUnknowns(value, marks, expression any, path []any, expected kind) any {
	if count := countTrue(marks); count > 0 && expected != nil {
		if found := r.resolveDependencies(expression, expected, count); found != nil {
			next := 0
			return replaceMarked(value, marks, path, func(_ any, path []any) any {
				next++
				return cmp.Or(found[next-1], r.newUnknownSymbol(path...))
			})
		}
	}
	return replaceMarked(value, marks, path, func(_ any, fullPath []any) any {
		if found := r.resolveBlockAttribute(value, expression, fullPath[len(path):]); found != "" {
			return found
		}
		return r.newUnknownSymbol(fullPath...)
	})
}

// resolveBlockAttribute infers the attribute at path, which is an index and a name, in a list of blocks. It returns "" on
// failure.
func (r *Resource) resolveBlockAttribute(blocks, expression any, path []any) string {
	if len(path) != 2 {
		return ""
	}
	index, _ := path[0].(int)
	attribute, _ := path[1].(string)
	expected := kindsByAttribute[attribute]
	for suffix, settingKind := range kindsByHelmSetting {
		if attribute == "value" && strings.HasSuffix(document.GetString(document.GetList(blocks)[index], "name"), suffix) {
			expected = settingKind
		}
	}
	// The blocks may be a set, so their order is unspecified. References of other kinds belong to other attributes.
	found := slices.DeleteFunc(r.findDependencies(expression, expected).list, func(c dependency) bool { return c.valueAs(expected) == "" })
	if len(found) != 1 {
		return ""
	}
	return found[0].valueAs(expected)
}

// resolveDependencies returns the values of the dependencies of expression if there are exactly count, and otherwise nil. A
// dependency that is not of the expected kind yields "".
func (r *Resource) resolveDependencies(expression any, expected kind, count int) []string {
	dependencies := r.findDependencies(expression, expected).list
	if len(dependencies) == 2 && count == 1 {
		dependencies = r.selectModulePolicy(dependencies)
	}
	if len(dependencies) != count {
		return nil
	}
	var values []string
	for _, c := range dependencies {
		values = append(values, c.valueAs(expected))
	}
	return values
}

// selectModulePolicy selects one of the two policy documents that version 20 of the terraform-aws-modules Karpenter module
// references.
func (r *Resource) selectModulePolicy(candidates []dependency) []dependency {
	expression := r.side.findModuleCall(r.Module).Expressions["enable_v1_permissions"]
	name := "v033"
	if document.GetBool(expression, "constant_value") {
		name = "v1"
	}
	if document.Get(expression, "references") != nil {
		return candidates
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(c dependency) bool { return c.Name != name || c.Type != policyDocumentType })
}

func countTrue(marks any) (count int) {
	for _, mark := range document.GetList(marks) {
		if mark == true {
			count++
		} else if hasTrue(mark) {
			return 0
		}
	}
	return count
}

// deriveAttribute computes a name, id or ARN from the resource's other attributes, or returns nil.
func (r *Resource) deriveAttribute(attribute string) any {
	if r.Type == policyDocumentType && slices.Contains(policy[policyDocumentType], attribute) {
		return r.renderPolicyDocument()
	}
	if r.IsDataSource() || !slices.Contains([]string{"name", "id", "arn", "url", "key_id"}, attribute) {
		return nil
	}
	generated := symbolic.NewGenerated(r.Name, r.side.name+r.Address)
	if attribute == "name" {
		return document.GetString(r.raw(), "name_prefix") + generated
	}
	env, name := r.side.Env, r.StringValue("name")
	env.Region = cmp.Or(document.GetString(r.raw(), "region"), env.Region)
	arn := func(service, region, resource string) string {
		return iam.ARN{Partition: env.Partition, Service: service, Region: region, Account: env.Account, Resource: resource}.String()
	}
	iamARN := func(kind string) string { return arn("iam", "", kind+cmp.Or(r.StringValue("path"), "/")+name) }
	var values document.Object
	switch r.Type {
	case "aws_iam_role":
		values = document.Object{"id": name, "arn": iamARN("role")}
	case "aws_iam_instance_profile":
		values = document.Object{"id": name, "arn": iamARN("instance-profile")}
	case "aws_iam_policy":
		values = document.Object{"id": iamARN("policy"), "arn": iamARN("policy")}
	case "aws_eks_cluster":
		values = document.Object{"id": name, "arn": arn("eks", env.Region, "cluster/"+name)}
	case "aws_cloudwatch_event_rule":
		values = document.Object{"id": name, "arn": arn("events", env.Region, "rule/"+name)}
	case "aws_sqs_queue":
		url := "https://sqs." + env.Region + "." + env.URLSuffix + "/" + env.Account + "/" + name
		values = document.Object{"id": url, "url": url, "arn": arn("sqs", env.Region, name)}
	case "aws_kms_key":
		values = document.Object{"id": generated, "key_id": generated, "arn": arn("kms", env.Region, "key/"+generated)}
	default:
		values = document.Object{"id": generated}
	}
	return values[attribute]
}
