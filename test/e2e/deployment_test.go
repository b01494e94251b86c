package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A blueprint is a stack being written, with a cluster whose name only the deployment knows.
type blueprint struct {
	stack      awscdk.Stack
	cluster    awseksv2.Cluster
	controller *k.KarpenterControllerIdentity
	addOn      *k.KarpenterAddOn
}

func (b *blueprint) install(props k.KarpenterControllerIdentityProps) {
	if props.Cluster = b.cluster; props.KarpenterVersion == "" {
		props.KarpenterVersion = version
	}
	b.controller = k.NewKarpenterControllerIdentity(b.stack, "Controller", &props)
	b.addOn = k.NewKarpenterAddOn(b.stack, "AddOn", &k.KarpenterAddOnProps{Controller: b.controller})
}

// addNodes adds an identity, a class and a pool of one name. Nil specs are the simplest that work.
func (b *blueprint) addNodes(name string, props k.KarpenterNodeIdentityProps, classSpec, poolSpec any) {
	props.Cluster, props.ControllerRole = b.cluster, b.controller.Role()
	if classSpec == nil {
		classSpec = object{"amiSelectorTerms": []any{object{"alias": "al2023@latest"}}}
	}
	class := b.addOn.AddNodeClass(name, &k.NodeClassProps{Identity: k.NewKarpenterNodeIdentity(b.stack, name, &props), Spec: classSpec})
	b.addOn.AddNodePool(name, &k.NodePoolProps{NodeClass: class, Spec: poolSpec})
}

// newCustomProfile is the profile "own", which holds the role "own".
func (b *blueprint) newCustomProfile() awsiam.IInstanceProfile {
	role := b.newNodeRole("OwnRole", &awsiam.RoleProps{RoleName: new("own"), Path: new("/team/")})
	return awsiam.NewInstanceProfile(b.stack, new("OwnProfile"), &awsiam.InstanceProfileProps{Role: role, InstanceProfileName: new("own")})
}

func (b *blueprint) newNodeRole(id string, props *awsiam.RoleProps) awsiam.Role {
	props.AssumedBy = awsiam.NewServicePrincipal(new("ec2.amazonaws.com"), nil)
	role := awsiam.NewRole(b.stack, &id, props)
	for _, name := range []string{"AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryPullOnly"} {
		role.AddManagedPolicy(awsiam.ManagedPolicy_FromAwsManagedPolicyName(&name))
	}
	return role
}

var jsiiMutex sync.Mutex

func synthesize(t *testing.T, write func(*blueprint)) []byte {
	jsiiMutex.Lock()
	defer jsiiMutex.Unlock()
	app := awscdk.NewApp(&awscdk.AppProps{Outdir: new(t.TempDir()), BuiltinCloudFormationValidation: new(false)})
	stack := awscdk.NewStack(app, new("Stack"), nil)
	write(&blueprint{stack: stack, cluster: awseksv2.NewCluster(stack, new("Cluster"), &awseksv2.ClusterProps{
		Version: awseksv2.KubernetesVersion_V1_34(), DefaultCapacityType: awseksv2.DefaultCapacityType_NODEGROUP,
		KubectlProviderOptions: &awseksv2.KubectlProviderOptions{
			KubectlLayer: awslambda.LayerVersion_FromLayerVersionArn(stack, new("Layer"), new("arn:aws:lambda:"+region+":"+account+":layer:kubectl:1")),
		},
	})})
	return must(os.ReadFile(filepath.Join(*app.Synth(nil).Directory(), "Stack.template.json")))
}

// A deployment is a template with the names and ids that CloudFormation would have assigned.
type deployment struct {
	input audit.Input
	model *audit.Model

	controllerRole, serviceAccount string
	roleARNs, profiles             map[string]string // By name; a profile gives its role's name.
	helmValues, kubernetesVersion  string
	manifests                      []*unstructured.Unstructured // Classes before pools.
}

var nameProperty = map[string]string{
	"AWS::IAM::Role": "RoleName", "AWS::IAM::InstanceProfile": "InstanceProfileName", "AWS::SQS::Queue": "QueueName", "AWS::EKS::Cluster": "Name",
}

func assignNames(synthesized []byte) []byte {
	var template object
	if err := json.Unmarshal(synthesized, &template); err != nil {
		panic(err)
	}
	var ids []string // Expressions and their values, in turn.
	resources, _, _ := unstructured.NestedMap(template, "Resources")
	for id := range resources {
		kind, _, _ := unstructured.NestedString(resources, id, "Type")
		if _, named, _ := unstructured.NestedFieldNoCopy(resources, id, "Properties", nameProperty[kind]); !named && nameProperty[kind] != "" {
			if err := unstructured.SetNestedField(template, "Stack-"+id, "Resources", id, "Properties", nameProperty[kind]); err != nil {
				panic(err)
			}
		}
		switch kind {
		case "AWS::EC2::Subnet":
			ids = append(ids, `{"Ref":"`+id+`"}`, fmt.Sprintf(`"subnet-%08x"`, len(ids)))
		case "AWS::EKS::Cluster":
			ids = append(ids, `{"Fn::GetAtt":["`+id+`","ClusterSecurityGroupId"]}`, `"sg-00000001"`)
		}
	}
	return []byte(strings.NewReplacer(ids...).Replace(string(must(json.Marshal(template)))))
}

func deploy(t *testing.T, write func(*blueprint)) *deployment {
	return deployTemplate(t, synthesize(t, write))
}

func deployTemplate(t *testing.T, template []byte) *deployment {
	d := &deployment{roleARNs: map[string]string{}, profiles: map[string]string{}, input: audit.Input{
		Files: []audit.File{{Name: "template", Data: assignNames(template)}}, Region: region, Account: account, KarpenterVersion: version,
	}}
	d.model = must(audit.Load(d.input))
	text := func(r audit.Resource, property string) string { return fmt.Sprint(r.Properties[property]) }
	for _, role := range must(d.model.Resources("AWS::IAM::Role")) {
		d.roleARNs[role.Ref] = role.ARN
	}
	for _, profile := range must(d.model.Resources("AWS::IAM::InstanceProfile")) {
		d.profiles[profile.Ref] = strings.Trim(text(profile, "Roles"), "[]")
	}
	d.kubernetesVersion = text(must(d.model.Resources("AWS::EKS::Cluster"))[0], "Version")
	binding := must(d.model.Resources("AWS::EKS::PodIdentityAssociation"))[0]
	d.controllerRole, d.serviceAccount = text(binding, "RoleArn"), text(binding, "ServiceAccount")
	for _, chart := range must(d.model.Resources("Custom::AWSCDK-EKS-HelmChart")) {
		if text(chart, "Chart") == "karpenter" {
			d.helmValues = text(chart, "Values")
		}
	}
	for _, resource := range must(d.model.Resources("Custom::AWSCDK-EKS-KubernetesResource")) {
		var objects []*unstructured.Unstructured
		if err := json.Unmarshal([]byte(text(resource, "Manifest")), &objects); err != nil {
			t.Fatal(err)
		}
		d.manifests = append(d.manifests, objects...)
	}
	return d
}

// editClass changes the first class, as someone who keeps it in Git would.
func (d *deployment) editClass(field, value string) {
	unstructured.RemoveNestedField(d.manifests[0].Object, "spec", "instanceProfile")
	if err := unstructured.SetNestedField(d.manifests[0].Object, value, "spec", field); err != nil {
		panic(err)
	}
	d.input.Files = append(d.input.Files, audit.File{Name: "class", Data: must(json.Marshal(d.manifests[0]))})
}

// hasEventRule reports whether a rule of the template takes an event.
func (d *deployment) hasEventRule(source, detailType string) bool {
	for _, rule := range must(d.model.Resources("AWS::Events::Rule")) {
		if fmt.Sprint(rule.Properties["EventPattern"]) == fmt.Sprint(object{"source": []any{source}, "detail-type": []any{detailType}}) {
			return true
		}
	}
	return false
}
