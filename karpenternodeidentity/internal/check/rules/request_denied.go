package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var requestDenied = installationRule{
	ID: "request-denied", Severity: report.Error,
	Summary: "A request that this Karpenter version sends is denied.",
	Description: "Names the actions, the policy layer that denies them (the role's policies, an explicit Deny, the permissions boundary, " +
		"an SCP or the queue's policy), the closest statement, and the node class or node pool field that causes the denial. One Deny is " +
		"one finding. It is an error when start-up, launch or deletion fails. It is a warning when Karpenter only degrades, when a " +
		"node pool also matches allowed instance types, when the value of a condition key is inferred, or when the request belongs to a feature, such " +
		"as Spot, that the input does not show in use.",
	Run: checkControllerRequests,
}

func checkControllerRequests(pass *report.Pass, in *installation) {
	for _, d := range mergeOverbroadDenies(groupDenials(in.Decisions.Controller, newRequestGrouper(in))) {
		if affectsOnlyLegacyInstances(in, d) {
			pass.Checkedf("%s cannot tag instances that Karpenter launched before 1.0; replace any that remain.", textfmt.Capitalize(in.Role.String()))
			continue
		}
		product, resources := formatProduct(in, d.Version), d.formatResources()
		finding := report.Finding{
			Source: in.Source, Action: d.Action, Symptom: formatDenialSymptom(in, d), Variant: product + resources,
			Message: fmt.Sprintf("%s is denied %s%s, which %s needs%s: %s",
				in.Role, textfmt.FormatFullList(d.allActions()), resources, product, d.formatPurpose(), d.formatReason()),
		}
		if sentence, object, field := d.describeRootCause(); sentence != "" {
			finding.Message += " " + sentence
			finding.Source, finding.Related = object, field
			finding.Subject = report.Subject{Kind: report.ObjectSubject, Name: object.DisplayName}
			finding.Resources = []string{d.ClassPart}
		}
		reportDenial(pass, in, d, in.Role, buildRequestFix(in, d, finding.Source.Terms()), finding)
	}
}

// formatProduct names the software that sends the requests of version.
func formatProduct(in *installation, version karpenter.Version) string {
	switch {
	case in.AutoMode:
		return "EKS Auto Mode"
	case in.Version == nil:
		return "every release of Karpenter"
	}
	return "Karpenter " + version.String()
}

// affectsOnlyLegacyInstances reports whether d applies only to instances launched before Karpenter 1.0, and none
// are expected. The construct omits that permission intentionally when it scopes the policy by the name tag.
func affectsOnlyLegacyInstances(in *installation, d *denial) bool {
	isOtherCall := func(request permissions.Request) bool { return request.Call != "tag-old-instance" }
	return !slices.ContainsFunc(d.requests, isOtherCall) && (in.Metadata != nil || !d.Version.MayManagePreV1Instances())
}

// mergeOverbroadDenies merges the denials of a Deny statement that also matches resources without its
// condition key. No change to a node class or node pool avoids such a statement.
func mergeOverbroadDenies(denials []*denial) []*denial {
	overbroad := map[*iam.Statement]*denial{}
	for _, d := range denials {
		if d.reason.IsExplicitDeny() && len(findRootCause(d.Decision, d.reason).conditions) == 0 && d.severity() == report.Error {
			overbroad[d.reason.Statement] = d
		}
	}
	return slices.DeleteFunc(denials, func(d *denial) bool {
		merged := overbroad[d.reason.Statement]
		if merged == nil || merged == d || d.Class == nil {
			return false
		}
		for _, condition := range findRootCause(d.Decision, d.reason).conditions {
			if _, present := merged.Context.Lookup(condition.Key); present == symbolic.No {
				merged.requests = append(merged.requests, d.requests...)
				merged.afterNarrowing = cmp.Or(merged.afterNarrowing, d)
				return true
			}
		}
		return false
	})
}

// newRequestGrouper returns the grouping function for [groupDenials]. Each missing action is a separate group, unless
// the same boundary or SCP also denies a request that is an error. Requests that other rules cover are omitted.
func newRequestGrouper(in *installation) func(authz.Decision, iam.Reason) string {
	type guardrail struct {
		layer  iam.Layer
		policy string
	}
	hasQueueMismatch := in.hasQueueMismatch()
	hasOtherRule := func(d authz.Decision) bool {
		return d.Action == model.PassRole || d.Purpose == permissions.EBSKey || d.Purpose == permissions.CustomParameter ||
			d.Purpose == permissions.Queue && hasQueueMismatch
	}
	causesError := map[guardrail]bool{}
	for _, d := range in.Decisions.Controller {
		for _, reason := range d.Reasons {
			if d.Outcome == iam.Denied && chooseDenialSeverity(d) == report.Error && reason.Layer != iam.Identity && !reason.IsExplicitDeny() && !hasOtherRule(d) {
				causesError[guardrail{reason.Layer, reason.Policy}] = true
			}
		}
	}
	return func(d authz.Decision, reason iam.Reason) string {
		const allActions = "*"
		switch cause := findRootCause(d, reason); {
		case hasOtherRule(d):
			return ""
		case reason.IsExplicitDeny():
			return allActions
		case in.AutoMode && reason.Layer == iam.Identity && !in.Role.HasAWSPolicy(launch.ComputePolicy):
			return launch.ComputePolicy
		case len(cause.conditions) > 0:
			return "key " + cause.conditions[0].Key
		case causesError[guardrail{reason.Layer, reason.Policy}]:
			return allActions
		}
		return d.Action
	}
}

// formatResources returns " on " and the resources if d has a single action, and otherwise "".
func (d *denial) formatResources() string {
	// IAM documents no resource type for iam:ListInstanceProfiles, although its error messages contain one.
	if d.Resource == "*" || d.Action == "iam:ListInstanceProfiles" || len(d.allActions()) > 1 {
		return ""
	}
	return " on " + strings.ReplaceAll(textfmt.FormatList(shortenARNs(d.resources)), authz.UnknownID, "*")
}

func (d *denial) formatPurpose() string {
	switch {
	case d.isDryRunOnly():
		return " for the dry run that validates a node class"
	case slices.Contains(d.purposes, string(permissions.Always)):
		return ""
	case d.Need == authz.Possible:
		return " if you use " + strings.Join(textfmt.Deduplicate(d.purposes), " or ")
	}
	return " for " + string(d.Purpose)
}

func formatDenialSymptom(in *installation, d *denial) string {
	deniesSomeTypes := d.TypeDenial != nil && !d.TypeDenial.AllDenied
	switch {
	case deniesSomeTypes && !in.AutoMode && d.Version.DryRunsPoolTypes() && !in.DisableDryRun:
		return `Launches of those instance types fail with "UnauthorizedOperation". If the dry run selects one, the node class ` +
			`shows "RunInstancesAuthCheckFailed".`
	case deniesSomeTypes, d.IsAlternative && d.Need == authz.Possible:
		return `Launches that use a denied value fail with "UnauthorizedOperation".`
	case slices.Contains(d.AssumedKeys, permissions.EncryptedKey):
		return "Unless the account encrypts volumes by default: " + d.Symptom
	case len(d.AssumedKeys) > 0:
		return fmt.Sprintf("If the inferred value of %s is correct: %s", textfmt.FormatList(d.AssumedKeys), d.Symptom)
	}
	return d.Symptom
}

var propsByConditionKey = map[string]string{permissions.OwnerKey: "AMIOwners", permissions.VPCKey: "LaunchVpc"}

func buildRequestFix(in *installation, d *denial, terms *model.Terms) identityFix {
	var key string
	if d.reason.Condition != nil {
		key = d.reason.Condition.Key
	}
	switch feature := permissions.AllFeatures.FindByPurpose(d.Purpose); {
	case in.AutoMode && strings.EqualFold(key, "aws:TagKeys"):
		fix := newStatementFix("Allow launches with the node class's tag keys, in %s of the cluster's %s.", terms.RolePolicy, in.Role)
		if terms.SuggestsConstructs {
			fix.instruction += " NewNodeClass adds that statement."
		}
		return fix
	case in.AutoMode && !in.Role.HasAWSPolicy(launch.ComputePolicy):
		return newTextFix("%s the AWS managed policy %s to the cluster's %s.", terms.Attach, launch.ComputePolicy, in.Role)
	case in.Metadata != nil && propsByConditionKey[key] != "":
		return newTextFix("Change %s of the KarpenterControllerIdentity, which conflicts with the node class.", propsByConditionKey[key])
	case in.Metadata != nil && feature != nil:
		return newTextFix("Set %s on the KarpenterControllerIdentity.", feature.Prop)
	case in.Metadata != nil && in.Metadata.Raw.Version != in.Version.String():
		return newTextFix("Set KarpenterVersion to %q on the KarpenterControllerIdentity, and deploy that first.", in.Version)
	case len(findRootCause(d.Decision, d.reason).conditions) > 0: // The library's statement would bypass an intentional restriction.
		return newTextFix("Widen the condition on %s in statement %s of %s.", key, d.reason.Statement.Label, d.reason.Policy)
	case key != "":
		return newStatementFix("Correct the condition on %s, or add a statement that allows %s.", key, d.Action)
	}
	return newStatementFix("Allow %s in %s of %s.", d.Action, terms.RolePolicy, in.Role)
}
