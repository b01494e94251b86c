package permissions

import (
	"errors"
	"regexp"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
)

// VPCIDPattern matches the id of a VPC.
var VPCIDPattern = regexp.MustCompile(`^vpc-[0-9a-z]+$`)

// ResolveOwners converts AMI owners to values of the condition key ec2:Owner: it replaces "self" with the account ID and removes duplicates.
func (p ClusterEnvironment) ResolveOwners(owners []string) []string {
	var values []string
	for _, owner := range owners {
		if owner == launch.OwnerSelf {
			owner = p.Account
		}
		if !slices.Contains(values, owner) {
			values = append(values, owner)
		}
	}
	return values
}

// CheckLaunchVPC returns an error if LaunchVPC is set and one of the releases cannot work with that restriction.
func (s Settings) CheckLaunchVPC() error {
	if s.LaunchVPC != "" && slices.ContainsFunc(append([]karpenter.Version{s.Version}, s.OtherVersions...), karpenter.Version.ValidatesInDefaultVPC) {
		return errors.New("Karpenter 1.3.0 validates each EC2NodeClass with a dry run that has no subnet, which would be denied, " + //nolint:staticcheck // It starts with a proper noun.
			"so no node would launch; use 1.3.1 or later")
	}
	return nil
}

// ClusterNamePattern matches a valid EKS cluster name.
var ClusterNamePattern = regexp.MustCompile(`^[0-9A-Za-z][\w-]{0,99}$`)
