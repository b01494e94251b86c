package e2e

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

var (
	crdKind           = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	classKind         = schema.GroupVersionKind{Group: "karpenter.k8s.aws", Version: "v1", Kind: "EC2NodeClass"}
	autoModeClassKind = schema.GroupVersionKind{Group: "eks.amazonaws.com", Version: "v1", Kind: "NodeClass"}
	poolKind          = schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodePool"}
)

// joinAction is the action under which the fake AWS records that a running node has lost its cluster access.
const joinAction = "eks:Authenticate"

func (s *updateScenario) listObjects(kind schema.GroupVersionKind) []metav1.PartialObjectMetadata {
	s.Helper()
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(kind)
	s.requireNoError(client.IgnoreNotFound(s.kube.List(s.Context(), &list)))
	return list.Items
}

// A snapshot has the UIDs of objects, by kind and name.
type snapshot map[string]types.UID

// snapshotObjects returns the classes and pools that are not being deleted.
func (s *updateScenario) snapshotObjects() snapshot {
	uids := snapshot{}
	kinds := []schema.GroupVersionKind{classKind, poolKind}
	if s.isAutoMode {
		kinds[0] = autoModeClassKind
	}
	for _, kind := range kinds {
		for _, o := range s.listObjects(kind) {
			if o.DeletionTimestamp == nil {
				uids[kind.Kind+"/"+o.Name] = o.UID
			}
		}
	}
	return uids
}

// takeSnapshot adds the workload's pod, and its instance unless that is drifted, terminating or terminated.
func (s *updateScenario) takeSnapshot() snapshot {
	s.Helper()
	uids, pod, instance := s.snapshotObjects(), s.getWorkloadPod(), s.getWorkloadInstance()
	uids["Pod/workload"] = pod.UID
	if !s.isAutoMode {
		if claim := s.findNodeClaim(pod); claim.DeletionTimestamp != nil || claim.StatusConditions().IsTrue(karpv1.ConditionTypeDrifted) {
			return uids
		}
	}
	if !instance.terminated {
		uids["Instance/workload"] = types.UID(instance.id)
	}
	return uids
}

// getWorkloadInstance returns a copy of the instance that runs the workload, or the zero value while the pod has no node.
func (s *updateScenario) getWorkloadInstance() instance {
	nodeName := s.getWorkloadPod().Spec.NodeName
	return readWithLock(s.aws, func() instance {
		if index := slices.IndexFunc(s.aws.instances, func(i *instance) bool { return i.id == nodeName }); index >= 0 {
			return *s.aws.instances[index]
		}
		return instance{}
	})
}

// assertKept checks that the objects of before still exist, that the workload's node stays, and that no node lost its cluster access.
func (s *updateScenario) assertKept(before snapshot) {
	s.Helper()
	after := s.takeSnapshot()
	if after["Instance/workload"] == "" || len(s.listObjects(poolKind)) == 0 {
		s.Errorf("the pool or the workload's node is being removed: %v", after)
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if after[name] != before[name] {
			s.Errorf("%s was %s, and is %q", name, before[name], after[name])
		}
	}
	if slices.ContainsFunc(s.aws.denials(), func(c check) bool { return c.Action == joinAction }) {
		s.Errorf("a running node lost its cluster access: %+v", s.aws.takeDenials())
	}
}

// assertNoImpact adds to assertKept that Karpenter launches a node for a new pod, and that no request was denied.
func (s *updateScenario) assertNoImpact(before snapshot) {
	s.Helper()
	if !s.isAutoMode {
		s.assertNewPodGetsNode()
	}
	s.assertKept(before)
	s.assertNothingDenied()
}

// assertRecovered is assertNoImpact after an edit during which the controller lacks permissions.
func (s *updateScenario) assertRecovered(before snapshot) {
	s.Helper()
	s.assertKept(before)
	s.aws.takeDenials()
	s.assertNoImpact(before)
}

func (s *updateScenario) assertNothingDenied() {
	s.Helper()
	if denials := s.aws.takeDenials(); len(denials) > 0 {
		s.Errorf("denied: %+v", denials)
	}
}

// assertDenied checks that action was denied since the last assertion.
func (s *updateScenario) assertDenied(action string) {
	s.Helper()
	if denials := s.aws.takeDenials(); !slices.ContainsFunc(denials, func(c check) bool { return c.Action == action }) {
		s.Errorf("%s is not among the denials: %+v", action, denials)
	}
}

// waitForReplacement is waitForInstances for a role whose name contains roleName.
func (s *updateScenario) waitForReplacement(roleName string) {
	s.Helper()
	s.waitForInstances("has the role "+roleName, func(i *instance) bool { return strings.Contains(i.role, roleName) })
}

// waitForInstances waits until the workload's instance and every other running one match.
// It checks that the workload's new node was ready before the old one was drained.
func (s *updateScenario) waitForInstances(description string, matches func(*instance) bool) {
	s.Helper()
	s.waitUntil("the workload's instance "+description, func() bool {
		current := s.getWorkloadInstance()
		return current.id != "" && matches(&current)
	})
	if s.kubelets.wasPending(s.getWorkloadPod()) {
		s.Error("the old node was drained before its replacement was ready")
	}
	s.waitUntil("every instance "+description, func() bool {
		return readWithLock(s.aws, func() bool {
			return !slices.ContainsFunc(s.aws.instances, func(i *instance) bool { return !i.terminated && !matches(i) })
		})
	})
}

// assertUninstalled checks that only Karpenter's CRDs and their release are left.
func (s *updateScenario) assertUninstalled() {
	s.Helper()
	s.assertNothingDenied()
	left := s.runShell("kubectl get nodes,secrets,serviceaccounts --all-namespaces --selector name!=karpenter-crd --output name")
	if left != "" {
		s.Errorf("left in the cluster:\n%s", left)
	}
	if objects := s.snapshotObjects(); len(objects) > 0 {
		s.Errorf("left in the cluster: %v", objects)
	}
	s.aws.Lock()
	defer s.aws.Unlock()
	running := slices.DeleteFunc(slices.Clone(s.aws.instances), func(i *instance) bool { return i.terminated })
	if len(running)+len(s.aws.templates)+len(s.aws.profiles) > 0 {
		s.Errorf("left in AWS: %d instances, %d launch templates and %d profiles", len(running), len(s.aws.templates), len(s.aws.profiles))
	}
}

// countOwnedCRDs counts the CRDs that Helm attributes to a release, given as "namespace/name", and all CRDs.
func (s *updateScenario) countOwnedCRDs(release string) (ownedCount, totalCount int) {
	crds := s.listObjects(crdKind)
	for _, crd := range crds {
		owner := crd.Annotations["meta.helm.sh/release-namespace"] + "/" + crd.Annotations["meta.helm.sh/release-name"]
		if owner == release && crd.Labels["app.kubernetes.io/managed-by"] == "Helm" {
			ownedCount++
		}
	}
	return ownedCount, len(crds)
}

func (s *updateScenario) assertHelmOwnsCRDs(release string) {
	s.Helper()
	if ownedCount, totalCount := s.countOwnedCRDs(release); ownedCount != totalCount || totalCount == 0 {
		s.Errorf("%s owns %d of %d CRDs", release, ownedCount, totalCount)
	}
}

// assertControllerVersion checks the version of the controller that started last.
func (s *updateScenario) assertControllerVersion(expected string) {
	s.Helper()
	if started := s.kubelets.lastVersion(); started != expected {
		s.Errorf("the controller is %s, expected %s", started, expected)
	}
}
