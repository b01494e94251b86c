package rules_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// A template is the YAML source of a CloudFormation template.
type template string

func loadDeployedTemplate(t testing.TB) template {
	t.Helper()
	data, err := os.ReadFile("testdata/deployed.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return template(data)
}

// replace replaces all occurrences of each pair of old and new strings in edits, in order.
func (text template) replace(edits ...string) template {
	for pair := range slices.Chunk(edits, 2) {
		if !strings.Contains(string(text), pair[0]) {
			panic("the template has no " + pair[0])
		}
		text = template(strings.ReplaceAll(string(text), pair[0], pair[1]))
	}
	return text
}

// getResource returns the lines of one resource.
func (text template) getResource(id string) string {
	lines := regexp.MustCompile(`(?m)^  ` + id + `:\n(    .*\n)+`).FindString(string(text))
	if lines == "" {
		panic("the template has no resource " + id)
	}
	return lines
}

func (text template) removeResources(ids ...string) template {
	for _, id := range ids {
		text = text.replace(text.getResource(id), "")
	}
	return text
}

// renameResource gives a resource the logical id "Other" + id.
func (text template) renameResource(id string) template {
	uses := regexp.MustCompile(`(\n  |!Ref |!GetAtt |\$\{|\[)` + id + `\b`)
	return template(uses.ReplaceAllString(string(text), "${1}Other"+id))
}

// addAttribute adds line, a resource attribute, to each resource in ids.
func (text template) addAttribute(line string, ids ...string) template {
	for _, id := range ids {
		text = text.replace("\n  "+id+":\n", "\n  "+id+":\n    "+line+"\n")
	}
	return text
}

func (text template) retainResources(ids ...string) template {
	return text.addAttribute("DeletionPolicy: Retain", ids...)
}

func (text template) appendYAML(resources string) template { return text + template(resources) }

func (text template) input(name string) audit.Input {
	return audit.Input{Files: []audit.File{{Name: name, Data: []byte(text)}}}
}

func runDiff(t *testing.T, old, next audit.Input) *audit.Report {
	t.Helper()
	report, err := audit.Diff(old, next)
	if err != nil {
		t.Fatal(err)
	}
	isLoss := func(f audit.Finding) bool {
		return f.LosesNodes && f.Severity == audit.SeverityError && f.Accepted == ""
	}
	if strings.Contains(report.Verdict, "Nodes are lost") != slices.ContainsFunc(report.Findings, isLoss) {
		t.Errorf("the verdict %q disagrees with the findings %v", report.Verdict, report.Findings)
	}
	return report
}

// assertFindings asserts that report has exactly the expected errors and warnings, and at least the
// expected info findings. Each has the form "severity rule: substring; substring".
func assertFindings(t *testing.T, report *audit.Report, expected ...string) {
	t.Helper()
	unmatched := slices.Clone(report.Findings)
	for _, description := range expected {
		head, words, _ := strings.Cut(description, ": ")
		i := slices.IndexFunc(unmatched, func(f audit.Finding) bool {
			lacks := func(word string) bool { return !strings.Contains(f.Message+" "+f.Fix, word) }
			return string(f.Severity)+" "+f.Rule == head && f.Fix != "" && !slices.ContainsFunc(strings.Split(words, "; "), lacks)
		})
		if i < 0 {
			t.Errorf("missing: %s", description)
			continue
		}
		unmatched = slices.Delete(unmatched, i, i+1)
	}
	for _, f := range unmatched {
		if f.Severity != audit.SeverityInfo || t.Failed() {
			t.Errorf("unexpected: %s %s: %s %s", f.Severity, f.Rule, f.Message, f.Fix)
		}
	}
}

// A diffCase is a pair of templates with the expected findings.
type diffCase struct {
	old, next template
	expected  []string
}

func listFindings(findings ...string) []string { return findings }

func runDiffCases(t *testing.T, edits map[string]diffCase) {
	t.Helper()
	for name, e := range edits {
		t.Run(name, func(t *testing.T) {
			assertFindings(t, runDiff(t, e.old.input("old.yaml"), e.next.input("new.yaml")), e.expected...)
			if findings := runDiff(t, e.next.input("a.yaml"), e.next.input("b.yaml")).Findings; len(findings) > 0 {
				t.Errorf("no change has findings: %v", findings)
			}
		})
	}
}
