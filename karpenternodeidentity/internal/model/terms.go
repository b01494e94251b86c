package model

// Terms are the names and fixes that differ between deployment tools. A rule gets them from
// [Source.Terms], so that it does not depend on the input format. [defaultTerms] shows the form of each.
type Terms struct {
	// Names of resources and properties.
	Stack, RolePolicy, TrustPolicy, AccessEntry, AccessPolicy, AuthenticationMode, PodIdentityAssociation string
	// Parts of a message or symptom.
	AtDeployment, Imported, DeploymentFails, AndRollsBack string
	// Parts of a fix.
	Attach, ToPaste, AddDefinition, DisableAutoMode string
	// Complete fixes.
	SplitPolicyFix, PrincipalARNFix, MissingPolicyFix, UnresolvedValueFix, MissingResourcesFix string
	// SuggestsConstructs is set if a fix may recommend this library's constructs.
	SuggestsConstructs bool
}

// defaultTerms are those of CloudFormation and CDK. They also apply to files outside a stack.
var defaultTerms = Terms{
	Stack:                  "stack",
	RolePolicy:             "a policy",
	TrustPolicy:            "trust policy",
	AccessEntry:            "an access entry",
	AccessPolicy:           "the access policy",
	AuthenticationMode:     "authentication mode",
	PodIdentityAssociation: "a Pod Identity association",

	AtDeployment:    "at deployment",
	Imported:        "imported",
	DeploymentFails: "The deployment fails",
	AndRollsBack:    ", and is rolled back",

	Attach:          "Attach",
	ToPaste:         "To paste",
	AddDefinition:   "Add the template that defines it",
	DisableAutoMode: "set the cluster's DefaultCapacityType to awseksv2.DefaultCapacityType_NODEGROUP, or ComputeConfig.Enabled to false",

	SplitPolicyFix:      "Split it into several managed policies.",
	PrincipalARNFix:     "Set PrincipalArn to the role's ARN, with Fn::GetAtt.",
	MissingPolicyFix:    "Pass its document with --policy ARN=FILE, or add an account snapshot.",
	UnresolvedValueFix:  "Set the missing values with --parameter, or add the other stacks.",
	MissingResourcesFix: "Add that template, or pass the processed template.",

	SuggestsConstructs: true,
}

// Terms returns the terms of the tool that deploys s.
func (s Source) Terms() *Terms {
	if s.Stack == nil || s.Stack.Terms == nil {
		return &defaultTerms
	}
	return s.Stack.Terms
}
