package permissions

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

// A Feature is an optional controller capability that a prop of the controller identity enables.
type Feature struct {
	// Prop is the field name in KarpenterControllerIdentityProps. MetadataKey is its key in the template metadata.
	Prop, MetadataKey string
	// Flag and Usage define its flag of the policy command.
	Flag, Usage string
	// Setting is the Helm value that the constructs set to enable the feature, if any.
	Setting *karpenter.Switch
	// Gates are the feature gates that the user must also enable.
	Gates []*karpenter.Switch
	// Since is the first minor release that supports the feature.
	Since int
	// Purpose is the purpose of the requests that the feature adds. It is [Always] for a feature that removes requests.
	Purpose Purpose
}

// The features. The statements of a feature are the elements of [Statements] whose When.Feature refers to it.
var (
	ManageInstanceProfiles = &Feature{
		Prop: "ManageInstanceProfiles", MetadataKey: "manageInstanceProfiles",
		Flag: "manage-instance-profiles", Usage: "node classes use spec.role",
		Purpose: RoleMode,
	}
	IsolatedVPC = &Feature{
		Prop: "IsolatedVPC", MetadataKey: "isolatedVPC",
		Flag: "isolated-vpc", Usage: "the controller can reach only VPC endpoints",
		Setting: &karpenter.Switch{Key: "isolatedVPC", Variable: "ISOLATED_VPC"},
	}
	ZonalShift = &Feature{
		Prop: "ZonalShift", MetadataKey: "zonalShift",
		Flag: "zonal-shift", Usage: "zonal shift is enabled",
		Setting: &karpenter.Switch{Key: "enableZonalShift", Variable: "ENABLE_ZONAL_SHIFT"},
		Since:   12, Purpose: ZonalShifts,
	}
	AllowSpotRoleCreation = &Feature{
		Prop: "AllowSpotRoleCreation", MetadataKey: "allowSpotRoleCreation",
		Flag: "allow-spot-role-creation", Usage: "the first Spot launch may create EC2's service-linked role",
		Purpose: SpotRole,
	}
	AllowNodeReboot = &Feature{
		Prop: "AllowNodeReboot", MetadataKey: "allowNodeReboot",
		Flag: "allow-node-reboot", Usage: "node repair may reboot a node",
		Gates: []*karpenter.Switch{karpenter.NodeRepairGate, karpenter.RebootGate},
		Since: 15, Purpose: Reboot,
	}
	AllowRootVolumeReplacement = &Feature{
		Prop: "AllowRootVolumeReplacement", MetadataKey: "allowRootVolumeReplacement",
		Flag: "allow-root-volume-replacement", Usage: "AMI drift may replace a node's root volume",
		Gates: []*karpenter.Switch{karpenter.InPlaceDriftGate, karpenter.ReplaceRootVolumeGate},
		Since: 16, Purpose: RootVolumeReplacement,
	}
	AllowReservationMigration = &Feature{
		Prop: "AllowReservationMigration", MetadataKey: "allowReservationMigration",
		Flag: "allow-reservation-migration", Usage: "a running node may move into a capacity reservation",
		Gates: []*karpenter.Switch{karpenter.ReservationMigrationGate},
		Since: 16, Purpose: ReservationMigration,
	}

	// AllFeatures is the table that the constructs, the template metadata, discovery and the commands read.
	AllFeatures = Features{
		ManageInstanceProfiles, IsolatedVPC, ZonalShift, AllowSpotRoleCreation, AllowNodeReboot,
		AllowRootVolumeReplacement, AllowReservationMigration,
	}
)

// RemovesPermissions reports whether the feature removes permissions instead of adding them.
func (f *Feature) RemovesPermissions() bool { return f.Purpose == Always }

// Switches returns the Helm values that must all be true for the controller to use the feature. It may be empty.
func (f *Feature) Switches() []*karpenter.Switch {
	if f.Setting != nil {
		return append([]*karpenter.Switch{f.Setting}, f.Gates...)
	}
	return f.Gates
}

// Sids returns the Sid of each of the feature's statements.
func (f *Feature) Sids() []string {
	var sids []string
	for _, statement := range Statements {
		if statement.When.Feature == f {
			sids = append(sids, statement.Sid)
		}
	}
	return sids
}

// Features is a set of features.
type Features []*Feature

// FilterFeatures returns the features for which predicate is true.
func FilterFeatures(predicate func(*Feature) bool) Features {
	return slices.DeleteFunc(slices.Clone(AllFeatures), func(f *Feature) bool { return !predicate(f) })
}

// Has reports whether a feature is in the set.
func (fs Features) Has(f *Feature) bool { return slices.Contains(fs, f) }

// With returns the union of the set and added.
func (fs Features) With(added ...*Feature) Features {
	return FilterFeatures(func(f *Feature) bool { return fs.Has(f) || slices.Contains(added, f) })
}

// MergePermissions returns the features of the smallest policy that allows the requests of both sets.
func (fs Features) MergePermissions(other Features) Features {
	return FilterFeatures(func(f *Feature) bool {
		if f.RemovesPermissions() {
			return fs.Has(f) && other.Has(f)
		}
		return fs.Has(f) || other.Has(f)
	})
}

// FindByPurpose returns the feature in the set that adds the requests with purpose, or nil.
func (fs Features) FindByPurpose(purpose Purpose) *Feature {
	for _, f := range fs {
		if !f.RemovesPermissions() && f.Purpose == purpose {
			return f
		}
	}
	return nil
}
