package export

import (
	"encoding/json"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// A fixture is a cloud assembly under construction, with an output directory.
type fixture struct {
	*testing.T
	assemblyDir, outputDir string
	artifacts              map[string]any
}

func newFixture(t *testing.T) *fixture {
	return &fixture{t, t.TempDir(), filepath.Join(t.TempDir(), "git"), map[string]any{}}
}

func (f *fixture) assertNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) toJSON(value any) string {
	data, err := json.Marshal(value)
	f.assertNoError(err)
	return string(data)
}

func (f *fixture) writeFile(file, content string) string {
	f.assertNoError(os.MkdirAll(filepath.Dir(file), 0o777))
	f.assertNoError(os.WriteFile(file, []byte(content), 0o666))
	return file
}

// writeStack adds or replaces a stack whose KarpenterGitOps has the given Helm values and pools. ${Queue}
// refers to the generated name of a queue, and ${Size} to a parameter with a default.
func (f *fixture) writeStack(name string, values map[string]any, pools ...string) {
	var objects []any
	for _, pool := range pools {
		objects = append(objects, map[string]any{"path": name + "/GitOps/" + pool, "manifest": `{
			"kind": "NodePool", "metadata": {"name": "` + pool + `"},
			"spec": {"template": {"spec": {"requirements": [], "nodeClassRef": {"group": "g", "kind": "k", "name": "n"}}}}}`})
	}
	f.writeFile(filepath.Join(f.assemblyDir, name+".template.json"), `{
		"Parameters": {"Size": {"Type": "Number", "Default": 1}},
		"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}},
		"Outputs": {"Queue": {"Value": {"Fn::GetAtt": ["Queue", "QueueName"]}}, "Size": {"Value": {"Ref": "Size"}}},
		"Metadata": {"KarpenterIdentity": {"format": 1, "gitOps": [{
			"path": "`+name+`/GitOps", "version": "1.14.1", "namespace": "kube-system",
			"outputs": [{"name": "Queue"}, {"name": "Size", "type": "number"}],
			"values": `+f.toJSON(f.toJSON(values))+`, "objects": `+f.toJSON(objects)+`}]}}}`)
	f.artifacts[name] = map[string]any{
		"type": "aws:cloudformation:stack", "properties": map[string]any{"templateFile": name + ".template.json"},
	}
	f.writeFile(filepath.Join(f.assemblyDir, "manifest.json"), f.toJSON(map[string]any{"artifacts": f.artifacts}))
}

// withOutputs returns options with an outputs file for each of contents.
func (f *fixture) withOutputs(contents ...string) (options Options) {
	for _, content := range contents {
		options.Outputs = append(options.Outputs, f.writeFile(filepath.Join(f.TempDir(), "outputs.json"), content))
	}
	return options
}

func (f *fixture) runExport(options Options) ([]Change, error) {
	options.Path = f.assemblyDir
	bundles, err := BuildBundles(options)
	if err != nil {
		return nil, err
	}
	return Write(f.outputDir, bundles)
}

// mustExport runs an export and returns the action for each file.
func (f *fixture) mustExport(options Options) map[string]Action {
	f.Helper()
	changes, err := f.runExport(options)
	f.assertNoError(err)
	actions := map[string]Action{}
	for _, change := range changes {
		actions[change.File] = change.Action
	}
	return actions
}

// assertRejected asserts that an export fails with an error that contains expected, and changes no file.
func (f *fixture) assertRejected(expected string, options Options) {
	f.Helper()
	before := f.readFiles()
	if _, err := f.runExport(options); err == nil || !strings.Contains(err.Error(), expected) {
		f.Errorf("got the error %v, expected %q", err, expected)
	}
	if after := f.readFiles(); !maps.Equal(before, after) {
		f.Errorf("the output directory changed from %q to %q", before, after)
	}
}

// readFiles returns the content of each regular file in the output directory.
func (f *fixture) readFiles() map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(f.outputDir), ".", func(name string, entry fs.DirEntry, err error) error { // The directory may not exist.
		if err == nil && entry.Type().IsRegular() {
			data, err := os.ReadFile(filepath.Join(f.outputDir, name))
			f.assertNoError(err)
			files[name] = string(data)
		}
		return err
	})
	return files
}

func (f *fixture) assertFileNames(names ...string) {
	f.Helper()
	if actual := slices.Sorted(maps.Keys(f.readFiles())); !slices.Equal(actual, names) {
		f.Errorf("the output directory contains %q, expected %q", actual, names)
	}
}

func (f *fixture) assertValues(expected map[string]any) {
	f.Helper()
	var actual map[string]any
	f.assertNoError(yaml.Unmarshal([]byte(f.readFiles()["values.yaml"]), &actual))
	if !reflect.DeepEqual(actual, expected) {
		f.Errorf("got %#v, expected %#v", actual, expected)
	}
}

var defaultValues = map[string]any{"replicas": 2}

func TestExportUpdatesAndRemovesFiles(t *testing.T) {
	f := newFixture(t)
	f.writeStack("Main", defaultValues, "b", "a")
	f.mustExport(Options{})
	f.assertFileNames("kustomization.yaml", "nodepool-a.yaml", "nodepool-b.yaml", "values.yaml")
	first := f.readFiles()
	if !strings.HasSuffix(first["kustomization.yaml"], "resources:\n  - nodepool-a.yaml\n  - nodepool-b.yaml\n") {
		t.Errorf("got %s", first["kustomization.yaml"])
	}

	f.writeStack("Main", defaultValues, "a", "b")
	actions := f.mustExport(Options{})
	if !slices.Equal(slices.Collect(maps.Values(actions)), slices.Repeat([]Action{Unchanged}, 4)) || !maps.Equal(f.readFiles(), first) {
		t.Errorf("reordering the pools changed files: %v", actions)
	}

	f.writeFile(filepath.Join(f.outputDir, "nodepool-copy.yaml"), first["nodepool-b.yaml"])
	f.writeFile(filepath.Join(f.outputDir, "nodepool-own.yaml"), "kind: NodePool")
	f.writeFile(filepath.Join(f.outputDir, "nodepool-b.yaml"), "\uFEFF"+strings.ReplaceAll(first["nodepool-b.yaml"], "\n", "\r\n"))
	f.writeStack("Main", defaultValues, "a")
	if actions := f.mustExport(Options{}); actions["nodepool-b.yaml"] != Removed {
		t.Errorf("nodepool-b.yaml was not removed: %v", actions)
	}
	f.assertFileNames("kustomization.yaml", "nodepool-a.yaml", "nodepool-copy.yaml", "nodepool-own.yaml", "values.yaml")

	f.writeStack("Main", defaultValues, "a", "b")
	f.mustExport(Options{})
	for name, content := range first {
		if actual := f.readFiles()[name]; actual != content {
			t.Errorf("after restoring the first app, %s is %q, expected %q", name, actual, content)
		}
	}
}

func TestExportRequiresDeploymentTimeValues(t *testing.T) {
	f := newFixture(t)
	f.writeStack("Main", map[string]any{"queue": "${Queue}", "replicas": "${Size}", "script": "echo ${HOME}"})
	f.assertRejected("queue of Main/GitOps: set InterruptionQueueName", Options{})
	f.assertRejected("replicas of Main/GitOps: add --parameter Size=VALUE", Options{})
	f.assertRejected("the output Queue of the stack Main", f.withOutputs(`{"Other": {"Queue": "q", "Size": "3"}}`))
	f.assertRejected("the output Queue", f.withOutputs(`{"Main": {"Queue": "{{resolve:secretsmanager:q}}", "Size": "3"}}`))
	f.assertRejected("cdk deploy --outputs-file", f.withOutputs(`{"Stacks": [{"Outputs": []}]}`))
	f.assertRejected("the output Queue", f.withOutputs(`{"Main": {"Queue": "", "Size": "3"}}`))
	f.assertRejected("truncated", f.withOutputs(`{"Main": {`))
	if _, err := os.Stat(f.outputDir); err == nil {
		t.Error("a failed export created the output directory")
	}

	earlier := "\uFEFF" + `{"Main": {"Queue": "old", "Size": "3"}}` + "\r\n"
	f.mustExport(f.withOutputs(earlier, `{"Main": {"Queue": "a: \"b\""}}`))
	f.assertValues(map[string]any{"queue": `a: "b"`, "replicas": 3, "script": "echo ${HOME}"})
	options := f.withOutputs(`{"Main": {"Queue": " 007 "}}`)
	options.Parameters = map[string]string{"Size": "4"}
	f.mustExport(options)
	f.assertValues(map[string]any{"queue": "007", "replicas": 4, "script": "echo ${HOME}"})
}

func TestExportRejectsInvalidAssembly(t *testing.T) {
	f := newFixture(t)
	manifest := filepath.Join(f.assemblyDir, "manifest.json")
	f.writeFile(manifest, `{"artifacts": {}}`)
	f.assertRejected("NewKarpenterGitOps", Options{})
	f.writeStack("Main", defaultValues, "../../outside")
	f.assertRejected("synthesize the app again", Options{})
	f.writeStack("Main", defaultValues)
	f.assertRejected("the app has Main/GitOps", Options{Only: "Mai"})
	f.writeFile(manifest, f.toJSON(map[string]any{"artifacts": f.artifacts, "missing": []any{map[string]any{"key": "vpc-provider:a"}}}))
	f.assertRejected("lookup vpc-provider:a is unresolved", Options{})
}

func TestExportPreservesUnmanagedFiles(t *testing.T) {
	f := newFixture(t)
	f.writeStack("Main", defaultValues, "a")
	values := f.writeFile(filepath.Join(f.outputDir, "values.yaml"), "mine: true")
	f.assertRejected("values.yaml was not written by export", Options{})

	outside := filepath.Join(t.TempDir(), "outside")
	f.assertNoError(os.Remove(values))
	f.assertNoError(os.Symlink(outside, values))
	f.assertRejected("symbolic link", Options{})
	f.assertNoError(os.Remove(values))

	f.writeStack("Second", defaultValues)
	f.assertNoError(os.Mkdir(outside, 0o777))
	f.assertNoError(os.Symlink(outside, filepath.Join(f.outputDir, "Second")))
	f.assertRejected("cannot be replaced", Options{})
	if entries, _ := os.ReadDir(outside); len(entries) > 0 {
		t.Errorf("wrote %v outside the output directory", entries)
	}

	f.mustExport(Options{Only: "Main"})
	f.assertRejected("is from Main/GitOps, not from Second/GitOps", Options{Only: "Second"})
}

func TestExportReusesEarlierDirectory(t *testing.T) {
	f := newFixture(t)
	f.writeStack("Dev", defaultValues)
	f.mustExport(Options{})
	f.writeStack("Prod", defaultValues)
	f.mustExport(Options{})
	f.assertFileNames("Prod/GitOps/kustomization.yaml", "Prod/GitOps/values.yaml", "kustomization.yaml", "values.yaml")

	f.outputDir = t.TempDir()
	f.mustExport(Options{})
	f.mustExport(Options{Only: "Prod"})
	f.assertFileNames("Dev/GitOps/kustomization.yaml", "Dev/GitOps/values.yaml", "Prod/GitOps/kustomization.yaml", "Prod/GitOps/values.yaml")
}

func TestExportPreservesStringsInYAML(t *testing.T) {
	fragments := []string{
		"a", "on", "No", "1", "1e3", "0x1F", " ", "\n", "\n", "\r", "\t",
		"#", ": ", "- ", "'", `"`, "<<", "~", "---", "é", "\u2028", "\x00",
	}
	random := rand.New(rand.NewPCG(1, 3))
	values := map[string]any{"null": nil, "list": []any{}, "map": map[string]any{}, "number": 1.5, "bool": false}
	for range 2000 {
		var value string
		for range random.IntN(6) {
			value += fragments[random.IntN(len(fragments))]
		}
		values[value] = []any{value}
	}
	f := newFixture(t)
	f.writeStack("Main", values)
	f.mustExport(Options{})
	f.assertValues(values)
	if written := f.readFiles()["values.yaml"]; !strings.Contains(written, "\n\"on\":\n  - \"on\"\n") {
		t.Error(`"on" is a boolean to Helm unless it is in quotes`)
	}
}
