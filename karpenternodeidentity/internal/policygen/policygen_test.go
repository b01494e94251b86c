package policygen_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/pipeline"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/policygen"
)

const encryptedVolumeSpec = "blockDeviceMappings: [{deviceName: /dev/xvdb, ebs: {volumeSize: 9Gi, kmsKeyID: '1234'}}]"

var manageProfiles = permissions.Features{permissions.ManageInstanceProfiles}

// newInput returns an input without files that sets the version, the environment and a node role.
func newInput(version string) audit.Input {
	return audit.Input{KarpenterVersion: version, Cluster: "demo", Region: "eu-west-1", Account: "111122223333", NodeRoles: []string{"team/nodes"}}
}

// newTemplateInput returns an input with a valid template, edited by pairs of old and new strings.
func newTemplateInput(t *testing.T, replacements ...string) audit.Input {
	t.Helper()
	data, err := os.ReadFile("../../audit/testdata/sound.yaml")
	if err != nil {
		t.Fatal(err)
	}
	template := audit.File{Name: "template.yaml", Data: []byte(strings.NewReplacer(replacements...).Replace(string(data)))}
	return audit.Input{Files: []audit.File{template}, Parameters: map[string]string{"Name": "demo"}}
}

func mustGenerate(t *testing.T, input audit.Input, options policygen.Options) (output, warnings string) {
	t.Helper()
	output, warningList, err := policygen.Generate(pipeline.Input(input), options)
	if err != nil {
		t.Fatalf("Generate with %+v: %v", options, err)
	}
	return output, strings.Join(warningList, "\n")
}

// newAccountSnapshot returns an IAM account snapshot in which the controller role has policy, and both roles have boundary.
func newAccountSnapshot(partition, policy, boundary string) audit.File {
	snapshot := fmt.Sprintf(`{"RoleDetailList": [
  {"RoleName": "controller", "Arn": "arn:aws:iam::111122223333:role/controller", "RolePolicyList": [{"PolicyName": "p", "PolicyDocument": POLICY}],
   %[1]s},
  {"RoleName": "nodes", "Arn": "arn:aws:iam::111122223333:role/team/nodes", "InstanceProfileList": [{"InstanceProfileName": "nodes"}], %[1]s,
   "AttachedManagedPolicies": [{"PolicyArn": "%[2]s%[3]s"}, {"PolicyArn": "%[2]s%[4]s"}, {"PolicyArn": "%[2]s%[5]s"}]}],
 "Policies": [{"Arn": "arn:aws:iam::111122223333:policy/limits", "PolicyVersionList": [{"IsDefaultVersion": true, "Document": BOUNDARY}]}]}`,
		`"PermissionsBoundary": {"PermissionsBoundaryArn": "arn:aws:iam::111122223333:policy/limits"}`,
		"arn:aws:iam::aws:policy/", permissions.WorkerPolicy, permissions.RegistryPolicy, permissions.CNIPolicy)
	snapshot = strings.NewReplacer("POLICY", policy, "BOUNDARY", boundary, "arn:aws:", "arn:"+partition+":").Replace(snapshot)
	return audit.File{Name: "account.json", Data: []byte(snapshot)}
}

func newNodeClass(spec string) audit.File {
	return audit.File{Name: "class.yaml", Data: []byte(`apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec: {amiSelectorTerms: [{alias: al2023@latest}], subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}], ` + spec + "}")}
}

func assertNoFindings(t *testing.T, in audit.Input) {
	t.Helper()
	report, err := audit.Check(in)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range report.Findings {
		// The input contains neither the VPC of a subnet nor, for a standalone policy, the node role.
		if f.Severity != audit.SeverityInfo || !strings.Contains(f.Message, "ec2:Vpc") && !strings.Contains(f.Message, "is imported") {
			t.Errorf("%s: %s %s: %s", in.KarpenterVersion, f.Severity, f.Rule, f.Message)
		}
	}
}

func TestGeneratedPolicyPassesCheck(t *testing.T) {
	allOptions := policygen.Options{
		Features: permissions.Features{permissions.ManageInstanceProfiles, permissions.AllowSpotRoleCreation},
		Queue:    "events", EBSKeys: []string{"1234"}, LaunchVPC: "vpc-1", AMIOwners: []string{"amazon"},
	}
	for minor := range karpenter.NewestMinor + 1 {
		version := strings.Replace(fmt.Sprintf("1.%d.0", minor), "1.3.0", "1.3.1", 1) // Karpenter 1.3.0 does not support LaunchVPC.
		for _, c := range []struct {
			partition, region, spec string
			options                 policygen.Options
			checkPolicyAlone        bool
		}{
			{partition: "aws", region: "eu-west-1", spec: "instanceProfile: nodes", checkPolicyAlone: true},
			{partition: "aws-cn", region: "cn-north-1", spec: "role: nodes, " + encryptedVolumeSpec, options: allOptions},
		} {
			input := newInput(version)
			input.Region = c.region
			policy, _ := mustGenerate(t, input, c.options)
			c.options.Boundary = true
			boundary, _ := mustGenerate(t, input, c.options)
			if size := iam.MeasurePolicySize(boundary); size > iam.MaxManagedPolicySize {
				t.Errorf("%s: the boundary has %d characters", version, size)
			}
			assertNoFindings(t, audit.Input{KarpenterVersion: version, Files: []audit.File{newAccountSnapshot(c.partition, policy, boundary), newNodeClass(c.spec)}})
			if c.checkPolicyAlone {
				assertNoFindings(t, audit.Input{KarpenterVersion: version, Files: []audit.File{{Name: "policy.json", Data: []byte(policy)}}})
			}
		}
	}
}

func TestBoundaryDeniesUnneededActions(t *testing.T) {
	boundary, _ := mustGenerate(t, newInput("1.14"), policygen.Options{Boundary: true, NoQueue: true})
	model, err := audit.Load(audit.Input{Files: []audit.File{newAccountSnapshot("aws", `{"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}}`, boundary)}})
	if err != nil {
		t.Fatal(err)
	}
	for action, resource := range map[string]string{
		"iam:PassRole": "arn:aws:iam::111122223333:role/admin", "iam:CreateInstanceProfile": "*", "s3:GetObject": "*",
		"ec2:RunInstances": "arn:aws:ec2:us-east-1:111122223333:instance/*", "ec2:DeleteVpc": "*", "sqs:ReceiveMessage": "*",
		"ssm:GetParameter": "arn:aws:ssm:eu-west-1:111122223333:parameter/secret",
	} {
		request := audit.Request{Action: action, Resource: resource, Context: map[string][]string{"iam:PassedToService": {"ec2.amazonaws.com"}}}
		if decision, err := model.Decide("controller", request); err != nil || decision.Outcome != audit.Denied {
			t.Errorf("%s: %v, %v", action, decision, err)
		}
	}
}

func TestBoundaryAllowsParameterReadsOnlyForManagedPolicy(t *testing.T) {
	const cniPolicy = "AmazonEKS_CNI_Policy"
	agentPolicy := "SSMAgent: {Type: AWS::IAM::Policy, Properties: {PolicyName: agent, Roles: [!Ref Nodes], " +
		"PolicyDocument: {Statement: {Effect: Allow, Action: ssm:UpdateInstanceInformation, Resource: '*'}}}}"
	for _, c := range []struct {
		name                                      string
		input                                     audit.Input
		ssmFlag, allowsAgent, allowsParameterRead bool
	}{
		{name: "flag", input: audit.Input{KarpenterVersion: "1.14"}, ssmFlag: true, allowsAgent: true},
		{name: "no agent", input: newTemplateInput(t)},
		{name: "inline policy", input: newTemplateInput(t, "# more resources", agentPolicy), allowsAgent: true},
		{
			name: "managed policy", input: newTemplateInput(t, cniPolicy, cniPolicy+"\n        - arn:aws:iam::aws:policy/"+permissions.SSMPolicy),
			allowsAgent: true, allowsParameterRead: true,
		},
	} {
		boundary, _ := mustGenerate(t, c.input, policygen.Options{Boundary: true, SSM: c.ssmFlag})
		allowsAgent, allowsParameterRead := strings.Contains(boundary, "ssmmessages:"), strings.Contains(boundary, "ssm:GetParameters")
		if allowsAgent != c.allowsAgent || allowsParameterRead != c.allowsParameterRead {
			t.Errorf("%s: allowsAgent = %t, allowsParameterRead = %t in:\n%s", c.name, allowsAgent, allowsParameterRead, boundary)
		}
	}
}

func TestGenerateReadsFeaturesAndNamesFromTemplate(t *testing.T) {
	input := newTemplateInput(t, "instanceProfile: profile", "role: nodes", "# more spec", encryptedVolumeSpec)
	input.Region, input.Account = "eu-west-1", "111122223333"
	fromTemplate, warnings := mustGenerate(t, input, policygen.Options{})
	fromFlags, _ := mustGenerate(t, newInput("1.14.1"), policygen.Options{Queue: "events", Features: manageProfiles, EBSKeys: []string{"1234"}})
	if fromTemplate != fromFlags || strings.Contains(warnings, "deployment") {
		t.Errorf("from the template:\n%s%s\nfrom flags:\n%s", fromTemplate, warnings, fromFlags)
	}
}

func TestGenerateUsesPatternsForGeneratedNames(t *testing.T) {
	input := newTemplateInput(t, "RoleName: nodes", "", "Properties: {QueueName: events}", "", `"events"`, `"${Queue.QueueName}"`)
	policy, warnings := mustGenerate(t, input, policygen.Options{})
	for _, expected := range []string{
		`"arn:aws:iam::*:role/team/*Nodes*"`, `"arn:aws:sqs:*:*:*Queue*"`, "--node-role", "--queue", "--region", "--account",
	} {
		if !strings.Contains(policy+warnings, expected) {
			t.Errorf("expected %s in:\n%s%s", expected, policy, warnings)
		}
	}
	input.NodeRoles, input.Region, input.Account = []string{"live-nodes"}, "eu-west-1", "111122223333"
	policy, warnings = mustGenerate(t, input, policygen.Options{Queue: "live"})
	if strings.Contains(policy, "*Nodes*") || strings.Contains(policy, "*Queue*") || !strings.Contains(policy, "live-nodes") || warnings != "" {
		t.Errorf("the flags that the warnings recommend did not replace the patterns:\n%s%s", policy, warnings)
	}
}

func TestGenerateMergesValuesAndDeploymentOfOneController(t *testing.T) {
	const files = `settings: {clusterName: demo}
serviceAccount: {annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/controller"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: karpenter, namespace: kube-system, labels: {app.kubernetes.io/name: karpenter}}
spec:
  template:
    spec:
      serviceAccountName: karpenter
      containers:
        - name: controller
          image: public.ecr.aws/karpenter/controller:1.14.1
          env: [{name: CLUSTER_NAME, value: demo}, {name: INTERRUPTION_QUEUE, value: events}]
`
	input := audit.Input{Files: []audit.File{{Name: "controller.yaml", Data: []byte(files)}}, KarpenterVersion: "1.14.1", Region: "eu-west-1"}
	if policy, warnings := mustGenerate(t, input, policygen.Options{}); !strings.Contains(policy, ":events") {
		t.Errorf("the queue is missing:\n%s%s", policy, warnings)
	}
}

func TestGenerateAcceptsOnlyManifests(t *testing.T) {
	input := newInput("1.14")
	input.NodeRoles = []string{"nodes"}
	fromFlags, _ := mustGenerate(t, input, policygen.Options{Features: manageProfiles})
	input.NodeRoles, input.Files = nil, []audit.File{newNodeClass("role: nodes")}
	if fromClass, _ := mustGenerate(t, input, policygen.Options{}); fromClass != fromFlags {
		t.Errorf("from the node class:\n%s\nfrom flags:\n%s", fromClass, fromFlags)
	}
	input.Files = []audit.File{newNodeClass("instanceProfile: p")}
	if _, warnings := mustGenerate(t, input, policygen.Options{}); !strings.Contains(warnings, "node class default") {
		t.Errorf("expected a warning about the unknown role of the instance profile, got %q", warnings)
	}
}

func TestGenerateSplitsOversizedPolicy(t *testing.T) {
	input, options := newInput("1.14"), policygen.Options{Features: manageProfiles, Queue: "events"}
	if _, warnings := mustGenerate(t, input, policygen.Options{}); warnings != "" {
		t.Errorf("a policy within the size limit has the warnings %q", warnings)
	}
	input.Cluster = strings.Repeat("c", 60)
	whole, warnings := mustGenerate(t, input, options)
	if !strings.Contains(warnings, "--split") {
		t.Errorf("the policy has %d characters, and the warnings are %q", iam.MeasurePolicySize(whole), warnings)
	}
	options.Split = true
	list, warnings := mustGenerate(t, input, options)
	var parts []json.RawMessage
	if err := json.Unmarshal([]byte(list), &parts); err != nil || warnings != "" {
		t.Fatal(err, warnings)
	}
	if slices.ContainsFunc(parts, func(part json.RawMessage) bool { return iam.MeasurePolicySize(string(part)) > iam.MaxManagedPolicySize }) ||
		strings.Count(list, `"Sid"`) != strings.Count(whole, `"Sid"`) {
		t.Errorf("the parts are too large, or lose a statement:\n%s", list)
	}
}

func TestSinceListsChangedStatements(t *testing.T) {
	for _, c := range []struct {
		from, to, unexpected string
		features             permissions.Features
		expected             []string
	}{
		{from: "1.6", to: "1.7", expected: []string{"Added", "+ iam:ListInstanceProfiles", "hangs", "+ iam:GetInstanceProfile"}, unexpected: "Removed"},
		{
			from: "1.11", to: "1.12", unexpected: "ListInstance",
			expected: []string{"+ ec2:DescribeInstanceStatus", "? arc-zonal-shift:GetManagedResource", "--zonal-shift"},
		},
		{from: "1.12", to: "1.11", expected: []string{"Removed", "- ec2:DescribeInstanceStatus"}, unexpected: "Added"},
		{
			from: "1.8.2", to: "1.8.3", features: permissions.Features{permissions.IsolatedVPC},
			expected: []string{"- iam:ListInstanceProfiles"}, unexpected: "Added",
		},
		{from: "1.8", to: "1.9", expected: []string{"is unchanged"}, unexpected: "Added"},
	} {
		output, _ := mustGenerate(t, audit.Input{KarpenterVersion: c.to}, policygen.Options{Since: c.from, Features: c.features})
		isMissing := func(substring string) bool { return !strings.Contains(output, substring) }
		if slices.ContainsFunc(c.expected, isMissing) || !isMissing(c.unexpected) {
			t.Errorf("from %s to %s: expected %q and no %q in:\n%s", c.from, c.to, c.expected, c.unexpected, output)
		}
	}
}
