package audit_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// readPlan returns a fixture that `make plans` made from test/e2e/terraform/config.
func readPlan(t testing.TB, name string) audit.File {
	t.Helper()
	return audittest.ReadFile(t, "testdata/plans/"+name+".json")
}

// listProblems returns each finding that is an error or a warning, as "severity rule at address: texts".
func listProblems(t *testing.T, report *audit.Report, err error) (found []string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range report.Findings {
		if f.Severity != audit.SeverityInfo {
			found = append(found, fmt.Sprintf("%s %s at %s: %s %s", f.Severity, f.Rule, f.LogicalID, f.Message, f.Fix))
		}
	}
	return found
}

// assertProblems asserts that found matches expected one to one. Each expectation is a list of substrings, separated by "; ".
func assertProblems(t *testing.T, name string, found []string, expected ...string) {
	t.Helper()
	for _, words := range expected {
		index := slices.IndexFunc(found, func(text string) bool {
			return !slices.ContainsFunc(strings.Split(words, "; "), func(word string) bool { return !strings.Contains(text, word) })
		})
		if index < 0 {
			t.Errorf("%s: missing: %s", name, words)
			continue
		}
		found = slices.Delete(found, index, index+1)
	}
	for _, text := range found {
		t.Errorf("%s: unexpected: %s", name, text)
	}
}

func TestPlansAndStateAreChecked(t *testing.T) {
	for _, name := range []string{"first", "state", "state-file", "tagged", "moved"} {
		audittest.AssertFindings(t, audit.Input{Files: []audit.File{readPlan(t, name)}})
	}
	report, err := audit.Check(audit.Input{Files: []audit.File{readPlan(t, "first-faulty")}})
	assertProblems(t, "first-faulty", listProblems(t, report, err),
		"error request-denied at module.identity.aws_iam_role.controller; ssm:GetParameter; aws_iam_role_policy; jsonencode",
		"error role-not-passable at kubectl_manifest.class; role other")
}

func TestCheckCombinesStateWithOtherInputs(t *testing.T) {
	s := audittest.Scenario{SCPDeniedAction: "ec2:RunInstances"}
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{readPlan(t, "state")}, SCPs: []audit.File{s.SCP()}}, audittest.Error("request-denied", "ec2:RunInstances"))
	other := audittest.EditFile(s.Class(), "general", "other", "shop-nodes", "elsewhere")
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{readPlan(t, "state"), other}}, audittest.Error("role-not-passable", "elsewhere"), audittest.Info("undecided", "imported"))
	// A second state for another cluster is a separate installation.
	second := audittest.RenameFile("blog.json", audittest.EditFile(readPlan(t, "state"), "shop", "blog", "ssm:GetParameter", "ssm:Other"))
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{readPlan(t, "state"), second}}, audittest.Error("request-denied", "blog-karpenter", "ssm:GetParameter"))
}

func TestCheckNeverDeniesOnUnknownPlanValues(t *testing.T) {
	for _, edit := range [][]string{
		{`"data.aws_iam_policy_document.controller.json"`, `"aws_sqs_queue.events.arn"`},
		{`"aws_iam_role.controller.id"`, `"aws_iam_role.nodes.arn","aws_iam_role.controller.id"`},
		{`"aws_iam_policy.controller.arn"`, `"aws_iam_policy.controller.policy_id"`},
		{`"aws_iam_role.nodes.arn"`, `"aws_iam_role.controller.arn","aws_iam_role.nodes.arn"`},
		{`"configuration":`, `"left_out":`},
	} {
		report, err := audit.Check(audit.Input{Files: []audit.File{audittest.EditFile(readPlan(t, "first"), edit...)}})
		assertProblems(t, edit[1], listProblems(t, report, err))
		if text := fmt.Sprint(report); !strings.Contains(text, "later plan") {
			t.Errorf("%s: the report does not say which input decides it: %s", edit[1], text)
		}
	}
}

func TestCheckReportsOversizedPlanPolicy(t *testing.T) {
	long := audittest.EditFile(readPlan(t, "first"), `"Launch"`, `"Launch`+strings.Repeat("x", 6000)+`"`)
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{long}}, audittest.Error("iam-quota", "6144", "enable_inline_policy"))
}

func TestDiffPlanFollowsTerraformOrder(t *testing.T) {
	for name, expected := range map[string][]string{
		"first": nil, "tagged": nil, "moved": nil, "forgotten": nil,
		"renamed":        {"error already-exists; moved block; from = helm_release.karpenter"},
		"crds-destroyed": {"error; Terraform uninstalls; terraform state rm 'helm_release.crds[0]'"},
		"shrunk":         {"warning removed; node pool batch", "error request-denied; ssm:GetParameter"},
		"role-replaced":  {"error access-lost; shop-nodes", "warning nodes-replaced; spec.role", "warning permission-gap; iam:PassRole"},
	} {
		report, err := audit.DiffPlan(audit.Input{Files: []audit.File{readPlan(t, name)}})
		assertProblems(t, name, listProblems(t, report, err), expected...)
	}
	if _, err := audit.DiffPlan(audit.Input{Files: []audit.File{readPlan(t, "state")}}); err == nil || !strings.Contains(err.Error(), "must be a Terraform plan") {
		t.Errorf("a state gives %v", err)
	}
}

func TestReportOmitsSensitiveValues(t *testing.T) {
	scp := audittest.NewFile("scp.yaml", "Statement: {Effect: Deny, Action: ec2:RunInstances, Resource: '*', Condition: {StringNotEquals: {aws:RequestTag/token: x}}}")
	names, err := filepath.Glob("testdata/plans/*.json")
	if err != nil || len(names) == 0 {
		t.Fatal(names, err)
	}
	for _, name := range names {
		whole := audittest.ReadFile(t, name)
		for _, f := range []audit.File{whole, audittest.EditFile(whole, `planted-in-user-data\"`, `planted: [`), audittest.NewFile(name, string(whole.Data[:len(whole.Data)/2])),
			audittest.NewFile(name, "[command]terraform show\n"+`{"format_version":"1.2","terraform_version":"1.9.0","variables":{"a":"planted"}}`)} {
			in := audit.Input{Files: []audit.File{f}, SCPs: []audit.File{scp}}
			for _, run := range []func(audit.Input) (*audit.Report, error){audit.Check, audit.DiffPlan} {
				if text := fmt.Sprint(run(in)); strings.Contains(text, "planted") {
					t.Errorf("%s: %s", name, text)
				}
			}
		}
	}
}

func TestCheckRejectsOtherTerraformFilesWithFix(t *testing.T) {
	for text, expected := range map[string]string{
		"PK\x03\x04\x14\x00tfplan\xff":                                        "terraform show -json",
		`{"@level":"info","@module":"tofu.ui","type":"version"}` + "\n{}":     "terraform show -json",
		`{"serial":1,"meta":{},"encrypted_data":"AAAA"}`:                      "tofu show -json",
		`{"format_version":"2.0","terraform_version":"2.0.0"}`:                "format version",
		`{"version":3,"terraform_version":"0.11.0"}`:                          "version 3",
		`{"format_version":"1.2","terraform_version":"1.9.0","errored":true}`: "terraform plan",
	} {
		audittest.AssertRejected(t, audittest.NewInput(audittest.NewFile("it", text)), expected)
	}
}

func TestCheckReadsUTF16Plan(t *testing.T) {
	data := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(string(readPlan(t, "first").Data) + "\r\n")) {
		data = append(data, byte(unit), byte(unit>>8))
	}
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{{Name: "plan.json", Data: data}}})
}

// newLargePlan returns a fixture with copies of one of its roles and attachments, each with its own name.
func newLargePlan(b *testing.B, resources int) audit.File {
	var body map[string]any
	if err := json.Unmarshal(readPlan(b, "tagged").Data, &body); err != nil {
		b.Fatal(err)
	}
	changes := document.GetList(body, "resource_changes")
	var texts []string
	for _, c := range changes {
		if document.GetString(c, "name") == "nodes" && strings.HasPrefix(document.GetString(c, "type"), "aws_iam") {
			texts = append(texts, document.EncodeJSON(c))
		}
	}
	for i := 0; len(changes) < resources; i++ {
		own := strings.NewReplacer("shop-nodes", fmt.Sprint("role-", i/len(texts)), "module.identity", fmt.Sprint("module.m", i/len(texts)))
		changes = append(changes, json.RawMessage(own.Replace(texts[i%len(texts)])))
	}
	body["resource_changes"] = changes
	return audittest.NewFile("plan.json", document.EncodeJSON(body))
}

func BenchmarkPlans(b *testing.B) {
	for _, resources := range []int{5000, 50000} {
		in := audit.Input{Files: []audit.File{newLargePlan(b, resources)}}
		for name, run := range map[string]func(audit.Input) (*audit.Report, error){"check": audit.Check, "diff": audit.DiffPlan} {
			b.Run(fmt.Sprint(name, "/", resources), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if _, err := run(in); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
