package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// assertGoldenFile compares text with a file or, with -update, rewrites the file.
func assertGoldenFile(t *testing.T, path, text, updateCommand string) {
	t.Helper()
	actualPath := filepath.Join(t.TempDir(), "now")
	if *update {
		actualPath = path
	}
	if err := os.WriteFile(actualPath, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if readTextFile(t, path) != text {
		diff, _ := exec.CommandContext(t.Context(), "diff", "-u", path, actualPath).CombinedOutput() // It exits 1 on a difference.
		t.Errorf("%s differs; if that is intended, run `%s`:\n%s", path, updateCommand, diff)
	}
}

// unstablePattern matches what changes with the CDK release or the machine: asset hashes and analytics.
var unstablePattern = regexp.MustCompile(`[0-9a-f]{64}|v2:deflate64:[\w+/=]+`)

// TestSnapshots runs the README's command, which includes the CDK CLI and its validation.
func TestSnapshots(t *testing.T) {
	for _, example := range must(os.ReadDir("../examples")) {
		t.Run(example.Name(), func(t *testing.T) {
			out := t.TempDir()
			if text, err := exec.CommandContext(t.Context(), "make", "-C", "..", "synth", "EXAMPLE="+example.Name(), "OUT="+out).CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, text)
			}
			templates := must(filepath.Glob(filepath.Join(out, "*.template.json")))
			audited := []string{out}
			for _, template := range templates {
				name := example.Name()
				if len(templates) > 1 {
					name += "." + strings.TrimSuffix(filepath.Base(template), ".template.json")
				} else if strings.Contains(readTextFile(t, template), "KarpenterIdentity") { // A pipeline has the metadata only in its stages.
					audited = append(audited, template)
				}
				snapshot := filepath.Join("testdata", "snapshots", name+".json")
				assertGoldenFile(t, snapshot, unstablePattern.ReplaceAllString(readTextFile(t, template), "HASH")+"\n", "make snapshots")
			}

			assertEqualJSON(t, decodeJSON[object](t, readTextFile(t, out, "validation-report.json"))["pluginReports"], []any{})
			for _, path := range audited {
				assertEqualJSON(t, must(audit.Check(audit.Input{Paths: []string{path}})).Findings, []any{})
			}
		})
	}
}

func TestOnlyProvidedRoleHasPassRoleAndAccessEntry(t *testing.T) {
	model := must(audit.Load(audit.Input{Paths: stringSlice("testdata/snapshots/brought-profile.json")}))
	roles := must(model.Resources("AWS::IAM::Role"))
	entries, profiles := must(model.Resources(accessEntryType)), must(model.Resources("AWS::IAM::InstanceProfile"))
	assertEqualJSON(t, []int{len(entries), len(profiles)}, []int{1, 1})
	controller, _ := must(model.Resources(associationType))[0].Properties["RoleArn"].(string)
	var passable []any
	for _, role := range roles {
		request := audit.Request{Action: "iam:PassRole", Resource: role.ARN, Context: map[string][]string{"iam:PassedToService": {"ec2.amazonaws.com"}}}
		if must(model.Decide(controller, request)).Outcome != audit.Denied {
			passable = append(passable, role.ARN)
			assertEqualJSON(t, profiles[0].Properties["Roles"], stringSlice(role.Ref))
			assertContains(t, role.LogicalID, "OwnRole")
		}
	}
	assertEqualJSON(t, passable, []any{entries[0].Properties["PrincipalArn"]})
}
