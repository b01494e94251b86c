package permissions

// The actions that read SSM parameters.
const (
	GetParameter        = "ssm:GetParameter"
	GetParameters       = "ssm:GetParameters"
	GetParametersByPath = "ssm:GetParametersByPath"
)

// SSMHeartbeatAction is the action by which the SSM agent registers its instance.
const SSMHeartbeatAction = "ssm:UpdateInstanceInformation"

// SSMAgentActions and SSMParameterActions together are the actions of [SSMPolicy], which allows them on every resource.
var (
	SSMAgentActions = []string{
		"ec2messages:AcknowledgeMessage", "ec2messages:DeleteMessage", "ec2messages:FailMessage", "ec2messages:GetEndpoint",
		"ec2messages:GetMessages", "ec2messages:SendReply", "ssm:DescribeAssociation", "ssm:DescribeDocument",
		"ssm:GetDeployablePatchSnapshotForInstance", "ssm:GetDocument", "ssm:GetManifest",
		"ssm:ListAssociations", "ssm:ListInstanceAssociations", "ssm:PutComplianceItems", "ssm:PutConfigurePackageResult",
		"ssm:PutInventory", "ssm:UpdateAssociationStatus", "ssm:UpdateInstanceAssociationStatus", SSMHeartbeatAction,
		"ssmmessages:CreateControlChannel", "ssmmessages:CreateDataChannel", "ssmmessages:OpenControlChannel", "ssmmessages:OpenDataChannel"}
	SSMParameterActions = []string{GetParameter, GetParameters}
)

// BuildSSMAgentStatements returns the statements that allow the SSM agent's calls and no parameter read.
func BuildSSMAgentStatements() []Statement { return allowOnAllResources(SSMAgentActions...) }
