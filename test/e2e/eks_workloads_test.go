package e2e

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// newWholeNodePodSpec is a pod that needs a node to itself.
func newWholeNodePodSpec() corev1.PodSpec {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1500m")}
	container := corev1.Container{Name: "app", Image: "app", Resources: corev1.ResourceRequirements{Requests: requests}}
	return corev1.PodSpec{Containers: []corev1.Container{container}, TerminationGracePeriodSeconds: new(int64(0))}
}

var workloadLabels = tags{"app": "workload"}

// runWorkload starts a Deployment with one pod, and waits until that has a node.
func (e *eks) runWorkload() {
	e.requireNoError(e.kube.Create(e.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "workload", Namespace: "default"},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: workloadLabels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: workloadLabels}, Spec: newWholeNodePodSpec()},
		},
	}))
	e.waitUntil("the workload has a node", func() bool { return e.getWorkloadPod().Spec.NodeName != "" })
}

// getWorkloadPod returns the workload's pod, or an empty one between an eviction and its successor.
func (e *eks) getWorkloadPod() *corev1.Pod {
	var pods corev1.PodList
	e.requireNoError(e.kube.List(e.Context(), &pods, client.MatchingLabels(workloadLabels)))
	if len(pods.Items) == 0 {
		return &corev1.Pod{}
	}
	return &pods.Items[0]
}

// findNodeClaim returns the node claim of a pod's node.
func (e *eks) findNodeClaim(pod *corev1.Pod) (found *karpv1.NodeClaim) {
	e.Helper()
	e.waitUntil("the node of "+pod.Name+" has a claim", func() bool {
		var claims karpv1.NodeClaimList
		e.requireNoError(e.kube.List(e.Context(), &claims))
		for i, claim := range claims.Items {
			if pod.Spec.NodeName != "" && claim.Status.NodeName == pod.Spec.NodeName {
				found = &claims.Items[i]
			}
		}
		return found != nil
	})
	return found
}

// assertNewPodGetsNode waits until a new pod is on a new node, and then lets the two go.
func (e *eks) assertNewPodGetsNode() {
	e.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "new-", Namespace: "default"}, Spec: newWholeNodePodSpec()}
	e.requireNoError(e.kube.Create(e.Context(), pod))
	e.waitUntil("a new pod has a node", func() bool {
		e.requireNoError(e.kube.Get(e.Context(), client.ObjectKeyFromObject(pod), pod))
		return pod.Spec.NodeName != ""
	})
	if !e.kubelets.wasPending(pod) {
		e.Error("the new pod found a free node, so Karpenter was not asked for one")
	}
	claim := e.findNodeClaim(pod)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName}}
	e.requireNoError(e.kube.Patch(e.Context(), node, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"unschedulable": true}}`))))
	e.requireNoError(e.kube.Delete(e.Context(), pod))
	e.requireNoError(e.kube.Delete(e.Context(), claim))
}
