package rules_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

// addConstructMetadata returns the valid template with construct metadata, in which nodeRole is the expression for the node role's name.
func addConstructMetadata(t *testing.T, nodeRole string, edits ...string) audit.File {
	t.Helper()
	metadataSection := `Conditions: {Never: !Equals [a, b]}
Metadata:
  KarpenterIdentity:
    format: 1
    controllers:
      - {path: S/Controller, version: "1.14.1", cluster: {expression: '{"Ref": "Name"}'}, role: {name: {text: controller}},
         credentials: pod-identity, namespace: kube-system, serviceAccount: karpenter}
    nodes:
      - {path: S/Team, controller: {name: {text: controller}}, role: {name: {expression: '` + nodeRole + `'}}, profile: {text: team}}
Resources:
  System: {Type: AWS::AutoScaling::AutoScalingGroup}
`
	return audittest.EditTemplate(t, append([]string{"Resources:\n", metadataSection}, edits...)...)
}

func newSynthInput(all ...audit.File) audit.Input {
	return audit.Input{Files: all, ConstructsOnly: true}
}

func TestMalformedResourceDoesNotStopAudit(t *testing.T) {
	denied := audittest.Error("request-denied", "iam:ListInstanceProfiles")
	stack := addConstructMetadata(t, `{"Ref": "Nodes"}`, "iam:ListInstanceProfiles, ", "")
	other := func(resource string) audit.File {
		return audittest.NewFile("other.yaml", "Resources:\n  Bad: "+resource)
	}
	for _, resource := range []string{
		`{Type: Custom::AWSCDK-EKS-KubernetesResource, Properties: {Manifest: '[{"kind": '}}`,
		`{Type: Custom::AWSCDK-EKS-KubernetesResource, Properties: {Manifest: !Join [a]}}`,
		`{Type: AWS::IAM::Role, Properties: {RoleName: !Ref Bad}}`,
		`{Type: AWS::IAM::Policy, Properties: {Roles: [web], PolicyDocument: !Select [1]}}`,
	} {
		audittest.AssertFindings(t, newSynthInput(other(resource), stack), denied)
		audittest.AssertCoverage(t, newSynthInput(other(resource), stack), "could not be read: other.yaml")
		audittest.AssertRejected(t, audit.Input{Files: []audit.File{other(resource), stack}}, "other.yaml")
	}
	pool := other(`{Type: Custom::AWSCDK-EKS-KubernetesResource, Properties: {Manifest: '[{"kind": "NodePool"'}}`)
	audittest.AssertFindings(t, newSynthInput(pool, stack), denied, audittest.Warning("input-unreadable", "other.yaml: Bad"))
}

func TestMalformedControllerPolicyIsUndecided(t *testing.T) {
	stack := addConstructMetadata(t, `{"Ref": "Nodes"}`, "iam:ListInstanceProfiles, ", "", moreResources,
		`KarpenterMore: {Type: AWS::IAM::Policy, Properties: {Roles: [!Ref Controller], PolicyDocument: !Select [1]}}`)
	audittest.AssertFindings(t, newSynthInput(stack), audittest.Warning("audit-failed", "Fn::Select"), audittest.Info("undecided", "KarpenterMore"))
}

func TestDisabledIdentityHasNoFinding(t *testing.T) {
	const role = "Team: {Type: AWS::IAM::Role, Condition: Never, Metadata: {aws:cdk:path: S/Team/Role}}"
	audittest.AssertFindings(t, newSynthInput(addConstructMetadata(t, `{"Ref": "Team"}`, moreResources, role)))
	audittest.AssertFindings(t, newSynthInput(addConstructMetadata(t, `{"Fn::Select": ["0", [{"Fn::GetAtt": ["Removed", "Arn"]}]]}`)))
	audittest.AssertFindings(t, newSynthInput(addConstructMetadata(t, `"brought"`, moreResources, role)))
	audittest.AssertFindings(t, newSynthInput(addConstructMetadata(t, `"brought"`)),
		audittest.Error("role-not-passable", "brought"), audittest.Warning("node-cluster-access", "brought"), audittest.Info("undecided", "imported"))
}

func TestOnlyRelevantMissingResourcesMakeDenialUndecided(t *testing.T) {
	lacking := func(resource string) audit.Input {
		return audit.Input{Files: []audit.File{audittest.EditTemplate(t, "iam:ListInstanceProfiles, ", "", moreResources, resource)}}
	}
	denied := audittest.Error("request-denied", "iam:ListInstanceProfiles")
	loop := func(body string) string { return `"Fn::ForEach::Loop": [N, [A, B], {` + body + `}]` }
	audittest.AssertFindings(t, lacking(loop(`"T${N}": {Type: AWS::SNS::Topic}`)), denied)
	audittest.AssertFindings(t, lacking(loop(loop(`"E${N}": {Type: AWS::EKS::AccessEntry}`))), denied)
	audittest.AssertFindings(t, lacking(loop(loop(`"P${N}": {Type: AWS::IAM::RolePolicy}`))), audittest.Info("undecided", "Fn::ForEach::Loop"))
	audittest.AssertFindings(t, lacking(`Fn::Transform: {Name: AWS::Include}`), audittest.Info("undecided", "Fn::Transform"))
	audittest.AssertFindings(t, lacking(`Far: {Type: AWS::CloudFormation::Stack, Properties: {Parameters: {R: !Ref Controller}}}`), audittest.Info("undecided", "Far"))
	audittest.AssertFindings(t, lacking(`Far: {Type: AWS::CloudFormation::Stack, Properties: {Parameters: {R: controller-logs}}}`), denied)
}
