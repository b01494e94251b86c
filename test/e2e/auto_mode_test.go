package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/test/e2e/cloudformation"
)

// stubCRD has a name of Auto Mode's, and accepts any spec. AWS's own CRDs and controller are not public.
const stubCRD = `kubectl apply --filename - <<END
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: Cluster
  names: {plural: %[1]s, kind: %[3]s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
END
kubectl wait --for condition=Established crd/%[1]s.%[2]s --timeout 4m
`

// An autoModeController is a fake of AWS's controller. It keeps one instance with the profile of the pool's class,
// drains any other once that one has joined, and holds a class's finalizer while an instance has its profile.
type autoModeController struct{ *testEnvironment }

func startAutoModeController(w *testEnvironment) {
	var loop sync.WaitGroup
	loop.Go(func() {
		wait.UntilWithContext(w.Context(), func(ctx context.Context) {
			_ = autoModeController{w}.reconcile(ctx) // After a conflict, the next iteration tries again.
		}, 250*time.Millisecond)
	})
	w.Cleanup(loop.Wait)
}

func (c autoModeController) reconcile(ctx context.Context) error {
	var classes, pools unstructured.UnstructuredList
	classes.SetGroupVersionKind(autoModeClassKind)
	pools.SetGroupVersionKind(poolKind)
	if err := errors.Join(c.kube.List(ctx, &pools), c.kube.List(ctx, &classes)); err != nil {
		return err
	}
	var poolClass, desiredProfile string
	for _, pool := range pools.Items {
		poolClass, _, _ = unstructured.NestedString(pool.Object, "spec", "template", "spec", "nodeClassRef", "name")
	}
	for _, class := range classes.Items {
		profileName, _, _ := unstructured.NestedString(class.Object, "spec", "instanceProfile")
		if class.GetName() == poolClass {
			desiredProfile = profileName
		}
		var finalizers []string
		if class.GetDeletionTimestamp() == nil || slices.ContainsFunc(c.listInstances(), hasProfile(profileName)) {
			finalizers = []string{"eks.amazonaws.com/termination"}
		}
		if !slices.Equal(finalizers, class.GetFinalizers()) {
			class.SetFinalizers(finalizers)
			if err := c.kube.Update(ctx, &class); err != nil {
				return err
			}
		}
	}
	if desiredProfile != "" {
		if err := c.kube.Get(ctx, client.ObjectKey{Name: c.ensureInstance(desiredProfile).id}, &corev1.Node{}); err != nil {
			return err
		}
	}
	for _, drifted := range slices.DeleteFunc(c.listInstances(), hasProfile(desiredProfile)) {
		if err := c.terminateInstance(ctx, drifted); err != nil {
			return err
		}
	}
	return nil
}

func hasProfile(name string) func(*instance) bool {
	return func(i *instance) bool { return strings.HasSuffix(i.profileARN, "/"+name) }
}

// listInstances returns the running instances.
func (c autoModeController) listInstances() []*instance {
	return readWithLock(c.aws, func() []*instance {
		return slices.DeleteFunc(slices.Clone(c.aws.instances), func(i *instance) bool { return i.terminated })
	})
}

func (c autoModeController) ensureInstance(profileName string) *instance {
	running := c.listInstances()
	if index := slices.IndexFunc(running, hasProfile(profileName)); index >= 0 {
		return running[index]
	}
	c.aws.Lock()
	defer c.aws.Unlock()
	launched := &instance{
		id: c.aws.newID("i"), zone: zones[0], isManaged: true,
		role: c.aws.profiles[profileName].role, profileARN: c.aws.profiles[profileName].arn(),
		tags: tags{"eks:kubernetes-node-pool-name": "default", "eks:eks-cluster-name": c.aws.cluster().PhysicalID},
	}
	c.aws.instances = append(c.aws.instances, launched)
	return launched
}

func (c autoModeController) terminateInstance(ctx context.Context, i *instance) error {
	err := errors.Join(c.kube.DeleteAllOf(ctx, &corev1.Node{}, client.MatchingFields{"metadata.name": i.id}),
		c.kube.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace("default"), client.MatchingFields{"spec.nodeName": i.id}))
	c.aws.Lock()
	defer c.aws.Unlock()
	i.terminated = err == nil
	return err
}

// testAutoMode runs the guard and CDK's handlers against stub CRDs and a fake controller.
func testAutoMode(t *testing.T) {
	s := startScenario(t, helm4, newAppConfig(""))
	app := s.app
	app.autoMode, app.controllerPath, app.addOnPath, app.objectStack, app.classSpec = true, "", "", "Platform", nil
	app.classes, app.poolClass, s.isAutoMode = map[string]string{"web": nodesPath}, "web", true
	s.runShell(fmt.Sprintf(stubCRD, "nodeclasses", "eks.amazonaws.com", "NodeClass"))
	s.runShell(fmt.Sprintf(stubCRD, "nodepools", "karpenter.sh", "NodePool"))
	startAutoModeController(s.testEnvironment)
	assertTag := func(expected string) {
		if actual := s.runShell("kubectl get nodeclass/web --output jsonpath='{.spec.tags.team}'"); actual != expected {
			s.Errorf("the class's tag is %q, expected %q", actual, expected)
		}
	}
	changeTag := func(classSpec object, oldTag, newTag string) {
		before := s.snapshotObjects()
		app.classSpec = classSpec
		stack := s.planUpdate("nodes-replaced")[0]
		s.failStack(stack, cloudformation.Failure{})
		assertTag(oldTag)
		s.updateStack(stack)
		assertTag(newTag)
		s.assertKept(before)
	}

	s.runStep("deploy", func() {
		s.create()
		s.runWorkload()
	})
	s.runRejectedEdits(identityEdits...)
	s.runStep("add a tag", func() { changeTag(object{"tags": object{"team": "web"}}, "", "web") })
	s.runStep("remove the tag", func() { changeTag(nil, "web", "") })
	const wrappedPath = "Platform/Compute/Nodes"
	s.runStep("wrap it all", func() {
		app.moveConstruct(nodesPath, wrappedPath)
		app.objectStack = "Platform/Compute"
		s.failThenUpdate()
	})
	s.runStep("replace the identity 1: a second identity and class", func() {
		app.identities["Platform/Green"], app.classes["green"], app.poolClass = &identityConfig{}, "Platform/Green", "green"
		s.failThenReplaceNodes("Platform", "Green")
	})
	s.runStep("replace the identity 2: remove the old ones", func() {
		delete(app.identities, wrappedPath)
		s.removeClass("web", func() { delete(app.classes, "web") })
	})
	s.runStep("destroy", func() {
		s.cloudFormation.Events = nil
		s.destroyAll()
		var indexes []int
		for _, prefix := range []string{"NodePool", "NodeClass", "NodeAccess", "GreenInstanceProfile", "GreenRole"} {
			indexes = append(indexes, slices.IndexFunc(s.cloudFormation.Events, func(e cloudformation.Event) bool {
				return strings.HasPrefix(e.Resource.LogicalID, "Karpenter"+prefix)
			}))
		}
		if indexes[0] < 0 || !slices.IsSorted(indexes) {
			s.Errorf("the order of deletion was %v", listChanges(s.cloudFormation.Events))
		}
	})
}
