package bench

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

type (
	object = map[string]any
	list   = []any
)

const (
	account = "111122223333"
	// faultyName is the name of the last item of a generated input. That item is faulty, so a report that names it has read all items.
	faultyName = "Culprit"
)

// generateNames returns count numbered names, of which the last is that of the faulty item.
func generateNames(prefix string, count int) []string {
	all := make([]string, count)
	for i := range all {
		all[i] = fmt.Sprintf("%s%05d", prefix, i)
	}
	all[count-1] = faultyName
	return all
}

// A inputDirectory is a temporary directory for the files of one input.
type inputDirectory struct {
	testing.TB
	path string
}

func newInputDirectory(tb testing.TB) inputDirectory { return inputDirectory{tb, tb.TempDir()} }

func (f inputDirectory) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// writeText writes a file and returns its path.
func (f inputDirectory) writeText(name, writeText string) string {
	path := filepath.Join(f.path, name)
	f.requireNoError(os.MkdirAll(filepath.Dir(path), 0o700))
	f.requireNoError(os.WriteFile(path, []byte(writeText), 0o600))
	return path
}

// writeDocuments writes documents, as JSON or YAML by the file's name, and returns the path.
func (f inputDirectory) writeDocuments(name string, documents ...any) string {
	var out strings.Builder
	for _, document := range documents {
		if strings.HasSuffix(name, ".yaml") {
			out.WriteString("---\n")
			encoder := yaml.NewEncoder(&out)
			encoder.SetIndent(2)
			f.requireNoError(encoder.Encode(document))
			f.requireNoError(encoder.Close())
			continue
		}
		encoder := json.NewEncoder(&out)
		encoder.SetIndent("", " ")
		f.requireNoError(encoder.Encode(document))
	}
	return f.writeText(name, out.String())
}

// writeAuditFile writes document, and returns it as the audit.File of a flag such as --scp.
func (f inputDirectory) writeAuditFile(name string, document any) audit.File {
	path := f.writeDocuments(name, document)
	data, err := os.ReadFile(path)
	f.requireNoError(err)
	return audit.File{Name: path, Data: data}
}

// writeAssembly writes a cloud assembly with these stacks, by name, and returns its path.
func (f inputDirectory) writeAssembly(name string, stacks map[string]any) string {
	artifacts := object{}
	for stack, template := range stacks {
		file := stack + ".template.json"
		f.writeDocuments(filepath.Join(name, file), template)
		artifacts[stack] = object{
			"type": "aws:cloudformation:stack", "environment": "aws://" + account + "/eu-west-1",
			"properties": object{"templateFile": file},
		}
	}
	return filepath.Dir(f.writeDocuments(filepath.Join(name, "manifest.json"), object{"artifacts": artifacts}))
}

func newPathsInput(all ...string) audit.Input { return audit.Input{Paths: all} }

// buildArguments returns the command's arguments for an input.
func buildArguments(in audit.Input) []string {
	var args []string
	for _, scp := range in.SCPs {
		args = append(args, "--scp", scp.Name)
	}
	for _, arn := range slices.Sorted(maps.Keys(in.Policies)) {
		args = append(args, "--policy", arn+"="+in.Policies[arn].Name)
	}
	for _, role := range in.NodeRoles {
		args = append(args, "--node-role", role)
	}
	return append(args, in.Paths...)
}

// A blueprint is the valid template of the blueprint example, which the generators extend.
type blueprint struct {
	template, resources, metadata object
	// controller and cluster are logical ids.
	controller, cluster string
}

func (f inputDirectory) loadBlueprint() *blueprint {
	data, err := os.ReadFile("../testdata/snapshots/blueprint.json")
	f.requireNoError(err)
	b := &blueprint{}
	f.requireNoError(json.Unmarshal(data, &b.template))
	b.resources = b.template["Resources"].(object)
	b.metadata = b.template["Metadata"].(object)["KarpenterIdentity"].(object)
	for id := range b.resources {
		switch {
		case strings.HasPrefix(id, "KarpenterControllerRole"):
			b.controller = id
		case b.resources[id].(object)["Type"] == "AWS::EKS::Cluster":
			b.cluster = id
		}
	}
	return b
}

// getProperties returns the properties of the resource with logical id id.
func (b *blueprint) getProperties(id string) object {
	return b.resources[id].(object)["Properties"].(object)
}

// attachControllerPolicy attaches an inline policy to the controller's role.
func (b *blueprint) attachControllerPolicy(name string, statements ...any) {
	b.resources[name+"Policy"] = newResource("AWS::IAM::Policy", object{
		"PolicyName": name, "PolicyDocument": newPolicyDocument(statements...), "Roles": list{newRef(b.controller)},
	})
}

// addAccessEntry adds an EC2_LINUX access entry for roleARN.
func (b *blueprint) addAccessEntry(name string, roleARN any) {
	b.resources[name+"Entry"] = newResource("AWS::EKS::AccessEntry", object{
		"ClusterName": newRef(b.cluster), "PrincipalArn": roleARN, "Type": "EC2_LINUX",
	})
}

// addNodeRole adds a role and an instance profile, both with that name.
func (b *blueprint) addNodeRole(name string) {
	b.resources[name] = newNodeRole(name)
	b.resources[name+"Profile"] = newResource("AWS::IAM::InstanceProfile", object{"InstanceProfileName": name, "Roles": list{newRef(name)}})
}

func newResource(kind string, properties object) object {
	return object{"Type": kind, "Properties": properties}
}

func newRef(id string) object { return object{"Ref": id} }

func newARNGetAtt(id string) object { return object{"Fn::GetAtt": list{id, "Arn"}} }

func formatRoleARN(name string) string { return "arn:aws:iam::" + account + ":role/" + name }

func formatPolicyARN(name string) string { return "arn:aws:iam::" + account + ":policy/" + name }

func newPolicyDocument(statements ...any) object {
	return object{"Version": "2012-10-17", "Statement": statements}
}

func newAllowStatement(action, resource any) object {
	return object{"Effect": "Allow", "Action": action, "Resource": resource}
}

func newPassRoleStatement(arns any) object {
	statement := newAllowStatement("iam:PassRole", arns)
	statement["Condition"] = object{"StringEquals": object{"iam:PassedToService": "ec2.amazonaws.com"}}
	return statement
}

// newLaunchDenyStatement returns a Deny on launches that matches Karpenter's requests only if name is that of the faulty item.
func newLaunchDenyStatement(name string) object {
	statement := object{"Sid": name, "Effect": "Deny", "Action": list{"ec2:RunInstances", "ec2:CreateFleet"}, "Resource": "*"}
	if name != faultyName {
		statement["Condition"] = object{"StringEquals": object{"aws:PrincipalAccount": "444455556666", "aws:PrincipalType": name}}
	}
	return statement
}

var (
	ec2TrustPolicy = newPolicyDocument(object{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": object{"Service": "ec2.amazonaws.com"}})
	nodePolicies   = list{
		"arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy", "arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly",
		"arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy",
	}
)

// newNodeRole returns a node role, which lacks the node policies if name is that of the faulty item.
// If name is empty, CloudFormation generates it.
func newNodeRole(name string) object {
	properties := object{"AssumeRolePolicyDocument": ec2TrustPolicy}
	if name != "" {
		properties["RoleName"] = name
	}
	if name != faultyName {
		properties["ManagedPolicyArns"] = nodePolicies
	}
	return newResource("AWS::IAM::Role", properties)
}

func newNodeClass(name, profile string) object {
	return object{
		"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": object{"name": strings.ToLower(name)},
		"spec": object{
			"instanceProfile": profile, "amiSelectorTerms": list{object{"alias": "al2023@latest"}},
			"subnetSelectorTerms":        list{object{"tags": object{"karpenter.sh/discovery": "demo"}}},
			"securityGroupSelectorTerms": list{object{"tags": object{"karpenter.sh/discovery": "demo"}}},
		},
	}
}

func newNodePool(name, class string) object {
	node := object{
		"nodeClassRef": object{"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": strings.ToLower(class)},
		"requirements": list{object{"key": "karpenter.sh/capacity-type", "operator": "In", "values": list{"on-demand"}}},
	}
	return object{
		"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": object{"name": strings.ToLower(name)},
		"spec": object{"template": object{"spec": node}},
	}
}

// newAccountSnapshot returns an account's snapshot in which each role has a profile and twenty statements.
func newAccountSnapshot(roles []string) object {
	statements := slices.Repeat(list{newAllowStatement(list{"s3:GetObject", "s3:PutObject"}, "arn:aws:s3:::bucket/*")}, 20)
	var details list
	for _, name := range roles {
		details = append(details, object{
			"RoleName": name, "Arn": formatRoleARN(name), "AssumeRolePolicyDocument": ec2TrustPolicy,
			"InstanceProfileList": list{object{"InstanceProfileName": name}},
			"RolePolicyList":      list{object{"PolicyName": "buckets", "PolicyDocument": newPolicyDocument(statements...)}},
		})
	}
	return object{"RoleDetailList": details}
}
