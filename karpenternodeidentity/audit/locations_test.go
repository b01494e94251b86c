package audit_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestFindingLineLocatesCause(t *testing.T) {
	const deny = "- {Sid: Never, Effect: Deny, Action: ec2:DescribeImages, Resource: '*'}"
	for _, c := range []struct {
		edits []string
		// line is a substring of the expected line.
		rule, line string
	}{
		{edits: []string{"# more statements", deny}, rule: "request-denied", line: "Sid: Never"},
		{
			edits: []string{`cluster/${Name}": "owned"`, `cluster/${Name}": "shared"`},
			rule:  "request-denied",
			line:  `"Sid": "Delete"`,
		},
		{edits: []string{", pricing:GetProducts", ""}, rule: "request-denied", line: "  Controller:"},
		{
			edits: []string{"- Effect: Allow\n                Action: iam:PassRole", "- Effect: Allow # here\n                Action: iam:PassRole",
				"!GetAtt Nodes.Arn # passable", "arn:aws:iam::111122223333:role/other"},
			rule: "role-not-passable",
			line: "# here",
		},
		{
			edits: []string{"kubernetes-namespace: kube-system", "kubernetes-namespace: other", "- Effect: Allow\n", "- Effect: Allow # here\n"},
			rule:  "controller-trust",
			line:  "# here",
		},
		{
			edits: []string{`"clusterName": "${Name}"`, `"clusterName": ""`}, rule: "helm-mismatch", line: "Values: !Sub",
		},
		{
			edits: []string{"Type: EC2_LINUX", "Type: STANDARD"}, rule: "node-cluster-access", line: "Type: STANDARD",
		},
		{
			edits: []string{"instanceProfile: profile # identity", "instanceProfile: a/b # here"},
			rule:  "node-class-identity",
			line:  "# here",
		},
		{
			edits: []string{"  # more spec\n", failingStatus}, rule: "node-class-failing", line: "type: ValidationSucceeded",
		},
	} {
		template := audittest.EditTemplate(t, c.edits...)
		report, err := audit.Check(audit.Input{Files: []audit.File{template}})
		if err != nil || len(report.Findings) == 0 {
			t.Fatal(c.rule, err)
		}
		f := report.Findings[0]
		if lines := strings.Split("\n"+string(template.Data), "\n"); f.Rule != c.rule || !strings.Contains(lines[f.Line], c.line) {
			t.Errorf("%s points at line %d, %q; expected %s at %q", f.Rule, f.Line, lines[f.Line], c.rule, c.line)
		}
		if !strings.HasSuffix(f.Message, f.Symptom) || f.Symptom == "" && c.rule != "helm-mismatch" {
			t.Errorf("%s has the symptom %q", f.Rule, f.Symptom)
		}
	}
}

func TestFindingLocatesRelatedStatement(t *testing.T) {
	scp := audittest.NewFile("scp.json", `{"Statement": [
		{"Effect": "Deny", "Action": "s3:*", "Resource": "*"},
		{"Effect": "Deny", "Action": "ec2:DescribeImages", "Resource": "*"}]}`)
	report, err := audit.Check(audit.Input{Paths: []string{"testdata/sound.yaml"}, SCPs: []audit.File{scp}})
	if err != nil || len(report.Findings) != 1 {
		t.Fatal(err, report)
	}
	if f := report.Findings[0]; f.Line == 0 || f.RelatedFile != "scp.json" || f.RelatedLine != 3 {
		t.Errorf("%+v", f)
	}
}

func TestFindingLineIgnoresNonYAMLPrefix(t *testing.T) {
	class := audittest.NewFile("class.yaml", `WARNING: a: b: c
---
# Source: chart/templates/class.yaml
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: second
  labels: {team: ${TEAM}}
spec:
  role: other
`)
	report, err := audit.Check(audit.Input{Paths: []string{"testdata/sound.yaml"}, Files: []audit.File{class}})
	if err != nil {
		t.Fatal(err)
	}
	index := slices.IndexFunc(report.Findings, func(f audit.Finding) bool { return f.Rule == "role-not-passable" })
	if index < 0 || report.Findings[index].Line != 10 {
		t.Errorf("%+v", report.Findings)
	}
}

func TestWithConstructPathsReplacesGeneratedLogicalIDs(t *testing.T) {
	template := audittest.EditTemplate(t, "iam:ListInstanceProfiles, ", "", "      RoleName: controller\n", "",
		"  Controller:\n", "  Team0123ABCD:\n    Metadata: {aws:cdk:path: App/Team/Resource}\n")
	template = audittest.EditFile(template, "Controller.Arn", "Team0123ABCD.Arn")
	report, err := audit.Check(audit.Input{Files: []audit.File{template}})
	if err != nil || len(report.Findings) != 1 {
		t.Fatal(err, report)
	}
	original := report.Findings[0]
	replaced := report.WithConstructPaths(original)
	if !strings.Contains(original.Message, "Role Team0123ABCD") || !strings.Contains(replaced.Message, "Role App/Team ") {
		t.Errorf("got %q, and with construct paths %q", original.Message, replaced.Message)
	}
}
