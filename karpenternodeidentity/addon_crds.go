package karpenternodeidentity

import (
	"strings"

	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

// If the kubectl handler ignores SkipCrds, installing the main chart applies that chart's copies of the CRDs. Helm 3
// skips existing CRDs. Helm 4 overwrites them, which removes the CRD chart's ownership metadata. An upgrade does not
// modify them.

// restoreCRDOwner patches the CRD chart's Helm ownership metadata back onto the CRDs after the main chart is installed.
func (k *KarpenterAddOn) restoreCRDOwner(crds cdkutil.Chart) {
	if !k.target.kubectl.IgnoresSkipCRDs() {
		return
	}
	patches := constructs.NewConstruct(k, new("CRDOwner"))
	patches.Node().AddDependency(k.chart)
	for _, name := range k.controller.settings.Version.CRDs() {
		plural, _, _ := strings.Cut(name, ".")
		resource := k.target.kubectl.PatchObject(patches, plural, "crd/"+name, document.Object{"metadata": document.Object{
			"labels": document.Object{"app.kubernetes.io/managed-by": "Helm"},
			"annotations": document.Object{
				"meta.helm.sh/release-name": crds.Release, "meta.helm.sh/release-namespace": crds.Namespace,
			},
		}})
		k.applyIDScheme(resource, "CRDOwner", plural)
	}
}

// checkConversionWebhook warns if Helm 4 would point the conversion webhook of Karpenter 1.0 at the wrong service. A
// patch cannot fix this, because it would own fields that the CRDs of 1.1 must remove.
func (k *KarpenterAddOn) checkConversionWebhook(diags *cdkutil.Diagnostics, mainChart cdkutil.Chart) {
	service := mainChart.Namespace + "/" + karpenter.FullName(mainChart.Release, k.values)
	version := k.controller.settings.Version
	if version.HasPatch && version.HasConversionWebhook() && service != "kube-system/karpenter" && k.target.kubectl.IgnoresSkipCRDs() {
		diags.AddWarning("conversion-webhook", "On an awseksv2 cluster, Helm 4 points the conversion webhook of Karpenter 1.0 at "+
			"kube-system/karpenter, but the service is %s. Use Karpenter 1.1 or later, "+
			"or a kubectl layer with Helm 3, such as v32; the current layers from v33 have Helm 4.", service)
	}
}
