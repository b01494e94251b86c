package karpenter

import (
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A Switch is a boolean Helm value under "settings".
type Switch struct {
	// Group is the key of the object that contains a feature gate, or "".
	Group, Key string
	// Variable is the controller's environment variable. A feature gate uses the variable of its group instead.
	Variable string
	// Since is the first minor release that has a feature gate. OnSince is the first that enables it by default, or 0.
	Since, OnSince int
}

// The keys under "settings" that contain the feature gates.
const (
	CoreGateGroup = "featureGates"
	AWSGateGroup  = "awsFeatureGates"
)

// The feature gates that a user's props or manifests may require.
var (
	NodeRepairGate           = &Switch{Group: CoreGateGroup, Key: "nodeRepair", Since: 1}
	ReservedCapacityGate     = &Switch{Group: CoreGateGroup, Key: "reservedCapacity", Since: 3, OnSince: 6}
	OverlayGate              = &Switch{Group: CoreGateGroup, Key: "nodeOverlay", Since: 7}
	StaticCapacityGate       = &Switch{Group: CoreGateGroup, Key: "staticCapacity", Since: 8}
	ExpressionsGate          = &Switch{Group: AWSGateGroup, Key: "nodeClassCEL", Since: 15}
	RebootGate               = &Switch{Group: AWSGateGroup, Key: "rebootForRepair", Since: 15}
	InPlaceDriftGate         = &Switch{Group: CoreGateGroup, Key: "inPlaceDrift", Since: 16}
	ReplaceRootVolumeGate    = &Switch{Group: AWSGateGroup, Key: "replaceRootVolume", Since: 16}
	ReservationMigrationGate = &Switch{Group: AWSGateGroup, Key: "reservedCapacityMigration", Since: 16}
)

// IsOn reports whether the switch is true in release v with these settings. known is false for a value that is resolved only at
// deployment.
func (s *Switch) IsOn(settings any, v Version) (on, known bool) {
	value := document.Get(settings, s.Keys()...)
	switch {
	case symbolic.IsUnresolved(settings) || symbolic.IsUnresolved(document.Get(settings, s.Group)) || symbolic.ContainsSymbol(document.GetString(value)):
		return false, false
	case value == nil:
		return s.OnSince > 0 && v.Minor >= s.OnSince, true
	}
	on, _ = strconv.ParseBool(document.GetString(value)) // The controller parses it the same way.
	return on, true
}

// Keys returns the switch's path below "settings".
func (s *Switch) Keys() []string {
	if s.Group == "" {
		return []string{s.Key}
	}
	return []string{s.Group, s.Key}
}

// Path returns the switch's path in the chart's values.
func (s *Switch) Path() []string { return append([]string{"settings"}, s.Keys()...) }

// String returns the path in the format of `helm --set`.
func (s *Switch) String() string { return strings.Join(s.Path(), ".") }
