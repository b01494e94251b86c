package karpenternodeidentity

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// FromYAMLProps configures [KarpenterAddOn.AddFromYAML].
type FromYAMLProps struct {
	// Identity replaces the role or instanceProfile of each class. Required, unless Identities has an entry for every class.
	Identity *KarpenterNodeIdentity
	// Identities overrides Identity by class name. Default: none.
	Identities map[string]*KarpenterNodeIdentity
}

// NodeObjects contains the objects that AddFromYAML added, by name.
type NodeObjects struct {
	Classes  map[string]*NodeClass
	Pools    map[string]*NodePool
	Overlays map[string]*NodeOverlay
}

// AddFromYAML adds the node classes, pools and overlays in text, which is YAML manifests or the output of `kubectl get
// -o yaml`. Names and settings are preserved, except for a class's role or instanceProfile. Metadata added by the API
// server and by deployment tools is removed. text may contain CDK tokens. It panics if a manifest is invalid, or has a
// placeholder such as ${NAME} outside userData.
func (k *KarpenterAddOn) AddFromYAML(text string, props *FromYAMLProps) *NodeObjects {
	return k.target.addFromYAML(text, copyProps(props))
}

// AddFromYAML is [KarpenterAddOn.AddFromYAML], with [Karpenter.Nodes] as the default Identity.
func (k *Karpenter) AddFromYAML(text string, props *FromYAMLProps) *NodeObjects {
	props = copyProps(props)
	props.Identity = cmp.Or(props.Identity, k.nodes)
	return k.addOn.AddFromYAML(text, props)
}

func (t *deploymentTarget) addFromYAML(text string, props *FromYAMLProps) *NodeObjects {
	diags := t.app.cdk.NewDiagnostics("AddFromYAML", t.scope, "YAML")
	byKind := checkManifests(diags, text, props)
	diags.PanicOnError()
	added := &NodeObjects{map[string]*NodeClass{}, map[string]*NodePool{}, map[string]*NodeOverlay{}}
	for _, m := range byKind[classAPIKind] {
		convertYAMLBooleans(classAPIKind, m.spec, t.version)
		added.Classes[m.name] = t.addClass(m.name, &NodeClassProps{
			Identity: cmp.Or(props.Identities[m.name], props.Identity), Spec: m.spec, Labels: m.labels, Annotations: m.annotations,
		})
	}
	for _, m := range byKind[poolKind] {
		class := added.Classes[m.className()]
		added.Pools[m.name] = t.addPool(m.name, &NodePoolProps{
			NodeClass: class, Spec: m.spec, Labels: m.labels, Annotations: m.annotations, keepsRequirements: true,
		})
	}
	for _, m := range byKind[overlayKind] {
		added.Overlays[m.name] = t.addOverlay(m.name, &NodeOverlayProps{Spec: m.spec, Labels: m.labels, Annotations: m.annotations})
	}
	return added
}

// A parsedManifest contains the user-written fields of a Kubernetes object.
type parsedManifest struct {
	name                string
	spec                document.Object
	labels, annotations map[string]string
}

func (m parsedManifest) className() string {
	return document.GetString(m.spec, "template", "spec", "nodeClassRef", "name")
}

func checkManifests(diags *cdkutil.Diagnostics, text string, props *FromYAMLProps) map[string][]parsedManifest {
	const fix = "pass the output of `kubectl get ec2nodeclasses,nodepools -o yaml`"
	documents, err := parseWithTokens(text)
	if err != nil {
		diags.AddError("text", "%v; %s", err, fix)
		if names := findPlaceholders(text); len(names) > 0 {
			diags.AddError("text", "a placeholder (%s) may cause that error; outside userData, %s", strings.Join(names, ", "), placeholderFix)
		}
		return nil
	}
	byKind, classes := map[string][]parsedManifest{}, map[string]bool{}
	for _, object := range flattenDocuments(documents) {
		kind := document.GetString(object, "kind")
		m := parsedManifest{
			name: document.GetString(object, "metadata", "name"), spec: document.GetObject(object, "spec"),
			labels: getUserMetadata(object, "labels"), annotations: getUserMetadata(object, "annotations"),
		}
		switch {
		case kind != classAPIKind && kind != poolKind && kind != overlayKind || m.spec == nil:
			diags.AddError("text", "%s %q is not an EC2NodeClass, NodePool or NodeOverlay with a spec; %s, not a file name",
				cmp.Or(kind, "the document"), m.name, fix)
		case strings.HasSuffix(document.GetString(object, "apiVersion"), "/v1beta1"):
			diags.AddError("text", "%s %s has API version v1beta1, whose schema differs from v1; %s on Karpenter 1.0 or later", kind, m.name, fix)
		}
		if kind == classAPIKind {
			delete(m.spec, "role")
			delete(m.spec, "instanceProfile")
		}
		m.checkPlaceholders(diags, kind)
		byKind[kind], classes[m.name] = append(byKind[kind], m), classes[m.name] || kind == classAPIKind
	}
	if len(byKind) == 0 {
		diags.AddError("text", "the YAML contains no objects; %s", fix)
	}
	for _, pool := range byKind[poolKind] {
		if !classes[pool.className()] {
			diags.AddError("text", "NodePool %s references EC2NodeClass %q, which is not in the YAML; add that class",
				pool.name, pool.className())
		}
	}
	for _, name := range document.SortedKeys(props.Identities) {
		if !classes[name] {
			diags.AddError("Identities", "the YAML has no EC2NodeClass %q; correct the key, or remove it", name)
		}
	}
	return byKind
}

// flattenDocuments expands arrays and List objects, and skips empty documents.
func flattenDocuments(documents []any) (objects []any) {
	for _, d := range documents {
		if list, isList := d.([]any); isList {
			objects = append(objects, flattenDocuments(list)...)
		} else if strings.HasSuffix(document.GetString(d, "kind"), "List") {
			objects = append(objects, flattenDocuments(document.GetList(d, "items"))...)
		} else if d != nil {
			objects = append(objects, d)
		}
	}
	return objects
}

// toolMetadataPattern matches the labels and annotations that kubectl, CDK, Helm, Argo CD, Flux and Karpenter use to
// track an object.
var toolMetadataPattern = regexp.MustCompile(`^(kubectl\.kubernetes\.io|aws\.cdk\.eks|meta\.helm\.sh|\w+\.toolkit\.fluxcd\.io)/|` +
	`^(app\.kubernetes\.io/managed-by|argocd\.argoproj\.io/tracking-id)$|^karpenter\.[\w.]+/\w+-hash(-version)?$`)

func getUserMetadata(object any, field string) map[string]string {
	userMetadata := map[string]string{}
	for key, value := range document.GetObject(object, "metadata", field) {
		if !toolMetadataPattern.MatchString(key) {
			userMetadata[key] = document.GetString(value)
		}
	}
	return userMetadata
}
