package kubernetes

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/helm"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Helmfile is the format of helmfile.yaml, which declares Helm releases.
var Helmfile = format.Format{
	Name: "a helmfile",
	Matches: func(d format.Document) (bool, error) {
		hasChart := func(release any) bool { return document.Get(release, "chart") != nil }
		hasHelmfileName := strings.HasPrefix(strings.ToLower(filepath.Base(d.File)), "helmfile") && document.GetObject(d.Body) != nil
		return document.Get(d.Body, "kind") == nil && (hasHelmfileName || slices.ContainsFunc(document.GetList(d.Body, "releases"), hasChart)), nil
	},
	Read: format.ReadEach(func(b *model.Builder, body any, source model.Source) {
		for i, release := range document.GetList(body, "releases") {
			if installed := document.Get(release, "installed"); installed == nil || symbolic.IsUnresolved(installed) || document.GetBool(installed) {
				readHelmfileRelease(b, release, source.Child("releases", i).WithDisplayName("release "+document.GetString(release, "name")))
			}
		}
	}),
}

func readHelmfileRelease(b *model.Builder, release any, source model.Source) {
	d := releaseDeclaration{
		object: &model.Object{Source: source}, chart: document.GetString(release, "chart"), version: document.GetString(release, "version"),
		release: document.GetString(release, "name"), namespace: document.GetString(release, "namespace"),
		isPartial: document.Get(release, "secrets") != nil || document.Get(release, "inherit") != nil,
	}
	for i, item := range document.GetList(release, "values") {
		if name, isFile := item.(string); isFile {
			d.addFiles(name)
		} else {
			d.addLayer(model.ValuesLayer{Source: source.Child("values", i), Values: item})
		}
	}
	for _, key := range []string{"set", "setString"} {
		for i, item := range document.GetList(release, key) {
			d.addLayer(model.ValuesLayer{Source: source.Child(key, i), Values: helm.ParseSetFlag(document.GetString(item, "name"), document.Get(item, "value"))})
		}
	}
	d.addRelease(b)
}
