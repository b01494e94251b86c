package karpenter

// NeedsQueueAtStart reports whether the controller exits at startup if it cannot access its interruption queue.
func (v Version) NeedsQueueAtStart() bool { return v.Minor < 4 }

// NeedsBareRoleName reports whether the controller fails on a spec.role that contains an IAM path or an ARN.
func (v Version) NeedsBareRoleName() bool { return v.Minor < 4 }

// CallsPricingAPI reports whether the controller calls the AWS Pricing API in partition.
func (v Version) CallsPricingAPI(partition string) bool {
	return partition != "aws-us-gov" || v.Minor < 7
}

// MayManagePreV1Instances reports whether the release may manage instances launched before 1.0, which lack the tag eks:eks-cluster-name. Every upgrade
// passes through 1.0 and 1.1.
func (v Version) MayManagePreV1Instances() bool { return v.Minor <= 1 }

// SkipDryRunSince is the first release for which [Version.CanSkipDryRun] is true, for use in messages.
const SkipDryRunSince = "1.6.2"

// CanSkipDryRun reports whether the release has the Helm value settings.disableDryRun.
func (v Version) CanSkipDryRun() bool { return v.AtLeast(6, 2) }

// DryRunsPoolTypes reports whether the release's dry run uses an instance type from the NodePools of the EC2NodeClass.
func (v Version) DryRunsPoolTypes() bool { return v.Minor >= 4 }

// ValidatesWithMocks reports whether the release validates an EC2NodeClass without creating a launch template. Its CreateFleet dry run
// then uses a nonexistent template and nonexistent subnets.
func (v Version) ValidatesWithMocks() bool {
	firstWithTemplate, ok := map[int]int{3: 5, 4: 1, 5: 5, 6: 4}[v.Minor]
	return ok && v.Patch < firstWithTemplate
}

// ValidatesWithoutClassSettings reports whether the release's dry run omits the volumes and metadata options of the EC2NodeClass
// (karpenter-provider-aws issue 7927).
func (v Version) ValidatesWithoutClassSettings() bool { return v.Minor == 3 && v.Patch < 3 }

// ValidatesInDefaultVPC reports whether the release's RunInstances dry run has no subnet and no security group.
func (v Version) ValidatesInDefaultVPC() bool { return v.HasPatch && v.Minor == 3 && v.Patch == 0 }
