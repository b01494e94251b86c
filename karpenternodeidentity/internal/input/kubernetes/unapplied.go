package kubernetes

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// addUnapplied reports a modification of Karpenter's objects that is not applied to the model.
func addUnapplied(b *model.Builder, source model.Source, err error, fix string) {
	problem := b.AddInputError(source, err)
	problem.Skipped = true
	problem.Fix = fix
}

func (k *kustomizeBuilder) reportUnapplied(source model.Source, err error) {
	if !k.reported[source] {
		k.reported[source] = true
		addUnapplied(k.b, source, err, "Pass the output of `kubectl kustomize` instead of the kustomization and its files.")
	}
}

// reportTransformers reports the kustomization's transformations other than patches, which are not supported.
func (k *kustomizeBuilder) reportTransformers(kustomization format.Document, objects []*model.Object) {
	for _, key := range []string{"namePrefix", "nameSuffix", "replacements", "transformers"} {
		value := document.Get(kustomization.Body, key)
		if len(objects) > 0 && value != nil && !slices.Contains([]string{`""`, "[]"}, document.EncodeJSON(value)) {
			k.reportUnapplied(kustomization.Child(key), fmt.Errorf("the kustomization field %s is not supported", key))
		}
	}
}

// reportMissing reports the paths that a kustomization lists but that are not in the input, such as a remote base.
func (k *kustomizeBuilder) reportMissing(kustomization format.Document, objects []*model.Object) {
	for _, key := range []string{"resources", "bases", "components"} {
		for i, name := range document.GetStrings(kustomization.Body, key) {
			source, path := kustomization.Child(key, i), filepath.Join(filepath.Dir(format.AbsolutePath(kustomization.File)), name)
			if _, isKustomizationDir := k.kustomizations[path]; isKustomizationDir || k.inputFiles[path] || k.reported[source] {
				continue
			}
			k.reportUnapplied(source, fmt.Errorf("the kustomization lists %s, which is not in the input", name))
			isRelevant := len(objects) > 0 || karpenter.ContainsKeyword(kustomization.File+document.EncodeJSON(kustomization.Body))
			k.b.InputErrors[len(k.b.InputErrors)-1].MayAffectKarpenter = isRelevant && !strings.Contains(name, "/crds/")
		}
	}
}

// reportGitOpsPatches reports the patches that object configures Argo CD or Flux to apply.
func reportGitOpsPatches(b *model.Builder, object *model.Object) {
	isGitOpsObject := slices.Contains([]string{"application", "applicationset", "helmrelease", "kustomization"}, normalizeKind(object))
	if isGitOpsObject && hasKarpenterPatches(object.Body["spec"], concernsKarpenter(object)) {
		addUnapplied(b, object.Source, errors.New("patches that Argo CD or Flux applies are not supported"),
			"Pass the deployed objects, from `kubectl get -o yaml`, instead of this object.")
	}
}

// hasKarpenterPatches reports whether value contains patches that mention Karpenter, or any patches if isKarpenterObject is
// set.
func hasKarpenterPatches(value any, isKarpenterObject bool) bool {
	if list, ok := value.([]any); ok {
		return slices.ContainsFunc(list, func(item any) bool { return hasKarpenterPatches(item, isKarpenterObject) })
	}
	for key, item := range document.GetObject(value) {
		isPatches := slices.Contains(patchKeys, key) && len(document.GetList(item)) > 0
		if isPatches && (isKarpenterObject || karpenter.ContainsKeyword(document.EncodeJSON(item))) || hasKarpenterPatches(item, isKarpenterObject) {
			return true
		}
	}
	return false
}
