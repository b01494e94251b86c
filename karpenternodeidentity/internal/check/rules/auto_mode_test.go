package rules_test

import (
	"os"
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestAutoModeClusterFindings(t *testing.T) {
	audittest.AssertFindings(t, audittest.NewAutoModeInput(audittest.AutoCluster, audittest.AutoNodes))
	for _, c := range []struct {
		expected audittest.Expectation
		edits    []string
	}{
		{
			expected: audittest.Error("controller-trust", "sts:TagSession"),
			edits:    []string{", sts:TagSession", ""},
		},
		{
			expected: audittest.Error("node-cluster-access", "EC2_LINUX"),
			edits:    []string{"Type: EC2\n", "Type: EC2_LINUX\n"},
		},
		{
			expected: audittest.Error("node-cluster-access", "lacks AmazonEKSAutoNodePolicy"),
			edits:    []string{"AutoNodePolicy", "ViewPolicy"},
		},
		{
			expected: audittest.Error("node-cluster-access", "no access", "type EC2"),
			edits:    []string{"!GetAtt Nodes.Arn", audittest.AccountPrefix + "role/other"},
		},
		{
			expected: audittest.Error("node-cluster-access", "already in use"),
			edits:    []string{"Enabled: true", "Enabled: true, NodeRoleArn: !GetAtt Nodes.Arn"},
		},
		{
			expected: audittest.Error("node-cluster-access", "whole cluster"),
			edits:    []string{"Type: cluster", "Type: namespace"},
		},
		{
			expected: audittest.Error("node-cluster-access", "CONFIG_MAP"),
			edits:    []string{"Mode: API", "Mode: CONFIG_MAP"},
		},
		{
			expected: audittest.Warning("auto-mode", "does not run"),
			edits:    []string{"Enabled: true", "Enabled: false"},
		},
		{
			expected: audittest.Warning("auto-mode", "Node pool team", "built-in"),
			edits:    []string{"Enabled: true", "Enabled: true, NodePools: [team]"},
		},
		{
			expected: audittest.Error("node-role-trust", "shop-nodes"),
			edits:    []string{"ec2.amazonaws.com", "lambda.amazonaws.com"},
		},
		{
			expected: audittest.Warning("node-role-permissions", "ContainerRegistryPullOnly"),
			edits:    []string{", arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly", ""},
		},
	} {
		audittest.AssertFindings(t, audittest.NewAutoModeInput(audittest.EditFile(audittest.AutoCluster, c.edits...), audittest.AutoNodes), c.expected)
	}
	audittest.AssertFindings(t, audittest.NewAutoModeInput(audittest.EditFile(audittest.AutoCluster, ", arn:aws:iam::aws:policy/AmazonEKSComputePolicy", ""), audittest.AutoNodes),
		audittest.Error("request-denied", "Attach the AWS managed policy AmazonEKSComputePolicy"), audittest.Error("role-not-passable", "shop-nodes"))
}

func TestAutoModeClassAndPoolFindings(t *testing.T) {
	for _, c := range []struct {
		expected audittest.Expectation
		nodes    audit.File
	}{
		{
			expected: audittest.Error("spec-invalid", "21 days"),
			nodes:    audittest.EditFile(audittest.AutoNodes, "480h", "481h"),
		},
		{
			expected: audittest.Warning("node-class-missing", "group to eks.amazonaws.com"),
			nodes:    audittest.EditFile(audittest.AutoNodes, "group: eks.amazonaws.com", "group: karpenter.k8s.aws", "key: eks.amazonaws.com/instance-category", "key: team"),
		},
		{
			expected: audittest.Error("spec-invalid", "Never"),
			nodes:    audittest.EditFile(audittest.AutoNodes, "480h", "Never"),
		},
		{
			expected: audittest.Error("spec-invalid", "eks.amazonaws.com/instance-category"),
			nodes:    audittest.EditFile(audittest.AutoNodes, "key: eks.amazonaws.com", "key: karpenter.k8s.aws"),
		},
		{
			expected: audittest.Warning("spec-invalid", "later", "unless EKS"),
			nodes:    audittest.AddAutoClassField("later: true"),
		},
		{
			expected: audittest.Error("spec-invalid", "3000"),
			nodes:    audittest.AddAutoClassField("ephemeralStorage: {iops: 100}"),
		},
		{
			expected: audittest.Warning("ebs-key-unreachable", "shop-cluster"),
			nodes:    audittest.AddAutoClassField("ephemeralStorage: {kmsKeyID: 1234abcd}"),
		},
		{
			expected: audittest.Warning("node-class-identity", "built-in"),
			nodes:    audittest.EditFile(audittest.AutoNodes, "name: team", "name: default"),
		},
		{
			expected: audittest.Error("pool-unsatisfiable", "eks.amazonaws.com/instance-cat"),
			nodes:    audittest.EditFile(audittest.AutoNodes, "[m]}", "[m]}, {key: eks.amazonaws.com/instance-category, operator: In, values: [c]}"),
		},
	} {
		audittest.AssertFindings(t, audittest.NewAutoModeInput(audittest.AutoCluster, c.nodes), c.expected)
	}
	audittest.AssertFindings(t, audittest.NewAutoModeInput(audittest.EditFile(audittest.AutoNodes, "480h", "720h")), audittest.Error("spec-invalid", "21 days"), audittest.Info("undecided", "imported"))
}

func TestUnrelatedAWSPoliciesKeepADenialDecided(t *testing.T) {
	const computePolicy = "arn:aws:iam::aws:policy/AmazonEKSComputePolicy"
	for _, name := range []string{"AmazonEKSBlockStoragePolicyV2", "AmazonEKSServicePolicy", "service-role/AmazonEBSCSIDriverPolicy", "CloudWatchFullAccessV2"} {
		cluster := audittest.EditFile(audittest.AutoCluster, computePolicy, computePolicy+", arn:aws:iam::aws:policy/"+name)
		audittest.AssertFindings(t, audittest.NewAutoModeInput(cluster, audittest.AddAutoClassField("tags: {team: web}")), audittest.Error("request-denied", "spec.tags"))
	}
}

func TestAutoModePoolsMayRequireOnlyLinux(t *testing.T) {
	requireOS := func(os string) audit.File {
		return audittest.EditFile(audittest.AutoNodes, "[m]}", "[m]}, {key: kubernetes.io/os, operator: In, values: ["+os+"]}")
	}
	audittest.AssertFindings(t, audittest.NewAutoModeInput(audittest.AutoCluster, requireOS("linux")))
	audittest.AssertFindings(t, audittest.NewAutoModeInput(audittest.AutoCluster, requireOS("windows")), audittest.Error("pool-unsatisfiable", "Allow linux."))
	onBuiltInClass := audittest.EditFile(requireOS("windows"), "kind: NodeClass, name: team", "kind: NodeClass, name: default")
	audittest.AssertFindings(t, audittest.NewAutoModeInput(audittest.AutoCluster, onBuiltInClass), audittest.Error("pool-unsatisfiable", "only Linux"))
}

func TestSuggestedTagStatementAllowsOnlyClassTags(t *testing.T) {
	tagged := audittest.AddAutoClassField("tags: {team: web}")
	audittest.AssertFindings(t, audittest.NewAutoModeInput(audittest.AutoCluster, tagged), audittest.Error("request-denied", "shop-cluster", "EKS Auto Mode", "spec.tags"))
	report, err := audit.Check(audittest.NewAutoModeInput(audittest.AutoCluster, tagged))
	if err != nil {
		t.Fatal(err)
	}
	fixed := audittest.EditFile(audittest.AutoCluster, "Policies: []", "Policies: [{PolicyName: tags, PolicyDocument: {Statement: "+report.Findings[0].Statements+"}}]")
	audittest.AssertFindings(t, audittest.NewAutoModeInput(fixed, tagged))
	audittest.AssertFindings(t, audittest.NewAutoModeInput(fixed, audittest.AddAutoClassField("tags: {team: web, admin: 'yes'}")), audittest.Error("request-denied", "spec.tags"))
}

func TestSCPAppliesToClusterRole(t *testing.T) {
	in := audittest.NewAutoModeInput(audittest.AutoCluster, audittest.AutoNodes)
	in.SCPs = []audit.File{audittest.Scenario{SCPDeniedAction: "iam:AddRoleToInstanceProfile"}.SCP()}
	audittest.AssertFindings(t, in, audittest.Error("request-denied", "shop-cluster", "InstanceProfileCreationFailed"))
	// The service-linked role sends these requests, and no SCP applies to it.
	in.SCPs = []audit.File{audittest.Scenario{SCPDeniedAction: `ec2:TerminateInstances", "iam:CreateInstanceProfile`}.SCP()}
	in.SCPs[0] = audittest.EditFile(in.SCPs[0], `"Action": "`, `"Action": ["`, `Profile"`, `Profile"]`)
	audittest.AssertFindings(t, in)
	in = audittest.NewAutoModeInput(audittest.AutoCluster, audittest.AddAutoClassField("ephemeralStorage: {size: 500Gi}"))
	in.SCPs = []audit.File{audittest.NewFile("scp.yaml", "Statement: {Effect: Deny, Action: ec2:RunInstances, Resource: '*', Condition: {NumericGreaterThan: {ec2:VolumeSize: 100}}}")}
	audittest.AssertFindings(t, in, audittest.Error("request-denied", "spec.ephemeralStorage.size"))
}

// The embedded excerpt of AWS's policy must produce the same errors as the published document.
func TestAutoModeExcerptMatchesPublishedPolicy(t *testing.T) {
	data, err := os.ReadFile("../../../../../shared/samples/auto-mode/AmazonEKSComputePolicy.json")
	if err != nil {
		t.Skip(err)
	}
	for _, nodes := range []audit.File{audittest.AutoNodes, audittest.AddAutoClassField("tags: {team: web}"), audittest.AddAutoClassField("capacityReservationSelectorTerms: [{id: cr-1}]")} {
		in := audittest.NewAutoModeInput(audittest.AutoCluster, nodes)
		in.Account = "111122223333"
		excerpt := audittest.ListErrors(t, in)
		in.Policies = map[string]audit.File{"arn:aws:iam::aws:policy/AmazonEKSComputePolicy": {Name: "published.json", Data: data}}
		if published := audittest.ListErrors(t, in); !slices.Equal(excerpt, published) {
			t.Errorf("our excerpt gives %v, and the published policy %v", excerpt, published)
		}
		audittest.AssertCoverage(t, in, "published.json: used as the policy")
	}
}
