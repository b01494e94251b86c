package test

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// mutateValue returns another value of the same shape.
func mutateValue(value any) any {
	switch value := value.(type) {
	case bool:
		return !value
	case float64:
		return value + 1
	case string:
		return value + "x"
	case []any:
		if len(value) > 0 {
			return value[1:]
		}
		return []any{"x"}
	}
	return "x"
}

// listPropertyPaths returns the path of each leaf value, and of one unknown property.
func listPropertyPaths(properties map[string]any, path []string) (paths [][]string) {
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		inner, isObject := properties[key].(map[string]any)
		isFunction := slices.ContainsFunc(slices.Collect(maps.Keys(inner)), func(name string) bool { return name == "Ref" || strings.HasPrefix(name, "Fn::") })
		if childPath := append(slices.Clip(path), key); isObject && !isFunction && len(inner) > 0 {
			paths = append(paths, listPropertyPaths(inner, childPath)...)
		} else {
			paths = append(paths, childPath)
		}
	}
	if path == nil {
		paths = append(paths, []string{"NextYearsSetting"})
	}
	return paths
}

// TestEveryChangeIsReportedOrListed changes each property of each resource in the examples. The changes that diff
// does not report are listed in a golden file, for review. A resource that Karpenter does not need has one line.
func TestEveryChangeIsReportedOrListed(t *testing.T) {
	hash, visited := regexp.MustCompile(`([0-9A-F]{8})+$|[0-9]`), map[string]bool{}
	var lines []string
	changeCount := 0
	for _, example := range []string{"start", "blueprint", "private", "brought-profile", "default", "gitops", "teams.KarpenterPlatform"} {
		data, err := os.ReadFile("testdata/snapshots/" + example + ".json")
		var template struct {
			Resources map[string]struct{ Properties map[string]any }
		}
		if err := cmp.Or(err, json.Unmarshal(data, &template)); err != nil {
			t.Fatal(err)
		}
		for _, id := range slices.Sorted(maps.Keys(template.Resources)) {
			name, paths := hash.ReplaceAllString(id, ""), listPropertyPaths(template.Resources[id].Properties, nil)
			if visited[name] {
				continue
			}
			visited[name] = true
			var unreportedPaths []string
			for _, path := range paths {
				changeCount++
				if isUnreported(t, data, append([]string{"Resources", id, "Properties"}, path...)) {
					unreportedPaths = append(unreportedPaths, strings.Join(path, "."))
				}
			}
			switch {
			case slices.Contains(unreportedPaths, "NextYearsSetting"):
				lines = append(lines, example+" "+name+": not needed")
			case len(unreportedPaths) > 0:
				lines = append(lines, example+" "+name+": "+strings.Join(unreportedPaths, " "))
			}
		}
	}
	t.Logf("%d changes to %d resources", changeCount, len(visited))
	const file = "testdata/silent-changes.txt"
	actual := strings.Join(lines, "\n") + "\n"
	if *update {
		if err := os.WriteFile(file, []byte(actual), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if expected, err := os.ReadFile(file); err != nil || string(expected) != actual {
		t.Errorf("the changes that diff does not report differ from %s; run `make snapshots`, and review them:\n%s", file, actual)
	}
}

func isUnreported(t *testing.T, template []byte, path []string) bool {
	var body map[string]any
	if err := json.Unmarshal(template, &body); err != nil {
		t.Fatal(err)
	}
	parent, last := body, len(path)-1
	for _, key := range path[:last] {
		if parent[key] == nil {
			parent[key] = map[string]any{}
		}
		parent, _ = parent[key].(map[string]any)
	}
	parent[path[last]] = mutateValue(parent[path[last]])
	changed, err := json.Marshal(body)
	if err != nil {
		t.Fatal(err)
	}
	report, err := audit.Diff(audit.Input{Files: []audit.File{{Name: "old.json", Data: template}}}, audit.Input{Files: []audit.File{{Name: "new.json", Data: changed}}})
	return err == nil && report.Count(audit.SeverityError)+report.Count(audit.SeverityWarning) == 0
}
