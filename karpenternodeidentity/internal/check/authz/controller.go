package authz

import (
	"maps"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// needByPurpose maps a request purpose to its [Need]. A missing purpose is [Unused].
type needByPurpose map[permissions.Purpose]Need

var (
	unknownClassName = symbolic.NewSegment("node-class", "")
	unknownPoolName  = symbolic.NewSegment("node-pool", "")
)

// decideControllerRequests evaluates the requests for each pair of class and pool, then those independent of any class.
func (a authorizer) decideControllerRequests() []Decision {
	var decisions []Decision
	controller := a.newControllerAuthorizer()
	callsDescribeCluster := !a.skipsDescribeCluster()
	decideScenario := func(s permissions.Scenario, purposes needByPurpose, class *model.NodeClass, pool *model.NodePool) {
		scenarioStart := len(decisions)
		for _, version := range a.selectVersions() {
			s.Version = version
			versionStart := len(decisions)
			for _, r := range s.Requests() {
				request := Decision{Request: r, Version: version, Class: class, Pool: pool}
				request.Need = a.classifyRequestNeed(request, purposes[r.Purpose], callsDescribeCluster)
				if request.Need != Unused {
					decisions = append(decisions, controller.decideRequest(request, s.Requirements)...)
				}
			}
			downgradeAvoidableDenials(decisions[versionStart:])
		}
		if len(a.selectVersions()) > 1 && a.Version == nil {
			decisions = append(decisions[:scenarioStart], filterCommonDecisions(decisions[scenarioStart:])...)
		}
	}

	base := a.buildBaseScenario()
	sharedSubnets := a.classifySharedSubnetNeed()
	for _, class := range a.Classes {
		s := a.applyNodeClass(base, class)
		s.SubnetVPCs = controller.findSelectedVPCs(a.model.Subnets, class, class.Spec["subnetSelectorTerms"])
		s.SecurityGroupVPCs = controller.findSelectedVPCs(a.model.SecurityGroups, class, class.Spec["securityGroupSelectorTerms"])
		pools := a.model.FindPools(class)
		if len(pools) == 0 {
			s.Pool = unknownPoolName
			decideScenario(s, a.classifyClassNeeds(class, nil, sharedSubnets), class, nil)
		}
		for _, pool := range pools {
			s.Pool, s.Requirements = pool.Name, launch.ParseRequirements(pool.Spec)
			decideScenario(s, a.classifyClassNeeds(class, pool.CapacityTypes, sharedSubnets), class, pool)
		}
		base.NodeRoles = nil // iam:PassRole does not depend on the class, so it is evaluated once.
	}
	controllerNeeds := a.classifyControllerNeeds()
	base.Class, base.Pool, base.TagsUnknown, base.RoleMode = unknownClassName, unknownPoolName, true, controllerNeeds[permissions.RoleMode] != Unused
	base.EBSKeys, base.AMIParameters = a.collectKeysAndParameters()
	if a.AutoMode { // The built-in class has no settings.
		base.TagsUnknown, base.Spec = false, launch.NodeClassSpec{}.AsEC2NodeClass()
	}
	decideScenario(base, controllerNeeds, nil, nil)
	return decisions
}

// selectVersions returns the Karpenter versions to evaluate. If the version is unknown, it returns the oldest and the
// newest.
func (a authorizer) selectVersions() []karpenter.Version {
	switch {
	case a.Version != nil:
		return append([]karpenter.Version{*a.Version}, a.findOtherVersions()...)
	case a.AutoMode:
		return []karpenter.Version{{Minor: karpenter.NewestMinor}}
	case a.IsPassRoleOnly():
		return []karpenter.Version{{}}
	}
	return []karpenter.Version{{}, {Minor: karpenter.NewestMinor}}
}

// filterCommonDecisions returns the newest version's decisions that also occur, with the same outcome, in the oldest
// version.
func filterCommonDecisions(decisions []Decision) []Decision {
	type key struct {
		call                 permissions.CallID
		action, resourceType string
		outcome              iam.Outcome
	}
	makeKey := func(d Decision) key {
		return key{d.Call, d.Action, permissions.ParseResourceType(d.Resource), d.Outcome}
	}
	inOldest := map[key]bool{}
	for _, d := range decisions {
		inOldest[makeKey(d)] = inOldest[makeKey(d)] || d.Version.Minor == 0
	}
	return model.Filter(decisions, func(d Decision) bool { return d.Version.Minor > 0 && !d.DryRun && inOldest[makeKey(d)] })
}

// classifySharedSubnetNeed returns [Unused] if the policies already allow subnets in another account, and otherwise
// [Possible].
func (a authorizer) classifySharedSubnetNeed() Need {
	allowsCrossAccountSubnet := slices.ContainsFunc(a.Policies().FindAllowedResources("ec2:RunInstances"), func(resource string) bool {
		arn, _ := iam.ParseARN(resource)
		return strings.HasPrefix(arn.Resource, "subnet/") && !model.IsPattern(arn.Account) && !symbolic.MayEqual(arn.Account, a.Env.Account)
	})
	return possibleIf(!allowsCrossAccountSubnet)
}

// buildBaseScenario returns the parameters common to all controller requests.
func (a authorizer) buildBaseScenario() permissions.Scenario {
	s := permissions.Scenario{
		ClusterEnvironment: a.ClusterEnvironment(), ID: UnknownID, Queue: a.QueueARN, QueueKey: a.QueueKey,
		IsolatedVPC: a.Features.Has(permissions.IsolatedVPC), DisableDryRun: a.DisableDryRun, AutoMode: a.AutoMode,
	}
	if a.Release != nil {
		s.PricingRegion = document.GetString(a.Release.Setting("pricingEndpointRegion"))
	}
	if a.Metadata != nil {
		s.LaunchVPC, s.AMIOwners = a.Metadata.LaunchVPC, a.Metadata.AMIOwners
	}
	for _, n := range a.Nodes {
		s.NodeRoles = append(s.NodeRoles, n.ARN)
	}
	return s
}

func (a authorizer) applyNodeClass(s permissions.Scenario, class *model.NodeClass) permissions.Scenario {
	s.Class, s.Tags, s.TagsUnknown = class.Name, map[string]string{}, symbolic.ContainsSymbol(class.Field("tags"))
	s.Spec, s.RoleMode = class.LaunchSpec(), class.Field("role") != ""
	formerProfile := document.GetString(class.Body, "status", "instanceProfile")
	if s.RoleMode && formerProfile != "" && !strings.HasPrefix(formerProfile, s.Cluster+"_") {
		s.PreviousProfile = s.ExpandPattern("arn:{partition}:iam::{account}:instance-profile/") + formerProfile
	}
	for key, value := range document.GetObject(class.Spec["tags"]) {
		s.Tags[key] = document.GetString(value)
	}
	for _, key := range class.Spec.KMSKeys() {
		s.EBSKeys = append(s.EBSKeys, a.ResolveKeyARN(a.model, key))
	}
	for _, name := range class.Spec.Parameters() {
		s.AMIParameters = append(s.AMIParameters, a.ResolveParameterARN(name))
	}
	return s
}

// classifyRequestNeed returns need, the need of r's purpose, adjusted for the few actions that have exceptions.
func (a authorizer) classifyRequestNeed(r Decision, need Need, callsDescribeCluster bool) Need {
	switch {
	case a.IsPassRoleOnly() && r.Action != model.PassRole:
		return Unused
	case r.Action == "pricing:GetProducts" && !r.Version.CallsPricingAPI(a.Env.Partition):
		return Unused
	case r.Action == "eks:DescribeCluster" && !callsDescribeCluster:
		return min(Possible, need)
	}
	return need
}

func (a authorizer) skipsDescribeCluster() bool {
	needsCIDR := func(class *model.NodeClass) bool { return class.Spec.Family() == "al2023" }
	return a.HasStaticEndpoint && len(a.Classes) > 0 && !slices.ContainsFunc(a.Classes, needsCIDR)
}

// classifyControllerNeeds returns the needs that follow from the controller's settings. If the input has no node
// class, it adds the purposes that a class could have.
func (a authorizer) classifyControllerNeeds() needByPurpose {
	purposes := needByPurpose{permissions.Queue: Required, permissions.QueueKey: Required}
	for _, feature := range a.Features {
		if !feature.RemovesPermissions() {
			purposes[feature.Purpose] = Required
		}
	}
	purposes[permissions.EBSKey], purposes[permissions.CustomParameter] = Required, Required // Only construct metadata adds these here.
	if a.HasBuiltInPools {
		purposes[permissions.Always], purposes[permissions.RoleMode] = Required, Required
	}
	if len(a.Classes) > 0 {
		// These features apply only to the classes that opt in.
		delete(purposes, permissions.RootVolumeReplacement)
		delete(purposes, permissions.ReservationMigration)
		return purposes
	}
	maps.Copy(purposes, needByPurpose{
		permissions.Always: Required, permissions.AL2023Alias: Required,
		permissions.BottlerocketAlias: Possible, permissions.WindowsAlias: Possible, permissions.Spot: Possible,
		permissions.Snapshots: Possible, permissions.CapacityReservations: Possible, permissions.PlacementGroups: Possible,
		permissions.SharedSubnets: a.classifySharedSubnetNeed(), permissions.LegacyResources: Possible,
	})
	if _, parameters := a.collectKeysAndParameters(); len(parameters) > 0 {
		purposes[permissions.AL2023Alias] = Possible
	}
	// Policies that allow no instance profile write are assumed to be intended for existing profiles.
	for _, action := range []string{"iam:CreateInstanceProfile", "iam:AddRoleToInstanceProfile"} {
		if len(a.Policies().FindAllowedResources(action)) > 0 {
			purposes[permissions.RoleMode] = max(purposes[permissions.RoleMode], Possible)
		}
	}
	return purposes
}

// classifyClassNeeds returns the needs of class with one pool. capacityTypes is nil if unknown.
func (a authorizer) classifyClassNeeds(class *model.NodeClass, capacityTypes []string, sharedSubnets Need) needByPurpose {
	classifyAliasNeed := func(family string) Need {
		return requiredIf(len(class.Spec.Aliases()) > 0 && (class.Spec.Family() == family || class.Spec.OS() == family))
	}
	spot := requiredIf(slices.Contains(capacityTypes, "spot"))
	if capacityTypes == nil {
		spot = Possible
	}
	return needByPurpose{
		permissions.Always:                Required,
		permissions.EBSKey:                Required,
		permissions.CustomParameter:       Required,
		permissions.PreviousProfile:       Required,
		permissions.Spot:                  spot,
		permissions.SharedSubnets:         sharedSubnets,
		permissions.LegacyResources:       Possible,
		permissions.AL2023Alias:           classifyAliasNeed("al2023"),
		permissions.AL2Alias:              classifyAliasNeed("al2"),
		permissions.BottlerocketAlias:     classifyAliasNeed("bottlerocket"),
		permissions.WindowsAlias:          classifyAliasNeed("windows"),
		permissions.RoleMode:              requiredIf(class.Field("role") != ""),
		permissions.Snapshots:             requiredIf(len(class.Spec.Snapshots()) > 0),
		permissions.CapacityReservations:  requiredIf(class.SelectsReservations()),
		permissions.PlacementGroups:       requiredIf(class.Spec["placementGroupSelector"] != nil),
		permissions.RootVolumeReplacement: requiredIf(a.Features.Has(permissions.AllowRootVolumeReplacement) && class.Spec.ReplacesRootVolume()),
		permissions.ReservationMigration:  requiredIf(a.Features.Has(permissions.AllowReservationMigration) && class.SelectsReservations()),
	}
}
