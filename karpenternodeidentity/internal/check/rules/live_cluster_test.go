package rules_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestNodeClusterAccessOnLiveCluster(t *testing.T) {
	var s audittest.Scenario
	const others = `{"accessEntries": ["` + audittest.OtherRole + `"]}`
	othersEntry := audittest.EditFile(s.Entry(), audittest.NodeARN, audittest.OtherRole)
	othersAuth := audittest.EditFile(audittest.NewAWSAuthFile("admin"), audittest.NodeARN, audittest.OtherRole)
	stream := func(parts ...string) audit.File { return audittest.NewFile("eks.json", strings.Join(parts, "\n")) }

	audittest.AssertFindings(t, s.Input(s.Cluster()))
	audittest.AssertCoverage(t, s.Input(s.Cluster()), "list-access-entries")
	audittest.AssertFindings(t, s.Input(stream(audittest.FormatClusterDescription("API"), string(s.EntryList().Data), string(s.Entry().Data))))
	audittest.AssertFindings(t, s.Input(stream("["+audittest.FormatClusterDescription("API"), ",", string(audittest.Scenario{HasStandardEntry: true}.Entry().Data), "]")), audittest.Error("node-cluster-access", "STANDARD"))
	audittest.AssertFindings(t, s.Input(stream(audittest.FormatClusterDescription("API"), others)), audittest.Error("node-cluster-access", "no access"))
	audittest.AssertFindings(t, s.Input(s.Cluster(), othersEntry), audittest.Warning("node-cluster-access", "list-access-entries"))
	audittest.AssertFindings(t, s.Input(stream(audittest.FormatClusterDescription("API_AND_CONFIG_MAP"), others)), audittest.Warning("node-cluster-access", "aws-auth ConfigMap"))
	audittest.AssertFindings(t, s.Input(stream(audittest.FormatClusterDescription("API_AND_CONFIG_MAP"), others), othersAuth), audittest.Error("node-cluster-access", "no access"))
	audittest.AssertFindings(t, s.Input(stream(audittest.FormatClusterDescription("CONFIG_MAP")), othersAuth), audittest.Error("node-cluster-access", "no access"))
	audittest.AssertFindings(t, s.Input(stream(audittest.FormatClusterDescription("API"), others, `{"nodegroup": {"clusterName": "shop", "nodeRole": "`+audittest.NodeARN+`"}}`)))
	audittest.AssertFindings(t, s.Input(audittest.EditFile(audittest.Scenario{HasStandardEntry: true}.Entry(), `"shop"`, `"another"`)))
}

func TestExternalAWSAuthIsNoError(t *testing.T) {
	plain := audittest.EditTemplate(t, entry, audittest.IgnoredType, audittest.Chart, audittest.IgnoredType)
	audittest.AssertFindings(t, audittest.NewInput(plain), audittest.Warning("node-cluster-access", "aws-auth"))
	audittest.AssertFindings(t, audittest.NewInput(audittest.EditFile(plain, "API_AND_CONFIG_MAP", "API")), audittest.Error("node-cluster-access", "no access"))
	audittest.AssertFindings(t, audittest.NewInput(plain, audittest.NewFile("eksctl.yaml", "kind: ClusterConfig\nmetadata: {name: shop}\niamIdentityMappings:\n"+
		"  - {arn: '"+audittest.AccountPrefix+"role/nodes', username: 'system:node:{{EC2PrivateDNSName}}', groups: [system:bootstrappers, system:nodes]}")))
}

func TestLiveClusterProvidesIssuerAndRegion(t *testing.T) {
	var s audittest.Scenario
	audittest.AssertFindings(t, s.Input(s.ServiceAccount(), audittest.EditFile(s.Cluster(), "id/SHOP", "id/REBUILT")), audittest.Error("controller-trust", "no OIDC provider of this cluster"))
	audittest.AssertFindings(t, s.Input(audittest.EditFile(s.Cluster(), "eks:eu-north-1", "eks:us-east-2")), audittest.Error("request-denied", "eks:DescribeCluster", "us-east-2"))
}

func TestNodeUserNames(t *testing.T) {
	var s audittest.Scenario
	const byDNS, bySession = "system:node:{{EC2PrivateDNSName}}", "system:node:{{SessionName}}"
	byInstance := audittest.EditFile(s.Class(), "  role:", "  userData: 'spec: {featureGates: {InstanceIdNodeName: true}}'\n  role:")
	withGate := func(more audit.File) audit.Input { return audittest.NewInput(s.Account(), byInstance, s.Pool(), more) }

	audittest.AssertFindings(t, s.Input(audittest.NewAWSAuthFile(byDNS)))
	audittest.AssertFindings(t, s.Input(audittest.NewAWSAuthFile(bySession)), audittest.Error("node-user-name", "need "+byDNS))
	audittest.AssertFindings(t, s.Input(audittest.NewAWSAuthFile("admin")), audittest.Error("node-user-name", "admin"))
	audittest.AssertFindings(t, s.Input(audittest.NewAWSAuthFile(bySession), s.Entry()))
	audittest.AssertFindings(t, audittest.NewInput(s.Account(), audittest.NewAWSAuthFile(bySession)), audittest.Warning("node-user-name", "InstanceIdNodeName"))
	audittest.AssertFindings(t, withGate(audittest.NewAWSAuthFile(bySession)))
	audittest.AssertFindings(t, withGate(audittest.NewAWSAuthFile(byDNS)), audittest.Error("node-user-name", "need "+bySession))
	audittest.AssertFindings(t, withGate(s.Entry()), audittest.Warning("node-user-name", "type EC2"))
	audittest.AssertFindings(t, withGate(audittest.EditFile(s.Entry(), "EC2_LINUX", "EC2")))
}

// newPodIdentityInput returns the scenario's account with a controller role for Pod Identity.
func newPodIdentityInput(more ...audit.File) audit.Input {
	in := audittest.Scenario{}.Input(more...)
	in.Files[0] = audittest.EditFile(in.Files[0], `"sts:AssumeRoleWithWebIdentity"`, `["sts:AssumeRole", "sts:TagSession"]`,
		`"Federated": "`+audittest.AccountPrefix+`oidc-provider/`+audittest.Issuer, `"Service": "pods.eks.amazonaws.com`, "StringEquals\": {\"oidc", "StringEqualsIfExists\": {\"oidc")
	return in
}

func TestPodIdentityNeedsItsAgent(t *testing.T) {
	var s audittest.Scenario
	const agent = "AddonName: eks-pod-identity-agent"
	missing := audittest.Warning("pod-identity-agent-missing", "eks-pod-identity-agent")
	audittest.AssertFindings(t, audittest.NewInput(audittest.EditTemplate(t, agent, "AddonName: coredns")), missing)
	audittest.AssertFindings(t, audittest.NewInput(audittest.EditTemplate(t, agent, "AddonName: coredns", "      Name: !Ref Name", "      Name: !Ref Name\n      ComputeConfig: {Enabled: true}")))
	audittest.AssertFindings(t, audittest.NewInput(audittest.EditTemplate(t, agent, "AddonName: coredns"), audittest.NewFile("ds.yaml", "kind: DaemonSet\nmetadata: {name: eks-pod-identity-agent}")))
	audittest.AssertFindings(t, newPodIdentityInput(audittest.Association, s.Cluster()))
	audittest.AssertFindings(t, newPodIdentityInput(audittest.Association, audittest.NewFile("addons.json", `{"addons": ["coredns"]}`)), missing)
	audittest.AssertFindings(t, newPodIdentityInput(audittest.Association, audittest.NewFile("addons.json", `{"addons": ["eks-pod-identity-agent"]}`)))
	audittest.AssertFindings(t, newPodIdentityInput(audittest.EditFile(audittest.Association, "kube-system", "karpenter"), s.Deployment()), audittest.Error("helm-mismatch", "kube-system/karpenter"))
}

func TestPodIdentityOnFargate(t *testing.T) {
	values := audittest.NewFile("values.yaml", "settings: {clusterName: shop}\nnodeSelector: {eks.amazonaws.com/compute-type: fargate}")
	audittest.AssertFindings(t, newPodIdentityInput(values), audittest.Warning("pod-identity-on-fargate", "nodeSelector"))
	audittest.AssertFindings(t, newPodIdentityInput(values, audittest.Association), audittest.Error("pod-identity-on-fargate", "nodeSelector"))
	audittest.AssertFindings(t, audittest.Scenario{}.Input(values))

	profile := func(release string) string {
		return "Pods: {Type: AWS::EKS::FargateProfile, Properties: {ClusterName: !Ref Cluster, " +
			"Selectors: [{Namespace: kube-system, Labels: [{Key: app.kubernetes.io/instance, Value: " + release + "}]}]}}"
	}
	renamed := []string{"Release: karpenter", "Release: scaler", `"serviceAccount": {}`, `"serviceAccount": {"name": "karpenter"}`, moreResources}
	audittest.AssertFindings(t, audittest.NewInput(audittest.EditTemplate(t, append(renamed, profile("scaler"))...)), audittest.Error("pod-identity-on-fargate", "Pods"), audittest.Warning("controller-dns", "dnsPolicy"))
	audittest.AssertFindings(t, audittest.NewInput(audittest.EditTemplate(t, append(renamed, profile("karpenter"))...)), audittest.Warning("no-compute", "Fargate profile"))
}

func TestPolicyNotAttached(t *testing.T) {
	var s audittest.Scenario
	const attached = `[{"PolicyArn": "` + audittest.PolicyARN + `"}]`
	report, err := audit.Check(audittest.NewInput(audittest.EditFile(s.Account(), attached, "[]"), s.Class()))
	if err != nil || report.Count(audit.SeverityError) == 0 || !slices.ContainsFunc(report.Findings, func(f audit.Finding) bool {
		return f.Rule == "policy-not-attached" && strings.Contains(f.Fix, "--role-name shop-karpenter --policy-arn "+audittest.PolicyARN)
	}) {
		t.Errorf("got %+v, %v", report, err)
	}
	noController := audittest.EditFile(s.Account(), attached, "[]", ":karpenter", ":web")
	audittest.AssertFindings(t, audittest.NewInput(noController, s.Class(), s.Pool()), audittest.Warning("policy-not-attached", "no role"))

	old := `"Policies": [{"Arn": "` + audittest.PolicyARN + `-old", "PolicyVersionList": [{"Document": ` + s.Statements() + `}]}, `
	audittest.AssertFindings(t, audittest.NewInput(audittest.EditFile(s.Account(), ` "Policies": [`, old), s.Class(), s.Pool()))
}

func TestCheckUsesEksctlRole(t *testing.T) {
	s := audittest.Scenario{MissingAction: "ssm:GetParameter"}
	template := audittest.NewFile("t.yaml", "Parameters: {Name: {Type: String}}\nResources:\n  P:\n    Type: AWS::IAM::ManagedPolicy\n    Properties:\n"+
		"      ManagedPolicyName: !Sub Launch-${Name}\n      PolicyDocument: !Sub '"+
		strings.ReplaceAll(s.Statements(), "cluster/shop", "cluster/${Name}")+"'")
	config := audittest.NewFile("eksctl.yaml", `kind: ClusterConfig
metadata:
  name: ${CLUSTER_NAME}
  region: ${AWS_DEFAULT_REGION}
iam:
  podIdentityAssociations:
    - namespace: kube-system
      serviceAccountName: karpenter
      roleName: ${CLUSTER_NAME}-karpenter
      permissionPolicyARNs:
        - arn:${AWS_PARTITION}:iam::${AWS_ACCOUNT_ID}:policy/Launch-${CLUSTER_NAME}
addons: [{name: eks-pod-identity-agent}]
`)
	if found := audittest.ListErrors(t, audittest.NewInput(template, config)); !slices.Equal(found, []string{"request-denied ssm:GetParameter"}) {
		t.Errorf("got %v", found)
	}
	audittest.AssertCoverage(t, audittest.NewInput(template, config), "as role <CLUSTER_NAME>-karpenter")

	// The role's ARN in the values shows which account the template is deployed to.
	open := audittest.EditFile(template, "arn:aws:eks:eu-north-1:111122223333", "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}",
		audittest.AccountPrefix, "arn:${AWS::Partition}:iam::${AWS::AccountId}:")
	audittest.AssertFindings(t, audittest.NewInput(open, s.Values(), s.Class(), s.Pool()), audittest.Error("request-denied", "ssm:GetParameter"), audittest.Info("undecided", "role shop-nodes"))
}
