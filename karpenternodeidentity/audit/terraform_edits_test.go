package audit_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// An editedPlan is the plan "moved", which changes nothing, with other actions written into it.
type editedPlan struct {
	t    *testing.T
	body document.Object
}

func editPlan(t *testing.T) editedPlan {
	p := editedPlan{t: t}
	if err := json.Unmarshal(readPlan(t, "moved").Data, &p.body); err != nil {
		t.Fatal(err)
	}
	return p
}

// setActions sets the actions of the resource whose address has the suffix address, and returns its change.
func (p editedPlan) setActions(address string, actions ...any) document.Object {
	for _, c := range document.GetList(p.body, "resource_changes") {
		if change := document.GetObject(c, "change"); strings.HasSuffix(document.GetString(c, "address"), address) {
			if change["actions"] = actions; len(actions) == 1 {
				change["after"] = nil
			}
			return change
		}
	}
	p.t.Fatalf("the plan has no %s", address)
	return nil
}

// addResource adds a resource, and returns its change.
func (p editedPlan) addResource(kind string, values any) document.Object {
	change := document.Object{"actions": []any{"create"}, "after": values}
	p.body["resource_changes"] = append(document.GetList(p.body, "resource_changes"),
		document.Object{"address": kind + ".new", "mode": "managed", "type": kind, "name": "new", "change": change})
	return change
}

func (p editedPlan) input(more ...audit.File) audit.Input {
	return audit.Input{Files: append(more, audittest.NewFile("plan.json", document.EncodeJSON(p.body)))}
}

const controllersAttachment = "aws_iam_role_policy_attachment.controller"

func TestDiffPlanReportsResourceActions(t *testing.T) {
	renamed := func(kind, name string) func(editedPlan) {
		return func(p editedPlan) { p.addResource(kind, p.setActions(kind+"."+name, "delete")["before"]) }
	}
	for name, c := range map[string]struct {
		edit     func(editedPlan)
		expected []string
	}{
		"a renamed attachment": {
			edit:     renamed("aws_iam_role_policy_attachment", "controller"),
			expected: []string{"error deleted-while-declared; moved block"},
		},
		"a renamed queue policy": {
			edit: renamed("aws_sqs_queue_policy", "events"), expected: []string{"error deleted-while-declared; moved block"},
		},
		"an attachment that is deleted last": {
			edit:     func(p editedPlan) { p.setActions(controllersAttachment, "create", "delete") },
			expected: []string{"error deleted-while-declared; terraform untaint"},
		},
		"a tainted queue": {
			edit:     func(p editedPlan) { p.setActions("aws_sqs_queue.events", "create", "delete") },
			expected: []string{"error already-exists; terraform untaint"},
		},
		"a forgotten entry":  {edit: func(p editedPlan) { p.setActions("aws_eks_access_entry.nodes", "forget") }},
		"a forgotten policy": {edit: func(p editedPlan) { p.setActions(controllersAttachment, "forget") }},
		"what the provider computes": {
			edit: func(p editedPlan) {
				p.setActions("aws_iam_policy.controller", "delete", "create")["after_unknown"] = document.Object{"policy_id": true}
			},
			expected: []string{"error deleted-while-declared; terraform untaint"},
		},
	} {
		p := editPlan(t)
		c.edit(p)
		report, err := audit.DiffPlan(p.input())
		assertProblems(t, name, listProblems(t, report, err), c.expected...)
		audittest.AssertFindings(t, p.input())
	}
}

func TestCheckExcludesPolicyDetachedByPlan(t *testing.T) {
	destroyed, unlisted := editPlan(t), editPlan(t)
	role := document.Get(destroyed.setActions(controllersAttachment, "delete"), "before", "role")
	unlisted.addResource("aws_iam_role_policy_attachments_exclusive", document.Object{"role_name": role, "policy_arns": []any{}})
	for name, in := range map[string]audit.Input{
		"destroyed": destroyed.input(), "unlisted": unlisted.input(), "beside the old state": destroyed.input(readPlan(t, "state")),
	} {
		if report, err := audit.Check(in); !strings.Contains(fmt.Sprint(listProblems(t, report, err)), "is denied ec2:CreateFleet") {
			t.Errorf("%s: %v", name, report)
		}
	}
}

func TestCheckReportsSupersededState(t *testing.T) {
	report, err := audit.Check(editPlan(t).input(readPlan(t, "state")))
	if err != nil || !strings.Contains(fmt.Sprint(report.NotChecked), "state.json: not used, as the input has a plan") {
		t.Errorf("%v, %v", report, err)
	}
}

func TestCheckRedactsSensitiveManifestField(t *testing.T) {
	p := editPlan(t)
	spec := document.Object{"role": "shop-nodes", "amiSelectorTerms": []any{document.Object{"alias": "planted@latest"}}}
	maps.Copy(p.addResource("kubernetes_manifest", document.Object{"manifest": document.Object{
		"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": document.Object{"name": "marked"}, "spec": spec,
	}}), document.Object{"after_sensitive": document.Object{"manifest": document.Object{"spec": document.Object{"amiSelectorTerms": true}}}})
	if text := fmt.Sprint(audit.Check(p.input())); strings.Contains(text, "planted") || !strings.Contains(text, "marked") {
		t.Error(text)
	}
}
