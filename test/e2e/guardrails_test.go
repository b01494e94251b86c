package e2e

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/jsii-runtime-go"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// The fake AWS has every subnet and security group in clusterVPC, but for straySubnet.
const clusterVPC, straySubnet = "vpc-1", "subnet-0000dead"

// newVPCContext returns the context of a request on a subnet or a security group.
func newVPCContext(id string) []string {
	if id == straySubnet {
		return []string{"ec2:Vpc", inEC2 + "vpc/vpc-2"}
	}
	return []string{"ec2:Vpc", inEC2 + "vpc/" + clusterVPC}
}

// runPolicyCommand returns what `karpenter-identity policy` prints.
func runPolicyCommand(t *testing.T, flags string) object {
	args := append([]string{"run", "./karpenternodeidentity/cmd/karpenter-identity", "policy"}, strings.Fields(flags)...)
	command := exec.CommandContext(t.Context(), "go", args...)
	command.Dir = "../.."
	var remarks strings.Builder
	command.Stderr = &remarks
	text, err := command.Output()
	if err != nil {
		t.Fatal(err, remarks.String())
	}
	var document object
	if err := json.Unmarshal(text, &document); err != nil {
		t.Fatal(err)
	}
	return document
}

func TestConfinedUnderThePrintedBoundary(t *testing.T) {
	t.Parallel()
	document := runPolicyCommand(t, "--boundary --manage-instance-profiles --node-role nodes"+
		" --karpenter-version "+version+" --region "+region+" --account "+account)
	stack := deploy(t, func(b *blueprint) {
		boundary := awsiam.NewManagedPolicy(b.stack, new("Boundary"), &awsiam.ManagedPolicyProps{Document: awsiam.PolicyDocument_FromJson(document)})
		vpc := awsec2.Vpc_FromVpcAttributes(b.stack, new("Home"), &awsec2.VpcAttributes{VpcId: new(clusterVPC), AvailabilityZones: jsii.Strings(zones[0])})
		b.install(controllerProps{PermissionsBoundary: boundary, ManageInstanceProfiles: true, LaunchVpc: vpc, AMIOwners: []string{"amazon"}})
		b.addNodes("default", nodeProps{RoleName: new("nodes"), PermissionsBoundary: boundary}, nil, object{"template": object{"spec": object{
			"requirements": []any{
				object{"key": "karpenter.sh/capacity-type", "operator": "In", "values": []any{"spot"}},
				object{"key": "kubernetes.io/arch", "operator": "In", "values": []any{"amd64"}},
			},
		}}})
	})
	stack.editClass("role", "nodes")
	if findings := must(audit.Check(stack.input)).Findings; len(findings) > 0 {
		t.Errorf("the audit raises a false alarm: %+v", findings)
	}
	w := startEnvironment(t, stack)
	w.applyManifests()
	claim, launched := w.launchNode("default")
	w.interruptInstance(claim, launched.id)
	if denials := w.aws.takeDenials(); len(denials) > 0 {
		t.Errorf("denied: %+v", denials)
	}

	// Whoever may edit a class now points one at another VPC.
	stray := stack.manifests[0].DeepCopy()
	stray.SetName("stray")
	w.requireNoError(unstructured.SetNestedSlice(stray.Object, []any{object{"id": straySubnet}}, "spec", "subnetSelectorTerms"))
	w.requireNoError(w.kube.Create(w.Context(), stray))
	w.waitUntil("the stray class fails its validation", func() bool {
		var class awsv1.EC2NodeClass
		w.requireNoError(w.kube.Get(w.Context(), client.ObjectKeyFromObject(stray), &class))
		return class.StatusConditions().Get(awsv1.ConditionTypeValidationSucceeded).Reason == "CreateFleetAuthCheckFailed"
	})
	w.deleteObjects(stray)
	w.tearDown()
	if denials := w.aws.denials(); slices.ContainsFunc(denials, func(c check) bool { return !strings.HasSuffix(c.Resource, straySubnet) }) {
		t.Errorf("more than the stray subnet was denied: %+v", denials)
	}
}
