package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDiffExitCodes(t *testing.T) {
	const deployed = "../../internal/diff/rules/testdata/deployed.yaml"
	const plansDir = "../../audit/testdata/plans"
	data, err := os.ReadFile(deployed)
	if err != nil {
		t.Fatal(err)
	}
	editDeployed := func(replacements ...string) string { return strings.NewReplacer(replacements...).Replace(string(data)) }
	renamed, retagged := editDeployed("  Main:", "  Moved:"), editDeployed(`"team": "a"`, `"team": "b"`)
	withoutAccess := editDeployed("!GetAtt Worker.Arn", "!GetAtt Operator.Arn")
	unversioned := filepath.Join(t.TempDir(), "unversioned.yaml")
	if err := os.WriteFile(unversioned, []byte(editDeployed("      Version: 1.14.1 # of the controller\n", "")), 0o600); err != nil {
		t.Fatal(err)
	}
	runCommandCases(t, []commandCase{
		{args: "diff " + deployed + " " + deployed + " --strict", expected: "Nodes stay.\n"},
		{args: "diff - " + deployed + " --strict", stdin: "\uFEFF" + editDeployed("\n", "\r\n"), expected: "0 errors, 0 warnings."},
		{args: "diff " + deployed + " -", stdin: renamed, exitCode: exitFindings, expected: "error deleted-while-declared at standard input: Moved"},
		{args: "diff - " + deployed, stdin: renamed, exitCode: exitFindings, expected: "Moved is removed from the template"},
		{args: "diff " + deployed + " - --format github", stdin: renamed, exitCode: exitFindings, expected: "::error "},
		{args: "diff " + deployed + " - --format sarif", stdin: renamed, exitCode: exitFindings, expected: `"ruleId": "deleted-while-declared"`},
		{args: "diff " + deployed + " -", stdin: withoutAccess, exitCode: exitFindings, expected: "Nodes are lost"},
		{args: "diff " + deployed + " - --ignore access-lost", stdin: withoutAccess, exitCode: exitFindings, expected: "does not apply to a finding that loses nodes"},
		{args: "diff " + deployed + " - --format github", stdin: withoutAccess, exitCode: exitFindings, expected: "\nNodes are lost"},
		{args: "diff " + deployed + " -", stdin: retagged, expected: "0 errors, 1 warning"},
		{args: "diff " + deployed + " - --strict", stdin: retagged, exitCode: exitFindings, expected: "pools batch and web"},
		{args: "diff " + deployed + " - --strict --ignore nodes-replaced", stdin: retagged, expected: "Ignored with --ignore nodes-replaced"},
		{args: "diff " + unversioned + " " + unversioned, expected: "is assumed; set it with --karpenter-version"},
		{args: "diff " + unversioned + " " + unversioned + " --old-version 1.6 --karpenter-version 1.14", expected: "from 1.6 to 1.14"},
		{args: "diff " + deployed + " " + deployed + " --old-version six", exitCode: exitError, expected: `--old-version "six"`},
		{args: "diff " + plansDir + "/tagged.json", expected: "Nodes stay."},
		{args: "diff " + plansDir + "/renamed.json", exitCode: exitFindings, expected: "moved block"},
		{args: "diff " + deployed, exitCode: exitError, expected: "two paths"},
		{args: "diff - -", exitCode: exitError, expected: "only one"},
		{args: "diff missing.json " + deployed, exitCode: exitError, expected: "missing.json"},
		{args: "diff " + deployed + " " + deployed + " --parameter A=b", exitCode: exitError, expected: "no template parameter"},
	})
}
