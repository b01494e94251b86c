package e2e

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// kubelets plays the kubelets and the scheduler. A node has room for one pod.
type kubelets struct {
	*testEnvironment
	joined  map[string]bool // By instance id.
	logs    *os.File
	running *controllerProcess
	// injected holds the credentials that each of the controller's pods was created with.
	injected map[types.UID]credentials

	sync.Mutex
	waited    map[types.UID]bool // Pods that found no node at first.
	version   string
	lastError error
}

func startKubelets(w *testEnvironment) *kubelets {
	k := &kubelets{
		testEnvironment: w, logs: must(os.Create(w.logFile)),
		joined: map[string]bool{}, injected: map[types.UID]credentials{}, waited: map[types.UID]bool{},
	}
	var loop sync.WaitGroup
	loop.Go(func() {
		wait.UntilWithContext(w.Context(), func(ctx context.Context) {
			// An error is mostly a conflict with a controller, and the next round tries again.
			if err := k.reconcileOnce(ctx); err != nil && ctx.Err() == nil {
				k.Lock()
				defer k.Unlock()
				k.lastError = err
			}
		}, 250*time.Millisecond)
	})
	w.Cleanup(func() {
		loop.Wait()
		k.stopController()
		if w.Failed() {
			w.Logf("the kubelets' last error: %v", k.lastError)
		}
		w.closeLog(k.logs)
	})
	return k
}

func (k *kubelets) reconcileOnce(ctx context.Context) error {
	var pods corev1.PodList
	if err := k.kube.List(ctx, &pods); err != nil {
		return err
	}
	var controllers, workloads []*corev1.Pod
	for i, pod := range pods.Items {
		if pod.Labels["app.kubernetes.io/name"] == "karpenter" {
			controllers = append(controllers, &pods.Items[i])
		} else {
			workloads = append(workloads, &pods.Items[i])
		}
	}
	return errors.Join(k.runController(ctx, controllers), k.registerNodes(ctx), k.schedule(ctx, workloads))
}

// registerNodes registers a node for each new instance whose role has access.
func (k *kubelets) registerNodes(ctx context.Context) error {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("1930m"),
		corev1.ResourceMemory: resource.MustParse("7Gi"),
		corev1.ResourcePods:   resource.MustParse("29"),
	}
	nodes := readWithLock(k.aws, func() (nodes []*corev1.Node) {
		for _, i := range k.aws.instances {
			if k.joined[i.id] || i.terminated || !k.aws.mayJoin(i) {
				continue
			}
			var taints []corev1.Taint
			if !i.isManaged {
				taints = []corev1.Taint{karpv1.UnregisteredNoExecuteTaint}
			}
			nodes = append(nodes, &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: i.id, Labels: tags{karpv1.NodePoolLabelKey: i.tags[karpv1.NodePoolLabelKey]}},
				Spec: corev1.NodeSpec{
					ProviderID: "aws:///" + i.zone + "/" + i.id, Taints: taints,
				},
				Status: corev1.NodeStatus{
					Capacity: capacity, Allocatable: capacity,
					Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
				},
			})
		}
		return nodes
	})
	for _, node := range nodes {
		if err := k.kube.Create(ctx, node); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
		k.joined[node.Name] = true
	}
	return nil
}

// schedule binds one waiting pod to a free node, or marks it for Karpenter to see.
func (k *kubelets) schedule(ctx context.Context, pods []*corev1.Pod) error {
	waiting := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
	if waiting < 0 {
		return nil
	}
	pod := pods[waiting]
	var nodes corev1.NodeList
	if err := k.kube.List(ctx, &nodes, client.MatchingLabels(pod.Spec.NodeSelector)); err != nil {
		return err
	}
	for _, node := range nodes.Items {
		taken := slices.ContainsFunc(pods, func(other *corev1.Pod) bool { return other.Spec.NodeName == node.Name })
		if !taken && len(node.Spec.Taints) == 0 && !node.Spec.Unschedulable && node.DeletionTimestamp == nil {
			return k.kube.SubResource("binding").Create(ctx, pod, &corev1.Binding{Target: corev1.ObjectReference{Name: node.Name}})
		}
	}
	if len(pod.Status.Conditions) > 0 {
		return nil
	}
	k.Lock()
	k.waited[pod.UID] = true
	k.Unlock()
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
	}
	return k.kube.Status().Update(ctx, pod)
}

// wasPending reports whether a pod found no node when it was created.
func (k *kubelets) wasPending(pod *corev1.Pod) bool {
	k.Lock()
	defer k.Unlock()
	return k.waited[pod.UID]
}
