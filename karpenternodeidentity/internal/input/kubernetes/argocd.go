package kubernetes

import (
	"cmp"
	"path"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/helm"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// readApplication reads an Argo CD Application that installs Karpenter's chart, or an umbrella chart that depends on it.
func readApplication(b *model.Builder, object *model.Object) {
	spec := object.Body["spec"]
	if argoSource := document.Get(spec, "source"); argoSource != nil && len(document.GetList(spec, "sources")) == 0 { // Argo CD ignores "source" if "sources" is set.
		readArgoSource(b, object, argoSource, object.Child("spec", "source"))
	}
	for i, argoSource := range document.GetList(spec, "sources") {
		readArgoSource(b, object, argoSource, object.Child("spec", "sources", i))
	}
}

func readApplicationSet(b *model.Builder, object *model.Object) {
	template := *object
	template.Source, template.Body = object.Child("spec", "template"), document.GetObject(object.Body, "spec", "template")
	template.Name = document.GetString(template.Body, "metadata", "name")
	readApplication(b, &template)
}

func readArgoSource(b *model.Builder, app *model.Object, argoSource any, source model.Source) {
	options := document.Get(argoSource, "helm")
	d := releaseDeclaration{
		object:    app,
		chart:     cmp.Or(document.GetString(argoSource, "chart"), document.GetString(argoSource, "path"), document.GetString(argoSource, "repoURL")),
		release:   cmp.Or(document.GetString(options, "releaseName"), app.Name),
		namespace: document.GetString(app.Body, "spec", "destination", "namespace"),
	}
	switch sourcePath := document.GetString(argoSource, "path"); {
	case document.GetString(argoSource, "ref") != "" && sourcePath == "" && document.GetString(argoSource, "chart") == "":
		return // This source only provides values files for another source.
	case sourcePath == "" || sourcePath == ".":
		d.chart = cmp.Or(document.GetString(argoSource, "chart"), document.GetString(argoSource, "repoURL"))
		d.version = document.GetString(argoSource, "targetRevision")
	case options == nil:
		return // The directory may contain plain manifests.
	default: // A chart in Git has its own default values and version.
		d.addFiles(path.Join(sourcePath, "values.yaml"))
	}
	d.addFiles(document.GetStrings(options, "valueFiles")...)

	// Argo CD ignores "values" if "valuesObject" is set, and "parameters" override both.
	if values := document.Get(options, "valuesObject"); values != nil {
		d.addLayer(model.ValuesLayer{Source: source.Child("helm", "valuesObject"), Values: values})
	} else {
		d.addLayer(parseValuesLayer(b, document.GetString(options, "values"), source.Child("helm", "values")))
	}
	for i, parameter := range document.GetList(options, "parameters") {
		values := helm.ParseSetFlag(document.GetString(parameter, "name"), document.Get(parameter, "value"))
		d.addLayer(model.ValuesLayer{Source: source.Child("helm", "parameters", i), Values: values})
	}
	d.addRelease(b)
}
