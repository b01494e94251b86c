// Package helm reads the values of Karpenter's Helm chart, and models the release that the chart renders from them.
package helm

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// AnyNamespace is the symbol for a namespace that the input does not specify.
var AnyNamespace = symbolic.NewSegment("namespace", "")

// AddRelease adds a release of Karpenter's chart, with the service account that the chart creates. Later layers override
// earlier ones.
func AddRelease(b *model.Builder, chart *model.Chart, layers ...model.ValuesLayer) *model.Release {
	r := &model.Release{Chart: chart, Layers: layers, Values: mergeLayers(layers)}
	r.Settings = document.Get(r.Values, "settings")
	for i, variable := range document.GetList(r.Values, "controller", "env") {
		ApplyEnvVar(r, variable, r.LocateValue("controller", "env").Child(i))
	}
	r.Partial = len(document.GetList(r.Values, "controller", "envFrom")) > 0
	image := document.GetObject(r.Values, "controller", "image")
	// The chart pins its image by digest, which takes precedence over a tag.
	isPinnedByDigest := chart.Version != "" && !slices.ContainsFunc(layers, setsDigest)
	if version := ParseVersion(document.GetString(image, "tag")); version != "" && !isPinnedByDigest {
		overridden := *chart
		overridden.Version = version
		r.Chart = &overridden
	}

	account := document.Get(r.Values, "serviceAccount")
	r.CreatesServiceAccount = document.Get(account, "create") == nil || document.GetBool(account, "create")
	r.ServiceAccount = cmp.Or(document.GetString(account, "name"), getDefaultServiceAccount(r))
	if r.CreatesServiceAccount {
		BindByAnnotation(b, account, &model.ServiceAccountBinding{
			Source: chart.Source, Cluster: chart.Cluster, Namespace: chart.Namespace, ServiceAccount: r.ServiceAccount,
		})
	}
	b.Releases = append(b.Releases, r)
	return r
}

func setsDigest(layer model.ValuesLayer) bool {
	_, isSet := document.GetObject(layer.Values, "controller", "image")["digest"]
	return isSet
}

func mergeLayers(layers []model.ValuesLayer) any {
	var overlays []any
	for _, layer := range layers {
		if symbolic.IsUnresolved(layer.Values) {
			return layer.Values
		}
		if layer.Values != nil {
			overlays = append(overlays, layer.Values)
		}
	}
	return format.Merge(nil, overlays...)
}

// ApplyEnvVar applies an entry of the controller's "env" to r. As in Kubernetes, the last entry with a name takes
// precedence.
func ApplyEnvVar(r *model.Release, variable any, source model.Source) {
	name, value := document.GetString(variable, "name"), document.GetString(variable, "value")
	if document.Get(variable, "valueFrom") != nil {
		value = symbolic.NewOpaque(name, "valueFrom")
	}
	if name == "AWS_REGION" {
		r.Region = symbolic.KeepLiteral(value)
	}
	key, isSetting := permissions.SettingsByEnvVar[name]
	if !isSetting {
		return
	}
	settings := document.Object{}
	maps.Copy(settings, document.GetObject(r.Settings))
	settings[key] = value
	if strings.HasSuffix(name, "FEATURE_GATES") {
		settings[key] = karpenter.ParseGates(value)
	}
	if r.EnvVariables == nil {
		r.EnvVariables = map[string]model.EnvVariable{}
	}
	r.Settings = settings
	r.EnvVariables[key] = model.EnvVariable{Source: source, Name: name}
}

var versionPattern = regexp.MustCompile(`^(?:v?(\d+\.\d+(?:\.\d+)?)|~\s*v?(\d+\.\d+)(?:\.\d+)?|v?(\d+\.\d+)\.[xX*])$`)

// ParseVersion returns the Karpenter version that a chart version or image tag specifies, such as "1.14" for "1.14.x". It
// returns "" for a wider range, a branch or a commit.
func ParseVersion(value string) string {
	tag, _, _ := strings.Cut(strings.TrimSpace(value), "@")
	tag, _, _ = strings.Cut(tag, "-")
	if match := versionPattern.FindStringSubmatch(tag); match != nil {
		return cmp.Or(match[1:]...)
	}
	return ""
}

func getDefaultServiceAccount(r *model.Release) string {
	switch {
	case r.HasUnresolvedValues():
		return symbolic.NewOpaque("service-account", r.Name)
	case r.CreatesServiceAccount:
		return karpenter.FullName(r.Name, r.Values)
	}
	return "default"
}

// BindByAnnotation adds binding if metadata has the IRSA role annotation.
func BindByAnnotation(b *model.Builder, metadata any, binding *model.ServiceAccountBinding) {
	if arn := strings.TrimSpace(document.GetString(metadata, "annotations", karpenter.RoleAnnotation)); arn != "" {
		binding.Role = b.FindOrImportRole("", arn, binding.Source)
		b.Bindings = append(b.Bindings, binding)
	}
}

// setPathSegmentPattern matches one segment of a `helm --set` name: a key, in which a backslash escapes a dot, or a list
// index.
var setPathSegmentPattern = regexp.MustCompile(`(?:\\.|[^.\[\\])+|\[\d*\]`)

// ParseSetFlag returns the values that `helm --set name=value` produces. If name has a list index, the whole list is
// unknown.
func ParseSetFlag(name string, value any) any {
	var keys []string
	for _, segment := range setPathSegmentPattern.FindAllString(name, -1) {
		if strings.HasPrefix(segment, "[") {
			value = symbolic.NewOpaque("list", name+document.EncodeJSON(value))
			break
		}
		keys = append(keys, strings.ReplaceAll(segment, `\.`, "."))
	}
	return format.NestUnderKeys(value, keys...)
}
