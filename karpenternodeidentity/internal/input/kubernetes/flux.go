package kubernetes

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/helm"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// readHelmRelease reads a Flux HelmRelease that installs Karpenter's chart, or an umbrella chart that depends on it.
func readHelmRelease(b *model.Builder, object *model.Object) {
	spec := object.Body["spec"]
	target := document.GetString(spec, "targetNamespace")
	d := releaseDeclaration{
		object:    object,
		chart:     document.GetString(spec, "chart", "spec", "chart"),
		version:   document.GetString(spec, "chart", "spec", "version"),
		release:   cmp.Or(document.GetString(spec, "releaseName"), strings.TrimPrefix(target+"-"+object.Name, "-")),
		namespace: cmp.Or(target, object.Namespace),
	}
	d.addFiles(document.GetStrings(spec, "chart", "spec", "valuesFiles")...)
	if name := document.GetString(spec, "chartRef", "name"); name != "" {
		d.chart = name
		if repository := findObject(b, "ocirepository", name, cmp.Or(document.GetString(spec, "chartRef", "namespace"), object.Namespace), object); repository != nil {
			ref := document.Get(repository.Body, "spec", "ref")
			d.chart = document.GetString(repository.Body, "spec", "url")
			d.version = cmp.Or(document.GetString(ref, "semver"), document.GetString(ref, "tag"))
			d.relatedSources = append(d.relatedSources, repository.Source)
		}
	}
	// Inline values override valuesFrom references, except those with a targetPath.
	references := document.GetList(spec, "valuesFrom")
	hasTarget := func(reference any) bool { return document.GetString(reference, "targetPath") != "" }
	for _, reference := range slices.DeleteFunc(slices.Clone(references), hasTarget) {
		d.addValuesFrom(b, reference)
	}
	d.addLayer(model.ValuesLayer{Source: object.Child("spec", "values"), Values: document.Get(spec, "values")})
	for _, reference := range model.Filter(references, hasTarget) {
		d.addValuesFrom(b, reference)
	}
	d.addRelease(b)
}

// addValuesFrom adds the values that a HelmRelease takes from a ConfigMap. A Secret is never read.
func (d *releaseDeclaration) addValuesFrom(b *model.Builder, reference any) {
	key := cmp.Or(document.GetString(reference, "valuesKey"), "values.yaml")
	configMap := findObject(b, "configmap", document.GetString(reference, "name"), d.object.Namespace, d.object)
	if configMap == nil || document.GetString(reference, "kind") != "ConfigMap" {
		d.isPartial = true
		if target := document.GetString(reference, "targetPath"); target != "" && !document.GetBool(reference, "optional") {
			unknownValue := symbolic.NewOpaque(key, document.GetString(reference, "name"))
			d.addLayer(model.ValuesLayer{Source: d.object.Source, Values: helm.ParseSetFlag(target, unknownValue)})
		}
		return
	}
	content, source := document.GetString(configMap.Body, "data", key), configMap.Child("data", key)
	if target := document.GetString(reference, "targetPath"); target != "" {
		d.addLayer(model.ValuesLayer{Source: source, Values: helm.ParseSetFlag(target, content)})
	} else {
		d.addLayer(parseValuesLayer(b, content, source))
	}
}

// findObject returns an object with kind and name that may be in namespace, or nil. It prefers the directory of referrer.
func findObject(b *model.Builder, kind, name, namespace string, referrer *model.Object) *model.Object {
	candidates := model.Filter(b.Objects, func(o *model.Object) bool {
		return o.Name == name && normalizeKind(o) == kind && (o.Namespace == "" || namespace == "" || symbolic.MayEqual(o.Namespace, namespace))
	})
	siblings := model.Filter(candidates, func(o *model.Object) bool { return filepath.Dir(o.File) == filepath.Dir(referrer.File) })
	return cmp.Or(model.First(siblings), model.First(candidates))
}
