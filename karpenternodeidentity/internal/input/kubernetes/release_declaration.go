package kubernetes

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/helm"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A releaseDeclaration is a Helm release that Argo CD, Flux, Kustomize or Helmfile is configured to install.
type releaseDeclaration struct {
	object *model.Object
	// chart is a name, a path or a URL.
	chart, version     string
	release, namespace string
	// values are in Helm's merge order.
	values []valuesSource
	// isPartial is set when values come from an object that is not in the input.
	isPartial      bool
	relatedSources []model.Source
}

// A valuesSource is either the name of a values file or inline values.
type valuesSource struct {
	file string
	model.ValuesLayer
}

func (d *releaseDeclaration) addFiles(names ...string) {
	for _, name := range names {
		d.values = append(d.values, valuesSource{file: name})
	}
}

func (d *releaseDeclaration) addLayer(layer model.ValuesLayer) {
	d.values = append(d.values, valuesSource{ValuesLayer: layer})
}

// addRelease adds the release to the model if its chart name or its values identify it as Karpenter.
func (d releaseDeclaration) addRelease(b *model.Builder) {
	isChart := path.Base(d.chart) == karpenter.ChartName
	isUmbrella, isKarpenterRelease := false, isChart
	var names []string
	var karpenterValues []valuesSource
	for _, v := range d.values {
		if v.file != "" {
			names, karpenterValues = append(names, v.file), append(karpenterValues, v)
			continue
		}
		inner, ok := helm.FindKarpenterValues(v.ValuesLayer)
		isUmbrella = isUmbrella || ok && inner.Source != v.Source
		isKarpenterRelease = isKarpenterRelease || ok && karpenter.ContainsKeyword(d.chart+inner.Pointer)
		if ok || isChart {
			karpenterValues = append(karpenterValues, valuesSource{ValuesLayer: inner})
		}
	}
	if strings.Contains(d.chart, permissions.PodIdentityAgent) {
		b.AddAddon(&model.Addon{Source: d.object.Source, Cluster: d.object.Cluster, Name: permissions.PodIdentityAgent}, false)
	}
	if !isKarpenterRelease {
		return
	}
	chart := &model.Chart{
		Source: d.object.Source, Cluster: d.object.Cluster, Namespace: cmp.Or(d.namespace, helm.AnyNamespace),
		Name: cmp.Or(d.release, karpenter.ChartName), ChartName: karpenter.ChartName,
	}
	if isChart && !isUmbrella {
		chart.Version = helm.ParseVersion(d.version)
	}
	var files []model.ValuesLayer
	complete := true
	if len(names) > 0 || d.isPartial {
		files, complete = helm.ClaimValuesFiles(b, names)
	}
	r := helm.AddRelease(b, chart, orderLayers(karpenterValues, files)...)
	// An umbrella chart has its own default values.
	r.Partial = r.Partial || d.isPartial || !complete || !isChart && len(files) == 0
	r.AdditionalSources = slices.Concat(d.relatedSources, d.object.MergedSources)
}

// orderLayers replaces each file name in sources with the matching files. If no name matches, all files come first.
func orderLayers(sources []valuesSource, files []model.ValuesLayer) []model.ValuesLayer {
	var layers []model.ValuesLayer
	hasMatch := false
	for _, v := range sources {
		if v.file == "" {
			layers = append(layers, v.ValuesLayer)
			continue
		}
		matches := helm.MatchValuesFiles(files, v.file)
		layers, hasMatch = append(layers, matches...), hasMatch || len(matches) > 0
	}
	if hasMatch {
		return layers
	}
	return slices.Concat(files, layers)
}

// parseValuesLayer parses Helm values that are embedded in a string.
func parseValuesLayer(b *model.Builder, content string, source model.Source) model.ValuesLayer {
	layer := model.ValuesLayer{Source: source}
	switch bodies, err := document.ParseEmbedded(content); {
	case err != nil && symbolic.ContainsSymbol(content) && !document.IsDuplicateKey(err):
		layer.Values = symbolic.NewOpaque("unreadable-text", content)
	case err != nil && karpenter.ContainsKeyword(source.DisplayName+content):
		b.AddInputError(source, fmt.Errorf("invalid Helm values: %w", err))
	case len(bodies) > 0:
		layer.Values = bodies[0]
	}
	return layer
}

func hasCharts(kustomization any) bool { return document.Get(kustomization, "helmCharts") != nil }

// readKustomization reads the charts that Kustomize renders.
func readKustomization(b *model.Builder, object *model.Object) {
	for i, chart := range document.GetList(object.Body, "helmCharts") {
		d := releaseDeclaration{
			object: object, chart: document.GetString(chart, "name"), version: document.GetString(chart, "version"),
			release:   document.GetString(chart, "releaseName"),
			namespace: cmp.Or(document.GetString(chart, "namespace"), document.GetString(object.Body, "namespace")),
		}
		inline := model.ValuesLayer{Source: object.Child("helmCharts", i, "valuesInline"), Values: document.Get(chart, "valuesInline")}
		file := document.GetStrings(chart, "valuesFile")
		switch merge := document.GetString(chart, "valuesMerge"); {
		case merge == "merge":
			d.addLayer(inline)
			d.addFiles(file...)
		case merge == "replace" && inline.Values != nil:
			if len(file) > 0 && path.Base(d.chart) == karpenter.ChartName {
				helm.ClaimValuesFiles(b, file) // The file's values are replaced, and must not form a separate release.
			}
			d.addLayer(inline)
		default:
			d.addFiles(file...)
			d.addLayer(inline)
		}
		d.addFiles(document.GetStrings(chart, "additionalValuesFiles")...)
		d.addRelease(b)
	}
}
