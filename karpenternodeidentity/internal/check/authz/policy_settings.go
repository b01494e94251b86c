package authz

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// DerivePolicySettings returns the inputs for generating the controller policy and a permissions boundary for inst. The returned
// strings may contain symbols.
func DerivePolicySettings(m *model.Model, inst *discovery.Installation) (permissions.Settings, permissions.NodePermissions) {
	a := authorizer{inst, m}
	s := permissions.Settings{
		ClusterEnvironment: a.ClusterEnvironment(), Queue: a.QueueARN, QueueKey: a.QueueKey,
		Features: a.Features, OtherVersions: a.findOtherVersions(),
	}
	if a.Version != nil {
		s.Version = *a.Version
	}
	if identity := a.Metadata; identity != nil {
		s.Features = s.MergePermissions(a.DeclaredFeatures())
		s.LaunchVPC, s.AMIOwners = identity.LaunchVPC, identity.AMIOwners
	}
	s.EBSKeys, s.AMIParameters = a.collectKeysAndParameters()
	for _, class := range a.Classes {
		scenario := a.applyNodeClass(permissions.Scenario{}, class)
		if scenario.RoleMode {
			s.Features = s.With(permissions.ManageInstanceProfiles)
		}
		s.EBSKeys, s.AMIParameters = slices.Concat(s.EBSKeys, scenario.EBSKeys), slices.Concat(s.AMIParameters, scenario.AMIParameters)
	}
	s.EBSKeys, s.AMIParameters = textfmt.Deduplicate(s.EBSKeys), textfmt.Deduplicate(s.AMIParameters)

	nodes := permissions.NodePermissions{IPv4: len(a.Nodes) == 0}
	for _, n := range a.Nodes {
		ipv4, ipv6 := a.classifyCNINeeds(n)
		nodes.Roles = append(nodes.Roles, n.ARN)
		nodes.IPv4, nodes.IPv6 = nodes.IPv4 || ipv4 != Unused, nodes.IPv6 || ipv6 != Unused
		nodes.ParameterReads = nodes.ParameterReads || n.Role.HasAWSPolicy(permissions.SSMPolicy)
		nodes.SSM = nodes.SSM || nodes.ParameterReads || len(n.Role.Policies().FindAllowedResources(permissions.SSMHeartbeatAction)) > 0
	}
	return s, nodes
}

// collectKeysAndParameters returns the EBS keys and AMI parameters in the construct metadata.
func (a authorizer) collectKeysAndParameters() (keys, parameters []string) {
	if a.Metadata != nil {
		keys, parameters = slices.Clone(a.Metadata.EBSKeys), slices.Clone(a.Metadata.AMIParameters)
	}
	for _, identity := range a.NodeMetadata {
		keys, parameters = append(keys, identity.EBSKeys...), append(parameters, identity.AMIParameters...)
	}
	return textfmt.Deduplicate(keys), textfmt.Deduplicate(parameters)
}

// findOtherVersions returns the additional Karpenter versions that the construct's policy covers.
func (a authorizer) findOtherVersions() []karpenter.Version {
	if a.Metadata == nil || a.Version == nil {
		return nil
	}
	other, err := karpenter.ParseVersion(a.Metadata.Raw.OtherVersion)
	if err != nil || other == *a.Version {
		return nil
	}
	return []karpenter.Version{other}
}
