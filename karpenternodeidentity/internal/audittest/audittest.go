// Package audittest contains the fixtures and assertions that the tests of package audit and of its rules share.
package audittest

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// ReadFile returns the file at path.
func ReadFile(t testing.TB, path string) audit.File {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return audit.File{Name: path, Data: data}
}

// NewFile returns an in-memory file.
func NewFile(name, text string) audit.File { return audit.File{Name: name, Data: []byte(text)} }

// findTemplate returns the path of the valid template, from the directory of any package of the library.
func findTemplate(t *testing.T) string {
	t.Helper()
	for depth := range 5 {
		path := strings.Repeat("../", depth) + "audit/testdata/sound.yaml"
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	t.Fatal("found no audit/testdata/sound.yaml in a parent directory")
	return ""
}

// EditTemplate returns a valid template after applying edits, which are pairs of a substring and the replacement for its first occurrence.
func EditTemplate(t *testing.T, edits ...string) audit.File {
	t.Helper()
	text := string(ReadFile(t, findTemplate(t)).Data)
	for pair := range slices.Chunk(edits, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("the template does not contain %q", pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	return NewFile("sound.yaml", text)
}

// An Expectation describes one finding.
type Expectation struct {
	Severity audit.Severity
	Rule     string
	// Substrings must each be in the finding's message or fix.
	Substrings []string
}

// Error returns the expectation of an error of rule.
func Error(rule string, substrings ...string) Expectation {
	return Expectation{Severity: audit.SeverityError, Rule: rule, Substrings: substrings}
}

// Warning returns the expectation of a warning of rule.
func Warning(rule string, substrings ...string) Expectation {
	return Expectation{Severity: audit.SeverityWarning, Rule: rule, Substrings: substrings}
}

// Info returns the expectation of an informational finding of rule.
func Info(rule string, substrings ...string) Expectation {
	return Expectation{Severity: audit.SeverityInfo, Rule: rule, Substrings: substrings}
}

// AssertFindings asserts that checking in produces exactly the expected findings, each with a location and a fix.
func AssertFindings(t *testing.T, in audit.Input, expected ...Expectation) {
	t.Helper()
	report, err := audit.Check(in)
	if err != nil {
		t.Fatal(err)
	}
	unmatched := report.Findings
	for _, e := range expected {
		index := slices.IndexFunc(unmatched, func(f audit.Finding) bool {
			isMissing := func(substring string) bool { return !strings.Contains(f.Message+f.Fix, substring) }
			return f.Severity == e.Severity && f.Rule == e.Rule && f.Location != "" && f.Fix != "" && !slices.ContainsFunc(e.Substrings, isMissing)
		})
		if index < 0 {
			t.Errorf("missing finding: %s %s with %q", e.Severity, e.Rule, e.Substrings)
			continue
		}
		unmatched = slices.Delete(unmatched, index, index+1)
	}
	for _, f := range unmatched {
		t.Errorf("unexpected finding: %s %s: %s %s", f.Severity, f.Rule, f.Message, f.Fix)
	}
}

// AssertCoverage asserts that the Checked or NotChecked lines of the report contain each expected substring.
func AssertCoverage(t *testing.T, in audit.Input, expected ...string) {
	t.Helper()
	report, err := audit.Check(in)
	if err != nil {
		t.Fatal(err)
	}
	coverage := strings.Join(slices.Concat(report.Checked, report.NotChecked), "\n")
	for _, text := range expected {
		if !strings.Contains(coverage, text) {
			t.Errorf("the coverage does not contain %q:\n%s", text, coverage)
		}
	}
}

// AssertRejected asserts that checking in returns an error that contains each expected substring.
func AssertRejected(t *testing.T, in audit.Input, expected ...string) {
	t.Helper()
	_, err := audit.Check(in)
	for _, text := range expected {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got the error %v, expected one with %q", err, text)
		}
	}
}
