package terraform

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/helm"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/kubernetes"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/terraform/tf"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// chartArchivePattern matches the suffix of a packaged chart's file name or URL.
var chartArchivePattern = regexp.MustCompile(`(?:-v?(\d+\.\d+\.\d+))?\.tgz$`)

func (u *Unit) readRelease(r *tf.Resource, source model.Source) {
	name := path.Base(r.StringValue("chart"))
	chart := &model.Chart{
		Source: source, Namespace: cmp.Or(r.StringValue("namespace"), "default"), Name: r.StringValue("name"), ChartName: chartArchivePattern.ReplaceAllString(name, ""),
		Version: helm.ParseVersion(cmp.Or(r.StringValue("version"), r.StringValue("metadata", "version"))), SkipsCRDs: r.StringValue("skip_crds") == "true",
	}
	if match := chartArchivePattern.FindStringSubmatch(name); match != nil {
		chart.Version = cmp.Or(chart.Version, match[1])
	}
	u.b.Charts = append(u.b.Charts, chart)
	_, callsAWS := permissions.FindAddOn(chart.ChartName)
	switch {
	case chart.ChartName == karpenter.ChartName:
		u.recordIfUnknown(r, helm.AddRelease(u.b, chart, u.collectValuesLayers(r, source)...).Values)
	case chart.ChartName == karpenter.CRDChartName:
		for _, layer := range u.collectValuesLayers(r, source) {
			chart.CRDValues = format.Merge(chart.CRDValues, layer.Values)
		}
	case callsAWS || chart.ChartName == permissions.PodIdentityAgent:
		hasValues := len(document.GetList(r.UnmaskedValue("values")))+len(document.GetList(r.UnmaskedValue("set"))) > 0
		u.b.AddAddon(&model.Addon{Source: source, Name: chart.ChartName, MayHaveRole: hasValues}, false)
	}
}

// collectValuesLayers returns a release's values in Helm's merge order. The provider's two syntaxes, blocks and lists of
// objects, have the same JSON.
func (u *Unit) collectValuesLayers(r *tf.Resource, source model.Source) []model.ValuesLayer {
	var layers []model.ValuesLayer
	addLayer := func(values any, isSecret bool) {
		if isSecret {
			values = maskSecrets(values, nil, isSecretValue)
		}
		if values != nil {
			layers = append(layers, model.ValuesLayer{Source: source, Values: values})
		}
	}
	for _, content := range document.GetStrings(r.UnmaskedValue("values")) {
		addLayer(u.parseYAMLAttribute(r, "values", content), r.IsSensitive("values"))
	}
	for _, attribute := range []string{"set", "set_list", "set_sensitive"} {
		for _, item := range document.GetList(r.UnmaskedValue(attribute)) {
			name := document.GetString(tf.GetNested(item, "name"))
			if symbolic.ContainsSymbol(name) {
				addLayer(name, false)
			} else {
				addLayer(helm.ParseSetFlag(name, convertSetValue(item)), attribute == "set_sensitive" || r.IsSensitive(attribute))
			}
		}
	}
	if len(layers) == 0 && !r.HasAction("update") { // An imported release has its values only in "metadata".
		addLayer(u.parseYAMLAttribute(r, "metadata", document.GetString(tf.GetNested(r.UnmaskedValue("metadata"), "values"))), r.IsSensitive("metadata"))
	}
	return layers
}

// convertSetValue converts the value of a `set` block to the type that Helm infers.
func convertSetValue(item any) any {
	value := document.Get(item, "value")
	content := document.GetString(value)
	_, parseErr := strconv.Atoi(content)
	switch {
	case document.GetString(item, "type") == "string":
	case content == "true" || content == "false":
		return content == "true"
	case parseErr == nil && (content == "0" || content[0] != '0'):
		return json.Number(content)
	}
	return value
}

// parseYAMLAttribute parses the YAML or JSON content of attribute. Errors do not quote content, which may be sensitive.
func (u *Unit) parseYAMLAttribute(r *tf.Resource, attribute, content string) any {
	if symbolic.IsSymbol(content) {
		return content
	}
	bodies, err := document.ParseEmbedded(content)
	if err != nil {
		cause := fmt.Errorf("attribute %s is not valid YAML", attribute)
		if document.IsDuplicateKey(err) { // This error contains no value.
			cause = fmt.Errorf("%s: %w", attribute, err)
		}
		problem := u.b.AddInputError(u.FindSource(r), cause)
		problem.Skipped, problem.MayAffectKarpenter = true, karpenter.ContainsKeyword(r.Address+content)
		return symbolic.NewOpaque("unreadable-text", content)
	}
	if len(bodies) == 0 {
		return nil
	}
	return bodies[0]
}

func (u *Unit) readManifest(r *tf.Resource, source model.Source) {
	body := r.Value("manifest")
	isSecret := r.Type == "kubectl_manifest" || r.IsSensitive("manifest") // The kubectl provider marks every body as sensitive.
	if r.Type == "kubectl_manifest" {
		body = u.parseYAMLAttribute(r, "yaml_body", document.GetString(r.UnmaskedValue("yaml_body")))
	} else if symbolic.IsUnresolved(body) { // The whole attribute may be sensitive. Individually sensitive fields remain masked.
		body = r.UnmaskedValue("manifest")
	}
	if document.Get(body, "kind") == nil && document.Get(body, "value") != nil {
		body = document.Get(body, "value") // A state file wraps the manifest as {"value", "type"}.
	}

	if symbolic.IsUnresolved(body) {
		u.recordIfUnknown(r, body)
		u.b.OpaqueSections = append(u.b.OpaqueSections, &model.OpaqueSection{Source: source, Kinds: model.ClusterResources})
		return
	}
	if isSecret {
		body = maskSecrets(body, nil, isSecretField)
	}
	kubernetes.Read(u.b, body, "", source)
}

// readTypedObject reads the Kubernetes provider's service account and ConfigMap resources.
func (u *Unit) readTypedObject(r *tf.Resource, source model.Source) {
	body := document.Object{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": document.Object{
		"name": r.StringValue("metadata", "name"), "namespace": r.StringValue("metadata", "namespace"), "annotations": tf.GetNested(r.Value("metadata"), "annotations"),
	}}
	if strings.Contains(r.Type, "config_map") {
		body["kind"], body["data"] = "ConfigMap", document.Object{"mapRoles": r.StringValue("data", "mapRoles")}
	}
	kubernetes.Read(u.b, body, "", source)
}
