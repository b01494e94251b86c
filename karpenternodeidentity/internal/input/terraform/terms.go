package terraform

import "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"

// terms are Terraform's names and fixes, for findings about the resources of a plan or a state.
var terms = &model.Terms{
	Stack:                  "state",
	RolePolicy:             "an aws_iam_role_policy",
	TrustPolicy:            "assume_role_policy",
	AccessEntry:            "an aws_eks_access_entry",
	AccessPolicy:           "an aws_eks_access_policy_association of",
	AuthenticationMode:     "access_config.authentication_mode",
	PodIdentityAssociation: "an aws_eks_pod_identity_association",

	AtDeployment:    "after apply",
	Imported:        "in no state of the input",
	DeploymentFails: "The apply fails",
	AndRollsBack:    "", // Terraform does not roll back.

	Attach:          "With an aws_iam_role_policy_attachment, attach",
	ToPaste:         "To paste into its jsonencode",
	AddDefinition:   "Check a later plan if this plan creates it",
	DisableAutoMode: "set compute_config.enabled to false",

	SplitPolicyFix:  "Split it into several aws_iam_policy resources or, in the Karpenter module, set enable_inline_policy.",
	PrincipalARNFix: "Set principal_arn to the role's arn.",
	MissingPolicyFix: "If this plan creates it, check a later plan. " +
		"Otherwise pass its document with --policy ARN=FILE, or add an account snapshot.",
	UnresolvedValueFix:  checkLaterPlan,
	MissingResourcesFix: checkLaterPlan,
}

const checkLaterPlan = "Check a later plan, created after this one is applied."
