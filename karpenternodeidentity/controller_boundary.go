package karpenternodeidentity

import (
	"regexp"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// BoundaryProps configures [BoundaryDocument].
type BoundaryProps struct {
	// Controller is the props of the controller identity that the boundary must allow. Required, with
	// KarpenterVersion. Without a Cluster that has a literal name, the boundary allows any cluster. Without a queue or
	// queue name, it allows any queue.
	Controller *KarpenterControllerIdentityProps
	// NodeRoleNames are the names of the roles that may be passed to EC2, including any IAM path. "*" is a wildcard.
	// Passing a role's RoleName() token would create a dependency cycle. Default: any role in the account.
	NodeRoleNames []string
	// IPFamily is the IP address family of the pods. Default: IPv4.
	IPFamily IPFamily
	// OmitCNIPolicy omits the actions of the VPC CNI. Default: they are allowed.
	OmitCNIPolicy bool
	// OmitSSMPolicy omits the actions of the SSM agent. Default: they are allowed.
	OmitSSMPolicy bool
	// AllowParameterReads allows ssm:GetParameter and ssm:GetParameters on every parameter, for node
	// roles whose policies grant such reads. Default: only the controller's AMI parameters are allowed.
	AllowParameterReads bool
}

var roleNamePattern = regexp.MustCompile(`^/?([\w+=,.@*-]+/)*[\w+=,.@*-]+$`)

// BoundaryDocument returns a permissions boundary for the controller and node roles in the account and region of
// scope's stack, equal to the output of `karpenter-identity policy --boundary`. Include the node identities' EBSKeys
// and AMIParameters in props.Controller. It creates no resources, and panics if props are invalid.
func BoundaryDocument(scope constructs.Construct, props *BoundaryProps) awsiam.PolicyDocument {
	const kind = "BoundaryDocument"
	cdkutil.RequireScope(kind, scope)
	diags := cdkutil.NewApp(scope.Node().Root()).NewDiagnostics(kind, scope, kind)
	if props == nil || props.Controller == nil {
		diags.AddError("Controller", "missing; set it to the KarpenterControllerIdentityProps, with at least KarpenterVersion")
		diags.PanicOnError()
	}
	diags.PanicOnNilConstructs(props.Controller)
	settings := buildBoundarySettings(diags, props.Controller)
	nodes := permissions.NodePermissions{
		IPv4: !props.OmitCNIPolicy && props.IPFamily != IPFamilyV6,
		IPv6: !props.OmitCNIPolicy && props.IPFamily == IPFamilyV6,
		SSM:  !props.OmitSSMPolicy,

		ParameterReads: props.AllowParameterReads,
	}
	for _, input := range props.NodeRoleNames {
		name := strings.TrimSpace(input)
		if !roleNamePattern.MatchString(cdkutil.MaskTokens(name)) {
			diags.UnlessLookupDummy(name).AddError("NodeRoleNames", `%q is not a valid IAM role name; use a name such as "nodes" or `+
				`"team/nodes", not an ARN`, input)
		}
		nodes.Roles = append(nodes.Roles, settings.RoleARN(strings.TrimPrefix(name, "/")))
	}
	if computeMaxBoundarySize(settings, nodes) > iam.MaxManagedPolicySize {
		settings = settings.WithWildcardResources()
	}
	if size := computeMaxBoundarySize(settings, nodes); size > iam.MaxManagedPolicySize {
		diags.AddError("NodeRoleNames", "the permissions boundary can reach %d characters, but the IAM limit is %d; list fewer "+
			`names, or combine them with the wildcard "*"`,
			size, iam.MaxManagedPolicySize)
	}
	diags.PanicOnError()
	return awsiam.PolicyDocument_FromJson(permissions.BuildDocument(settings.BuildBoundary(nodes)))
}

// buildBoundarySettings returns settings that reference neither the cluster nor the controller identity's resources,
// because those may depend on the boundary.
func buildBoundarySettings(diags *cdkutil.Diagnostics, props *KarpenterControllerIdentityProps) permissions.Settings {
	k := &KarpenterControllerIdentity{stack: diags.Stack}
	k.settings.Features = getEnabledFeatures(props)
	k.settings.ClusterEnvironment = getEnvironment(diags.Stack)
	k.settings.Cluster = permissions.Wildcard
	if props.Cluster != nil {
		if name := diags.CheckCluster(props.Cluster).Name; !cdkutil.HasToken(name) {
			k.settings.Cluster = name
		}
	}
	k.checkVersions(diags, props)
	k.checkQueue(diags, props)
	k.checkLaunchRestrictions(diags, props)
	k.settings.EBSKeys = checkEBSKeys(diags, props.EBSKeys)
	k.settings.AMIParameters = checkAMIParameters(diags, props.AMIParameters)
	if k.settings.Queue == "" && !props.OmitInterruptionQueue {
		name := permissions.Wildcard
		if props.InterruptionQueueName != nil {
			name = *props.InterruptionQueueName
		}
		k.settings.Queue = k.settings.QueueARN(name)
	}
	return k.settings
}

// computeMaxBoundarySize returns the size of the boundary when every token resolves to its maximum length.
func computeMaxBoundarySize(s permissions.Settings, nodes permissions.NodePermissions) int {
	const maxRoleARNLength = maxARNPrefixLength + len("role/") + maxRoleNameLength
	nodes.Roles = padAllTokens(nodes.Roles, maxRoleARNLength)
	return permissions.MeasurePolicySize(padSettings(s).BuildBoundary(nodes))
}
