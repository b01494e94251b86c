package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// dumpConditions returns the node class as `kubectl get -o json` prints it.
func (w *testEnvironment) dumpConditions() audit.File {
	class := w.getNodeClass()
	class.APIVersion, class.Kind, class.ManagedFields = "karpenter.k8s.aws/v1", "EC2NodeClass", nil
	return audit.File{Name: "class.json", Data: must(json.MarshalIndent([]*awsv1.EC2NodeClass{class}, "", "    "))}
}

// assertExplainsDenial gives explain the controller's log and the class's conditions, each alone and both
// together, with and without the template. Each time it must name the action that was denied.
func (w *testEnvironment) assertExplainsDenial(action string) {
	log, conditions := audit.File{Name: "controller.log", Data: []byte(w.readLog())}, w.dumpConditions()
	for name, evidence := range map[string][]audit.File{"the log": {log}, "the conditions": {conditions},
		"both": {log, conditions}} {
		alone := must(audit.Explain(audit.Input{Files: evidence})).Findings
		if len(alone) == 0 || !strings.Contains(alone[0].Message, action) {
			w.Errorf("from %s alone, explain does not lead with %s: %+v", name, action, alone)
		}

		in := w.stack.input
		in.Files = slices.Concat(in.Files, evidence)
		confirmed := must(audit.Explain(in)).Findings
		fromAudit := func(f audit.Finding) bool {
			return f.Action == action && f.Severity == audit.SeverityError && f.Rule != "aws-denied"
		}
		if !slices.ContainsFunc(confirmed, fromAudit) {
			w.Errorf("from %s and the template, explain does not trace %s to the policy: %+v", name, action, confirmed)
		}
		for _, f := range confirmed {
			denied := slices.ContainsFunc(w.aws.denials(), func(d check) bool { return d.Action == f.Action })
			if f.Severity == audit.SeverityError && !denied && name == "the log" {
				w.Errorf("from %s and the template, explain blames what was never denied: %+v", name, f)
			}
			w.Logf("from %s and the template: %s %s %s", name, f.Severity, f.Rule, cmp.Or(f.Action, f.Symptom))
		}
	}
}

// assertExplainsNothing checks that explain sees no failure of identity in the log of a controller that works.
func (w *testEnvironment) assertExplainsNothing() {
	report := must(audit.Explain(audit.Input{}, audit.Stream{Name: "controller.log", Reader: strings.NewReader(w.readLog())}))
	for _, f := range report.Findings {
		if f.Severity == audit.SeverityError {
			w.Errorf("explain raises a false alarm: %+v", f)
		}
		w.Logf("explain: %s %s", f.Rule, f.Symptom)
	}
}

// injectedCauses gives the rule of explain for each failure that an update scenario injects.
var injectedCauses = map[string]string{
	"already exists":             "name-taken",
	"already in use":             "entry-exists",
	"invalid ownership metadata": "helm-ownership",
}

// assertExplainsDeployment gives explain a resource's failure as `cdk deploy` shows it, with the reason on the next line.
func (w *testEnvironment) assertExplainsDeployment(failure error, injected string) {
	w.Helper()
	deployLog := "Platform | 0/1 | 10:00:00 | CREATE_FAILED | AWS::CloudFormation::CustomResource | Resource\n" + failure.Error()
	findings := must(audit.Explain(audit.Input{}, audit.Stream{Name: "deploy.log", Reader: strings.NewReader(deployLog)})).Findings
	if len(findings) == 0 || findings[0].Rule != injectedCauses[injected] {
		w.Errorf("from %q, explain does not lead with %s: %+v", failure, injectedCauses[injected], findings)
	}
}

// genericRules are those of explain that name no cause.
var genericRules = []string{"unrecognized-error", "not-identity", "pod-not-scheduled", "not-ready", "listed-not-ready", "silent-start", "subnets-unresolved"}

// explainTrial reports whether explain names a cause from what a user would see of a trial that launched
// nothing, and whether, given the files too, it traces that to a finding of check.
func (w *testEnvironment) explainTrial(t *trial, checked []audit.Finding) (names, traces bool) {
	var seen strings.Builder
	isAbout := regexp.MustCompile(`\b` + t.name() + `\b|^panic`)
	for line := range strings.Lines(cmp.Or(t.lastWords, w.readLog())) {
		if isAbout.MatchString(line) && !strings.Contains(line, "found provisionable") || t.name() == "sound" {
			seen.WriteString(line)
		}
	}
	var events corev1.EventList
	w.requireNoError(w.kube.List(w.Context(), &events))
	for _, event := range events.Items {
		if isAbout.MatchString(event.InvolvedObject.Name) && event.InvolvedObject.Kind != "Pod" {
			fmt.Fprintf(&seen, "%s  %s  1m  karpenter  %s\n", event.Type, event.Reason, event.Message)
		}
	}
	var statuses []any
	for _, o := range []*unstructured.Unstructured{t.class.DeepCopy(), t.pool.DeepCopy()} {
		w.requireNoError(client.IgnoreNotFound(w.kube.Get(w.Context(), client.ObjectKeyFromObject(o), o)))
		statuses = append(statuses, o.Object["status"])
	}
	if t.failed != nil {
		statuses = append(statuses, t.failed.Status)
	}
	seen.Write(must(json.MarshalIndent(statuses, "", "    ")))

	explain := func(in audit.Input) []audit.Finding {
		report, err := audit.Explain(in, audit.Stream{Name: "seen.txt", Reader: strings.NewReader(seen.String())})
		if err != nil { // The controller said nothing.
			return nil
		}
		return report.Findings
	}
	alone := explain(audit.Input{})
	names = slices.ContainsFunc(alone, func(f audit.Finding) bool { return !slices.Contains(genericRules, f.Rule) })
	traces = slices.ContainsFunc(explain(w.stack.inputWith(t)), func(f audit.Finding) bool {
		return slices.ContainsFunc(checked, func(c audit.Finding) bool { return c.Rule == f.Rule })
	})
	if !traces && len(checked) > 0 {
		w.Logf("explain misses %s (%.200s): %.2000v", checked[0].Rule, checked[0].Message, listSymptoms(alone))
	}
	return names, traces
}

func listSymptoms(findings []audit.Finding) (symptoms []string) {
	for _, f := range findings {
		symptoms = append(symptoms, f.Rule+": "+f.Symptom)
	}
	return symptoms
}
