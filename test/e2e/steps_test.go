package e2e

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

func (w *testEnvironment) applyManifests() {
	for _, manifest := range w.stack.manifests {
		w.requireNoError(w.kube.Create(w.Context(), manifest.DeepCopy()))
	}
}

func (w *testEnvironment) getNodeClass() *awsv1.EC2NodeClass {
	var class awsv1.EC2NodeClass
	w.requireNoError(w.kube.Get(w.Context(), client.ObjectKey{Name: w.stack.manifests[0].GetName()}, &class))
	return &class
}

// createPendingPod plays the scheduler, which has no node for a pod of the pool. The pod needs one of each device.
func (w *testEnvironment) createPendingPod(pool string, devices ...corev1.ResourceName) *corev1.Pod {
	needs := corev1.ResourceRequirements{Limits: corev1.ResourceList{}}
	for _, device := range devices {
		needs.Limits[device] = resource.MustParse("1")
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: pool, Namespace: "default"},
		Spec: corev1.PodSpec{
			NodeSelector: tags{karpv1.NodePoolLabelKey: pool}, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Containers: []corev1.Container{{Name: "app", Image: "app", Resources: needs}},
		},
	}
	w.requireNoError(w.kube.Create(w.Context(), pod))
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	w.requireNoError(w.kube.Status().Update(w.Context(), pod))
	return pod
}

// launchNode plays the scheduler and the kubelet, and returns once a node of the pool is tagged.
func (w *testEnvironment) launchNode(pool string, devices ...corev1.ResourceName) (*karpv1.NodeClaim, instance) {
	pod := w.createPendingPod(pool, devices...)
	var claims karpv1.NodeClaimList
	w.waitUntil("an instance is launched", func() bool {
		w.requireNoError(w.kube.List(w.Context(), &claims, client.MatchingLabels{karpv1.NodePoolLabelKey: pool}))
		return len(claims.Items) > 0 && claims.Items[0].Status.ProviderID != ""
	})
	claim := &claims.Items[0]
	w.requireNoError(w.kube.Delete(w.Context(), pod))
	w.requireNoError(w.kube.Create(w.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node-" + claim.Name, Labels: claim.Labels},
		Spec:       corev1.NodeSpec{ProviderID: claim.Status.ProviderID, Taints: []corev1.Taint{karpv1.UnregisteredNoExecuteTaint}},
	}))

	var launched instance
	w.waitUntil("the instance has its late tags", func() bool {
		return readWithLock(w.aws, func() bool {
			launched = *w.aws.instances[slices.IndexFunc(w.aws.instances, func(i *instance) bool { return i.id == path.Base(claim.Status.ProviderID) })]
			launched.tags = maps.Clone(launched.tags)
			return launched.tags["Name"] == "node-"+claim.Name && launched.tags["karpenter.sh/nodeclaim"] == claim.Name
		})
	})
	return claim, launched
}

// interruptInstance sends what EventBridge would, and waits for the controller to act on it.
func (w *testEnvironment) interruptInstance(claim *karpv1.NodeClaim, id string) {
	const source, detailType = "aws.ec2", "EC2 Spot Instance Interruption Warning"
	if !w.stack.hasEventRule(source, detailType) {
		w.Fatal("no rule routes the event")
	}
	w.aws.mail <- fmt.Sprintf(`{"version": "0", "source": %q, "detail-type": %q, "time": %q, "detail": {"instance-id": %q, "instance-action": "terminate"}}`,
		source, detailType, time.Now().UTC().Format(time.RFC3339), id)
	w.waitForDeletion(claim)
}

func (w *testEnvironment) waitForDeletion(o client.Object) {
	w.Helper()
	w.waitUntil(o.GetName()+" is gone", func() bool {
		return apierrors.IsNotFound(w.kube.Get(w.Context(), client.ObjectKeyFromObject(o), o))
	})
}

func (w *testEnvironment) deleteObjects(objects ...client.Object) {
	w.Helper()
	for _, o := range objects {
		w.requireNoError(w.kube.Delete(w.Context(), o))
	}
	for _, o := range objects {
		w.waitForDeletion(o)
	}
}

// tearDown deletes the pools and then the classes, and checks that nothing is left.
func (w *testEnvironment) tearDown() {
	for _, manifest := range slices.Backward(w.stack.manifests) {
		w.deleteObjects(manifest.DeepCopy())
	}
	var nodes corev1.NodeList
	w.requireNoError(w.kube.List(w.Context(), &nodes))
	w.aws.Lock()
	defer w.aws.Unlock()
	running := slices.DeleteFunc(slices.Clone(w.aws.instances), func(i *instance) bool { return i.terminated })
	if made := len(w.aws.profiles) - len(w.stack.profiles); len(nodes.Items)+len(running)+len(w.aws.templates)+w.aws.inFlight > 0 || made != 0 {
		w.Errorf("left behind: %d nodes, %d instances, %d launch templates, %d profiles and %d messages",
			len(nodes.Items), len(running), len(w.aws.templates), made, w.aws.inFlight)
	}
}

// formatRequestKind is a request's action with the type of its resource.
func formatRequestKind(r audit.Request) string {
	fields := strings.SplitN(r.Resource, ":", 6)
	if len(fields) < 6 {
		return r.Action + " " + r.Resource
	}
	resourceType, _, typed := strings.Cut(fields[5], "/")
	if !typed {
		resourceType = ""
	}
	return r.Action + " " + fields[2] + ":" + resourceType
}

// listSentRequests returns the kinds of request so far, each of which must be in the catalogue.
func (w *testEnvironment) listSentRequests() []string {
	var known []string
	for _, r := range must(audit.Catalogue(version)) {
		known = append(known, formatRequestKind(r))
	}
	kinds := map[string]bool{}
	for _, c := range readWithLock(w.aws, func() []check { return slices.Clone(w.aws.checks) }) {
		kinds[formatRequestKind(c.Request)] = true
	}
	for kind := range kinds {
		if !slices.Contains(known, kind) {
			w.Errorf("%s is not in the catalogue for %s", kind, version)
		}
	}
	return slices.Sorted(maps.Keys(kinds))
}
