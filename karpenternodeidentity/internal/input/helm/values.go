package helm

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Values is the format of Helm values files. An Argo CD Application or a Flux HelmRelease may claim them; unclaimed files
// are merged into a separate release.
var Values = format.Format{
	Name: "Karpenter's Helm values",
	Matches: func(d format.Document) (bool, error) {
		_, ok := findValuesInDocument(d)
		return ok && document.Get(d.Body, "kind") == nil, nil
	},
	Read: func(b *model.Builder, documents []format.Document) {
		for _, d := range documents {
			layer, _ := findValuesInDocument(d)
			b.ValuesFiles = append(b.ValuesFiles, layer)
		}
		// Files in a directory have no explicit order. Helm starts from values.yaml.
		slices.SortStableFunc(b.ValuesFiles, func(x, y model.ValuesLayer) int { return cmp.Compare(mergePriority(x), mergePriority(y)) })
	},
	Finish: addValuesFiles,
}

// mergePriority orders a directory's default values first, and explicitly passed files last.
func mergePriority(layer model.ValuesLayer) int {
	switch {
	case !layer.FromDirectory:
		return 2
	case strings.HasPrefix(filepath.Base(layer.File), "values."):
		return 0
	}
	return 1
}

// ChartFile is the Chart.yaml of Karpenter's chart, or of an umbrella chart that depends on it. It provides the version.
var ChartFile = format.Format{
	Name:    "a Chart.yaml",
	Matches: func(d format.Document) (bool, error) { return findKarpenterChart(d.Body) != nil, nil },
	Read: format.ReadEach(func(b *model.Builder, body any, source model.Source) {
		b.ChartFiles = append(b.ChartFiles, &model.Chart{Source: source, Version: ParseVersion(document.GetString(findKarpenterChart(body), "version"))})
	}),
}

func findKarpenterChart(body any) any {
	if document.Get(body, "kind") != nil {
		return nil
	}
	for _, chart := range append(document.GetList(body, "dependencies"), body) {
		if document.GetString(chart, "name") == karpenter.ChartName && document.Get(chart, "version") != nil {
			return chart
		}
	}
	return nil
}

// StatusOutput is the header that Helm prints before the manifests when it pulls or installs a chart.
var StatusOutput = format.Format{
	Name: "Helm status output",
	Matches: func(d format.Document) (bool, error) {
		return document.Get(d.Body, "Pulled") != nil || document.Get(d.Body, "LAST DEPLOYED") != nil, nil
	},
	Read: func(*model.Builder, []format.Document) {},
}

// The chart's top-level keys, and the keys under "settings" that are unique to Karpenter's chart.
var (
	topLevelKeys         = karpenter.ListValueKeys("")
	karpenterSettingKeys = slices.AppendSeq(
		strings.Fields("batchIdleDuration batchMaxDuration interruptionQueueName reservedENIs vmMemoryOverheadPercent"),
		maps.Values(permissions.SettingsByEnvVar))
)

// findValuesInDocument returns the chart's values in d: at the top level, or under the subchart key of an umbrella chart.
func findValuesInDocument(d format.Document) (model.ValuesLayer, bool) {
	if layer, ok := FindKarpenterValues(model.ValuesLayer{Source: d.Source, Values: d.Body}); ok {
		return layer, true
	}
	// An overlay may have no Karpenter-specific key. In a directory it could belong to another chart, so it must mention
	// Karpenter.
	isKarpenterValues := hasOnlyChartKeys(d.Body) && (!d.FromDirectory || karpenter.ContainsKeyword(d.File+document.EncodeJSON(d.Body)))
	return model.ValuesLayer{Source: d.Source, Values: d.Body}, isKarpenterValues
}

// FindKarpenterValues returns the part of layer that is certain to configure Karpenter's chart, which may be a subchart.
func FindKarpenterValues(layer model.ValuesLayer) (model.ValuesLayer, bool) {
	if hasKarpenterSetting(layer.Values) {
		return layer, true
	}
	for _, key := range document.SortedKeys(document.GetObject(layer.Values)) {
		if inner := document.Get(layer.Values, key); hasKarpenterSetting(inner) || key == karpenter.ChartName && hasOnlyChartKeys(inner) {
			return model.ValuesLayer{Source: layer.Child(key), Values: inner}, true
		}
	}
	return layer, false
}

func hasKarpenterSetting(values any) bool {
	settings := document.GetObject(values, "settings")
	return slices.ContainsFunc(karpenterSettingKeys, func(key string) bool {
		_, has := settings[key]
		return has
	})
}

func hasOnlyChartKeys(values any) bool {
	hasChartKey := false
	for key, value := range document.GetObject(values) {
		if slices.Contains(topLevelKeys, key) {
			hasChartKey = true
		} else if value != nil { // `helm get values` starts with a heading, which parses as a key without a value.
			return false
		}
	}
	return hasChartKey
}

// ClaimValuesFiles returns the values files that match names, in that order, or all values files if none matches. foundAll
// reports whether every name matched. Claimed files do not form a separate release.
func ClaimValuesFiles(b *model.Builder, names []string) (layers []model.ValuesLayer, foundAll bool) {
	foundAll = true
	for _, name := range names {
		found := MatchValuesFiles(b.ValuesFiles, name)
		layers = append(layers, found...)
		foundAll = foundAll && len(found) > 0
	}
	if len(layers) == 0 {
		layers = slices.Clone(b.ValuesFiles)
	}
	for _, layer := range layers {
		b.AssignedValuesFiles[layer.Source] = true
	}
	return layers, foundAll
}

// MatchValuesFiles returns the files that name can refer to relative to any directory, sorted by path. As in Argo CD, name
// may start with a source's "$ref" and may contain wildcards.
func MatchValuesFiles(files []model.ValuesLayer, name string) []model.ValuesLayer {
	if strings.HasPrefix(name, "$") {
		_, name, _ = strings.Cut(name, "/")
	}
	_, name, _ = strings.Cut(path.Clean("/"+name), "/")
	patterns := strings.Split(name, "/")
	found := model.Filter(files, func(layer model.ValuesLayer) bool {
		return matchesPathSuffix(strings.Split(path.Clean("/" + filepath.ToSlash(layer.File))[1:], "/"), patterns)
	})
	slices.SortStableFunc(found, func(x, y model.ValuesLayer) int { return cmp.Compare(x.File, y.File) })
	return found
}

// matchesPathSuffix reports whether the trailing path segments in parts match those in patterns, up to the shorter length.
func matchesPathSuffix(parts, patterns []string) bool {
	if len(parts) == 0 || len(patterns) == 0 {
		return true
	}
	parentParts, last := parts[:len(parts)-1], patterns[len(patterns)-1]
	if last == "**" { // An ancestor directory must match the segment before "**".
		prefixPattern := strings.TrimRight(strings.Join(patterns, "/"), "*/")
		return prefixPattern == "" || slices.ContainsFunc(parts, func(part string) bool { return matchesPathSuffix([]string{part}, strings.Split(prefixPattern, "/")) })
	}
	matches, _ := path.Match(last, parts[len(parentParts)]) // A malformed pattern matches nothing.
	return (matches || last == parts[len(parentParts)]) && matchesPathSuffix(parentParts, patterns[:len(patterns)-1])
}

// addValuesFiles creates releases from the unclaimed values files. Explicit files merge in argument order. Files from a
// directory form one release for each settings.clusterName.
func addValuesFiles(b *model.Builder) {
	var defaults, explicit []model.ValuesLayer
	byCluster := map[string][]model.ValuesLayer{}
	for _, layer := range b.ValuesFiles {
		switch cluster := document.GetString(layer.Values, "settings", "clusterName"); {
		case b.AssignedValuesFiles[layer.Source]:
		case !layer.FromDirectory:
			explicit = append(explicit, layer)
		case cluster == "" || len(defaults) == 0 && mergePriority(layer) == 0 && hasOverlays(b, layer):
			defaults = append(defaults, layer)
		default:
			byCluster[cluster] = append(byCluster[cluster], layer)
		}
	}
	if len(byCluster) == 0 {
		byCluster[""] = nil
	}
	for _, cluster := range document.SortedKeys(byCluster) {
		layers := slices.Concat(defaults, byCluster[cluster], explicit)
		slices.SortStableFunc(layers, func(x, y model.ValuesLayer) int { return cmp.Compare(mergePriority(x), mergePriority(y)) })
		if len(layers) > 0 {
			addValuesRelease(b, layers)
		}
	}
	applyChartFileVersion(b)
}

// hasOverlays reports whether the directory of base, or a subdirectory, contains other values files.
func hasOverlays(b *model.Builder, base model.ValuesLayer) bool {
	return slices.ContainsFunc(b.ValuesFiles, func(layer model.ValuesLayer) bool {
		return layer.File != base.File && strings.HasPrefix(layer.File, strings.TrimSuffix(base.File, filepath.Base(base.File)))
	})
}

func addValuesRelease(b *model.Builder, layers []model.ValuesLayer) {
	source := layers[0].Source
	chart := &model.Chart{
		Source: source, Name: symbolic.NewSegment("release", source.File), ChartName: karpenter.ChartName, Namespace: AnyNamespace,
	}
	r := AddRelease(b, chart, layers...)
	// The chart requires settings.clusterName, so if it is missing, --set or another file provides more values.
	r.Partial = r.Partial || r.ClusterName() == ""
}

func applyChartFileVersion(b *model.Builder) {
	if len(b.ChartFiles) != 1 {
		return
	}
	for _, r := range b.Releases {
		if !r.Complete && r.Version == "" {
			r.Version = b.ChartFiles[0].Version
			r.AdditionalSources = append(r.AdditionalSources, b.ChartFiles[0].Source)
		}
	}
}
