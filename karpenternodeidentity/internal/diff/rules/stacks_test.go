package rules_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

func writeFile(t *testing.T, dir, name, text string) {
	t.Helper()
	file := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func newPathInput(names ...string) audit.Input { return audit.Input{Paths: names} }

// stacks are templates by stack name. A name that starts with "Nested" is only a file, for a nested stack.
type stacks map[string]template

// writeStage writes an assembly's manifest and templates.
func writeStage(t *testing.T, dir, environment string, templates stacks) {
	t.Helper()
	artifacts := document.Object{}
	for name, text := range templates {
		writeFile(t, dir, name+".template.json", string(text))
		if !strings.HasPrefix(name, "Nested") {
			artifacts[name] = document.Object{
				"type": "aws:cloudformation:stack", "environment": environment,
				"properties": document.Object{"templateFile": name + ".template.json"},
			}
		}
	}
	writeFile(t, dir, "manifest.json", document.EncodeJSON(document.Object{"artifacts": artifacts}))
}

func writeAssembly(t *testing.T, templates stacks) audit.Input {
	t.Helper()
	dir := t.TempDir()
	writeStage(t, dir, "aws://111122223333/eu-west-1", templates)
	return newPathInput(dir)
}

// writeStagedApp writes an app whose stages name no environment, and have one stack each.
func writeStagedApp(t *testing.T, templates stacks) audit.Input {
	t.Helper()
	dir, artifacts := t.TempDir(), document.Object{}
	for name, text := range templates {
		writeStage(t, filepath.Join(dir, "assembly-"+name), "aws://unknown-account/unknown-region", stacks{name + "-Main": text})
		artifacts[name] = document.Object{"type": "cdk:cloud-assembly",
			"properties": document.Object{"directoryName": "assembly-" + name}}
	}
	writeFile(t, dir, "manifest.json", document.EncodeJSON(document.Object{"artifacts": artifacts}))
	return newPathInput(dir)
}

// extractResource returns a template that contains only the resource id, on the same cluster.
func (text template) extractResource(id string) template {
	return template("Resources:\n"+text.getResource(id)).replace("!Ref Eks", "shop")
}

func (text template) asGetTemplateOutput(name string) audit.Input {
	return template(document.EncodeJSON(document.Object{"TemplateBody": string(text), "StagesAvailable": []any{"Original"}})).input(name)
}

const nested = `  Pools:
    Type: AWS::CloudFormation::Stack
    Metadata: {"aws:asset:path": NestedPools.template.json}
    Properties: {TemplateURL: "https://assets.example.com/1.json"}
`

func TestMovesBetweenStacks(t *testing.T) {
	d := loadDeployedTemplate(t)
	rest, team := d.removeResources("Web"), d.extractResource("Web")
	split := stacks{"Main": rest, "Team": team}
	nesting := stacks{"Main": rest.appendYAML(nested), "NestedPools": team}
	for name, c := range map[string]struct {
		old, next stacks
		expected  []string
	}{
		"to another stack":           {stacks{"Main": d}, split, listFindings("error deleted-while-declared: Web in stack Team")},
		"a retained pool is adopted": {stacks{"Main": d.retainResources("Web")}, stacks{"Main": rest, "Team": team.retainResources("Web")}, nil},
		"without Overwrite": {stacks{"Main": d}, stacks{"Main": d.removeResources("Batch"), "Team": d.extractResource("Batch")},
			listFindings("error deleted-while-declared: No dependency orders the two stacks; pool batch is drained")},
		"a stack is renamed": {split, stacks{"Main": rest, "Crew": team},
			listFindings("error deleted-while-declared: stack Team, which contains Web, is removed from the app; deleting that stack")},
		"a stack is removed":   {split, stacks{"Main": rest}, listFindings("warning removed: Stack Team; pool web")},
		"a stack is prepended": {stacks{"Main": d}, stacks{"Alpha": "Resources: {}", "Main": d}, nil},
		"a class that another stack uses is removed": {split, stacks{"Main": rest.removeResources("General", "Batch"), "Team": team},
			listFindings("error deleted-while-used: pool web", "warning removed: batch")},
		"a class drifts for a team": {split, stacks{"Main": rest.replace(`"a"`, `"b"`), "Team": team},
			listFindings("warning nodes-replaced: web")},
		"into a nested stack": {stacks{"Main": d}, nesting, listFindings("error deleted-while-declared: Web in nested stack Pools")},
		"a nested stack is renamed": {nesting, stacks{"Main": rest.appendYAML(nested).renameResource("Pools"), "NestedPools": team},
			listFindings("error deleted-while-declared: nested stack OtherPools")},
		"a retained nested stack is removed": {stacks{"Main": rest.appendYAML(nested).retainResources("Pools"), "NestedPools": team}, stacks{"Main": rest},
			listFindings("info left-behind: pool web")},
	} {
		t.Run(name, func(t *testing.T) {
			assertFindings(t, runDiff(t, writeAssembly(t, c.old), writeAssembly(t, c.next)), c.expected...)
		})
	}
}

func TestDiffMatchesDeployedTemplateToAssembly(t *testing.T) {
	d := loadDeployedTemplate(t)
	rest, team := d.removeResources("Web"), d.extractResource("Web")
	split := writeAssembly(t, stacks{"Alpha": "Resources: {}", "Main": rest, "Team": team})

	report := runDiff(t, rest.asGetTemplateOutput("deployed.json"), split)
	if len(report.Findings) > 0 || !strings.Contains(strings.Join(report.NotChecked, " "), "assumed not to change: Alpha and Team") {
		t.Errorf("no change: %+v", report)
	}
	assertFindings(t, runDiff(t, team.asGetTemplateOutput("deployed.json"), split))
	assertFindings(t, runDiff(t, split, rest.input("next.yaml")))
	assertFindings(t, runDiff(t, d.asGetTemplateOutput("deployed.json"), split), "error deleted-while-declared: Web in stack Team")
	assertFindings(t, runDiff(t, d.retainResources("Web").asGetTemplateOutput("deployed.json"), split), "error rollback-deletes: pool web")
	assertFindings(t, runDiff(t, rest.replace(`"a"`, `"b"`).asGetTemplateOutput("deployed.json"), split), "warning nodes-replaced: pools batch and web")

	asObject, err := document.ParseOne([]byte(rest))
	if err != nil {
		t.Fatal(err)
	}
	assertFindings(t, runDiff(t, template(document.EncodeJSON(document.Object{"TemplateBody": asObject})).input("deployed.json"), split))

	dir := t.TempDir()
	writeFile(t, dir, "first.json", string(rest))
	second := string(team.renameResource("Web").appendYAML(d.extractResource("Batch").replace("batch", "spare").getResource("Batch")))
	writeFile(t, dir, "second.json", second)
	assertFindings(t, runDiff(t, newPathInput(dir), split), "warning change-unread: belong to another app; Team.json", "error rollback-deletes: pool web")
	if err := os.Rename(filepath.Join(dir, "second.json"), filepath.Join(dir, "Team.json")); err != nil {
		t.Fatal(err)
	}
	assertFindings(t, runDiff(t, newPathInput(dir), split), "error deleted-while-declared: pool web", "warning removed: pool spare")
}

func TestDiffDoesNotPairTemplateOfAnotherApp(t *testing.T) {
	app := writeAssembly(t, stacks{"Web": "Resources: {Topic: {Type: AWS::SNS::Topic}}"})
	assertFindings(t, runDiff(t, loadDeployedTemplate(t).asGetTemplateOutput("deployed.json"), app), "warning change-unread: belong to another app; Web.json")
}

func TestDiffReportsOpaqueChanges(t *testing.T) {
	d := loadDeployedTemplate(t)
	parent := d.removeResources("Web").appendYAML(nested)
	changed := parent.replace("1.json", "2.json")
	hidden := d.removeResources("Web").appendYAML(`  Web:
    Type: Custom::AWSCDK-EKS-KubernetesResource
    Properties: {ClusterName: !Ref Eks, Manifest: !ImportValue pools}
`)
	runDiffCases(t, map[string]diffCase{
		"a nested stack changes":    {parent, changed, listFindings("warning change-unread: Pools changes")},
		"a nested stack is removed": {parent, d.removeResources("Web"), listFindings("warning change-unread: Pools is removed")},
		"a manifest is imported":    {d, hidden, listFindings("warning change-unread: Web changes")},
	})
	app := writeAssembly(t, stacks{"Main": changed, "NestedPools": d.extractResource("Web")})
	assertFindings(t, runDiff(t, changed.asGetTemplateOutput("deployed.json"), app))
	assertFindings(t, runDiff(t, parent.asGetTemplateOutput("deployed.json"), app), "warning change-unread: only one input has its template")
	assertFindings(t, runDiff(t, d.extractResource("Web").replace(`["4"]`, `["3"]`).asGetTemplateOutput("nested.json"), app), "warning nodes-replaced: pool web")
}

func TestDiffSeparatesStages(t *testing.T) {
	d := loadDeployedTemplate(t)
	both := writeStagedApp(t, stacks{"Dev": d, "Prod": d})
	assertFindings(t, runDiff(t, both, both))
	assertFindings(t, runDiff(t, both, writeStagedApp(t, stacks{"Dev": d.removeResources("Web"), "Prod": d})), "warning removed: pool web")
	assertFindings(t, runDiff(t, both, writeStagedApp(t, stacks{"Dev": d.removeResources("General", "Web", "Batch"), "Prod": d})),
		"warning removed: pool web; pool batch; class general")
	rest, team := d.removeResources("Web"), d.extractResource("Web")
	assertFindings(t, runDiff(t, writeStagedApp(t, stacks{"Platform": d}), writeStagedApp(t, stacks{"Platform": rest, "Teams": team})),
		"error deleted-while-declared: pool web")
	for _, f := range runDiff(t, writeStagedApp(t, stacks{"Prod": d}), both).Findings {
		if f.Severity == audit.SeverityError {
			t.Errorf("adding a stage: %+v", f)
		}
	}

	if _, err := audit.Diff(d.asGetTemplateOutput("deployed.json"), both); err == nil || !strings.Contains(err.Error(), "such as Dev-Main.json") {
		t.Errorf("a template that matches two stacks: %v", err)
	}
	next := writeStagedApp(t, stacks{"Dev": d, "Prod": d.renameResource("Main")})
	assertFindings(t, runDiff(t, d.asGetTemplateOutput("Dev-Main.json"), next))
	assertFindings(t, runDiff(t, d.asGetTemplateOutput("Prod-Main.json"), next), "error deleted-while-declared: OtherMain")
}

func TestDiffHandlesDeployTimeValues(t *testing.T) {
	team := loadDeployedTemplate(t).extractResource("Web")
	open := team.replace("shop", "!Ref Cluster").appendYAML("Parameters: {Cluster: {Type: String}}\n")
	runDiffCases(t, map[string]diffCase{
		"a name becomes a parameter": {team, open, nil},
		"while the id changes":       {team, open.renameResource("Web"), listFindings("error deleted-while-declared: pool web")},
		"another cluster":            {team, team.replace("shop", "mall").renameResource("Web"), listFindings("warning removed: pool web")},
	})

	old, next := team.input("old.yaml"), open.renameResource("Web").input("new.yaml")
	old.Parameters = map[string]string{"Cluster": "mall"}
	next.Parameters = old.Parameters
	assertFindings(t, runDiff(t, old, next), "warning removed: pool web")
	next.Parameters = map[string]string{"cluster": "mall"}
	if _, err := audit.Diff(old, next); err == nil || !strings.Contains(err.Error(), "case-sensitive") {
		t.Errorf("a misspelled parameter: %v", err)
	}
}

// Karpenter objects may be provided as manifest files that another tool deploys.
func TestDiffComparesStandaloneManifests(t *testing.T) {
	d := loadDeployedTemplate(t)
	manifest := regexp.MustCompile(`(?s)\[\{.*`).FindString(d.getResource("Web"))
	withManifest := func(text template, name, manifest string) audit.Input {
		in := text.input(name + ".yaml")
		in.Files = append(in.Files, audit.File{Name: name + "-pool.json", Data: []byte(manifest)})
		return in
	}
	rest := d.removeResources("Web")
	old := withManifest(rest, "old", manifest)
	assertFindings(t, runDiff(t, old, withManifest(rest, "new", manifest)))
	assertFindings(t, runDiff(t, old, withManifest(rest, "new", strings.Replace(manifest, `["4"]`, `["6"]`, 1))), "warning nodes-replaced: pool web")
	assertFindings(t, runDiff(t, old, rest.input("new.yaml")), "warning removed: pool web is removed")
	assertFindings(t, runDiff(t, old, d.input("new.yaml")), "error rollback-deletes: pool web")
	assertFindings(t, runDiff(t, d.input("old.yaml"), withManifest(rest, "new", manifest)), "error deleted-while-declared: new-pool.json")
	assertFindings(t, runDiff(t, d.retainResources("Web").input("old.yaml"), withManifest(rest, "new", manifest)))
}

func TestDiffRejectsInvalidInput(t *testing.T) {
	valid, topic := loadDeployedTemplate(t).input("sound.yaml"), template("Resources: {Topic: {Type: AWS::SNS::Topic}}").input("topic.yaml")
	if _, err := audit.Diff(topic, topic); !errors.Is(err, audit.ErrNothingToCheck) {
		t.Errorf("input without Karpenter: %v", err)
	}
	broken := loadDeployedTemplate(t).replace(`"weight": 1,`, `"weight": [1,`).input("broken.yaml")
	for _, sides := range [][2]audit.Input{{broken, valid}, {valid, broken}} {
		if _, err := audit.Diff(sides[0], sides[1]); err == nil || !strings.Contains(err.Error(), "broken.yaml") {
			t.Errorf("a broken manifest: %v", err)
		}
	}
}

// For any set of renamed or removed resources, an error or a warning names each deleted node pool.
func TestDiffReportsEveryDeletedPool(t *testing.T) {
	d := loadDeployedTemplate(t)
	poolsOf := map[string][]string{"Definitions": {"web", "batch"}, "Web": {"web"}, "Batch": {"batch"}}
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		old, next := d, d
		lost := map[string]bool{}
		for _, id := range document.SortedKeys(poolsOf) {
			choice := random.IntN(6)
			retained := choice >= 3
			if retained {
				old = old.retainResources(id)
			}
			switch choice % 3 {
			case 0:
				continue
			case 1:
				next = next.renameResource(id)
			default:
				next = next.removeResources(id)
			}
			for _, pool := range poolsOf[id] {
				lost[pool] = lost[pool] || !retained
			}
		}
		var output string
		for _, f := range runDiff(t, old.input("old.yaml"), next.input("new.yaml")).Findings {
			if f.Severity != audit.SeverityInfo {
				output += f.Message
			}
		}
		for pool, isLost := range lost {
			if isLost && !strings.Contains(output, pool) {
				t.Fatalf("pool %s is lost silently: %s\n%s", pool, output, next)
			}
		}
	}
}
