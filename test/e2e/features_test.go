package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

// The snapshot is what `make synth` writes.
func TestTheFirstExampleLaunchesANode(t *testing.T) {
	t.Parallel()
	w := startEnvironment(t, deployTemplate(t, must(os.ReadFile("../testdata/snapshots/start.json"))))
	w.applyManifests()
	if _, launched := w.launchNode("default"); !strings.Contains(launched.role, "KarpenterNodesRole") {
		t.Errorf("the node has the role %s", launched.role)
	}
	if denials := w.aws.denials(); len(denials) > 0 {
		t.Errorf("denied: %+v", denials)
	}
}

// TestFirstNodeTemplateLaunchesANode uses the snapshot of docs/first-node.md's app, which firstnode's TestSnapshot keeps current.
func TestFirstNodeTemplateLaunchesANode(t *testing.T) {
	t.Parallel()
	synthesized := deployTemplate(t, must(os.ReadFile("firstnode/snapshot.json")))
	for _, c := range []struct {
		name                 string
		stack                *deployment
		expectedImageVersion string
	}{
		{name: "unmodified", stack: synthesized, expectedImageVersion: apiServerVersion},
		{
			// With eksControlPlane, the controller reads the version from DescribeCluster instead of the older API server.
			name:                 "with the template's Kubernetes version",
			stack:                synthesized.withValues(t, object{"settings": object{"eksControlPlane": true}}),
			expectedImageVersion: synthesized.kubernetesVersion,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := startEnvironment(t, c.stack)
			w.applyManifests()
			claim, launched := w.launchNode("default")
			expectedImage, _ := findImage("/aws/service/eks/optimized-ami/" + c.expectedImageVersion + "/amazon-linux-2023/x86_64/standard/recommended/image_id")
			if !strings.Contains(launched.role, "KarpenterNodesRole") || launched.spot || launched.image != expectedImage.id || launched.kind != "t3a.small" {
				t.Errorf("launched %+v, expected an on-demand t3a.small with the node role and image %q", launched, expectedImage.id)
			}
			w.deleteObjects(claim)
			w.tearDown()
			if denials := w.aws.denials(); len(denials) > 0 {
				t.Errorf("denied: %+v", denials)
			}
		})
	}
}

// The pods have no resource requests, so each pool launches the cheapest type that its requirements allow.
func TestDefaultPoolExcludesInstancesUnder2GiB(t *testing.T) {
	t.Parallel()
	w := startEnvironment(t, deploy(t, newSimpleBlueprint(controllerProps{})))
	w.applyManifests()

	// The control is the default pool without its requirement on memory.
	var defaultPool karpv1.NodePool
	w.requireNoError(w.kube.Get(w.Context(), client.ObjectKey{Name: "default"}, &defaultPool))
	control := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "control"}, Spec: defaultPool.Spec}
	control.Spec.Template.Spec.Requirements = slices.DeleteFunc(control.Spec.Template.Spec.Requirements,
		func(r karpv1.NodeSelectorRequirementWithMinValues) bool { return r.Key == awsv1.LabelInstanceMemory })
	w.requireNoError(w.kube.Create(w.Context(), control))

	for pool, expectedType := range map[string]string{"default": "t3a.small", "control": "t3a.nano"} {
		if _, launched := w.launchNode(pool); launched.kind != expectedType {
			t.Errorf("pool %s launched a %s, expected a %s", pool, launched.kind, expectedType)
		}
	}
}

// No instance type has the device, so only the overlay can make the controller launch a node for the pod.
func TestTheControllerUsesAnOverlay(t *testing.T) {
	t.Parallel()
	const device corev1.ResourceName = "example.com/device"
	w := startEnvironment(t, deploy(t, func(b *blueprint) {
		newSimpleBlueprint(controllerProps{})(b)
		b.addOn.AddNodeOverlay("device", &k.NodeOverlayProps{Spec: spec.NodeOverlay{Capacity: map[string]string{string(device): "2"}}})
	}))
	w.applyManifests()
	claim, _ := w.launchNode("default", device)
	if requested := claim.Spec.Resources.Requests[device]; requested.Value() != 1 {
		t.Errorf("the claim asks for %v", claim.Spec.Resources.Requests)
	}
}

func TestAClassGoesFromAProfileToARole(t *testing.T) {
	t.Parallel()
	w := startEnvironment(t, deploy(t, func(b *blueprint) {
		newSimpleBlueprint(controllerProps{ManageInstanceProfiles: true})(b)
		k.NewKarpenterNodeIdentity(b.stack, "Next", &nodeProps{Cluster: b.cluster, ControllerRole: b.controller.Role(), RoleName: new("next")})
	}))
	w.applyManifests()
	w.waitUntil("the class is ready", func() bool { return w.getNodeClass().StatusConditions().IsTrue(awsv1.ConditionTypeValidationSucceeded) })
	class := w.getNodeClass()
	before := class.DeepCopy()
	class.Spec.Role, class.Spec.InstanceProfile = "next", nil
	w.requireNoError(w.kube.Patch(w.Context(), class, client.MergeFrom(before)))
	w.waitUntil("the class has a new profile", func() bool { return w.getNodeClass().Status.InstanceProfile != before.Status.InstanceProfile })
	if _, launched := w.launchNode("default"); launched.role != "next" {
		t.Errorf("the node has the role %s", launched.role)
	}
	readsOld := func(c check) bool { return strings.HasSuffix(c.Resource, "/"+before.Status.InstanceProfile) }
	if denials := w.aws.denials(); len(denials) > 0 || !readWithLock(w.aws, func() bool { return slices.ContainsFunc(w.aws.checks, readsOld) }) {
		t.Errorf("want the old profile read, and nothing denied: %+v", denials)
	}
}
