package karpenternodeidentity

import (
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

const autoModeIdentityFix = "set AutoMode: true on that identity, and set Spec to a spec.AutoModeNodeClass or omit it"

func (c *NodeClass) isOnAutoModeCluster(view cdkutil.View) bool {
	return document.GetBool(c.target.cluster.GetProperty(view, "computeConfig", "enabled"))
}

// checkAutoModeSpec rejects a standalone class with an Auto Mode spec whose identity lacks AutoMode.
// Validating it as an EC2NodeClass would ask for amiSelectorTerms, which is the wrong fix.
func (c *NodeClass) checkAutoModeSpec(diags *cdkutil.Diagnostics, userSpec any) {
	if c.target.controller != nil || c.isAutoMode() || !isEmptyList(c.object.spec()["amiSelectorTerms"]) {
		return
	}
	switch userSpec.(type) {
	case spec.AutoModeNodeClass, *spec.AutoModeNodeClass:
		diags.AddError("Identity", "Spec is a spec.AutoModeNodeClass, but %s lacks AutoMode; set AutoMode: true on that identity", c.identity.path)
	default:
		if !c.isOnAutoModeCluster(diags.View) {
			return
		}
		diags.AddError("Identity", "the cluster runs EKS Auto Mode, but %s lacks AutoMode; %s", c.identity.path, autoModeIdentityFix)
	}
	diags.PanicOnError()
}

// checkAutoModeIdentity rejects an EC2NodeClass on an Auto Mode cluster, unless the app declares a self-managed Karpenter.
func (s *stageState) checkAutoModeIdentity(diags *cdkutil.Diagnostics, c *NodeClass) {
	isInAddOn := c.target.controller != nil && c.target.kubectl != nil // The audit rule auto-mode reports the add-on.
	if c.isAutoMode() || isInAddOn || !c.isOnAutoModeCluster(diags.View) {
		return
	}
	identity, cluster := c.identity, c.target.cluster
	clusterRoleARN := document.GetString(cluster.GetProperty(cluster.DefiningStack.EarlyView(), "roleArn"))
	isSelfManaged := c.target.controller != nil || identity.declaredVersion != "" || s.findController(diags.View, identity) != nil
	if isSelfManaged && diags.View.RolesDiffer(clusterRoleARN, identity.controllerRole.ARN) {
		diags.AddWarning("auto-mode-class", "The cluster runs EKS Auto Mode, which ignores this EC2NodeClass and owns two of "+
			"Karpenter's CRDs. For self-managed Karpenter, set DefaultCapacityType: awseksv2.DefaultCapacityType_NODEGROUP on the cluster.")
		return
	}
	diags.AddError("Identity", "the cluster runs EKS Auto Mode, which has no EC2NodeClass, but %s lacks AutoMode; %s. For "+
		"self-managed Karpenter, set DefaultCapacityType: awseksv2.DefaultCapacityType_NODEGROUP on the cluster",
		identity.path, autoModeIdentityFix)
}

// checkAutoModeProps rejects the props that an Auto Mode node class does not support.
func (c *NodeClass) checkAutoModeProps(diags *cdkutil.Diagnostics, props *NodeClassProps) {
	if c.target.controller != nil {
		diags.AddError("Identity", "%s has AutoMode, but this %s is for self-managed Karpenter; use NewNodeClass for Auto Mode, or "+
			"use an identity without AutoMode", c.identity.path, c.target.displayName())
		diags.PanicOnError()
	}
	if strings.TrimSpace(props.KarpenterVersion) != "" {
		diags.AddError("KarpenterVersion", "EKS Auto Mode has no configurable Karpenter version; remove KarpenterVersion")
	}
	if c.object.spec()["amiSelectorTerms"] != nil {
		diags.AddError("Spec", "amiSelectorTerms is an EC2NodeClass field, but %s has AutoMode, in which EKS selects the AMI; use a "+
			"spec.AutoModeNodeClass", c.identity.path)
		diags.PanicOnError()
	}
}

// grantTags allows the cluster's IAM role to launch instances with the class's final tag keys, which the AWS managed
// policy does not allow.
func (c *NodeClass) grantTags() {
	keys := document.SortedKeys(document.GetObject(c.object.spec(), "tags"))
	if !c.isAutoMode() || len(keys) == 0 || c.hasTagsGrant {
		return
	}
	c.hasTagsGrant = true
	stack, role := c.object.stack, c.identity.controllerRole
	statement := permissions.BuildAutoModeLaunchStatement("", keys)
	id := stack.NewStableID(c.object.cluster, "NodeClassTags", c.Name())
	policy := awsiam.NewPolicy(c, new("Tags"), &awsiam.PolicyProps{
		PolicyName: new(id.Resolve() + "-" + stack.Region),
		Document:   awsiam.PolicyDocument_FromJson(permissions.BuildDocument([]permissions.Statement{statement})),
	})
	if stack.TryAttachPolicy(policy, role) {
		resource, _ := policy.Node().DefaultChild().(awscdk.CfnResource)
		id.Apply(resource)
		c.object.lifecycle.applyRemovalPolicy(resource) // A retained class still needs the policy.
		c.object.resource.Node().AddDependency(resource)
	} else if !cdkutil.RolesAreCustomized(c) {
		stack.FinalView().AddWarning(c, "tags-not-granted", "The cluster's IAM role %s, so no policy was attached. This node class "+
			"has tags, and cannot launch nodes until the role's owner adds this statement: %s",
			stack.DescribeAttachFailure(role), document.EncodeJSON(statement.Object()))
	}
}

func (c *NodeClass) isAutoMode() bool { return c.identity != nil && c.identity.isAutoMode }
