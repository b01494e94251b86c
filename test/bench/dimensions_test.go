package bench

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// A dimension is one way in which an input grows.
type dimension struct {
	name string
	// baseSize is the size of a large but ordinary input.
	baseSize int
	// generateInput returns an input with size items, whose audit has a finding that names the faulty item.
	generateInput func(f inputDirectory, size int) audit.Input
}

var dimensions = []dimension{
	{"resources", 500, generateResources},
	{"node-roles", 100, generateNodeIdentities},
	{"node-roles-in-one-statement", 30, generateRolesInOneStatement},
	{"node-roles-all-broken", 30, generateInvalidRoles},
	{"node-roles-in-aws-auth", 30, generateRolesInAWSAuth},
	{"classes", 30, generateClasses},
	{"classes-all-denied", 30, generateDeniedClasses},
	{"pools", 30, generatePools},
	{"stacks-by-GetStackOutput", 100, generateLinkedStacks(getStackOutput)},
	{"stacks-by-ImportValue", 100, generateLinkedStacks(importValue)},
	{"nested-stacks", 100, generateNestedStacks},
	{"stacks-with-Karpenter", 20, generateInstallations},
	{"stages-with-Karpenter", 20, generateStages},
	{"scps", 20, generateSCPs},
	{"statements", 200, generateStatements},
	{"managed-policies", 100, generateManagedPolicies},
	{"policy-flags", 100, generatePolicyFlags},
	{"event-rules", 100, generateEventRules},
	{"service-accounts", 100, generateServiceAccounts},
	{"files-in-a-directory", 200, generateFiles},
	{"files-by-name", 200, generateNamedFiles},
	{"values-files", 100, generateValuesFiles},
	{"kustomize-patches", 100, generatePatches},
	{"kustomize-overlays", 30, generateOverlays},
	{"live-access-entries", 100, generateLiveEntries},
	{"snapshot-roles", 1000, generateSnapshotRoles("account.json")},
	{"snapshot-roles-in-YAML", 300, generateSnapshotRoles("account.yaml")},
	{"snapshot-policies", 1000, generateSnapshotPolicies},
}

// newPaddedBlueprint returns the blueprint with copies of its own network and IAM resources, up to a size.
func newPaddedBlueprint(f inputDirectory, size int) *blueprint {
	b := f.loadBlueprint()
	paddingIDs := slices.DeleteFunc(slices.Sorted(maps.Keys(b.resources)), func(id string) bool {
		return !strings.HasPrefix(id, "ClusterDefaultVpc") && !strings.HasPrefix(id, "ClusterKubectlProvider")
	})
	for i := 0; len(b.resources) < size; i++ {
		b.resources[fmt.Sprint("Copy", i)] = b.resources[paddingIDs[i%len(paddingIDs)]]
	}
	return b
}

func generateResources(f inputDirectory, size int) audit.Input {
	b := newPaddedBlueprint(f, size-1)
	b.attachControllerPolicy(faultyName, newLaunchDenyStatement(faultyName))
	return newPathsInput(f.writeDocuments("stack.json", b.template))
}

// buildNodeIdentityMetadata returns the entry that a KarpenterNodeIdentity writes into the template's metadata.
func buildNodeIdentityMetadata(f inputDirectory, b *blueprint, name string, roleName, arn any) object {
	value := func(expression any) object {
		data, err := json.Marshal(expression)
		f.requireNoError(err)
		return object{"expression": string(data)}
	}
	return object{
		"path": "Stack/" + name, "cluster": value(newRef(b.cluster)), "profile": object{"text": name},
		"controller": object{"name": value(newRef(b.controller)), "arn": value(newARNGetAtt(b.controller))},
		"role":       object{"name": value(roleName), "arn": value(arn)},
	}
}

// addNodeIdentity adds the PassRole policy, access entry and metadata that a KarpenterNodeIdentity creates for a role.
func addNodeIdentity(f inputDirectory, b *blueprint, name string, roleName, arn any) {
	b.attachControllerPolicy(name, newPassRoleStatement(arn))
	b.addAccessEntry(name, arn)
	b.metadata["nodes"] = append(b.metadata["nodes"].(list), buildNodeIdentityMetadata(f, b, name, roleName, arn))
}

// newUnnamedRole returns a node role whose name CloudFormation generates, as in most CDK apps.
func newUnnamedRole(name string) object {
	if name == faultyName {
		return newNodeRole(name)
	}
	return newNodeRole("")
}

func generateNodeIdentities(f inputDirectory, size int) audit.Input {
	b := f.loadBlueprint()
	for _, name := range generateNames("Nodes", size) {
		b.resources[name] = newUnnamedRole(name)
		addNodeIdentity(f, b, name, newRef(name), newARNGetAtt(name))
	}
	return newPathsInput(f.writeDocuments("stack.json", b.template))
}

// addRolesWithClasses adds node roles, and returns the input with a class for each of them.
func addRolesWithClasses(f inputDirectory, b *blueprint, roles []string) audit.Input {
	var classes list
	for _, name := range roles {
		b.addNodeRole(name)
		classes = append(classes, newNodeClass(name, name))
	}
	return newPathsInput(f.writeDocuments("stack.json", b.template), f.writeDocuments("classes.yaml", classes...))
}

func generateRolesInOneStatement(f inputDirectory, size int) audit.Input {
	b, roles := f.loadBlueprint(), generateNames("Nodes", size)
	var arns list
	for _, name := range roles {
		arns = append(arns, newARNGetAtt(name))
		b.addAccessEntry(name, newARNGetAtt(name))
	}
	b.attachControllerPolicy("Pass", newPassRoleStatement(arns))
	return addRolesWithClasses(f, b, roles)
}

// generateInvalidRoles generates size roles with neither PassRole nor an access entry, and size roles with both.
func generateInvalidRoles(f inputDirectory, size int) audit.Input {
	b := f.loadBlueprint()
	for _, name := range generateNames("Other", size+1)[:size] {
		b.attachControllerPolicy(name, newPassRoleStatement(formatRoleARN(name)))
		b.addAccessEntry(name, formatRoleARN(name))
	}
	return addRolesWithClasses(f, b, generateNames("Nodes", size))
}

func generateRolesInAWSAuth(f inputDirectory, size int) audit.Input {
	b, roles := f.loadBlueprint(), generateNames("Nodes", size)
	b.getProperties(b.cluster)["AccessConfig"] = object{"AuthenticationMode": "API_AND_CONFIG_MAP"}
	b.attachControllerPolicy("Pass", newPassRoleStatement("arn:*:iam::*:role/Nodes*"))
	var mappings strings.Builder
	for _, name := range roles {
		fmt.Fprintf(&mappings, "- rolearn: %s\n  username: system:node:{{EC2PrivateDNSName}}\n", formatRoleARN(name))
		mappings.WriteString("  groups: [system:bootstrappers, system:nodes]\n")
	}
	in := addRolesWithClasses(f, b, roles)
	in.Paths = append(in.Paths, f.writeDocuments("aws-auth.yaml", object{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": object{"name": "aws-auth", "namespace": "kube-system"},
		"data": object{"mapRoles": mappings.String()},
	}))
	return in
}

// writeTwoRoleTemplate returns the path of a blueprint with the node roles "Shared", which is valid, and the faulty role.
func writeTwoRoleTemplate(f inputDirectory) string {
	b := f.loadBlueprint()
	for _, name := range []string{"Shared", faultyName} {
		b.addNodeRole(name)
		b.attachControllerPolicy(name, newPassRoleStatement(newARNGetAtt(name)))
		b.addAccessEntry(name, newARNGetAtt(name))
	}
	return f.writeDocuments("stack.json", b.template)
}

// newClassWithPool returns a class with the shared role or, for the faulty item, with the faulty role.
func newClassWithPool(name string) list {
	if name == faultyName {
		return list{newNodeClass(name, name), newNodePool(name, name)}
	}
	return list{newNodeClass(name, "Shared"), newNodePool(name, name)}
}

func generateClasses(f inputDirectory, size int) audit.Input {
	var manifests list
	for _, name := range generateNames("class", size) {
		manifests = append(manifests, newClassWithPool(name)...)
	}
	return newPathsInput(writeTwoRoleTemplate(f), f.writeDocuments("classes.yaml", manifests...))
}

func generateDeniedClasses(f inputDirectory, size int) audit.Input {
	in := generateClasses(f, size)
	in.SCPs = []audit.File{f.writeAuditFile("scp.json", newPolicyDocument(newLaunchDenyStatement(faultyName)))}
	return in
}

func generatePools(f inputDirectory, size int) audit.Input {
	manifests := list{newNodeClass(faultyName, faultyName)}
	for _, name := range generateNames("pool", size) {
		manifests = append(manifests, newNodePool(name, faultyName))
	}
	return newPathsInput(writeTwoRoleTemplate(f), f.writeDocuments("pools.yaml", manifests...))
}

// newRoleStack returns a template with a node role, whose name and ARN are outputs and exports.
func newRoleStack(name string) object {
	output := func(key string, value any) object {
		return object{"Value": value, "Export": object{"Name": name + ":" + key}}
	}
	return object{
		"Resources": object{"Role": newUnnamedRole(name)},
		"Outputs":   object{"Name": output("Name", newRef("Role")), "Arn": output("Arn", newARNGetAtt("Role"))},
	}
}

func getStackOutput(stack, output string) object {
	return object{"Fn::GetStackOutput": object{"StackName": stack, "OutputName": output}}
}

func importValue(stack, output string) object { return object{"Fn::ImportValue": stack + ":" + output} }

// generateLinkedStacks puts each node role in a separate stack, which Main references through newReference.
func generateLinkedStacks(newReference func(stack, output string) object) func(inputDirectory, int) audit.Input {
	return func(f inputDirectory, size int) audit.Input {
		b := f.loadBlueprint()
		stacks := object{"Main": b.template}
		for _, name := range generateNames("Team", size) {
			stacks[name] = newRoleStack(name)
			addNodeIdentity(f, b, name, newReference(name, "Name"), newReference(name, "Arn"))
		}
		return newPathsInput(f.writeAssembly("cdk.out", stacks))
	}
}

func newNestedStack(file string) object {
	stack := newResource("AWS::CloudFormation::Stack", object{"TemplateURL": "https://bucket.example/" + file})
	stack["Metadata"] = object{"aws:asset:path": file}
	return stack
}

func generateNestedStacks(f inputDirectory, size int) audit.Input {
	b := f.loadBlueprint()
	for _, name := range generateNames("Team", size) {
		file := name + ".nested.template.json"
		f.writeDocuments("cdk.out/"+file, newRoleStack(name))
		b.resources[name] = newNestedStack(file)
		output := func(key string) object { return object{"Fn::GetAtt": list{name, "Outputs." + key}} }
		addNodeIdentity(f, b, name, output("Name"), output("Arn"))
	}
	return newPathsInput(f.writeAssembly("cdk.out", object{"Main": b.template}))
}

// newInstallationTemplate returns the blueprint's template, which denies launches if name is that of the faulty item.
func newInstallationTemplate(f inputDirectory, name string) object {
	b := f.loadBlueprint()
	b.attachControllerPolicy(name, newLaunchDenyStatement(name))
	return b.template
}

func generateInstallations(f inputDirectory, size int) audit.Input {
	stacks := object{}
	for _, name := range generateNames("Cluster", size) {
		stacks[name] = newInstallationTemplate(f, name)
	}
	return newPathsInput(f.writeAssembly("cdk.out", stacks))
}

// generateStages generates stages that all use the same stack, cluster and controller role names.
func generateStages(f inputDirectory, size int) audit.Input {
	stages := object{}
	for _, name := range generateNames("Stage", size) {
		b := f.loadBlueprint()
		b.attachControllerPolicy(name, newLaunchDenyStatement(name))
		b.getProperties(b.cluster)["Name"] = "demo"
		b.getProperties(b.controller)["RoleName"] = "karpenter"
		f.writeAssembly("cdk.out/"+name, object{"Main": b.template})
		stages[name] = object{"type": "cdk:cloud-assembly", "properties": object{"directoryName": name}}
	}
	return newPathsInput(filepath.Dir(f.writeDocuments("cdk.out/manifest.json", object{"artifacts": stages})))
}

func generateSCPs(f inputDirectory, size int) audit.Input {
	in := newPathsInput(f.writeDocuments("stack.json", f.loadBlueprint().template))
	for _, name := range generateNames("Guardrail", size) {
		in.SCPs = append(in.SCPs, f.writeAuditFile(name+".json", newPolicyDocument(newAllowStatement("*", "*"), newLaunchDenyStatement(name))))
	}
	return in
}

func generateStatements(f inputDirectory, size int) audit.Input {
	b := f.loadBlueprint()
	var statements list
	for _, name := range generateNames("Statement", size) {
		statements = append(statements, newLaunchDenyStatement(name))
	}
	b.attachControllerPolicy("Many", statements...)
	return newPathsInput(f.writeDocuments("stack.json", b.template))
}

func generateManagedPolicies(f inputDirectory, size int) audit.Input {
	b := f.loadBlueprint()
	for _, name := range generateNames("Policy", size) {
		b.resources[name] = newResource("AWS::IAM::ManagedPolicy", object{
			"PolicyDocument": newPolicyDocument(newLaunchDenyStatement(name)), "Roles": list{newRef(b.controller)},
		})
	}
	return newPathsInput(f.writeDocuments("stack.json", b.template))
}

func generatePolicyFlags(f inputDirectory, size int) audit.Input {
	b, policyFiles := f.loadBlueprint(), map[string]audit.File{}
	var attached list
	for _, name := range generateNames("Policy", size) {
		policyFiles[formatPolicyARN(name)] = f.writeAuditFile(name+".json", newPolicyDocument(newLaunchDenyStatement(name)))
		attached = append(attached, object{"Fn::Sub": "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/" + name})
	}
	b.getProperties(b.controller)["ManagedPolicyArns"] = attached
	return audit.Input{Paths: []string{f.writeDocuments("stack.json", b.template)}, Policies: policyFiles}
}

// generateWithCallback returns the blueprint with one error, after calling add size times.
func generateWithCallback(f inputDirectory, size int, add func(b *blueprint, name string)) audit.Input {
	b := f.loadBlueprint()
	for _, name := range generateNames("Item", size) {
		add(b, name)
	}
	b.attachControllerPolicy(faultyName, newLaunchDenyStatement(faultyName))
	return newPathsInput(f.writeDocuments("stack.json", b.template))
}

func generateEventRules(f inputDirectory, size int) audit.Input {
	return generateWithCallback(f, size, func(b *blueprint, name string) {
		b.resources[name+"Queue"] = newResource("AWS::SQS::Queue", object{})
		b.resources[name] = newResource("AWS::Events::Rule", object{
			"EventPattern": object{"source": list{"aws.ec2"}},
			"Targets":      list{object{"Id": "queue", "Arn": newARNGetAtt(name + "Queue")}},
		})
	})
}

func generateServiceAccounts(f inputDirectory, size int) audit.Input {
	return generateWithCallback(f, size, func(b *blueprint, name string) {
		b.resources[name] = newNodeRole("")
		b.resources[name+"Association"] = newResource("AWS::EKS::PodIdentityAssociation", object{
			"ClusterName": newRef(b.cluster), "Namespace": strings.ToLower(name), "ServiceAccount": "app", "RoleArn": newARNGetAtt(name),
		})
	})
}

// generateFiles generates a repository of templates, other manifests and unrelated files.
func generateFiles(f inputDirectory, size int) audit.Input {
	for i, name := range generateNames("App", size) {
		switch dir := fmt.Sprintf("team-%d/%s", i/10, name); i % 3 {
		case 0:
			f.writeDocuments(dir+".json", newRoleStack(name))
		case 1:
			f.writeDocuments(dir+".yaml", object{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": object{"name": strings.ToLower(name)}})
		default:
			f.writeDocuments(dir+".json", object{"name": name, "private": true})
		}
	}
	f.writeDocuments("zone/stack.json", newInstallationTemplate(f, faultyName))
	return newPathsInput(f.path)
}

// generateNamedFiles generates manifests unrelated to Karpenter, each of which the report lists.
func generateNamedFiles(f inputDirectory, size int) audit.Input {
	in := newPathsInput(f.writeDocuments("stack.json", newInstallationTemplate(f, faultyName)))
	for _, name := range generateNames("app", size) {
		in.Paths = append(in.Paths, f.writeDocuments(name+".yaml", object{"apiVersion": "v1", "kind": "Service", "metadata": object{"name": name}}))
	}
	return in
}

// generateValuesFiles generates Helm values files that each add a label to the controller's pods.
func generateValuesFiles(f inputDirectory, size int) audit.Input {
	in := newPathsInput(f.writeDocuments("stack.json", newInstallationTemplate(f, faultyName)))
	for _, name := range generateNames("Values", size) {
		values := object{"settings": object{"batchMaxDuration": "10s", "isolatedVPC": false}, "podLabels": object{name: "yes"}}
		in.Paths = append(in.Paths, f.writeDocuments(name+".yaml", values))
	}
	return in
}

// generatePatches generates patches that each add a label to the same class.
func generatePatches(f inputDirectory, size int) audit.Input {
	f.writeDocuments("manifests/base.yaml", newNodeClass(faultyName, faultyName))
	for _, name := range generateNames("Patch", size) {
		patch := newNodeClass(faultyName, faultyName)
		patch["spec"], patch["metadata"].(object)["labels"] = object{}, object{name: "yes"}
		f.writeDocuments("manifests/"+name+".yaml", patch)
	}
	return newPathsInput(writeTwoRoleTemplate(f), filepath.Join(f.path, "manifests"))
}

// generateOverlays generates one class, and overlays that each set different tags on it.
func generateOverlays(f inputDirectory, size int) audit.Input {
	f.writeDocuments("manifests/base/class.yaml", newNodeClass(faultyName, faultyName))
	f.writeDocuments("manifests/base/kustomization.yaml", object{"resources": list{"class.yaml"}})
	for _, name := range generateNames("Overlay", size) {
		patch := object{"target": object{"kind": "EC2NodeClass"}, "patch": "- {op: add, path: /spec/tags, value: {team: " + name + "}}"}
		f.writeDocuments("manifests/"+name+"/kustomization.yaml", object{"resources": list{"../base"}, "patches": list{patch}})
	}
	return newPathsInput(writeTwoRoleTemplate(f), filepath.Join(f.path, "manifests"))
}

// generateLiveEntries generates one stream of AWS CLI output, and a snapshot with the access entries' roles.
func generateLiveEntries(f inputDirectory, size int) audit.Input {
	roles := generateNames("Nodes", size)
	stream := list{object{"cluster": object{
		"name": "demo", "arn": "arn:aws:eks:eu-west-1:" + account + ":cluster/demo", "accessConfig": object{"authenticationMode": "API"},
	}}}
	for _, name := range roles {
		stream = append(stream, object{"accessEntry": object{"clusterName": "demo", "principalArn": formatRoleARN(name), "type": "EC2_LINUX"}})
	}
	b := f.loadBlueprint()
	b.getProperties(b.cluster)["Name"] = "demo"
	b.attachControllerPolicy("Pass", newPassRoleStatement("arn:*:iam::*:role/Nodes*"))
	in := newPathsInput(f.writeDocuments("stack.json", b.template), f.writeDocuments("cluster.json", stream...), f.writeDocuments("account.json", newAccountSnapshot(roles)))
	in.NodeRoles = roles
	return in
}

// newInputWithSnapshot returns an input with the blueprint, snapshot, and a class that uses the faulty profile in snapshot.
func newInputWithSnapshot(f inputDirectory, snapshot string) audit.Input {
	return newPathsInput(snapshot, f.writeDocuments("stack.json", f.loadBlueprint().template), f.writeDocuments("class.yaml", newNodeClass(faultyName, faultyName)))
}

func generateSnapshotRoles(file string) func(inputDirectory, int) audit.Input {
	return func(f inputDirectory, size int) audit.Input {
		return newInputWithSnapshot(f, f.writeDocuments(file, newAccountSnapshot(generateNames("Role", size))))
	}
}

// generateSnapshotPolicies generates managed policies that are each attached to a separate role.
func generateSnapshotPolicies(f inputDirectory, size int) audit.Input {
	var roles, policies list
	for _, name := range generateNames("Role", size) {
		roles = append(roles, object{
			"RoleName": name, "Arn": formatRoleARN(name), "AssumeRolePolicyDocument": ec2TrustPolicy,
			"InstanceProfileList":     list{object{"InstanceProfileName": name}},
			"AttachedManagedPolicies": list{object{"PolicyArn": formatPolicyARN(name)}},
		})
		policies = append(policies, object{
			"Arn": formatPolicyARN(name), "DefaultVersionId": "v1",
			"PolicyVersionList": list{object{"VersionId": "v1", "Document": newPolicyDocument(newAllowStatement("s3:GetObject", "*"))}},
		})
	}
	return newInputWithSnapshot(f, f.writeDocuments("account.json", object{"RoleDetailList": roles, "Policies": policies}))
}
