package audittest

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// Substrings of the valid template, and values to replace them with.
const (
	MoreStatements = "# more statements"
	Identity       = "instanceProfile: profile # identity"
	Passable       = "!GetAtt Nodes.Arn # passable"
	IgnoredType    = "Type: Custom::Gone"
	OtherRole      = "arn:aws:iam::111122223333:role/other"
)

// A valid EKS Auto Mode installation.
var (
	AutoCluster = NewFile("auto.yaml", `Resources:
  Own:
    Type: AWS::IAM::Role
    Properties:
      RoleName: shop-cluster
      AssumeRolePolicyDocument: {Statement: {Effect: Allow, Principal: {Service: eks.amazonaws.com}, Action: [sts:AssumeRole, sts:TagSession]}}
      ManagedPolicyArns: [arn:aws:iam::aws:policy/AmazonEKSClusterPolicy, arn:aws:iam::aws:policy/AmazonEKSComputePolicy]
      Policies: []
  Cluster:
    Type: AWS::EKS::Cluster
    Properties: {Name: shop, RoleArn: !GetAtt Own.Arn, AccessConfig: {AuthenticationMode: API}, ComputeConfig: {Enabled: true}}
  Nodes:
    Type: AWS::IAM::Role
    Properties:
      RoleName: shop-nodes
      AssumeRolePolicyDocument: {Statement: {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}}
      ManagedPolicyArns: [arn:aws:iam::aws:policy/AmazonEKSWorkerNodeMinimalPolicy, arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly]
  Entry:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref Cluster
      PrincipalArn: !GetAtt Nodes.Arn
      Type: EC2
      AccessPolicies: [{PolicyArn: arn:aws:eks::aws:cluster-access-policy/AmazonEKSAutoNodePolicy, AccessScope: {Type: cluster}}]
`)
	AutoNodes = NewFile("nodes.yaml", `apiVersion: eks.amazonaws.com/v1
kind: NodeClass
metadata: {name: team}
spec:
  role: shop-nodes
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: team}
spec:
  template:
    spec:
      nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: team}
      expireAfter: 480h
      requirements: [{key: eks.amazonaws.com/instance-category, operator: In, values: [m]}]
`)
)

// ListFileNames returns the name of each file.
func ListFileNames(all []audit.File) []string {
	var names []string
	for _, f := range all {
		names = append(names, f.Name)
	}
	return names
}

// ListErrors returns the rule and action of each error, sorted. It returns nil if the input has nothing to check.
func ListErrors(t *testing.T, in audit.Input) []string {
	t.Helper()
	report, err := audit.Check(in)
	if errors.Is(err, audit.ErrNothingToCheck) {
		return nil
	}
	if err != nil {
		t.Fatalf("%v: %v", ListFileNames(in.Files), err)
	}
	found := []string{}
	for _, f := range report.Findings {
		// Without a class, the role that the controller can pass is assumed to be the node role. Adding a class may disprove that.
		if f.Severity == audit.SeverityError && !strings.HasPrefix(f.Message, "Node role other") {
			found = append(found, f.Rule+" "+f.Action)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// Chart is the type of the valid template's Helm release.
const Chart = "Type: Custom::AWSCDK-EKS-HelmChart"

// NewAutoModeInput returns an input of the files, in the region of the Auto Mode cluster.
func NewAutoModeInput(all ...audit.File) audit.Input {
	return audit.Input{Files: all, Region: "eu-north-1"}
}

// AddAutoClassField returns [AutoNodes] with another field in its node class.
func AddAutoClassField(field string) audit.File {
	return EditFile(AutoNodes, "  role:", "  "+field+"\n  role:")
}

// NewAWSAuthFile returns an aws-auth ConfigMap that maps the node role to username.
func NewAWSAuthFile(username string) audit.File {
	return NewFile("aws-auth.yaml", "kind: ConfigMap\nmetadata: {name: aws-auth}\ndata:\n  mapRoles: |\n"+
		"    - {rolearn: \""+NodeARN+"\", username: \""+username+"\", groups: [system:bootstrappers, system:nodes]}\n")
}

// Association is the output of aws eks describe-pod-identity-association for the controller.
var Association = NewFile("association.json",
	`{"association": {"clusterName": "shop", "namespace": "kube-system", "serviceAccount": "karpenter", "roleArn": "`+ControllerARN+`"}}`)
