package karpenternodeidentity

import (
	"slices"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

const controllerKind = "KarpenterControllerIdentity"

// KarpenterControllerIdentity is the IAM role of the Karpenter controller, with the policies for its Karpenter
// version, its credentials and its interruption queue.
type KarpenterControllerIdentity struct {
	constructs.Construct

	stack    *cdkutil.Stack
	path     string
	cluster  *cdkutil.Cluster
	settings permissions.Settings
	// idScope is nil unless the identity's own props select LogicalIDsStable.
	idScope *cdkutil.StableScope

	role                *cdkutil.Role
	isRoleCreated       bool
	arePoliciesExternal bool

	queue     awssqs.IQueue // Nil with OmitInterruptionQueue.
	queueName string

	credentials               Credentials
	namespace, serviceAccount string
	association               awscdk.CfnResource       // Nil unless Pod Identity is used.
	agent                     *cdkutil.ClusterResource // Nil unless Pod Identity is used on a defined cluster.

	// prerequisites are the resources that the Helm chart depends on.
	prerequisites prerequisites
}

// NewKarpenterControllerIdentity creates the controller's IAM resources. Create one per cluster. It panics if props are invalid.
func NewKarpenterControllerIdentity(
	scope constructs.Construct, id string, props *KarpenterControllerIdentityProps,
) *KarpenterControllerIdentity {
	stage, diags := beginConstruct(controllerKind, scope, id)
	if props == nil {
		diags.AddError("props", "nil; pass &KarpenterControllerIdentityProps{} with at least Cluster and KarpenterVersion")
		diags.PanicOnError()
	}
	k := checkControllerProps(diags, props)
	checkLogicalIDs(diags, props.LogicalIDs)
	if props.LogicalIDs == LogicalIDsStable {
		stage.reserveStableName(diags, k.cluster, controllerID, false)
	}
	diags.PanicOnError()
	k.create(stage, diags, scope, id, props)
	return k
}

func (k *KarpenterControllerIdentity) create(
	stage *stageState, diags *cdkutil.Diagnostics, scope constructs.Construct, id string, props *KarpenterControllerIdentityProps,
) {
	constructs.NewConstruct_Override(k, scope, &id)
	k.path = cdkutil.GetPath(k)
	diags.AttachTo(k)
	if props.LogicalIDs == LogicalIDsStable {
		k.idScope = k.stack.NewStableScope(k, k.cluster.Name, controllerID)
	}
	if k.role == nil {
		k.role = k.newRole(props)
		k.isRoleCreated = true
	}
	k.prerequisites.definedOnly = append(k.prerequisites.definedOnly, k.role.CDK)
	if !props.OmitInterruptionQueue {
		k.routeInterruptions(props)
	}
	k.attachPolicies(props)
	k.bindServiceAccount(props, stage.app)
	if k.idScope != nil {
		k.idScope.AssignIDs(k)
	}
	stage.requireGuards(k.stack, k.cluster).inheritRoleSettings(props.PermissionsBoundary, props.Path)

	k.stack.RecordReferences(k.cluster.Ref, k.role.Name, k.settings.Queue, k.settings.LaunchVPC)
	k.stack.RecordReferences(slices.Concat(k.settings.EBSKeys, k.settings.AMIParameters, k.settings.AMIOwners)...)
	stage.controllers = append(stage.controllers, k)
}

// Role returns the controller's role. Pass it to each node identity as ControllerRole.
func (k *KarpenterControllerIdentity) Role() awsiam.IRole { return k.role.CDK }

// InterruptionQueue returns the queue, or nil with OmitInterruptionQueue.
func (k *KarpenterControllerIdentity) InterruptionQueue() awssqs.IQueue { return k.queue }

// Namespace returns the namespace to install the chart into.
func (k *KarpenterControllerIdentity) Namespace() string { return k.namespace }

// HelmValues returns the Helm values that must match the IAM resources: cluster name, queue name, service account and
// feature settings. Strings may be tokens. Each call returns a new map.
func (k *KarpenterControllerIdentity) HelmValues() map[string]any {
	settings := map[string]any{"clusterName": k.cluster.Name}
	if k.queue != nil {
		settings["interruptionQueue"] = k.queueName
	}
	for _, feature := range k.settings.Features {
		// The feature may be supported only by OtherKarpenterVersion.
		if feature.Setting != nil && k.settings.Version.Minor >= feature.Since {
			settings[feature.Setting.Key] = true
		}
	}
	serviceAccount := map[string]any{"name": k.serviceAccount}
	if k.credentials == CredentialsIRSA {
		serviceAccount["annotations"] = map[string]any{karpenter.RoleAnnotation: k.role.ARN}
	}
	return map[string]any{"settings": settings, "serviceAccount": serviceAccount}
}
