package kubernetes

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// patchKeys are the keys under which a kustomization lists patches, in the order in which Kustomize applies them.
var patchKeys = []string{"patchesStrategicMerge", "patches", "patchesJson6902"}

func hasPatches(kustomization any) bool {
	return slices.ContainsFunc(patchKeys, func(key string) bool { return document.Get(kustomization, key) != nil })
}

// isJSONPatch reports whether a document is a list of operations, as in RFC 6902.
func isJSONPatch(body any) bool {
	operations, _ := body.([]any)
	return len(operations) > 0 && document.GetString(operations[0], "op") != "" && document.Get(operations[0], "path") != nil
}

// A patch is one document among a kustomization's patches.
type patch struct {
	// entry is the location of the patch in the kustomization's list.
	entry model.Source
	// target selects the objects to patch. If it is nil, the kind and name in body do.
	target document.Object
	// body is a partial object or a JSON patch.
	body any
	// source is the location of body. object is set if body is an object in a separate file.
	source model.Source
	object *model.Object
}

// collectPatches returns the patches of the kustomization in dir.
func (k *kustomizeBuilder) collectPatches(dir string) []patch {
	kustomization := k.kustomizations[dir]
	var patches []patch
	for _, key := range patchKeys {
		for i, entry := range document.GetList(kustomization.Body, key) {
			name, content := document.GetString(entry, "path"), document.GetString(entry, "patch")
			if scalar := document.GetString(entry); strings.Contains(scalar, "\n") {
				content = scalar
			} else if scalar != "" {
				name = scalar
			}
			p := patch{entry: kustomization.Child(key, i), target: document.GetObject(entry, "target")}
			if name != "" {
				patches = append(patches, k.loadFilePatches(p, dir, name)...)
			} else {
				patches = append(patches, k.parseInlinePatches(p, content)...)
			}
		}
	}
	return patches
}

func (k *kustomizeBuilder) loadFilePatches(p patch, dir, name string) []patch {
	file := filepath.Join(dir, name)
	if k.documents[file] == nil && karpenter.ContainsKeyword(name+document.EncodeJSON(p.target)) {
		k.reportUnapplied(p.entry, fmt.Errorf("the patch file %s is not in the input", name))
	}
	var patches []patch
	for _, d := range k.documents[file] {
		if isJSONPatch(d.Body) {
			patches = append(patches, patch{entry: p.entry, target: p.target, body: d.Body, source: d.Source})
		}
	}
	for _, object := range k.objects[file] {
		patches = append(patches, patch{entry: p.entry, target: p.target, body: object.Body, source: object.Source, object: object})
	}
	return patches
}

func (k *kustomizeBuilder) parseInlinePatches(p patch, content string) []patch {
	bodies, err := document.ParseEmbedded(content)
	if err != nil && karpenter.ContainsKeyword(content+document.EncodeJSON(p.target)) {
		k.reportUnapplied(p.entry, fmt.Errorf("a patch is malformed: %w", err))
	}
	var patches []patch
	for _, body := range bodies {
		patches = append(patches, patch{entry: p.entry, target: p.target, body: body, source: p.entry})
	}
	return patches
}

// buildSelector returns the regular expressions that the fields of an object's id must match.
func (p patch) buildSelector() document.Object {
	if p.target != nil {
		return p.target
	}
	return document.Object{
		"kind": regexp.QuoteMeta(document.GetString(p.body, "kind")),
		"name": regexp.QuoteMeta(document.GetString(p.body, "metadata", "name")),
	}
}

// isForKarpenter reports whether the patch targets a Karpenter object of a supported kind.
func (p patch) isForKarpenter() bool {
	kind := document.GetString(p.buildSelector(), "kind")
	return (kind == "" || SupportsKind(kind)) && karpenter.ContainsKeyword(document.EncodeJSON(p.buildSelector()))
}

// buildObjectID returns the fields that a patch target can match. Karpenter's objects are unique without a namespace.
func buildObjectID(object *model.Object) map[string]string {
	group, version, hasGroup := strings.Cut(object.APIVersion, "/")
	if !hasGroup {
		group, version = "", group
	}
	return map[string]string{"group": group, "version": version, "kind": object.Kind, "name": object.Name}
}

// findTargetIndexes returns the indexes of the objects that the patch targets.
func (p patch) findTargetIndexes(objects []*model.Object) ([]int, error) {
	buildSelector := p.buildSelector()
	patterns := map[string]*regexp.Regexp{}
	for _, field := range []string{"group", "version", "kind", "name"} {
		if content := document.GetString(buildSelector, field); content != "" {
			pattern, err := regexp.Compile("^(?:" + content + ")$")
			if err != nil {
				return nil, fmt.Errorf("the %s in a patch's target is malformed: %w", field, err)
			}
			patterns[field] = pattern
		}
	}
	var indexes []int
	fields := document.SortedKeys(patterns)
	for i, object := range objects {
		id := buildObjectID(object)
		if !slices.ContainsFunc(fields, func(field string) bool { return !patterns[field].MatchString(id[field]) }) {
			indexes = append(indexes, i)
		}
	}
	if len(indexes) > 0 && document.GetString(buildSelector, "labelSelector")+document.GetString(buildSelector, "annotationSelector") != "" {
		return nil, errors.New("a patch's target uses labelSelector or annotationSelector, which is not supported")
	}
	return indexes, nil
}

// applyPatch modifies or removes the objects that p targets, and reports a patch that it cannot apply.
func (k *kustomizeBuilder) applyPatch(p patch, objects []*model.Object) []*model.Object {
	if k.exceedsLimits() {
		return objects
	}
	indexes, err := p.findTargetIndexes(objects)
	// A patch in a separate file is still read as an object.
	if err == nil && len(indexes) == 0 && p.object == nil && p.isForKarpenter() {
		err = errors.New("the target of a patch is not in the input")
	}
	if err != nil {
		k.reportUnapplied(p.entry, err)
	}
	for _, i := range indexes {
		body, err := k.applyToBody(p, objects[i])
		switch {
		case err != nil:
			k.reportUnapplied(p.entry, fmt.Errorf("a patch of %s %s: %w", objects[i].Kind, objects[i].Name, err))
			continue
		case body == nil:
			objects[i] = nil
		default:
			objects[i] = k.recordModification(objects[i], body, p.entry, p.source)
		}
		k.consumed[p.object] = true
	}
	return slices.DeleteFunc(objects, func(object *model.Object) bool { return object == nil })
}

// applyToBody returns the body of object after p is applied, or nil if p deletes the object.
func (k *kustomizeBuilder) applyToBody(p patch, object *model.Object) (document.Object, error) {
	switch {
	case isJSONPatch(p.body):
		return k.applyJSONPatch(object.Body, document.GetList(p.body))
	case document.GetObject(p.body) == nil:
		return nil, errors.New("it is neither an object nor a list of operations")
	case document.GetString(p.body, "$patch") == "delete":
		return nil, nil
	case strings.Contains(document.EncodeJSON(p.body), `"$patch":`):
		return nil, errors.New("the $patch directive is not supported")
	case strings.Contains(document.EncodeJSON(p.body), `"containers":`):
		return nil, errors.New("merging into a list of containers is not supported")
	}
	// With a target, Kustomize ignores the kind and name in the patch.
	id := document.Object{
		"apiVersion": object.Body["apiVersion"], "kind": object.Kind,
		"metadata": document.Object{"name": object.Name, "namespace": document.Get(object.Body, "metadata", "namespace")},
	}
	return document.GetObject(format.Merge(object.Body, p.body, id)), nil
}

// maxObjectSize is the API server's limit on a request, in bytes.
const maxObjectSize = 3 << 20

// applyJSONPatch applies a JSON patch. It checks the size after each step, since "copy" can double an object.
func (k *kustomizeBuilder) applyJSONPatch(body document.Object, operations []any) (document.Object, error) {
	decodedOperations, err := jsonpatch.DecodePatch([]byte(document.EncodeJSON(operations)))
	if err != nil {
		return nil, err
	}
	content := []byte(document.EncodeJSON(body))
	for _, operation := range decodedOperations {
		if content, err = applyJSONPatchOperation(content, operation); err != nil {
			return nil, err
		}
		if len(content) > maxObjectSize {
			return nil, errors.New("the result is larger than the API server's limit of 3 MiB")
		}
		if !k.countStep(len(content) / document.BytesPerValue) {
			return nil, errKustomizeLimit
		}
	}
	result, err := document.ParseOne(content)
	if err == nil && document.GetObject(result) == nil {
		err = errors.New("the result is not an object")
	}
	return document.GetObject(result), err
}

// applyJSONPatchOperation uses the same library as Kustomize, which panics on some malformed operations.
func applyJSONPatchOperation(content []byte, operation jsonpatch.Operation) (result []byte, err error) {
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("its %q operation is malformed", operation.Kind())
		}
	}()
	return jsonpatch.Patch{operation}.Apply(content)
}
