// Package discovery finds the Karpenter installations in a model, and resolves each one's controller role, settings,
// node classes and node roles. It is the only package that defines the precedence among flags, construct metadata,
// Helm values and values inferred from policies.
package discovery

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// Flags are the user's options. Each overrides the corresponding value in the input files.
type Flags struct {
	KarpenterVersion, Cluster, ControllerRole string
	NodeRoles                                 []string
	// ConstructsOnly limits discovery to installations that use this library's constructs.
	ConstructsOnly bool
}

// ErrNothingToCheck is returned if the input contains no Karpenter resources.
var ErrNothingToCheck = errors.New("found no Karpenter resources to check (controller role or policy, Helm release, node class or NodePool); " +
	"add the template, account snapshot or manifests that define them")

// ErrNoVersion is returned if neither the input nor a flag specifies the Karpenter version.
var ErrNoVersion = errors.New("the input does not specify the Karpenter version; set --karpenter-version")

// A Discovery contains the controllers found in a model, before their settings are resolved.
type Discovery struct {
	model *model.Model
	flags Flags

	controllers []*Installation
	// controllersErr is the error from findControllers.
	controllersErr error
	// explicitRole is the role selected by --controller-role. excludedRoles are probable controller roles of other
	// installations.
	explicitRole  *model.Role
	excludedRoles []*model.Role
	// policyOnlyControllers are the controllers inferred from unattached policies, before filtering by flags. --cluster
	// may name their cluster even if it also matches another controller.
	policyOnlyControllers []*Installation
	// completeReleases indexes the releases deployed by a stack, under anyCluster and under their cluster name.
	// partialReleases are the releases read from standalone files.
	completeReleases model.Index[string, *model.Release]
	partialReleases  []*model.Release
}

const anyCluster = "*"

// FindControllers finds the Karpenter controllers in m. Errors are deferred to [Discovery.ResolveInstallations].
func FindControllers(m *model.Model, flags Flags) *Discovery {
	d := &Discovery{model: m, flags: flags}
	for _, r := range m.Releases {
		if !r.Complete {
			d.partialReleases = append(d.partialReleases, r)
			continue
		}
		d.completeReleases.Add(anyCluster, r)
		d.completeReleases.Add(cmp.Or(r.Cluster, r.ClusterName()), r)
	}
	d.controllers, d.controllersErr = d.findControllers()
	return d
}

// A Result contains the resolved installations of a model.
type Result struct {
	Flags         Flags
	Installations []*Installation
	// UnassignedClasses are the node classes that could not be assigned to one installation.
	UnassignedClasses []*model.NodeClass
	// ExcludedRoles are the probable controller roles that belong to none of the installations.
	ExcludedRoles []*model.Role
	// InstallationErrors are the errors of the installations that could not be checked.
	InstallationErrors []*model.InputError
}

// InstallationsWithRole returns the installations whose controller role or controller policies are in the input.
func (r *Result) InstallationsWithRole() []*Installation {
	return model.Filter(r.Installations, (*Installation).HasKnownRole)
}

// A flagError is an invalid flag value. It aborts the whole check, not only one installation.
type flagError struct{ error }

// ResolveInstallations resolves the settings and node roles of each controller. An error in one installation does not affect
// the others. It returns an error only if nothing can be checked or if the flags are invalid.
func (d *Discovery) ResolveInstallations() (*Result, error) {
	if d.controllersErr != nil {
		return nil, d.controllersErr
	}
	if len(d.flags.NodeRoles) > 0 && len(model.Filter(d.controllers, (*Installation).HasKnownRole)) > 1 {
		return nil, errors.New("--node-role is ambiguous because the input has several controllers; " +
			"select one with --controller-role or --cluster")
	}
	result := &Result{Flags: d.flags, ExcludedRoles: d.excludedRoles}
	installations, unassigned := d.resolveInstallations()
	result.UnassignedClasses = unassigned
	for _, inst := range installations {
		if inst.problem == nil {
			inst.recordError(d.findNodes(inst))
		}
		switch problem := inst.problem; {
		case problem == nil:
			result.Installations = append(result.Installations, inst)
		case errors.As(problem.Err, new(flagError)), d.flags.ConstructsOnly:
			return nil, problem.Err
		default:
			result.InstallationErrors = append(result.InstallationErrors, problem)
		}
	}
	d.assignTrustPolicies(result.Installations)
	return result, d.validateResult(result)
}

// resolveInstallations returns all installations with their settings and classes, and the classes to report as unassigned.
func (d *Discovery) resolveInstallations() (installations []*Installation, ambiguous []*model.NodeClass) {
	// Classes are assigned to each controller's first valid installation, and shared with its other installations.
	var primaries []*Installation
	primaryByInstallation := map[*Installation]*Installation{}
	for _, controller := range d.controllers {
		perRelease := splitByRelease(controller)
		for _, inst := range perRelease {
			inst.recordError(d.resolveSettings(inst))
		}
		primary := narrowCandidates(perRelease, func(inst *Installation) bool { return inst.problem == nil })[0]
		for _, inst := range perRelease {
			primaryByInstallation[inst] = primary
		}
		primaries, installations = append(primaries, primary), append(installations, perRelease...)
	}
	unassigned, ambiguous := d.assignClasses(primaries)
	for _, inst := range installations {
		inst.Classes = primaryByInstallation[inst].Classes
	}
	if d.flags.ConstructsOnly {
		return installations, ambiguous
	}
	if len(installations) > 0 && (d.flags.Cluster != "" || d.explicitRole != nil) { // The flags exclude other installations.
		return installations, unassigned
	}
	for _, inst := range d.groupUnassignedObjects(unassigned, len(installations) > 0) {
		inst.recordError(d.resolveSettings(inst))
		installations = append(installations, inst)
	}
	return installations, ambiguous
}

// recordError marks the installation as failed with err. It does nothing if err is nil.
func (inst *Installation) recordError(err error) {
	if err == nil {
		return
	}
	inst.problem = &model.InputError{Source: inst.Source, Err: err, MayAffectKarpenter: true}
	if versionErr, ok := errors.AsType[versionError](err); ok {
		inst.problem.Source = versionErr.source
		inst.problem.Fix = "Set a supported Karpenter version in the input, or override it with --karpenter-version."
	}
}

// validateResult returns an error if result has nothing to check, unless the cause is an error in a file found by a
// directory scan, which is reported as a finding.
func (d *Discovery) validateResult(result *Result) error {
	problem := model.First(result.InstallationErrors)
	isUnreadKarpenterFile := func(p *model.InputError) bool { return p.FromDirectory && p.MayAffectKarpenter }
	hasRoleOrRelease := func(inst *Installation) bool { return inst.HasKnownRole() || inst.Release != nil }
	switch {
	case problem != nil && !problem.FromDirectory && !slices.ContainsFunc(result.Installations, hasRoleOrRelease):
		return problem.Err
	case problem != nil || len(result.Installations) > 0 || d.flags.ConstructsOnly || slices.ContainsFunc(d.model.InputErrors, isUnreadKarpenterFile):
		return nil
	}
	return d.newNothingToCheckError()
}
