package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

func listDocPages() []string {
	return append(must(filepath.Glob("../docs/*.md")), "../README.md", "../CHANGELOG.md")
}

func TestGeneratedRulesAreCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString("<!-- `make docs` generates this page from the rules. -->\n# Rules\n\n" +
		"Rule ids never change. [The audit](audit.md) explains severities and how to acknowledge a finding.\n")
	for _, group := range []struct {
		heading string
		rules   []audit.Rule
	}{
		{"Found at synth, and by `check`", audit.Rules()},
		{"Found by [`diff`](diff.md)", audit.DiffRules()},
		{"Found by `explain`", audit.ExplainRules()},
	} {
		fmt.Fprintf(&page, "\n%s:\n\n| Rule | At worst | Finds |\n| --- | --- | --- |\n", group.heading)
		for _, rule := range group.rules {
			fmt.Fprintf(&page, "| [`%s`](#%[1]s) | %s | %s |\n", rule.ID, rule.Severity, rule.Summary)
		}
	}
	for _, rule := range audit.AllRules() {
		fmt.Fprintf(&page, "\n## %s\n\n%s %s\n", rule.ID, rule.Summary, rule.Description)
	}
	assertGoldenFile(t, "../docs/rules.md", page.String(), "make docs")
}

// Each Go code block in the docs must be a substring of an example that the tests compile and run.
func TestCodeInTheDocsIsCompiled(t *testing.T) {
	collapseWhitespace := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var compiled string
	for _, pattern := range stringSlice("../examples/*/main.go", "../karpenternodeidentity/example*_test.go", "e2e/firstnode/*.go", "../karpenternodeidentity/audit/example_test.go", "e2e/release/nag_test.go", "diff_test.go") {
		for _, path := range must(filepath.Glob(pattern)) {
			compiled += collapseWhitespace(readTextFile(t, path))
		}
	}
	blockCount := 0
	for _, page := range listDocPages() {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(readTextFile(t, page), -1) {
			if blockCount++; !strings.Contains(compiled, collapseWhitespace(block[1])) {
				t.Errorf("%s: no example contains this code block:\n%s", page, block[1])
			}
		}
	}
	if blockCount == 0 {
		t.Error("the docs contain no Go code block")
	}
}

func TestDocLinksResolve(t *testing.T) {
	anchorReplacer := strings.NewReplacer(" ", "-", "'", "", "`", "")

	for _, page := range listDocPages() {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`).FindAllStringSubmatch(readTextFile(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if link[2] != "" && !strings.Contains(anchorReplacer.Replace(strings.ToLower(readTextFile(t, target))), "#-"+link[2][1:]+"\n") {
				t.Errorf("%s: %s has no heading %s", page, target, link[2])
			}
		}
	}
}

// Markdown renders rows after a blank line as plain text, unless the second row is a delimiter row.
func TestDocTablesHaveHeaders(t *testing.T) {
	for _, page := range listDocPages() {
		for block := range strings.SplitSeq(readTextFile(t, page), "\n\n") {
			header, rest, _ := strings.Cut(block, "\n")
			if strings.HasPrefix(header, "| ") && !strings.HasPrefix(rest, "| ---") {
				t.Errorf("%s: this row belongs to no table: %s", page, header)
			}
		}
	}
}

func TestEveryWarningIsDocumented(t *testing.T) {
	page := readTextFile(t, "../docs/warnings.md")
	var ids []string
	for _, path := range slices.Concat(must(filepath.Glob("../karpenternodeidentity/*.go")), must(filepath.Glob("../karpenternodeidentity/internal/cdkutil/*.go"))) {
		for _, match := range regexp.MustCompile(`AddWarning\((?:[kc], )?(?:kind\+)?"([a-z0-9-]+)"`).FindAllStringSubmatch(readTextFile(t, path), -1) {
			ids = append(ids, match[1]+"`")
		}
	}
	if assertContains(t, page, ids...); !slices.Contains(ids, "token-arn`") {
		t.Errorf("the AddWarning pattern did not match token-arn, got %v", ids)
	}
}

func TestREADMEFindingMatchesAudit(t *testing.T) {
	f := newFixture(t)
	f.newControllerIdentity(controllerProps{KarpenterVersion: "1.14.6", PermissionsBoundary: newBoundaryWithoutSSM(t, f.stack)})
	finding := k.AuditOf(f.app).Findings()[0]
	assertContains(t, strings.Join(strings.Fields(readTextFile(t, "../README.md")), " "), finding.Message, finding.Fix)
}
