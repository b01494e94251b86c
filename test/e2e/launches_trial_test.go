package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// A trial is a class and a pool of one name, which the controller gets with a pending pod.
type trial struct {
	class, pool *unstructured.Unstructured
	launched    bool
	// failed is the claim for which EC2 launched nothing, if there was one.
	failed *karpv1.NodeClaim
	// lastWords is the log of a controller that the class made exit.
	lastWords string
}

func (t *trial) name() string { return t.pool.GetName() }

func (t *trial) String() string {
	return string(must(json.Marshal([]any{t.class.Object["spec"], t.pool.Object["spec"]})))
}

func deployTrialStack(t *testing.T) *deployment {
	return deploy(t, func(b *blueprint) {
		newSimpleBlueprint(controllerProps{})(b)
		k.NewKarpenterNodeIdentity(b.stack, "Windows", &nodeProps{
			Cluster: b.cluster, ControllerRole: b.controller.Role(), OS: k.OSWindows, InstanceProfileName: new("windows"),
		})
	})
}

// newTrial gives the class what the stack's own has for its profile and network, and the pool its class, unless it names another than "self".
func (d *deployment) newTrial(name string, classSpec, poolSpec object) *trial {
	t := &trial{class: d.manifests[0].DeepCopy(), pool: d.manifests[1].DeepCopy()}
	classSpec, poolSpec = runtime.DeepCopyJSON(classSpec), runtime.DeepCopyJSON(poolSpec)
	for _, field := range []string{"instanceProfile", "subnetSelectorTerms", "securityGroupSelectorTerms"} {
		classSpec[field], _, _ = unstructured.NestedFieldCopy(t.class.Object, "spec", field)
	}
	if strings.Contains(fmt.Sprint(classSpec["amiSelectorTerms"]), "windows") {
		classSpec["instanceProfile"] = "windows"
	}
	for _, s := range listSlots(poolSpec, "") {
		if s.value == "self" {
			s.set(name)
		}
	}
	t.class.Object["spec"], t.pool.Object["spec"] = classSpec, poolSpec
	t.class.SetName(name)
	t.pool.SetName(name)
	return t
}

// withValues returns the stack with more values for the chart.
func (d *deployment) withValues(t *testing.T, more object) *deployment {
	var template, values object
	for text, into := range map[string]*object{string(d.input.Files[0].Data): &template, d.helmValues: &values} {
		if err := json.Unmarshal([]byte(text), into); err != nil {
			t.Fatal(err)
		}
	}
	deployedSettings, _, _ := unstructured.NestedMap(values, "settings")
	maps.Copy(values, runtime.DeepCopyJSON(more))
	if settings, isMap := values["settings"].(object); isMap {
		maps.Copy(settings, deployedSettings)
	}
	for _, s := range listSlots(template, "") {
		if s.key == "Chart" && s.value == "karpenter" {
			s.parent["Values"] = string(must(json.Marshal(values)))
		}
	}
	return deployTemplate(t, must(json.Marshal(template)))
}

// inputWith returns the stack's template, with the trial's objects.
func (d *deployment) inputWith(t *trial) audit.Input {
	in := d.input
	in.Files = append(slices.Clip(in.Files), audit.File{Name: "trial.json", Data: must(json.Marshal([]any{t.class, t.pool}))})
	return in
}

// isAcceptedByAPIServer asks the API server.
func (w *testEnvironment) isAcceptedByAPIServer(t *trial) bool {
	for _, o := range []*unstructured.Unstructured{t.class, t.pool} {
		err := w.kube.Create(w.Context(), o.DeepCopy(), client.DryRunAll)
		if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			return false
		}
		w.requireNoError(err)
	}
	return true
}

func (w *testEnvironment) applyTrial(t *trial) {
	w.requireNoError(w.kube.Create(w.Context(), t.class.DeepCopy()))
	w.applyTrialPool(t)
}

// controllerSurvives creates a trial's class, and reports whether the controller lives through it. If not, it starts one without the class.
func (w *testEnvironment) controllerSurvives(t *trial) bool {
	class := t.class.DeepCopy()
	w.requireNoError(w.kube.Create(w.Context(), class))
	for deadline := time.Now().Add(waitTimeout); time.Now().Before(deadline); {
		select {
		case <-w.exited:
			w.requireNoError(w.kube.Patch(w.Context(), class, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))))
			w.requireNoError(w.kube.Delete(w.Context(), class))
			t.lastWords, w.exited = w.readLog(), make(chan struct{})
			w.requireNoError(w.runController())
			return false
		case <-time.After(20 * time.Millisecond):
		}
		// A panic that the controller recovers from leaves the class without conditions for good.
		if regexp.MustCompile(`Observed a panic[^\n]*"` + t.name() + `"`).MatchString(w.readLog()) {
			t.lastWords = w.readLog()
			w.requireNoError(w.kube.Delete(w.Context(), class))
			return false
		}
		w.requireNoError(w.kube.Get(w.Context(), client.ObjectKeyFromObject(class), class))
		if conditions, _, _ := unstructured.NestedSlice(class.Object, "status", "conditions"); len(conditions) > 0 {
			return true
		}
	}
	w.Fatalf("the controller does not look at %s", t)
	return false
}

func (w *testEnvironment) applyTrialPool(t *trial) {
	w.requireNoError(w.kube.Create(w.Context(), t.pool.DeepCopy()))
	w.createPendingPod(t.name())
}

// observeTrials records which trials have launched, and counts those that are settled.
func (w *testEnvironment) observeTrials(trials []*trial) (settled int) {
	var claims karpv1.NodeClaimList
	w.requireNoError(w.kube.List(w.Context(), &claims))
	for _, t := range trials {
		for _, claim := range claims.Items {
			if claim.Labels[karpv1.NodePoolLabelKey] != t.name() {
				continue
			}
			t.launched = t.launched || claim.Status.ProviderID != ""
			if launch := claim.StatusConditions().Get(karpv1.ConditionTypeLaunched); !launch.IsTrue() && launch.Reason != "AwaitingReconciliation" {
				// The controller launches nothing else while a claim waits.
				t.failed = claim.DeepCopy()
				w.requireNoError(client.IgnoreNotFound(w.kube.Delete(w.Context(), t.pool.DeepCopy())))
				w.requireNoError(client.IgnoreNotFound(w.kube.Delete(w.Context(), &claim)))
			}
		}
		if t.launched || t.failed != nil {
			settled++
		}
	}
	return settled
}

// runTrials gives the controller the trials. One has launched nothing once two sound pairs that came later have
// launched, with no other launch since. So the verdict does not depend on the machine's speed.
func (w *testEnvironment) runTrials(trials []*trial) {
	for _, t := range trials {
		if w.controllerSurvives(t) {
			w.applyTrialPool(t)
		}
	}
	for quiet, round := 0, 0; quiet < 2; round++ {
		before := w.observeTrials(trials)
		valid := w.stack.newValidTrial(fmt.Sprint("sound-", round))
		w.applyTrial(valid)
		w.waitUntil("a sound pair launches", func() bool {
			w.observeTrials(append(slices.Clip(trials), valid))
			return valid.launched
		})
		if quiet++; w.observeTrials(trials) > before {
			quiet = 0
		}
	}
}

func (d *deployment) newValidTrial(name string) *trial {
	return d.newTrial(name, object{"amiSelectorTerms": []any{object{"alias": "al2023@latest"}}}, object{"template": object{"spec": object{
		"nodeClassRef": object{"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "self"}, "requirements": []any{},
	}}})
}

// runSingleTrial is for values with which nothing may launch, so that only time can tell.
func (w *testEnvironment) runSingleTrial(t *trial) {
	w.applyTrial(t)
	for deadline := time.After(time.Minute); w.observeTrials([]*trial{t}) == 0; {
		select {
		case <-w.exited:
			return
		case <-deadline:
			return
		case <-time.After(200 * time.Millisecond):
		}
	}
}
