package karpenternodeidentity

import (
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
)

// KarpenterAddOnProps configures a [KarpenterAddOn].
type KarpenterAddOnProps struct {
	// Controller provides the cluster, the namespace and the Karpenter version, which must include a patch number. Required.
	Controller *KarpenterControllerIdentity
	// HelmValues are deep-merged with the controller's HelmValues, and must not conflict with them. A nil value
	// removes a chart default. Default: none.
	HelmValues map[string]any
	// Repository is the OCI prefix or Helm repository URL of the charts karpenter and karpenter-crd. Default:
	// "oci://public.ecr.aws/karpenter".
	Repository *string
	// Timeout is how long Helm waits for each chart, at most 15 minutes. Default: 10 minutes.
	Timeout time.Duration
	// ReleaseName is the Helm release name. The CRD release has this name with the suffix "-crd". Default: "karpenter".
	ReleaseName string
	// AdoptExisting adopts a Helm release, node classes and pools that already exist in the cluster under the same
	// names. It implies RemovalPolicy RETAIN. Default: an existing release or object fails the deployment.
	AdoptExisting bool

	// LogicalIDs is the logical id scheme of the charts, node classes and pools. Use [LogicalIDsStable] for a new
	// add-on. To change it on a deployed add-on, follow docs/changing.md. Default: [LogicalIDsByPath].
	LogicalIDs LogicalIDs
	// RemovalPolicy applies to the karpenter chart, the node classes and the pools. With RETAIN, they remain in the
	// cluster when they are removed from the stack. The CRDs are always retained. Default: they are deleted, which
	// terminates their nodes.
	RemovalPolicy awscdk.RemovalPolicy
}
