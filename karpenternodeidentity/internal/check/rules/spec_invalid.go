package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/schema"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var specInvalid = inputRule{
	ID: "spec-invalid", Severity: report.Error,
	Summary: "The API server would reject a node class, a node pool or an overlay.",
	Description: "Each spec is validated against the CRDs of the Karpenter version, as [Specs](specs.md) describes. " +
		"Without a version, it reports what every release rejects. For EKS Auto Mode an unknown field is a warning, " +
		"and for a version newer than the supported ones every problem is. Objects that were read from a cluster are skipped.",
	Run: checkSpecs,
}

func checkSpecs(pass *report.Pass, input *AuditInput) {
	if len(input.Installations) == 0 {
		return
	}
	specs := collectPlannedSpecs(input)
	for _, object := range specs.objects {
		checkSpec(pass, input, object, specs)
	}
}

// apiGroupsByKind has an element for each kind whose spec is validated.
var apiGroupsByKind = map[string]string{
	"EC2NodeClass": "karpenter.k8s.aws", "NodePool": "karpenter.sh", "NodeOverlay": "karpenter.sh",
	launch.AutoModeClassKind: launch.AutoModeGroup,
}

type objectKey struct{ kind, name string }

// plannedSpecs are the Karpenter objects that no API server has validated yet, before any merging.
type plannedSpecs struct {
	objects []*model.Object
	// patchFiles is the set of files with an object so incomplete that it must be a Kustomize patch or base.
	patchFiles map[string]bool
	// manifestsByKey contains the objects from manifest files.
	manifestsByKey         map[objectKey][]*model.Object
	installationsByCluster map[string][]*discovery.Installation
}

func collectPlannedSpecs(input *AuditInput) plannedSpecs {
	specs := plannedSpecs{
		patchFiles: map[string]bool{}, manifestsByKey: map[objectKey][]*model.Object{}, installationsByCluster: map[string][]*discovery.Installation{},
	}
	for _, in := range input.Installations {
		specs.installationsByCluster[in.HostClusterName] = append(specs.installationsByCluster[in.HostClusterName], in)
	}
	for _, object := range input.Model.Objects {
		// At synth, the constructs have validated their own objects, and a stack's other objects are out of scope.
		isInSynthesizedStack := input.Flags.ConstructsOnly && object.Complete
		if object.Live || isInSynthesizedStack || !isKarpenterObject(object) {
			continue
		}
		specs.objects = append(specs.objects, object)
		if !object.Complete {
			key := objectKey{object.Kind, object.Name}
			specs.manifestsByKey[key] = append(specs.manifestsByKey[key], object)
			specs.patchFiles[object.File] = specs.patchFiles[object.File] || isLikelyPatch(object)
		}
	}
	return specs
}

// isKarpenterObject reports whether object has a spec and a Karpenter kind. Other API groups define kinds with the same names.
func isKarpenterObject(object *model.Object) bool {
	group, isKnown := apiGroupsByKind[object.Kind]
	return isKnown && document.GetObject(object.Body, "spec") != nil && (object.APIVersion == "" || strings.HasPrefix(object.APIVersion, group+"/"))
}

func isLikelyPatch(object *model.Object) bool {
	spec := object.Body["spec"]
	if strings.Contains(document.EncodeJSON(object.Body), `"$patch":`) {
		return true
	}
	if object.Kind == "NodeOverlay" {
		return document.Get(spec, "requirements") == nil
	}
	if object.Kind == "NodePool" {
		template := document.Get(spec, "template", "spec")
		return document.Get(template, "nodeClassRef") == nil ||
			document.Get(template, "requirements") == nil && document.Get(template, "nodeClassRef", "kind") == nil
	}
	missingFields := slices.DeleteFunc([]string{"amiSelectorTerms", "subnetSelectorTerms", "securityGroupSelectorTerms"},
		func(field string) bool { return document.Get(spec, field) != nil })
	return len(missingFields) > 1
}

func checkSpec(pass *report.Pass, input *AuditInput, object *model.Object, specs plannedSpecs) {
	version := selectVersion(input, object, specs)
	if strings.HasSuffix(object.APIVersion, "/v1beta1") {
		checkBetaAPI(pass, object, version)
		return
	}
	hasProfile := document.Get(object.Body, "spec", "instanceProfile") != nil
	for index, problem := range schema.ValidateSpec(object.Kind, document.GetObject(object.Body, "spec"), version) {
		switch isManifest := !object.Complete; {
		case problem.Missing && problem.Path == "instanceProfile", problem.Path == "role" && hasProfile: // node-class-identity reports this.
		case isManifest && (problem.YAMLBoolean || slices.Contains(problem.Keys, "$patch")):
		case isManifest && problem.Missing && isSetByOverlay(problem.Path, specs.manifestsByKey[objectKey{object.Kind, object.Name}]):
		case isManifest && problem.Missing && specs.patchFiles[object.File]:
			pass.Skipf("%s: %s looks like a Kustomize patch or base, so missing fields are not reported; to check them, "+
				"pass the output of kustomize build.", formatObject(object), object.File)
		default:
			reportSchemaProblem(pass, input, object, problem, index)
		}
	}
}

func checkBetaAPI(pass *report.Pass, object *model.Object, version karpenter.Version) {
	if !version.DropsBetaAPI() {
		pass.Skipf("%s: its spec is not validated, because its apiVersion is %s.", formatObject(object), object.APIVersion)
		return
	}
	pass.Report(report.Finding{
		Source: object.Source, Related: object.Child("apiVersion"), Subject: newObjectSubject(object, "apiVersion"),
		Message: fmt.Sprintf("%s has the apiVersion %s, which Karpenter %s does not serve.", formatObject(object), object.APIVersion, version),
		Symptom: `kubectl fails with "no matches for kind".`,
		Fix:     "Convert it to v1, as Karpenter's v1 migration guide describes.",
	})
}

// reportSchemaProblem reports problem, whose index among the problems of object distinguishes it from others in the same field.
func reportSchemaProblem(pass *report.Pass, input *AuditInput, object *model.Object, problem schema.Problem, index int) {
	cause, fix := problem.Split()
	finding := report.Finding{
		Source: object.Source, Related: object.Child("spec").Child(problem.Keys...), Subject: newObjectSubject(object, problem.Path), Variant: strconv.Itoa(index),
		Message: fmt.Sprintf("%s: spec.%s %s.", formatObject(object), problem.Path, cause),
		Symptom: "The API server rejects it.", Fix: textfmt.Capitalize(fix) + ".",
	}
	hasNewerVersion := func(in *discovery.Installation) bool { return in.Version != nil && in.Version.Newer }
	if problem.Warning && (!problem.Unknown || input.Flags.ConstructsOnly || slices.ContainsFunc(input.Installations, hasNewerVersion)) {
		finding.Severity, finding.Symptom = report.Warning, ""
	}
	pass.Report(finding)
}

// isSetByOverlay reports whether one of several manifests for the same object has the field at path.
// Kustomize does not merge the lists of these kinds.
func isSetByOverlay(path string, manifests []*model.Object) bool {
	path, _, _ = strings.Cut(path, `["`)
	keys := strings.Split("spec."+path, ".")
	return len(manifests) > 1 && slices.ContainsFunc(manifests, func(o *model.Object) bool { return document.Get(o.Body, keys...) != nil })
}

// selectVersion returns the version of the controller that manages object. If the candidates differ,
// it returns one that is newer than the supported versions, or else the zero version.
func selectVersion(input *AuditInput, object *model.Object, specs plannedSpecs) karpenter.Version {
	candidates := specs.installationsByCluster[object.Cluster]
	if object.Cluster == "" || candidates == nil {
		candidates = input.Installations
	}
	var version karpenter.Version
	isAmbiguous := false
	for _, in := range candidates {
		if in.Version == nil || !model.MayShareCluster(object.Cluster, object.Source, in.HostClusterName, in.Source) {
			continue
		}
		if in.Version.Newer {
			return *in.Version
		}
		version = cmp.Or(version, *in.Version)
		isAmbiguous = isAmbiguous || version.Minor != in.Version.Minor
	}
	if isAmbiguous {
		return karpenter.Version{}
	}
	if version == (karpenter.Version{}) {
		version, _ = karpenter.ParseVersion(input.Flags.KarpenterVersion) // An empty flag gives the zero version.
	}
	return version
}
