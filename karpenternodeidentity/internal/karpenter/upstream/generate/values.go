package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

var valueReference = regexp.MustCompile(`\.Values\.([\w.]+)`)

// generateChartValues returns a line for each value of the chart. Where releases skip a minor,
// a value's range includes that minor if either adjacent release has the value.
func generateChartValues(releases []release) (string, error) {
	first, last := map[string]int{}, map[string]int{}
	for i, r := range releases {
		paths, err := readChartValues(filepath.Join(r.Dir, "charts", "karpenter"))
		if err != nil {
			return "", err
		}
		for _, path := range paths {
			if _, seen := last[path]; !seen && i > 0 {
				first[path] = releases[i-1].minor + 1
			}
			last[path] = r.minor
			if i+1 < len(releases) {
				last[path] = releases[i+1].minor - 1
			}
		}
	}
	var output strings.Builder
	output.WriteString("# Path of a chart value, minor releases.\n")
	for _, path := range document.SortedKeys(last) {
		output.WriteString(path + " " + formatMinorRange(first[path], last[path], releases) + "\n")
	}
	return output.String(), nil
}

// readChartValues returns the paths in a chart's values.yaml. It omits the keys of a free-form map:
// one that a template references whole, outside "settings", where the controller defines every key.
func readChartValues(chartDir string) ([]string, error) {
	values, err := document.ParseFile(filepath.Join(chartDir, "values.yaml"))
	if err != nil {
		return nil, err
	}
	templates, _ := filepath.Glob(filepath.Join(chartDir, "templates", "*")) // The pattern is valid.
	referenced := map[string]bool{}
	for _, template := range templates {
		data, err := os.ReadFile(template)
		if err != nil {
			return nil, err
		}
		for _, match := range valueReference.FindAllStringSubmatch(string(data), -1) {
			referenced[match[1]] = true
		}
	}
	var paths []string
	var visit func(prefix string, values any)
	visit = func(prefix string, values any) {
		for key, value := range document.GetObject(values) {
			paths = append(paths, prefix+key)
			if !referenced[prefix+key] || strings.HasPrefix(prefix+key, "settings") {
				visit(prefix+key+".", value)
			}
		}
	}
	visit("", values)
	return paths, nil
}
