package cdkutil

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// IgnoresSkipCRDs reports whether the kubectl handler installs a chart's CRDs despite SkipCrds, as the awseksv2 handler does.
func (k *Kubectl) IgnoresSkipCRDs() bool { return k.v2 != nil }

// PatchObject merges patch into the object "kind/name" of an awseksv2 cluster, and returns the resource. The resource
// is retained, because reverting the patch would fail after the object is deleted.
func (k *Kubectl) PatchObject(scope constructs.Construct, id, object string, patch document.Object) awscdk.CfnResource {
	resource := getCustomResource(awseksv2.NewKubernetesPatch(scope, &id, &awseksv2.KubernetesPatchProps{
		Cluster: k.v2, ResourceName: &object, PatchType: awseksv2.PatchType_MERGE,
		ApplyPatch: &patch, RestorePatch: &document.Object{},
	}))
	core.ApplyRemovalPolicy(resource, awscdk.RemovalPolicy_RETAIN)
	return resource
}
