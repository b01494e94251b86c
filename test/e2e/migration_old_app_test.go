package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/jsii-runtime-go"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// An oldApp is the template of a stack with a cluster and another tool's Karpenter. The methods
// that edit it do what examples/migration/hand-over.ts does, and what removing that tool does.
type oldApp struct {
	template object
	// addOn matches the logical ids that go with the tool.
	addOn *regexp.Regexp
}

const (
	chartType    = "Custom::AWSCDK-EKS-HelmChart"
	manifestType = "Custom::AWSCDK-EKS-KubernetesResource"
)

// writeOldApp has the shape of EKS Blueprints' stack or, without a CRD chart and with another service account, of cdk-eks-karpenter's.
func writeOldApp(hasCRDChart bool) func(awscdk.App) {
	return func(app awscdk.App) {
		stack := awscdk.NewStack(app, new("demo"), nil)
		vpc := awsec2.Vpc_FromVpcAttributes(stack, new("Vpc"), &awsec2.VpcAttributes{
			VpcId: new(clusterVPC), AvailabilityZones: jsii.Strings(zones[0]),
			PrivateSubnetIds: jsii.Strings("subnet-00000001"), PrivateSubnetRouteTableIds: jsii.Strings("rtb-1"),
		})
		cluster := (&appConfig{awseks: true, awsAuth: true}).newCluster(stack, vpc).(awseks.Cluster)
		nodes := (&blueprint{stack: stack}).newNodeRole("OldNodes", &awsiam.RoleProps{})
		cluster.AwsAuth().AddRoleMapping(nodes, &awseks.AwsAuthMapping{
			Username: new("system:node:{{EC2PrivateDNSName}}"), Groups: jsii.Strings("system:bootstrappers", "system:nodes"),
		})
		name := map[bool]string{true: "addon-karpenter", false: "karpenter"}[hasCRDChart]
		account := cluster.AddServiceAccount(new("OldAccount"), &awseks.ServiceAccountOptions{Name: &name, Namespace: new("kube-system")})
		account.AddToPrincipalPolicy(awsiam.NewPolicyStatement(&awsiam.PolicyStatementProps{
			Actions: jsii.Strings("ec2:*", "iam:*InstanceProfile*", "eks:DescribeCluster", "ssm:GetParameter", "pricing:GetProducts"), Resources: jsii.Strings("*"),
		}))
		nodes.GrantPassRole(account)
		chart := cluster.AddHelmChart(new("OldChart"), &awseks.HelmChartOptions{
			Chart: new("karpenter"), Release: new("karpenter"), Namespace: new("kube-system"), Wait: new(true),
			Values: &object{
				"settings":       object{"clusterName": cluster.ClusterName(), "clusterEndpoint": cluster.ClusterEndpoint()},
				"serviceAccount": object{"create": false, "name": name},
			},
		})
		chart.Node().AddDependency(account)
		if hasCRDChart {
			chart.Node().AddDependency(cluster.AddHelmChart(new("OldCRDs"), &awseks.HelmChartOptions{
				Chart: new("karpenter-crd"), Release: new("karpenter-crd"), Namespace: new("kube-system"),
			}))
		}
		byTag := []any{object{"tags": object{"nodes": "demo"}}}
		class := cluster.AddManifest(new("OldClass"), &object{
			"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": object{"name": "general"}, "spec": object{
				"role": nodes.RoleName(), "amiSelectorTerms": classSpec["amiSelectorTerms"], "subnetSelectorTerms": byTag,
				"securityGroupSelectorTerms": byTag, "metadataOptions": object{"httpPutResponseHopLimit": 2},
			},
		})
		class.Node().AddDependency(chart)
		cluster.AddManifest(new("OldPool"), &object{
			"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": object{"name": "general"}, "spec": object{
				"disruption": poolSpec["disruption"], "template": object{"spec": object{
					"nodeClassRef": object{"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "general"},
					"requirements": []any{object{"key": "kubernetes.io/arch", "operator": "In", "values": []any{"amd64"}}},
				}},
			},
		}).Node().AddDependency(class)
	}
}

// newOldApp points the charts at our repository and version.
func newOldApp(t *testing.T, template []byte, addOn string) *oldApp {
	o := &oldApp{addOn: regexp.MustCompile(addOn)}
	if err := json.Unmarshal(template, &o.template); err != nil {
		t.Fatal(err)
	}
	for _, chart := range o.ofType(chartType) {
		maps.Copy(chart["Properties"].(object), object{"Repository": chartRepository, "Version": currentVersion})
	}
	return o
}

func (o *oldApp) file() audit.File {
	return audit.File{Name: "demo", Data: must(json.Marshal(o.template))}
}

// ofType returns resources by their logical ids.
func (o *oldApp) ofType(types ...string) map[string]object {
	found := map[string]object{}
	for id, resource := range o.template["Resources"].(object) {
		if slices.Contains(types, resource.(object)["Type"].(string)) {
			found[id] = resource.(object)
		}
	}
	return found
}

func (o *oldApp) shareCluster(t *testing.T) {
	shared := object{"KubectlHandlerRole": inIAM + "role/handler"}
	for id, cluster := range o.ofType("Custom::AWSCDK-EKS-Cluster") {
		if err := unstructured.SetNestedField(cluster, "API_AND_CONFIG_MAP", "Properties", "Config", "accessConfig", "authenticationMode"); err != nil {
			t.Fatal(err)
		}
		shared["ClusterName"] = object{"Ref": id}
	}
	for id := range o.ofType("AWS::IAM::OIDCProvider", "Custom::AWSCDKOpenIdConnectProvider") {
		shared["OidcProvider"] = object{"Ref": id}
	}
	for _, chart := range o.ofType(chartType) {
		shared["KubectlFunction"], shared["KubectlRole"] = chart["Properties"].(object)["ServiceToken"], chart["Properties"].(object)["RoleArn"]
	}
	outputs := object{}
	for name, value := range shared {
		outputs["Shared"+name] = object{"Value": value, "Export": object{"Name": "demo-" + name}}
	}
	o.template["Outputs"] = outputs
}

func (o *oldApp) setKubernetesPolicy(policy string) {
	for _, resource := range o.ofType(chartType, manifestType) {
		resource["DeletionPolicy"], resource["UpdateReplacePolicy"] = policy, policy
	}
}

// removeAddOn takes the tool's node role out of aws-auth too, where it is the last mapping.
func (o *oldApp) removeAddOn() {
	maps.DeleteFunc(o.template["Resources"].(object), func(id string, _ any) bool { return o.addOn.MatchString(id) })
	o.setKubernetesPolicy("Delete")
	for _, awsAuth := range o.ofType(manifestType) {
		join := awsAuth["Properties"].(object)["Manifest"].(object)["Fn::Join"].([]any)
		parts := join[1].([]any)
		first := slices.IndexFunc(parts, func(part any) bool {
			_, isText := part.(string)
			return !isText && o.addOn.MatchString(fmt.Sprint(part))
		})
		before, rest := parts[first-1].(string), parts[len(parts)-1].(string)
		join[1] = append(slices.Clone(parts[:first-1]), before[:strings.LastIndex(before, ",{")]+rest[strings.Index(rest, "]}]")+len("]}"):])
	}
}
