package rules

import (
	"cmp"
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/schema"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var featureGateOff = installationRule{
	ID: "feature-gate-off", Severity: report.Error,
	Summary: "An object or a prop requires a feature gate that is disabled.",
	Description: "Static node pools, overlays, reserved capacity, expressions in `spec.kubelet` or `volumeSize`, and `amiDriftAction` each have a gate, " +
		"as do `AllowNodeReboot`, `AllowRootVolumeReplacement` and `AllowReservationMigration`. " +
		"It is an error when no node launches without the gate, and the input contains all Helm values.",
	Run: checkFeatureGates,
}

func checkFeatureGates(pass *report.Pass, in *installation) {
	if in.Version == nil {
		return
	}
	for _, use := range findGateUses(in) {
		checkFeatureGate(pass, in, use)
	}
}

// A gateUse is a use of a feature that requires a feature gate.
type gateUse struct {
	gate   *karpenter.Switch
	source model.Source
	// description is a clause that names the object and its field.
	description string
	// symptom is the effect of the disabled gate. It is empty if no node launches.
	symptom string
}

func findGateUses(in *installation) []gateUse {
	const blocksLaunch = ""
	var uses []gateUse
	addUse := func(gate *karpenter.Switch, object *model.Object, predicate, symptom string) {
		uses = append(uses, gateUse{gate: gate, source: object.Source, description: formatObject(object) + " " + predicate, symptom: symptom})
	}
	for pool, class := range in.pools {
		if pool.Spec["replicas"] != nil {
			addUse(karpenter.StaticCapacityGate, pool.Object, "sets spec.replicas", blocksLaunch)
		}
		if launch.ParseRequirements(pool.Spec).AllowOnly(launch.CapacityLabel, "reserved") && class.SelectsReservations() {
			addUse(karpenter.ReservedCapacityGate, pool.Object, "allows only reserved capacity", blocksLaunch)
		}
	}
	for _, class := range in.Classes {
		if class.SelectsReservations() {
			addUse(karpenter.ReservedCapacityGate, class.Object, "selects capacity reservations", "Karpenter does not use them.")
		}
		if class.Spec.ReplacesRootVolume() {
			for _, gate := range permissions.AllowRootVolumeReplacement.Gates {
				addUse(gate, class.Object, "sets amiDriftAction to ReplaceRootVolume", "AMI drift replaces the whole node instead.")
			}
		}
		_, paths := schema.ValidateKubeletAtRuntime(class.Spec, *in.Version)
		if paths = append(paths, schema.FindVolumeExpressions(class.Spec, *in.Version)...); len(paths) > 0 {
			addUse(karpenter.ExpressionsGate, class.Object, "has a string that is parsed as an expression in spec."+paths[0], blocksLaunch)
		}
	}
	for _, overlay := range in.Model.Overlays {
		if model.MayShareCluster(overlay.Cluster, overlay.Source, in.HostClusterName, in.Source) {
			addUse(karpenter.OverlayGate, overlay, "is defined", "Karpenter ignores it.")
		}
	}
	for _, feature := range in.DeclaredFeatures() {
		for _, gate := range feature.Gates {
			uses = append(uses, gateUse{
				gate: gate, source: in.Source, description: "The controller identity sets " + feature.Prop, symptom: "The permission is never used.",
			})
		}
	}
	return uses
}

func checkFeatureGate(pass *report.Pass, in *installation, use gateUse) {
	if in.Version.Minor < use.gate.Since { // spec-invalid reports this.
		return
	}
	var settings any
	if in.hasHelmValues() {
		settings = in.Release.Settings
	}
	isEnabled, isKnown := use.gate.IsOn(settings, *in.Version)
	if isEnabled {
		return
	}
	if !in.hasHelmValues() || !isKnown || in.Release.Partial && in.Release.Setting(use.gate.Keys()...) == nil {
		pass.Skipf("Whether %s is enabled: add all of the chart's values.", use.gate)
		return
	}
	fix := fmt.Sprintf("Set the Helm value %s to true.", use.gate)
	if variable, isOverridden := in.Release.EnvVariables[use.gate.Group]; isOverridden {
		fix = fmt.Sprintf("Add %s=true to the controller's %s, which overrides the Helm value %s.", textfmt.Capitalize(use.gate.Key), variable.Name, use.gate)
	}
	pass.Report(report.Finding{
		Severity: chooseSeverity(use.symptom == "" && in.hasFinalHelmValues()), Source: use.source,
		Subject: report.Subject{Kind: report.SettingSubject, Name: use.gate.String(), Part: use.source.DisplayName},
		Message: fmt.Sprintf("%s, but the feature gate %s is disabled.", use.description, use.gate.Key),
		Symptom: cmp.Or(use.symptom, noLaunchSymptom), Fix: fix,
	})
}
