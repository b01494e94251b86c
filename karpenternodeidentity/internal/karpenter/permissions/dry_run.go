package permissions

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
)

// runsDryRun reports whether the controller validates each EC2NodeClass with a dry run of an on-demand launch, with an empty NodePool
// tag.
func (s Scenario) runsDryRun() bool {
	return s.Version.Minor >= 3 && (!s.DisableDryRun || !s.Version.CanSkipDryRun())
}

// includesInDryRun reports whether the dry run sends c.
func (s Scenario) includesInDryRun(c call) bool {
	switch c.id {
	case "fleet-template", "fleet-inputs", "run-template":
		return s.runsDryRun() && !s.Version.ValidatesWithMocks()
	case "terminate-instance":
		return false
	}
	isLaunchCall := c.tags.hasLaunchTags() || c.id == "run-inputs"
	return s.runsDryRun() && isLaunchCall && c.purpose == Always
}

// listDryRunVariants returns the variants of resourceType in the dry run. It mirrors controllers/nodeclass/validation.go.
func (s Scenario) listDryRunVariants(c call, action, resourceType string) []variant {
	isFleet := action == "ec2:CreateFleet" || c.context["ec2:CreateAction"] == "CreateFleet"
	usesMocks := isFleet && s.Version.ValidatesWithMocks()
	switch {
	case c.tags == mockSubnet:
		return []variant{{}}
	case slices.Contains([]string{"subnet", "security-group", "network-interface"}, resourceType) && s.Version.ValidatesInDefaultVPC():
		v := variant{classPart: "the default VPC"}
		v.assume(VPCKey, s.ExpandPattern(ec2ARNPrefix)+"vpc/default")
		return []variant{v}
	case resourceType == "volume" && !isFleet && s.Version.ValidatesWithoutClassSettings():
		v := variant{classPart: "the AMI's default volume"}
		v.assume(EncryptedKey, "false")
		return []variant{v}
	case resourceType == "volume" && usesMocks:
		return []variant{{}}
	case resourceType != "instance":
		return s.listVariants(resourceType)
	}
	v := s.listInstanceVariants()[0].clone()
	v.purpose, v.assumedKeys = Always, nil
	v.set(MarketKey, "on-demand")
	switch {
	case usesMocks:
		v.assume(InstanceTypeKey, "t3.micro")
	case s.Version.ValidatesWithoutClassSettings():
		v.assume(InstanceTypeKey, "m5.large")
	case !s.Version.DryRunsPoolTypes() || s.Spec.OS() == launch.Windows:
		v.set(InstanceTypeKey, "m5.large")
	}
	// Only these releases repeat the metadata options in the request. Whether EC2 derives these keys from a launch template is
	// disputed (karpenter-provider-aws issue 9018).
	if !s.Version.ValidatesWithMocks() || s.Version.ValidatesWithoutClassSettings() {
		for _, key := range strings.Fields(metadataKeys) {
			v.assumedKeys = append(slices.Clip(v.assumedKeys), "ec2:"+key)
		}
	}
	return []variant{v}
}
