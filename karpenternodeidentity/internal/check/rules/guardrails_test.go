package rules_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

const onDemand = "{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}"

// formatDeny returns an SCP that denies an action on a type of EC2 resource, or on "*", under a condition.
func formatDeny(action, kind, condition string) string {
	resource := "arn:aws:ec2:*:*:" + kind + "/*"
	if kind == "*" {
		resource = kind
	}
	return fmt.Sprintf(`{Sid: Guard, Effect: Deny, Action: "%s", Resource: "%s", Condition: {%s}}`, action, resource, condition)
}

func formatLaunchDeny(kind, condition string) string {
	return formatDeny("ec2:RunInstances", kind, condition)
}

// newGuardedInput returns the valid template in a known account and region, edited, under an SCP of one statement.
func newGuardedInput(t *testing.T, statement string, edits ...string) audit.Input {
	t.Helper()
	in := audit.Input{
		Files: []audit.File{audittest.EditTemplate(t, edits...)}, Region: "eu-west-1", Account: "111122223333", Parameters: map[string]string{"Name": "demo"},
	}
	if statement != "" {
		in.SCPs = []audit.File{audittest.NewFile("scp.yaml", "Version: '2012-10-17'\nStatement: ["+statement+"]")}
	}
	return in
}

func addRequirement(requirement string) []string {
	return []string{onDemand, onDemand + ", " + requirement}
}

var (
	imdsV2         = formatLaunchDeny("instance", "StringNotEquals: {ec2:MetadataHttpTokens: required}")
	encryption     = formatLaunchDeny("volume", "Bool: {ec2:Encrypted: false}")
	largeOnly      = formatLaunchDeny("instance", "StringNotLike: {ec2:InstanceType: [t*.large, m*.large]}")
	noPublicIP     = formatLaunchDeny("network-interface", "Bool: {ec2:AssociatePublicIpAddress: true}")
	ownImages      = formatLaunchDeny("image", "StringNotEquals: {ec2:Owner: '111122223333'}")
	denyUnlessRole = formatDeny("ec2:CreateFleet", "*", "ArnNotLike: {aws:PrincipalArn: 'arn:aws:iam::*:role/%s'}")
	denyUnlessTag  = formatDeny("ec2:CreateFleet", "*", "StringNotEquals: {aws:PrincipalTag/trusted: 'yes'}")
	noDryRun       = []string{`"interruptionQueue"`, `"disableDryRun": true, "interruptionQueue"`}
	unnamedRole    = []string{"RoleName: controller", ""}
)

var guardrails = map[string]struct {
	scp      string
	edits    []string
	expected []audittest.Expectation
}{
	"IMDSv1": {
		scp:      imdsV2,
		edits:    []string{moreSpec, "metadataOptions: {httpTokens: optional}"},
		expected: []audittest.Expectation{audittest.Error("request-denied", "node class default", "set spec.metadataOptions.httpTokens to required")},
	},
	"IMDSv2, which the dry run may not show": {scp: imdsV2, expected: []audittest.Expectation{audittest.Info("undecided", "No input can", "disableDryRun")}},
	"IMDSv2 without a dry run":               {scp: imdsV2, edits: noDryRun},
	"IMDSv2 where the dry run repeats it":    {scp: imdsV2, edits: []string{"1.14.1", "1.6.3"}},
	"a key on resources that lack it": {
		scp:      formatLaunchDeny("*", "StringNotEquals: {ec2:InstanceType: m5.large}"),
		expected: []audittest.Expectation{audittest.Error("request-denied", "no such key", "Limit statement Guard", "instance/*", "node pool default")},
	},
	"hop limit": {
		scp:      formatLaunchDeny("instance", "NumericGreaterThan: {ec2:MetadataHttpPutResponseHopLimit: 1}"),
		edits:    []string{moreSpec, "metadataOptions: {httpPutResponseHopLimit: 2}"},
		expected: []audittest.Expectation{audittest.Error("request-denied", "httpPutResponseHopLimit to at most 1")},
	},

	"default volume": {scp: encryption},
	"unencrypted volume": {
		scp:      encryption,
		edits:    setRootVolume("volumeSize: 40Gi"),
		expected: []audittest.Expectation{audittest.Warning("request-denied", "/dev/xvda", "ebs.encrypted to true", "by default")},
	},
	"dry run without volumes": {
		scp:      encryption,
		edits:    []string{"1.14.1", "1.3.1"},
		expected: []audittest.Expectation{audittest.Warning("request-denied", "dry run", "upgrade Karpenter")},
	},
	"volume type": {
		scp:      formatLaunchDeny("volume", "StringEquals: {ec2:VolumeType: io2}"),
		edits:    setRootVolume("volumeSize: 29Gi, iops: 3000, volumeType: io2"),
		expected: []audittest.Expectation{audittest.Error("request-denied", "anything but io2")},
	},
	"volume type left to EC2": {
		scp:      formatLaunchDeny("volume", "StringEquals: {ec2:VolumeType: io2}"),
		edits:    setRootVolume("volumeSize: 29Gi"),
		expected: []audittest.Expectation{audittest.Info("undecided", "Set spec.blockDeviceMappings[].ebs.volumeType")},
	},
	"volume size": {
		scp:      formatLaunchDeny("volume", "NumericGreaterThan: {ec2:VolumeSize: 500}"),
		edits:    setRootVolume("volumeSize: 1Ti"),
		expected: []audittest.Expectation{audittest.Error("request-denied", `"1024"`, "at most 500")},
	},
	"public address": {
		scp:      noPublicIP,
		edits:    []string{moreSpec, "associatePublicIPAddress: true"},
		expected: []audittest.Expectation{audittest.Error("request-denied", "spec.associatePublicIPAddress to false")},
	},
	"no public address": {scp: noPublicIP, edits: []string{moreSpec, "associatePublicIPAddress: false"}},
	"address left to the subnet": {
		scp: noPublicIP, expected: []audittest.Expectation{audittest.Info("undecided", "Set spec.associatePublicIPAddress in node class default")},
	},

	"any type": {
		scp:      largeOnly,
		expected: []audittest.Expectation{audittest.Warning("request-denied", "Node pool default", "instance-category", "instance-size")},
	},
	"allowed types": {
		scp: largeOnly, edits: addRequirement("{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}"),
	},
	"one denied type": {
		scp:      largeOnly,
		edits:    addRequirement("{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, c5.large]}"),
		expected: []audittest.Expectation{audittest.Warning("request-denied", "such as c5.large")},
	},
	"no allowed type": {
		scp:      largeOnly,
		edits:    addRequirement("{key: karpenter.k8s.aws/instance-category, operator: In, values: [c]}"),
		expected: []audittest.Expectation{audittest.Error("request-denied", "matches no instance type")},
	},
	"the dry run's own type": {
		scp:      formatLaunchDeny("instance", "StringNotLike: {ec2:InstanceType: c*}"),
		edits:    append(addRequirement("{key: karpenter.k8s.aws/instance-category, operator: In, values: [c]}"), "1.14.1", "1.3.5"),
		expected: []audittest.Expectation{audittest.Error("request-denied", "dry run", "m5.large")},
	},
	"no pool": {
		scp:      largeOnly,
		edits:    []string{"kind: NodePool", "kind: Other"},
		expected: []audittest.Expectation{audittest.Info("undecided", "Add the NodePool")},
	},
	"no Spot": {scp: formatLaunchDeny("instance", "StringEquals: {ec2:InstanceMarketType: spot}")},
	"Spot denied and used": {
		scp:      formatLaunchDeny("instance", "StringEquals: {ec2:InstanceMarketType: spot}"),
		edits:    []string{"[on-demand]", "[spot]"},
		expected: []audittest.Expectation{audittest.Error("request-denied", "node pool default", "capacity-type")},
	},
	"only Spot, but the dry run is on demand": {
		scp:      formatLaunchDeny("instance", "StringNotEquals: {ec2:InstanceMarketType: spot}"),
		edits:    []string{"[on-demand]", "[spot]"},
		expected: []audittest.Expectation{audittest.Error("request-denied", "dry run", "settings.disableDryRun")},
	},

	"an alias": {scp: ownImages, expected: []audittest.Expectation{audittest.Error("request-denied", `"amazon"`, "spec.amiSelectorTerms")}},
	"an own image": {
		scp: ownImages, edits: []string{"alias: al2023@latest}]", "name: gold, owner: self}]\n  amiFamily: AL2023"},
	},
	"an AMI name without owner": {
		scp:      ownImages,
		edits:    []string{"alias: al2023@latest}]", "name: gold}]\n  amiFamily: AL2023"},
		expected: []audittest.Expectation{audittest.Warning("request-denied", "ec2:Owner")},
	},
	"an AMI ID without owner": {
		scp:      ownImages,
		edits:    []string{"alias: al2023@latest}]", "id: ami-1}]\n  amiFamily: AL2023"},
		expected: []audittest.Expectation{audittest.Info("undecided", "No input can", "name and owner")},
	},
	"no public image": {
		scp: formatLaunchDeny("image", "Bool: {ec2:Public: true}"), expected: []audittest.Expectation{audittest.Error("request-denied", "ec2:Public")},
	},

	"one region, one finding each": {
		scp:      formatDeny("*", "*", "StringNotEquals: {aws:RequestedRegion: [us-east-1, eu-central-1]}"),
		expected: []audittest.Expectation{audittest.Error("request-denied", "eu-west-1", "Run the cluster in a region", "role/controller under ArnNotLike"), audittest.Error("node-role-permissions", "eu-west-1"), audittest.Info("undecided", "iam:PassRole")},
	},
	"a profile is required": {scp: formatLaunchDeny("instance", "'Null': {ec2:InstanceProfile: true}")},
	"only this account's resources": {
		scp:      formatLaunchDeny("subnet", "StringNotEquals: {aws:ResourceAccount: '111122223333'}"),
		expected: []audittest.Expectation{audittest.Warning("request-denied", "another account")},
	},
	"IAM's own region": {
		scp:      formatDeny("iam:*Profile*", "*", "StringNotEquals: {aws:RequestedRegion: eu-west-1}"),
		expected: []audittest.Expectation{audittest.Error("request-denied", "us-east-1")},
	},
	"ec2:Region": {scp: formatDeny("ec2:*", "*", "StringNotEquals: {ec2:Region: eu-west-1}")},
	"MFA": {
		scp:      formatDeny("ec2:TerminateInstances", "*", "BoolIfExists: {aws:MultiFactorAuthPresent: false}"),
		expected: []audittest.Expectation{audittest.Error("request-denied", "ec2:TerminateInstances")},
	},
	"untagged role": {scp: denyUnlessTag, expected: []audittest.Expectation{audittest.Error("request-denied", "aws:PrincipalTag/trusted")}},
	"tagged role": {
		scp:   denyUnlessTag,
		edits: []string{"RoleName: controller", "RoleName: controller\n      Tags: [{Key: trusted, Value: 'yes'}]"},
	},

	"a generated name and another's exemption": {
		scp:      fmt.Sprintf(denyUnlessRole, "AWSControlTower*"),
		edits:    unnamedRole,
		expected: []audittest.Expectation{audittest.Error("request-denied", "ArnNotLike")},
	},
	"a generated name and its own exemption": {scp: fmt.Sprintf(denyUnlessRole, "*-Controller*"), edits: unnamedRole},
	"a generated name and its stack's": {
		scp:      fmt.Sprintf(denyUnlessRole, "Prod-Controller*"),
		edits:    unnamedRole,
		expected: []audittest.Expectation{audittest.Info("undecided", "aws:PrincipalArn")},
	},
	"a placeholder": {
		scp: fmt.Sprintf(denyUnlessRole, "${PREFIX}*"), expected: []audittest.Expectation{audittest.Info("undecided", "PREFIX", "substituted")},
	},
	"a key set at request time": {
		scp:      formatDeny("ec2:CreateFleet", "*", "NotIpAddress: {aws:SourceIp: 10.0.0.0/8}"),
		expected: []audittest.Expectation{audittest.Info("undecided", "No input can")},
	},

	"the CNI": {
		scp:      formatDeny("ec2:CreateNetworkInterface", "*", ""),
		expected: []audittest.Expectation{audittest.Warning("node-role-permissions", "ec2:CreateNetworkInterface", "its own IAM role")},
	},
	"Pod Identity": {
		scp:      formatDeny("eks-auth:*", "*", ""),
		expected: []audittest.Expectation{audittest.Warning("node-role-permissions", "eks-auth:AssumeRoleForPodIdentity")},
	},
	"AL2023 and no EKS": {edits: []string{"AmazonEKSWorkerNodePolicy", "AmazonEKSWorkerNodeMinimalPolicy"}},

	"shared subnets": {
		edits:    []string{audittest.MoreStatements, `- {Effect: Deny, Action: ec2:CreateFleet, NotResource: ["arn:aws:ec2:*:111122223333:*", "arn:aws:ec2:*::*"]}`},
		expected: []audittest.Expectation{audittest.Warning("request-denied", "subnets of another account")},
	},
	"profiles of an earlier release": {
		edits:    []string{audittest.Identity, "role: nodes", audittest.MoreStatements, `- {Effect: Allow, Action: "iam:*InstanceProfile", Resource: "arn:aws:iam::*:instance-profile/karpenter/*"}`},
		expected: []audittest.Expectation{audittest.Warning("request-denied", "iam:RemoveRoleFromInstanceProfile", "earlier release"), audittest.Warning("request-denied", "iam:DeleteInstanceProfile")},
	},

	"a queue that denies": {
		edits: []string{"Statement: {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt Queue.Arn, Principal: {Service: events.amazonaws.com}}",
			`Statement: [{Effect: Allow, Action: "sqs:*", Resource: "*", Principal: "*"}, {Effect: Deny, Action: sqs:ReceiveMessage, Resource: "*", Principal: "*"}]`},
		expected: []audittest.Expectation{audittest.Warning("request-denied", "sqs:ReceiveMessage", "resource policy QueuePolicy")},
	},
	"another account's key": {
		edits:    setRootVolume("volumeSize: 29Gi, kmsKeyID: 'arn:aws:kms:eu-west-1:444455556666:key/k'"),
		expected: []audittest.Expectation{audittest.Error("ebs-key-unreachable", "444455556666")},
	},
	"another account's key, granted on our side": {
		edits:    append(setRootVolume("volumeSize: 29Gi, kmsKeyID: 'arn:aws:kms:eu-west-1:444455556666:key/k'"), audittest.MoreStatements, `- {Effect: Allow, Action: "kms:*", Resource: "*"}`),
		expected: []audittest.Expectation{audittest.Info("undecided", "444455556666", "ask its owner")},
	},
	"a key that denies": {
		edits: append(setRootVolume("volumeSize: 29Gi, kmsKeyID: alias/disks"), audittest.MoreStatements, `- {Effect: Allow, Action: "kms:*", Resource: "*"}`, moreResources,
			`Key: {Type: AWS::KMS::Key, Properties: {KeyPolicy: {Statement: [{Effect: Allow, Action: "*", Resource: "*", Principal: {AWS: "111122223333"}},
    {Sid: Closed, Effect: Deny, Action: kms:CreateGrant, Resource: "*", Principal: {AWS: !GetAtt Controller.Arn}}]}}}
  Alias: {Type: AWS::KMS::Alias, Properties: {AliasName: alias/disks, TargetKeyId: !Ref Key}}`),
		expected: []audittest.Expectation{audittest.Error("ebs-key-unreachable", "kms:CreateGrant", "Closed")},
	},
	"a subnet of another VPC": {
		edits: []string{moreSpec, "subnetSelectorTerms: [{tags: {use: nodes}}]\n  securityGroupSelectorTerms: [{id: sg-1}]",
			"nodeClassRef: {", "nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, ", moreResources, `Ours: {Type: AWS::EC2::VPC}
  Theirs: {Type: AWS::EC2::VPC}
  Stray: {Type: AWS::EC2::Subnet, Properties: {VpcId: !Ref Theirs, Tags: [{Key: use, Value: nodes}]}}`, audittest.MoreStatements,
			`- {Effect: Deny, Action: ec2:RunInstances, Resource: "arn:aws:ec2:*:*:subnet/*", Condition: {ArnNotLike: {ec2:Vpc: !Sub "arn:aws:ec2:*:*:vpc/${Ours}"}}}`},
		expected: []audittest.Expectation{audittest.Error("request-denied", "spec.subnetSelectorTerms", "Stray")},
	},
}

func TestGuardrails(t *testing.T) {
	for name, c := range guardrails {
		t.Run(name, func(t *testing.T) { audittest.AssertFindings(t, newGuardedInput(t, c.scp, c.edits...), c.expected...) })
	}
}

func listFindings(t *testing.T, in audit.Input) []audit.Finding {
	t.Helper()
	report, err := audit.Check(in)
	if err != nil {
		t.Fatal(err)
	}
	return report.Findings
}

func TestSuggestedRequirementsResolveDenial(t *testing.T) {
	requirement := regexp.MustCompile(`\{key: [^}]*\}`)
	for _, condition := range []string{
		"StringNotLike: {ec2:InstanceType: [t*.large, m*.large]}", "StringNotEquals: {ec2:InstanceType: [t3.micro, c5.large]}",
		"StringLike: {ec2:InstanceType: [p*, '*.metal']}", "'ForAnyValue:StringLike': {ec2:InstanceType: [x1.*]}",
	} {
		scp := formatLaunchDeny("instance", condition)
		found := listFindings(t, newGuardedInput(t, scp))
		if len(found) != 1 {
			t.Fatalf("%s: %v", condition, found)
		}
		audittest.AssertFindings(t, newGuardedInput(t, scp, addRequirement(strings.Join(requirement.FindAllString(found[0].Fix, -1), ", "))...))
	}
}

func TestSuggestedStatementsResolveDenial(t *testing.T) {
	const inBoundary = "# the boundary's"
	bounded := func(role string) []string {
		return addBoundary(role, `{Effect: Allow, Action: "s3:*", Resource: "*"},`+"\n    "+inBoundary+"\n    ")
	}
	for name, c := range map[string]struct {
		edits  []string
		marker string
	}{
		"no launch": {edits: []string{"ManagedPolicyArns: [!Ref Launch]", ""}, marker: audittest.MoreStatements},
		"no reads": {
			edits:  []string{"[ec2:Describe*, eks:DescribeCluster, pricing:GetProducts]", "s3:GetObject", "sqs:DeleteMessage", "s3:GetObject"},
			marker: audittest.MoreStatements,
		},
		"no profiles": {edits: []string{audittest.Identity, "role: nodes"}, marker: audittest.MoreStatements},
		"no PassRole": {edits: []string{audittest.Passable, audittest.OtherRole}, marker: audittest.MoreStatements},
		"no key":      {edits: setRootVolume("volumeSize: 29Gi, kmsKeyID: 1234abcd"), marker: audittest.MoreStatements},
		"no parameter": {
			edits: []string{"alias: al2023@latest}]", "ssmParameter: /gold}]\n  amiFamily: AL2023"}, marker: audittest.MoreStatements,
		},
		"a boundary":        {edits: bounded("controller"), marker: inBoundary},
		"a node's boundary": {edits: bounded("nodes"), marker: inBoundary},
	} {
		t.Run(name, func(t *testing.T) {
			var pasted []string
			for _, f := range listFindings(t, newGuardedInput(t, "", c.edits...)) {
				var statements []json.RawMessage
				if err := json.Unmarshal([]byte(f.Statements), &statements); err != nil {
					t.Fatalf("%s has no statements: %v", f.Message, err)
				}
				for _, statement := range statements {
					if !strings.Contains(f.Fix, string(statement)) {
						t.Errorf("the fix lacks %s", statement)
					}
					pasted = append(pasted, string(statement))
				}
			}
			if len(pasted) == 0 {
				t.Fatal("nothing was denied")
			}
			text := strings.Join(pasted, ", ")
			if c.marker == audittest.MoreStatements {
				text = "- " + strings.Join(pasted, "\n              - ")
			}
			audittest.AssertFindings(t, newGuardedInput(t, "", append(slices.Clone(c.edits), c.marker, text)...))
		})
	}
}

func TestDenyIsReportedOnceForAllClassesAndRoles(t *testing.T) {
	in := newGuardedInput(t, formatDeny("ec2:*", "*", "StringNotEquals: {ec2:Region: us-east-1}"))
	in.Files = append(in.Files, audittest.NewFile("more.yaml", `{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: second},
 spec: {instanceProfile: profile, amiSelectorTerms: [{alias: al2023@latest}]}}`))
	audittest.AssertFindings(t, in, audittest.Error("request-denied", "ec2:Region", "ec2:TerminateInstances"), audittest.Error("node-role-permissions", "ec2:Region"))

	in = newGuardedInput(t, `{Effect: Deny, Action: [iam:PassRole, "ecr:*"], Resource: "*"}`, moreResources, `Second:
    Type: AWS::IAM::Role
    Properties:
      RoleName: second
      ManagedPolicyArns: [arn:aws:iam::aws:policy/AdministratorAccess]
  SecondEntry: {Type: AWS::EKS::AccessEntry, Properties: {ClusterName: !Ref Cluster, PrincipalArn: !GetAtt Second.Arn, Type: EC2_LINUX}}`,
		audittest.Passable, "[!GetAtt Nodes.Arn, !GetAtt Second.Arn]")
	in.NodeRoles = []string{"second"}
	audittest.AssertFindings(t, in, audittest.Error("role-not-passable", "role nodes", "and on second"), audittest.Error("node-role-permissions", "like second"))
}

func TestRequestDeniedNamesEachCausingClass(t *testing.T) {
	in := newGuardedInput(t, formatLaunchDeny("instance", "'Null': {aws:RequestTag/team: true}"))
	for name, tags := range map[string]string{"tagged": "{team: a}", "bare": "{}"} {
		in.Files = append(in.Files, audittest.NewFile(name+".yaml", fmt.Sprintf(`{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: %s},
 spec: {instanceProfile: profile, amiSelectorTerms: [{alias: al2023@latest}], tags: %s}}`, name, tags)))
	}
	audittest.AssertFindings(t, in, audittest.Error("request-denied", "In node class default, set the tag team"), audittest.Error("request-denied", "In node class bare,"))
}

func TestUndecidedNamesRequiredInput(t *testing.T) {
	in := newGuardedInput(t, formatDeny("ec2:CreateFleet", "*", "StringNotEquals: {aws:RequestedRegion: eu-west-1}"))
	in.Region = ""
	audittest.AssertFindings(t, in, audittest.Info("undecided", "--region"))
	in = newGuardedInput(t, formatDeny("ec2:CreateFleet", "*", "StringEquals: {aws:PrincipalAccount: '444455556666'}"))
	in.Account = ""
	audittest.AssertFindings(t, in, audittest.Info("undecided", "--account"))
	in = newGuardedInput(t, formatLaunchDeny("volume", "Bool: {ec2:Encrypted: false}"), "Parameters:", "Parameters:\n  Role: {Type: String}", audittest.Passable, "!Ref Role")
	audittest.AssertFindings(t, in, audittest.Info("undecided", "--parameter Role=VALUE"))
}

func TestManagedPolicyExcerptDecidesOnlyListedActions(t *testing.T) {
	model, err := audit.Load(newGuardedInput(t, ""))
	if err != nil {
		t.Fatal(err)
	}
	for action, expected := range map[string]audit.Outcome{
		"ec2:DescribeInstances": audit.Allowed, "ec2:DescribeVpcs": audit.Unknown, "ec2:RunInstances": audit.Denied,
	} {
		if got, err := model.Decide("nodes", audit.Request{Action: action, Resource: "*"}); err != nil || got.Outcome != expected {
			t.Errorf("%s: %v, %v; expected %s", action, got, err, expected)
		}
	}
}

func TestCoverageListsUnknownKMSKeys(t *testing.T) {
	audittest.AssertCoverage(t, newGuardedInput(t, ""), "default EBS key", "shared AMI")
}

func TestPublishedSCPsAreDecided(t *testing.T) {
	const directory = "../../../../../shared/samples/scps"
	if _, err := os.Stat(directory); err != nil {
		t.Skip("the samples are not next to this checkout:", err)
	}
	filled := regexp.MustCompile(`\$\{\w+\}|\[\w+\]`)
	for name, expected := range map[string][]audittest.Expectation{
		"aws-samples-instance-type.json":       {audittest.Warning("request-denied", "t2.micro")},
		"aws-samples-region.json":              nil,
		"lza-core-guardrails-1.json":           nil,
		"lza-core-guardrails-2.json":           nil,
		"lza-core-workloads-guardrails-1.json": nil,
	} {
		in, scp := newGuardedInput(t, ""), audittest.ReadFile(t, filepath.Join(directory, name))
		scp.Data = filled.ReplaceAll([]byte(strings.ReplaceAll(string(scp.Data), "${PARTITION}", "aws")), []byte("Landing"))
		in.SCPs = []audit.File{scp}
		t.Run(name, func(t *testing.T) { audittest.AssertFindings(t, in, expected...) })
	}
}

func TestInputUnusedReportsSCPOfOtherStack(t *testing.T) {
	in := newGuardedInput(t, formatDeny("*", "*", ""))
	in.SCPs, in.StackSCPs = nil, map[string][]audit.File{"Elsewhere": in.SCPs}
	audittest.AssertFindings(t, in, audittest.Warning("input-unused", "service control policy"))
}
