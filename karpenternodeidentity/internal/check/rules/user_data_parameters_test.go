package rules_test

import (
	"encoding/base64"
	"strconv"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestUserDataParameterDenied(t *testing.T) {
	const (
		readToken = "TOKEN=$(aws ssm get-parameter --with-decryption --name /shop/token --output text)"
	)
	attach := func(name string) []string {
		return []string{"AmazonEKS_CNI_Policy", "AmazonEKS_CNI_Policy\n        - arn:aws:iam::aws:policy/" + name}
	}
	allow := func(action, path string) []string {
		return []string{moreResources, "Reads: {Type: AWS::IAM::Policy, Properties: {PolicyName: reads, Roles: [!Ref Nodes], PolicyDocument: {Statement: " +
			"{Effect: Allow, Action: " + action + ", Resource: !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter" + path + "'}}}}"}
	}
	for _, c := range []struct {
		name, userData string
		edits          []string
		expected       []audittest.Expectation
	}{
		{
			name:     "no grant",
			userData: readToken,
			expected: []audittest.Expectation{audittest.Warning("user-data-parameter-denied", "/shop/token", "ssm:GetParameter")},
		},
		{name: "managed policy", userData: readToken, edits: attach("AmazonSSMManagedInstanceCore")},
		{name: "unknown managed policy", userData: readToken, edits: attach("AmazonSSMReadOnlyAccess")},
		{name: "grant", userData: readToken, edits: allow("ssm:GetParameter", "/shop/*")},
		{
			name:     "grant on another parameter",
			userData: readToken,
			edits:    allow("ssm:GetParameter", "/other"),
			expected: []audittest.Expectation{audittest.Warning("user-data-parameter-denied", "/shop/token")},
		},
		{
			name:     "grant of another action",
			userData: readToken,
			edits:    allow("ssm:GetParameters", "/shop/*"),
			expected: []audittest.Expectation{audittest.Warning("user-data-parameter-denied", "/shop/token")},
		},
		{
			name:     "region option",
			userData: "aws --region $R ssm get-parameter --name='/shop/token:3'",
			edits:    allow("ssm:GetParameter", "/shop/token"),
		},
		{
			name:     "continued line",
			userData: "aws ssm get-parameter \\\n  --name \"/shop/token\" > /etc/token",
			expected: []audittest.Expectation{audittest.Warning("user-data-parameter-denied", "/shop/token")},
		},
		{
			name:     "inside echo",
			userData: `echo "T=$(aws ssm get-parameter --name /shop/token)" > /etc/env`,
			expected: []audittest.Expectation{audittest.Warning("user-data-parameter-denied", "/shop/token")},
		},
		{
			name:     "list",
			userData: "aws ssm get-parameters --names /shop/a /other/b --query x 2>/dev/null",
			edits:    allow("ssm:GetParameters", "/shop/*"),
			expected: []audittest.Expectation{audittest.Warning("user-data-parameter-denied", "/other/b")},
		},
		{
			name:     "path",
			userData: "aws ssm get-parameters-by-path --path /shop/",
			edits:    attach("AmazonSSMManagedInstanceCore"),
			expected: []audittest.Expectation{audittest.Warning("user-data-parameter-denied", "ssm:GetParametersByPath")},
		},
		{
			name:     "path with grant",
			userData: "aws ssm get-parameters-by-path --path /shop",
			edits:    allow("ssm:GetParametersByPath", "/shop/*"),
		},
		{
			name:     "computed name",
			userData: `aws ssm get-parameter --name "/$ENV/token"`,
			expected: []audittest.Expectation{audittest.Warning("user-data-parameter-denied", "an SSM parameter")},
		},
		{
			name:     "computed name with a grant",
			userData: `aws ssm get-parameter --name "/${ENV}/token"`,
			edits:    allow("ssm:GetParameter", "/shop/token"),
		},
		{
			name:     "substituted suffix",
			userData: "aws ssm get-parameter --name /shop/$(hostname)",
			edits:    allow("ssm:GetParameter", "/shop/ip-*"),
		},
		{
			name:     "backquoted suffix",
			userData: "aws ssm get-parameter --name /shop/`hostname`",
			edits:    allow("ssm:GetParameter", "/shop/ip-*"),
		},
		{
			name:     "PowerShell",
			userData: `$t = (Get-SSMParameterValue -Name "/shop/token").Parameters`,
			expected: []audittest.Expectation{audittest.Warning("user-data-parameter-denied", "ssm:GetParameters")},
		},
		{
			name:     "CloudWatch agent",
			userData: "amazon-cloudwatch-agent-ctl -a fetch-config -c ssm:agent -s",
			expected: []audittest.Expectation{audittest.Warning("user-data-parameter-denied", "agent")},
		},
		{
			name:     "CloudWatch agent's own prefix",
			userData: "amazon-cloudwatch-agent-ctl -a fetch-config -c ssm:AmazonCloudWatch-linux -s",
			edits:    attach("CloudWatchAgentServerPolicy"),
		},
		{
			name:     "Bottlerocket",
			edits:    []string{"al2023@latest", "bottlerocket@latest"},
			expected: []audittest.Expectation{audittest.Warning("user-data-parameter-denied", "/shop/token")},
			userData: "[settings.bootstrap-containers.setup]\nuser-data = \"" + base64.StdEncoding.EncodeToString([]byte(readToken)) + "\"\n",
		},
		{name: "comment", userData: "# " + readToken + "\ntrue # " + readToken},
		{name: "printed command", userData: `echo "$USER, run: aws ssm get-parameter --name /shop/token"`},
		{name: "other credentials", userData: "aws ssm get-parameter --profile shop --name /shop/token"},
		{
			name: "other SSM commands", userData: "systemctl start amazon-ssm-agent\naws ssm put-parameter --name /shop/token",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			template := audittest.EditTemplate(t, append(c.edits, moreSpec, "userData: "+strconv.Quote(c.userData))...)
			audittest.AssertFindings(t, audit.Input{Files: []audit.File{template}}, c.expected...)
		})
	}
}
