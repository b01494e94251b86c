package rules_test

import (
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

const network = `  Vpc:
    Type: AWS::EC2::VPC
    Properties: {CidrBlock: 10.0.0.0/16, EnableDnsSupport: true}
  Subnet:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, CidrBlock: 10.0.0.0/20, Tags: [{Key: nodes, Value: shop}]}
  Table:
    Type: AWS::EC2::RouteTable
    Properties: {VpcId: !Ref Vpc}
  Link:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref Subnet, RouteTableId: !Ref Table}
  Way:
    Type: AWS::EC2::Route
    Properties: {RouteTableId: !Ref Table, DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: !Ref Nat}
  Nat:
    Type: AWS::EC2::NatGateway
    Properties: {SubnetId: subnet-9}
  Firewall:
    Type: AWS::EC2::SecurityGroup
    Properties: {VpcId: !Ref Vpc, GroupDescription: nodes, Tags: [{Key: nodes, Value: wall}], SecurityGroupIngress: [{FromPort: 1}]}
  Spare:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, CidrBlock: 10.0.64.0/20}
`

func TestDiffReportsDependencyChanges(t *testing.T) {
	d := loadDeployedTemplate(t).appendYAML(network).replace(`{"id": "subnet-1"}, {"id": "subnet-2"}`, `{"tags": {"nodes": "shop"}}`, `{"id": "sg-1"}`, `{"tags": {"nodes": "wall"}}`)
	const unanalyzed = "warning change-unjudged: "
	addon := func(properties string) template {
		return d.appendYAML("  Cni:\n    Type: AWS::EKS::Addon\n    Properties: {ClusterName: !Ref Eks, AddonName: vpc-cni, " + properties + "}\n")
	}
	value := func(text string) template { return d.replace(`"serviceAccount": {}`, `"serviceAccount": {}, `+text) }
	hosted := d.appendYAML(group).replace("!GetAtt Worker.Arn}\n", "arn:aws:iam::111122223333:role/system, ScalingConfig: {DesiredSize: 2}}\n")
	runDiffCases(t, map[string]diffCase{
		"a subnet is replaced":       {d, d.replace("10.0.0.0/20", "10.0.16.0/20"), listFindings("warning nodes-replaced: CidrBlock; pools batch and web")},
		"a subnet loses its tag":     {d, d.replace("Value: shop", "Value: mall"), listFindings("warning nodes-replaced: no other subnet")},
		"a subnet gains a tag":       {d, d.replace("Value: shop}", "Value: shop}, {Key: a, Value: b}"), nil},
		"another subnet":             {d, d.replace("10.0.64.0/20", "10.0.80.0/20"), nil},
		"a group is replaced":        {d, d.replace("GroupDescription: nodes", "GroupDescription: other"), listFindings("warning nodes-replaced: security groups")},
		"an ingress rule is added":   {d, d.replace("{FromPort: 1}", "{FromPort: 1}, {FromPort: 2}"), nil},
		"an ingress rule is changed": {d, d.replace("{FromPort: 1}", "{FromPort: 2}"), listFindings(unanalyzed + "Firewall; SecurityGroupIngress")},
		"the route is removed":       {d, d.removeResources("Way"), listFindings(unanalyzed + "Way; is deleted")},
		"a route is added":           {d.removeResources("Way"), d, listFindings(unanalyzed + "Way; is added")},
		"the gateway is replaced":    {d, d.replace("subnet-9", "subnet-8"), listFindings(unanalyzed + "Nat; is replaced")},
		"the VPC loses DNS":          {d, d.replace("EnableDnsSupport: true", "EnableDnsSupport: false"), listFindings(unanalyzed + "EnableDnsSupport")},
		"a profile is emptied":       {d, d.replace("{Roles: [!Ref Worker]}", "{Roles: []}"), listFindings("error access-lost: loses its role", "error node-class-identity")},
		"an unknown property":        {d, d.replace("Type: EC2_LINUX", "Type: EC2_LINUX, Later: 1"), listFindings(unanalyzed + "Door; Later")},

		"the CNI is upgraded":    {addon("AddonVersion: v1"), addon("AddonVersion: v2"), nil},
		"the CNI is configured":  {addon("AddonVersion: v1"), addon("ConfigurationValues: '{}'"), listFindings(unanalyzed + "ConfigurationValues")},
		"the CNI is removed":     {addon("AddonVersion: v1"), d, listFindings("error deleted-while-used: vpc-cni")},
		"the CNI is preserved":   {addon("PreserveOnDelete: true"), d, nil},
		"the agent is preserved": {d.replace("AddonName: eks", "PreserveOnDelete: true, AddonName: eks"), d.removeResources("Agent"), nil},

		"a Helm value with no impact": {d, value(`"logLevel": "debug", "replicas": 3`), nil},
		"another value":               {d, value(`"hostNetwork": true`), listFindings(unanalyzed + "hostNetwork")},
		"the CRDs' own version":       {d, d.replace("kube-system, Version: 1.14.1", "kube-system, Version: 1.6.2"), listFindings(unanalyzed + "not the controller's")},
		"the group grows":             {hosted, hosted.replace("DesiredSize: 2", "DesiredSize: 5"), nil},
		"the group is replaced":       {hosted, hosted.replace("ScalingConfig", "DiskSize: 50, ScalingConfig"), nil},
		"the group is emptied":        {hosted, hosted.replace("DesiredSize: 2", "DesiredSize: 0"), listFindings("warning compute-lost: Group")},
		"a condition": {d, d.addAttribute("Condition: IsProd", "Definitions").appendYAML("Parameters: {S: {Type: String}}\nConditions: {IsProd: !Equals [!Ref S, a]}\n"),
			listFindings(unanalyzed + "IsProd; terminated")},
	})
}

// Karpenter's guide names the queue after the cluster, and users often give other resources that name too.
func TestDiffIgnoresResourcesNamedAfterCluster(t *testing.T) {
	d := loadDeployedTemplate(t).replace(`"tags": {"team": "a"}`, `"tags": {"cluster": "shop"}`)
	sameNamed := d.appendYAML(`  Former:
    Type: AWS::SQS::Queue
    Properties: {QueueName: shop, DelaySeconds: 1}
  FormerPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties: {Queues: [!Ref Former], PolicyDocument: {Statement: []}}
`)
	inUse := sameNamed.replace("${Events.QueueName}", "shop")
	runDiffCases(t, map[string]diffCase{
		"the resources are removed":  {sameNamed, d, nil},
		"an unused resource changes": {sameNamed, sameNamed.replace("DelaySeconds: 1", "DelaySeconds: 2"), nil},
		"a used resource changes":    {inUse, inUse.replace("DelaySeconds: 1", "DelaySeconds: 2"), listFindings("warning change-unjudged: Former; DelaySeconds")},
	})
}

func TestDiffReportsChartPatchAndPoolChanges(t *testing.T) {
	d := loadDeployedTemplate(t)
	patch := func(kind string) template {
		return d.appendYAML("  Patch:\n    Type: Custom::AWSCDK-EKS-KubernetesPatch\n    Properties: {ClusterName: !Ref Eks, ResourceName: ec2nodeclass/general, " +
			`PatchType: ` + kind + `, ApplyPatchJson: '{"spec": {"userData": "x"}}'}` + "\n")
	}
	assets := d.replace("Chart: karpenter-crd, Release: crds", "ChartAssetURL: s3://a/1.zip, Release: karpenter-crds", "Chart: karpenter\n", "ChartAssetURL: s3://a/2.zip\n")
	kept := d.replace("Release: crds", `Release: crds, Values: '{"additionalAnnotations": {"helm.sh/resource-policy": "keep"}}'`)
	gated := d.replace(`"settings": {`, `"settings": {"featureGates": {"staticCapacity": true}, `)
	static := gated.replace(`"weight": 1`, `"replicas": 3`)
	retained := d.retainResources("Definitions", "Main", "General", "Web", "Batch")
	released := d.removeResources("Definitions", "Main", "General", "Web", "Batch")
	runDiffCases(t, map[string]diffCase{
		"a merge patch":                   {d, patch("merge"), listFindings("warning nodes-replaced: spec.userData")},
		"another patch":                   {d, patch("json"), listFindings("warning change-unjudged: Patch; is added")},
		"the CRD chart asset is removed":  {assets, assets.removeResources("Definitions"), listFindings("error deleted-while-used: terminated")},
		"another asset":                   {assets, assets.replace("2.zip", "3.zip"), listFindings("warning change-unjudged: ChartAssetURL")},
		"the CRDs get another chart":      {d, d.replace("Chart: karpenter-crd", "Chart: other"), listFindings("error deleted-while-used: chart other; terminated")},
		"Helm keeps the CRDs":             {kept, kept.removeResources("Definitions"), nil},
		"a pool becomes static":           {gated, static, listFindings("error update-refused: replicas")},
		"a static pool shrinks":           {static, static.replace(`"replicas": 3`, `"replicas": 2`), nil},
		"a static pool is emptied":        {static, static.replace(`"replicas": 3`, `"replicas": 0`), listFindings("warning removed: to 0; Every node of pool web")},
		"a pool may launch Spot":          {d, d.replace(`["on-demand"]`, `["on-demand", "spot"]`), listFindings("info launches-changed: pool web; spot")},
		"all is retained":                 {retained, released, listFindings("info left-behind: uninstalling the CRDs deletes every pool")},
		"all except the role is retained": {retained, released.removeResources("Operator", "Grants", "Association"), listFindings("error deleted-while-used: role; policy grants; association")},
		"the whole add-on is removed":     {d, released, listFindings("error removed: release crds; earlier deployment", "warning removed: release karpenter; pool web; class general")},
	})
}

func TestDiffKeepsPoliciesOfRetainedRole(t *testing.T) {
	d := loadDeployedTemplate(t)
	for _, f := range runDiff(t, d.retainResources("Worker").input("old.yaml"), d.removeResources("General", "Web", "Batch", "Worker", "Profile", "Door").
		replace("${Worker.Arn}", "arn:aws:iam::111122223333:role/other").input("new.yaml")).Findings {
		if strings.Contains(f.Message, "loses the AWS managed policy") {
			t.Error(f.Message)
		}
	}
}

func TestDiffRejectsUnsupportedVersion(t *testing.T) {
	d := loadDeployedTemplate(t)
	for _, version := range []string{"0.37.0", "1.l4.1"} {
		broken := d.replace("1.14.1", version).input("broken.yaml")
		for _, sides := range [][2]audit.Input{{broken, d.input("sound.yaml")}, {d.input("sound.yaml"), broken}} {
			if _, err := audit.Diff(sides[0], sides[1]); err == nil || !strings.Contains(err.Error(), version) {
				t.Errorf("%s: %v", version, err)
			}
		}
	}
}
