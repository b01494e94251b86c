package audittest

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// Scenario is one Karpenter installation on the cluster "shop", as Terraform or eksctl would create it.
// Its methods serialize it in each format. The zero value is valid; each field injects a fault.
type Scenario struct {
	MissingAction        string // An action that the controller's policy omits.
	SCPDeniedAction      string
	ConfiguredCluster    string // The cluster name in the controller's settings.
	PassesOtherRole      bool
	NodeRoleDistrustsEC2 bool
	HasStandardEntry     bool
	HasWrongSubject      bool
}

// Values of a [Scenario].
const (
	AccountPrefix = "arn:aws:iam::111122223333:"
	ControllerARN = AccountPrefix + "role/shop-karpenter"
	NodeARN       = AccountPrefix + "role/shop-nodes"
	PolicyARN     = AccountPrefix + "policy/shop-launches"
	Issuer        = "oidc.eks.eu-north-1.amazonaws.com/id/SHOP"
)

func chooseValue(isFaulty bool, faulty, valid string) string {
	if isFaulty {
		return faulty
	}
	return valid
}

// Statements returns the controller policy document.
func (s Scenario) Statements() string {
	actions := slices.DeleteFunc([]string{"ec2:CreateFleet", "ec2:RunInstances", "ec2:CreateLaunchTemplate", "ec2:CreateTags", "ec2:Describe*",
		"ec2:TerminateInstances", "ec2:DeleteLaunchTemplate", "ssm:GetParameter", "pricing:GetProducts", "iam:*InstanceProfile",
		"iam:ListInstanceProfiles"}, func(action string) bool { return action == s.MissingAction })
	return `{"Version": "2012-10-17", "Statement": [
  {"Effect": "Allow", "Action": ["` + strings.Join(actions, `", "`) + `"], "Resource": "*"},
  {"Effect": "Allow", "Action": "eks:DescribeCluster", "Resource": "arn:aws:eks:eu-north-1:111122223333:cluster/shop"},
  {"Effect": "Allow", "Action": "iam:PassRole", "Resource": "` + chooseValue(s.PassesOtherRole, OtherRole, NodeARN) + `",
   "Condition": {"StringEquals": {"iam:PassedToService": "ec2.amazonaws.com"}}}]}`
}

// Policy returns the controller policy.
func (s Scenario) Policy() audit.File { return NewFile("policy.json", s.Statements()) }

// Account returns the account snapshot.
func (s Scenario) Account() audit.File {
	return NewFile("account.json", `{"RoleDetailList": [
 {"RoleName": "shop-karpenter", "Arn": "`+ControllerARN+`", "AttachedManagedPolicies": [{"PolicyArn": "`+PolicyARN+`"}],
  "AssumeRolePolicyDocument": {"Statement": {"Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity",
   "Principal": {"Federated": "`+AccountPrefix+`oidc-provider/`+Issuer+`"},
   "Condition": {"StringEquals": {"`+Issuer+`:sub": "system:serviceaccount:`+chooseValue(s.HasWrongSubject, "old", "kube-system")+`:karpenter"}}}}},
 {"RoleName": "shop-nodes", "Arn": "`+NodeARN+`", "AttachedManagedPolicies": [
   {"PolicyArn": "arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy"}, {"PolicyArn": "arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy"},
   {"PolicyArn": "arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly"}],
  "AssumeRolePolicyDocument": {"Statement": {"Effect": "Allow", "Action": "sts:AssumeRole",
   "Principal": {"Service": "`+chooseValue(s.NodeRoleDistrustsEC2, "lambda", "ec2")+`.amazonaws.com"}}}}],
 "Policies": [{"Arn": "`+PolicyARN+`", "PolicyVersionList": [{"IsDefaultVersion": true, "Document": `+s.Statements()+`}]}]}`)
}

// SCP returns an SCP with one Deny statement.
func (s Scenario) SCP() audit.File {
	return NewFile("scp.json", `{"Statement": {"Effect": "Deny", "Action": "`+cmp.Or(s.SCPDeniedAction, "s3:*")+`", "Resource": "*"}}`)
}

// Values of a [Scenario].
const (
	ClassHead = "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {name: general}\nspec:\n"
	Selectors = "  amiSelectorTerms: [{alias: al2023@latest}]\n  subnetSelectorTerms: [{id: subnet-1}]\n  securityGroupSelectorTerms: [{id: sg-1}]\n"
)

// Class returns the EC2NodeClass manifest.
func (Scenario) Class() audit.File {
	return NewFile("class.yaml", ClassHead+Selectors+"  role: shop-nodes\n")
}

// Pool returns the NodePool manifest.
func (Scenario) Pool() audit.File {
	return NewFile("pool.yaml", `apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: general}
      requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
`)
}

const annotations = `{eks.amazonaws.com/role-arn: "` + ControllerARN + `"}`

// FlowValues returns the Helm values on one line.
func (s Scenario) FlowValues() string {
	return "{settings: {clusterName: " + cmp.Or(s.ConfiguredCluster, "shop") + "}, serviceAccount: {annotations: " + annotations + "}}"
}

// Values returns the Helm values file.
func (s Scenario) Values() audit.File { return NewFile("values.yaml", s.FlowValues()) }

// ServiceAccount returns the ServiceAccount manifest.
func (Scenario) ServiceAccount() audit.File {
	return NewFile("service-account.yaml",
		"kind: ServiceAccount\nmetadata: {name: karpenter, namespace: kube-system, annotations: "+annotations+"}\n")
}

// Deployment returns the controller Deployment.
func (s Scenario) Deployment() audit.File {
	return NewFile("deployment.yaml", `kind: Deployment
metadata: {name: karpenter, namespace: kube-system}
spec:
  template:
    spec:
      serviceAccountName: karpenter
      containers:
        - name: controller
          image: public.ecr.aws/karpenter/controller:1.14.1@sha256:0123
          env: [{name: CLUSTER_NAME, value: `+cmp.Or(s.ConfiguredCluster, "shop")+`}]
`)
}

// NewApplication returns an Argo CD Application with the given helm block.
func NewApplication(helm string) audit.File {
	return NewFile("application.yaml", `kind: Application
metadata: {name: karpenter}
spec:
  destination: {namespace: kube-system}
  source: {repoURL: public.ecr.aws/karpenter, chart: karpenter, targetRevision: 1.14.1, helm: `+helm+"}\n")
}

// Application returns the Argo CD Application.
func (s Scenario) Application() audit.File {
	return NewApplication("{valuesObject: " + s.FlowValues() + "}")
}

// FormatClusterDescription returns the output of aws eks describe-cluster for an authentication mode.
func FormatClusterDescription(mode string) string {
	return `{"cluster": {"name": "shop", "arn": "arn:aws:eks:eu-north-1:111122223333:cluster/shop",
  "identity": {"oidc": {"issuer": "https://` + Issuer + `"}}, "accessConfig": {"authenticationMode": "` + mode + `"}}}` + "\n"
}

// Cluster returns the output of aws eks describe-cluster.
func (Scenario) Cluster() audit.File { return NewFile("cluster.json", FormatClusterDescription("API")) }

// Entry returns the output of aws eks describe-access-entry.
func (s Scenario) Entry() audit.File {
	return NewFile("entry.json", `{"accessEntry": {"clusterName": "shop", "principalArn": "`+NodeARN+`", "type": "`+
		chooseValue(s.HasStandardEntry, "STANDARD", "EC2_LINUX")+`"}}`)
}

// EntryList returns the output of aws eks list-access-entries.
func (Scenario) EntryList() audit.File {
	return NewFile("entries.json", `{"accessEntries": ["`+NodeARN+`"]}`)
}

// Eksctl returns the eksctl ClusterConfig.
func (s Scenario) Eksctl() audit.File {
	return NewFile("eksctl.yaml", `apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: shop, region: eu-north-1}
accessConfig:
  authenticationMode: API
  accessEntries: [{principalARN: "`+NodeARN+`", type: `+chooseValue(s.HasStandardEntry, "STANDARD", "EC2_LINUX")+`}]
iam:
  serviceAccounts: [{metadata: {name: karpenter, namespace: kube-system}, attachRoleARN: "`+ControllerARN+`"}]
`)
}

// Files returns the scenario in every format, and some valid but unrelated files.
func (s Scenario) Files() []audit.File {
	return []audit.File{s.Policy(), s.Account(), s.Class(), s.Pool(), s.Values(), s.ServiceAccount(), s.Deployment(), s.Application(),
		s.Cluster(), s.Entry(), s.EntryList(), s.Eksctl(),
		NewFile("job.yaml", "kind: CronJob\nmetadata: {name: report}"),
		NewFile("topics.yaml", `Resources: {"Fn::ForEach::T": [N, [A], {"T${N}": {Type: AWS::SNS::Topic}}]}`),
		EditFile(NewFile("auto-mode.yaml", string(s.Pool().Data)), "karpenter.k8s.aws, kind: EC2NodeClass", "eks.amazonaws.com, kind: NodeClass",
			"on-demand", "spot", "{name: general}", "{name: auto}")}
}

// EditFile returns f after applying edits, which are pairs of a substring and the replacement for all its occurrences.
func EditFile(f audit.File, edits ...string) audit.File {
	for pair := range slices.Chunk(edits, 2) {
		if !bytes.Contains(f.Data, []byte(pair[0])) {
			panic(f.Name + " has no " + pair[0])
		}
		f.Data = bytes.ReplaceAll(f.Data, []byte(pair[0]), []byte(pair[1]))
	}
	return f
}

// RenameFile returns f with another name.
func RenameFile(name string, f audit.File) audit.File { return audit.File{Name: name, Data: f.Data} }

// NewInput returns an input of the files, for Karpenter 1.14.
func NewInput(all ...audit.File) audit.Input {
	return audit.Input{Files: all, KarpenterVersion: "1.14"}
}

// Input returns an input with the account snapshot, the node class, the node pool and more.
func (s Scenario) Input(more ...audit.File) audit.Input {
	return NewInput(append([]audit.File{s.Account(), s.Class(), s.Pool()}, more...)...)
}

// WriteDirectory writes the files to a temporary directory, and returns its path.
func WriteDirectory(t testing.TB, all ...audit.File) string {
	t.Helper()
	directory := t.TempDir()
	for _, f := range all {
		name := filepath.Join(directory, f.Name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, f.Data, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return directory
}
