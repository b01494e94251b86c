package kubernetes

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// isKustomization reports whether d is a kustomization file, in which "kind" is optional.
func isKustomization(d format.Document) bool {
	name := strings.ToLower(filepath.Base(d.File))
	return (name == "kustomization.yaml" || name == "kustomization.yml") && document.GetObject(d.Body) != nil && document.Get(d.Body, "spec") == nil
}

// A kustomizeBuilder builds the Karpenter-related objects of the input's kustomizations. Paths in its maps are absolute.
type kustomizeBuilder struct {
	b *model.Builder
	// kustomizations is keyed by directory, and documents and objects by file.
	kustomizations map[string]format.Document
	documents      map[string][]format.Document
	objects        map[string][]*model.Object

	built map[string][]*model.Object
	// inProgress is the set of directories that are being built, for cycle detection.
	inProgress map[string]bool
	// modifications records how each modified copy of an object was derived.
	modifications map[*model.Object]modification
	// consumed is the set of objects that a kustomization used as a resource or a patch.
	consumed map[*model.Object]bool
	// inputFiles is the set of all input files.
	inputFiles map[string]bool
	// reported is the set of locations for which a problem has been reported.
	reported map[model.Source]bool

	// stepCount and valueCount are the totals of [kustomizeBuilder.countStep].
	stepCount, valueCount int
}

// maxKustomizeSteps limits the paths, patches and JSON patch operations that are applied, over all kustomizations.
const maxKustomizeSteps = 200_000

var errKustomizeLimit = fmt.Errorf("kustomizations expand past %w of %d steps or %d values; check one overlay at a time",
	document.ErrLimit, maxKustomizeSteps, document.MaxValues)

// countStep counts a build step that produces valueCount values, and reports whether the build is within its limits.
func (k *kustomizeBuilder) countStep(valueCount int) bool {
	k.stepCount++
	k.valueCount += valueCount
	return !k.exceedsLimits()
}

func (k *kustomizeBuilder) exceedsLimits() bool {
	return k.stepCount > maxKustomizeSteps || k.valueCount > document.MaxValues
}

// A modification is one transformation that a kustomization applied to an object.
type modification struct {
	previous *model.Object
	// sources contains the location in the kustomization, followed by the location of the patch, if any.
	sources []model.Source
}

// applyKustomizations replaces each Karpenter-related object that a kustomization lists with the output of the root
// kustomizations.
func applyKustomizations(b *model.Builder, documents []format.Document, objects []*model.Object) []*model.Object {
	if !slices.ContainsFunc(documents, isKustomization) {
		return objects
	}
	k := newKustomizeBuilder(b, documents, objects)
	outputs := map[*model.Object][]*model.Object{}
	built := k.buildAll(k.findRootDirs())
	if k.exceedsLimits() {
		file := documents[slices.IndexFunc(documents, isKustomization)].File
		b.AddInputError(model.Source{File: file}, errKustomizeLimit)
		return objects
	}
	for _, object := range built {
		original := k.attachModifications(object)
		outputs[original] = append(outputs[original], object)
	}
	var result []*model.Object
	for _, object := range objects {
		if k.consumed[object] {
			result = append(result, outputs[object]...)
		} else {
			result = append(result, object)
		}
	}
	return result
}

func newKustomizeBuilder(b *model.Builder, documents []format.Document, objects []*model.Object) *kustomizeBuilder {
	k := &kustomizeBuilder{
		b: b, kustomizations: map[string]format.Document{}, documents: map[string][]format.Document{},
		objects: map[string][]*model.Object{}, built: map[string][]*model.Object{}, inProgress: map[string]bool{},
		modifications: map[*model.Object]modification{}, consumed: map[*model.Object]bool{}, reported: map[model.Source]bool{},
	}
	k.inputFiles = map[string]bool{}
	for _, in := range b.Inputs {
		k.inputFiles[format.AbsolutePath(in.Name)] = true
	}
	for _, d := range documents {
		file := format.AbsolutePath(d.File)
		k.documents[file] = append(k.documents[file], d)
		if isKustomization(d) {
			k.kustomizations[filepath.Dir(file)] = d
		}
	}
	for _, object := range objects {
		file := format.AbsolutePath(object.File)
		k.objects[file] = append(k.objects[file], object)
	}
	return k
}

// listPaths returns the paths that the kustomization in dir lists under keys.
func (k *kustomizeBuilder) listPaths(dir string, keys ...string) []string {
	var paths []string
	for _, key := range keys {
		for _, name := range document.GetStrings(k.kustomizations[dir].Body, key) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// findRootDirs returns the directories of the kustomizations that no other kustomization references.
func (k *kustomizeBuilder) findRootDirs() []string {
	listed := map[string]bool{}
	for dir := range k.kustomizations {
		for _, path := range k.listPaths(dir, "resources", "bases", "components") {
			listed[path] = true
		}
	}
	return model.Filter(document.SortedKeys(k.kustomizations), func(dir string) bool {
		return !listed[dir] && document.GetString(k.kustomizations[dir].Body, "kind") != "Component"
	})
}

// buildAll returns the Karpenter-related objects from paths, which are files or kustomization directories, without
// duplicates.
func (k *kustomizeBuilder) buildAll(paths []string) []*model.Object {
	var results []*model.Object
	seen := map[*model.Object]bool{}
	for _, path := range paths {
		objects := k.buildPath(path)
		if !k.countStep(len(objects)) {
			break
		}
		for _, object := range objects {
			if !seen[object] {
				seen[object] = true
				results = append(results, object)
			}
		}
	}
	return results
}

func (k *kustomizeBuilder) buildPath(path string) []*model.Object {
	if objects, done := k.built[path]; done {
		return objects
	}
	objects := model.Filter(k.objects[path], concernsKarpenter)
	for _, object := range objects {
		k.consumed[object] = true
	}
	k.built[path] = k.applyKustomization(path, objects)
	return k.built[path]
}

// applyKustomization appends the resources of the kustomization in dir, if any, to objects, and applies its components,
// patches and namespace.
func (k *kustomizeBuilder) applyKustomization(dir string, objects []*model.Object) []*model.Object {
	kustomization, exists := k.kustomizations[dir]
	if !exists || k.inProgress[dir] || !k.countStep(len(objects)) {
		return objects
	}
	k.inProgress[dir] = true
	defer delete(k.inProgress, dir)

	objects = slices.Concat(objects, k.buildAll(k.listPaths(dir, "resources", "bases")))
	for _, component := range k.listPaths(dir, "components") {
		objects = k.applyKustomization(component, objects)
	}
	for _, p := range k.collectPatches(dir) {
		objects = k.applyPatch(p, objects)
	}
	k.reportTransformers(kustomization, objects)
	k.reportMissing(kustomization, objects)
	return k.applyNamespace(kustomization, objects)
}

// applyNamespace sets the kustomization's namespace on each object that has a namespace.
func (k *kustomizeBuilder) applyNamespace(kustomization format.Document, objects []*model.Object) []*model.Object {
	namespace := document.GetString(kustomization.Body, "namespace")
	for i, object := range objects {
		if namespace != "" && object.Namespace != "" && object.Namespace != namespace {
			body := format.Merge(object.Body, format.NestUnderKeys(namespace, "metadata", "namespace"))
			objects[i] = k.recordModification(object, document.GetObject(body), kustomization.Source)
		}
	}
	return objects
}

// recordModification returns a copy of object with body, and records the sources of the modification.
func (k *kustomizeBuilder) recordModification(object *model.Object, body document.Object, sources ...model.Source) *model.Object {
	result := *object
	result.Body = body
	result.Name = document.GetString(body, "metadata", "name")
	result.Namespace = document.GetString(body, "metadata", "namespace")
	k.modifications[&result] = modification{previous: object, sources: sources}
	k.countStep(document.CountValues(body))
	return &result
}

// attachModifications adds the sources of all modifications to output, and returns the unmodified object.
func (k *kustomizeBuilder) attachModifications(output *model.Object) (original *model.Object) {
	original = output
	for step := k.modifications[output]; step.previous != nil; step = k.modifications[step.previous] {
		output.MergedSources = append(output.MergedSources, step.sources...)
		original = step.previous
	}
	if original != output {
		output.DisplayName += ", as " + output.MergedSources[0].File + " changes it"
	}
	return original
}

func concernsKarpenter(object *model.Object) bool {
	isRelevant := karpenter.ContainsKeyword(object.Kind+" "+object.Name) || object.Name == "aws-auth"
	return isRelevant && SupportsKind(object.Kind) && !object.Live
}
