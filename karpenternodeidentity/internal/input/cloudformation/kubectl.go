package cloudformation

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/helm"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/kubernetes"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func readManifest(b *model.Builder, r *cfn.Resource, source model.Source) {
	kubernetes.Read(b, parseEmbeddedProperty(b, r, source, "Manifest"), r.StringProperty("ClusterName"), source.Child("Properties", "Manifest"))
}

var credentialValuesPattern = regexp.MustCompile(`serviceAccount|hostNetwork|AWS_|[sS]ecret|provider`)

func readChart(b *model.Builder, r *cfn.Resource, source model.Source) {
	name := strings.TrimSuffix(r.StringProperty("Chart"), "/")
	if repository := r.StringProperty("Repository"); strings.HasPrefix(repository, "oci://") && !symbolic.ContainsSymbol(path.Base(repository)) {
		name = path.Base(repository) // CDK ignores the Chart property for an OCI repository.
	}
	if name == "" && r.StringProperty("ChartAssetURL") != "" {
		name = inferAssetChartName(r)
	}
	chart := &model.Chart{
		Source: source, Cluster: r.StringProperty("ClusterName"), Namespace: cmp.Or(r.StringProperty("Namespace"), "default"),
		Name: r.StringProperty("Release"), ChartName: name[strings.LastIndex(name, "/")+1:], Version: r.StringProperty("Version"),
		SkipsCRDs: document.GetBool(r.Property("SkipCrds")),
	}
	if chart.ChartName == karpenter.CRDChartName {
		chart.CRDValues = parseEmbeddedProperty(b, r, source, "Values")
	}
	b.Charts = append(b.Charts, chart)
	if chart.ChartName == karpenter.ChartName {
		helm.AddRelease(b, chart, model.ValuesLayer{Source: source.Child("Properties", "Values"), Values: parseEmbeddedProperty(b, r, source, "Values")})
	}
	if _, callsAWS := permissions.FindAddOn(chart.ChartName); callsAWS || chart.ChartName == permissions.PodIdentityAgent {
		// Values for the service account, host network or environment may provide credentials.
		mayHaveRole := credentialValuesPattern.MatchString(r.StringProperty("Values")) || symbolic.IsSymbol(r.StringProperty("Values"))
		b.AddAddon(&model.Addon{Source: source, Cluster: chart.Cluster, Name: chart.ChartName, MayHaveRole: mayHaveRole}, false)
	}
}

var karpenterSettingsPattern = regexp.MustCompile(`"settings"\s*:\s*\{.*"clusterName"`)

// inferAssetChartName identifies Karpenter's charts by release name and values, because the template has no chart name for
// an asset.
func inferAssetChartName(r *cfn.Resource) string {
	switch release := strings.ToLower(r.StringProperty("Release")); {
	case karpenterSettingsPattern.MatchString(r.StringProperty("Values")):
		return karpenter.ChartName
	case strings.Contains(release, "karpenter") && strings.Contains(release, "crd"):
		return karpenter.CRDChartName
	}
	return ""
}

// readPatch reads a KubernetesPatch resource. Call it after the manifests have been read.
func readPatch(b *model.Builder, r *cfn.Resource, source model.Source) {
	var mergePatch any
	if r.StringProperty("PatchType") == "merge" {
		mergePatch = r.EmbeddedProperty("ApplyPatchJson")
	}
	kubernetes.ReadPatch(b, r.StringProperty("ResourceName"), r.StringProperty("ClusterName"), document.GetObject(mergePatch), source)
}

// parseEmbeddedProperty parses the document in property. A syntax error is reported as a problem, unless the string contains
// an unresolved value that may make it valid.
func parseEmbeddedProperty(b *model.Builder, r *cfn.Resource, source model.Source, property string) any {
	content, isText := r.Property(property).(string)
	if !isText || symbolic.ContainsOpaque(content) {
		return r.EmbeddedProperty(property)
	}
	body, err := cfn.ParseEmbedded(content)
	if err != nil {
		problem := b.AddInputError(source, fmt.Errorf("%s: %w", property, err))
		problem.MayAffectKarpenter = containsKarpenter(r)
		b.OpaqueSections = append(b.OpaqueSections, &model.OpaqueSection{Source: source, Kinds: model.ClusterResources, ParameterTokens: tokenize(content)})
		return symbolic.NewOpaque("unreadable-text", content)
	}
	return body
}
