package templates

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
)

// The resource types that more than one file names.
const (
	addonType              = "AWS::EKS::Addon"
	customClusterType      = "Custom::AWSCDK-EKS-Cluster"
	oidcProviderType       = "AWS::IAM::OIDCProvider"
	customOIDCProviderType = "Custom::AWSCDKOpenIdConnectProvider"
	chartType              = "Custom::AWSCDK-EKS-HelmChart"
	manifestType           = "Custom::AWSCDK-EKS-KubernetesResource"
)

// commonNoImpact applies to every type. The rules compare the service token, and the tags that a selector or policy reads.
const commonNoImpact = "Tags Description ServiceToken ServiceTimeout "

// types has the fields of [changeset.Type], with spaces between properties.
var types = changeset.Types{
	"AWS::IAM::Role": {
		Lifecycle: changeset.Analyzed, Analyzed: "AssumeRolePolicyDocument Policies ManagedPolicyArns PermissionsBoundary",
		NoImpact: "MaxSessionDuration", AppendSafe: "Policies ManagedPolicyArns AssumeRolePolicyDocument.Statement",
	},
	"AWS::IAM::ManagedPolicy": {
		Lifecycle: changeset.Analyzed, Analyzed: "PolicyDocument Roles", NoImpact: "Users Groups", AppendSafe: "PolicyDocument.Statement Roles", AttachesBy: "Roles",
	},
	"AWS::IAM::Policy": {
		Lifecycle: changeset.Analyzed, Analyzed: "PolicyDocument Roles", NoImpact: "PolicyName Users Groups",
		AppendSafe: "PolicyDocument.Statement Roles", AttachesBy: "Roles",
	},
	"AWS::IAM::RolePolicy":      {Lifecycle: changeset.Analyzed, Analyzed: "PolicyDocument", AppendSafe: "PolicyDocument.Statement", AttachesBy: "RoleName"},
	"AWS::IAM::InstanceProfile": {Lifecycle: changeset.Analyzed, Analyzed: "Roles"},
	oidcProviderType:            {NoImpact: "ThumbprintList", AppendSafe: "ClientIdList"},

	customOIDCProviderType: {NoImpact: "ThumbprintList CodeHash RejectUnauthorized", AppendSafe: "ClientIDList"},

	"AWS::EKS::Cluster": {
		Lifecycle: changeset.Analyzed, Analyzed: "Version AccessConfig.AuthenticationMode ComputeConfig.Enabled",
		NoImpact: "Logging UpgradePolicy DeletionProtection Force ControlPlaneScalingConfig", AppendSafe: "ResourcesVpcConfig.SecurityGroupIds",
	},
	customClusterType: {
		Lifecycle: changeset.Analyzed, Analyzed: "Config.version Config.accessConfig.authenticationMode " + strings.Join(trueByDefault, " "),
		NoImpact: "AssumeRoleArn AttributesRevision Config.logging Config.tags Config.deletionProtection",
	},
	"AWS::EKS::AccessEntry":            {Lifecycle: changeset.Analyzed, AppendSafe: "AccessPolicies"},
	"AWS::EKS::PodIdentityAssociation": {Lifecycle: changeset.Analyzed, Analyzed: "RoleArn DisableSessionTags"},
	addonType: {
		Lifecycle: changeset.Analyzed, NoImpact: "AddonVersion ResolveConflicts PreserveOnDelete",
	},
	"AWS::EKS::Nodegroup": {
		Lifecycle: changeset.Analyzed, Analyzed: "ScalingConfig Taints Labels",
		NoImpact: "Version ReleaseVersion UpdateConfig ForceUpdateEnabled NodeRepairConfig",
	},
	"AWS::EKS::FargateProfile":          {Lifecycle: changeset.Additive},
	"Custom::AWSCDK-EKS-FargateProfile": {Lifecycle: changeset.Additive, NoImpact: "AssumeRoleArn Config.tags"},
	chartType: {
		Lifecycle: changeset.Analyzed, Analyzed: "ClusterName Chart Release Namespace Version Values",
		NoImpact: "RoleArn Wait Timeout Atomic CreateNamespace SkipCrds",
	},
	manifestType: {Lifecycle: changeset.Analyzed, Analyzed: "ClusterName Manifest", NoImpact: "RoleArn Overwrite PruneLabel SkipValidation"},
	"Custom::AWSCDK-EKS-KubernetesPatch": {
		Lifecycle: changeset.Analyzed, Analyzed: "ClusterName ResourceName ApplyPatchJson", NoImpact: "RoleArn RestorePatchJson",
	},

	"AWS::SQS::Queue": {
		Lifecycle: changeset.Analyzed, NoImpact: "MessageRetentionPeriod SqsManagedSseEnabled ReceiveMessageWaitTimeSeconds KmsDataKeyReusePeriodSeconds",
	},
	"AWS::SQS::QueuePolicy":       {Lifecycle: changeset.Interchangeable, Analyzed: "PolicyDocument Queues", AttachesBy: "Queues"},
	"AWS::SQS::QueueInlinePolicy": {Lifecycle: changeset.Interchangeable, Analyzed: "PolicyDocument", AttachesBy: "Queue"},
	"AWS::Events::Rule":           {Lifecycle: changeset.Interchangeable, Analyzed: "EventPattern Targets State EventBusName"},
	"AWS::KMS::Key": {
		Analyzed: "KeyPolicy", NoImpact: "EnableKeyRotation RotationPeriodInDays PendingWindowInDays", AppendSafe: "KeyPolicy.Statement",
	},

	"AWS::EC2::Subnet":                      {Lifecycle: changeset.Analyzed},
	"AWS::EC2::SecurityGroup":               {Lifecycle: changeset.Analyzed, AppendSafe: "SecurityGroupIngress SecurityGroupEgress"},
	"AWS::EC2::SecurityGroupIngress":        {Lifecycle: changeset.Additive, AttachesBy: "GroupId", Analyzed: "SourceSecurityGroupId"},
	"AWS::EC2::SecurityGroupEgress":         {AttachesBy: "GroupId", Analyzed: "DestinationSecurityGroupId"},
	"AWS::EC2::SubnetRouteTableAssociation": {AttachesBy: "SubnetId"},
	"AWS::EC2::SubnetNetworkAclAssociation": {AttachesBy: "SubnetId"},
	"AWS::EC2::SubnetCidrBlock":             {Lifecycle: changeset.Additive, AttachesBy: "SubnetId"},
	"AWS::EC2::NetworkAclEntry":             {AttachesBy: "NetworkAclId"},
	"AWS::EC2::Route":                       {AttachesBy: "RouteTableId"},
	"AWS::EC2::VPCCidrBlock":                {Lifecycle: changeset.Additive, AttachesBy: "VpcId"},
	"AWS::EC2::VPCGatewayAttachment":        {Lifecycle: changeset.Additive, AttachesBy: "VpcId"},
	"AWS::EC2::VPCDHCPOptionsAssociation":   {AttachesBy: "VpcId"},
	"AWS::EC2::VPCEndpoint":                 {AttachesBy: "VpcId", AppendSafe: "SubnetIds RouteTableIds SecurityGroupIds"},
}

var lookupType = types.NewLookup(commonNoImpact)
