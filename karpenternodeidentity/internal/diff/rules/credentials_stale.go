package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

var credentialsStale = analyzer{
	ID: "credentials-stale", Severity: report.Error,
	Summary: "The controller's role or kind of credentials changes, and its pods keep the old credentials.",
	Description: "A pod gets its credentials when it is created, and a changed service account restarts none. It is an error " +
		"when the old credentials stop working, and otherwise a warning.",
	Run: runCredentialsStale,
}

func runCredentialsStale(pass *report.Pass, a *analysis) {
	for _, controller := range a.Update.Controllers {
		checkCredentials(pass, a, controller.Old, controller.Next)
	}
}

// findActiveBinding returns the binding that provides the controller's credentials, or nil. EKS prefers Pod Identity to IRSA.
func findActiveBinding(in *discovery.Installation) *model.ServiceAccountBinding {
	associations := model.Filter(in.ControllerBindings, func(b *model.ServiceAccountBinding) bool { return b.PodIdentity })
	return cmp.Or(model.First(associations), model.First(in.ControllerBindings))
}

// getServiceAccount returns the controller's service account as "namespace/name", or "".
func getServiceAccount(in *discovery.Installation) string {
	switch {
	case in.Release != nil:
		return in.Release.Namespace + "/" + in.Release.ServiceAccount
	case in.Metadata != nil:
		return in.Metadata.Raw.Namespace + "/" + in.Metadata.Raw.ServiceAccount
	}
	return ""
}

func describeCredentials(b *model.ServiceAccountBinding) string {
	if b.PodIdentity {
		return fmt.Sprintf("%s by Pod Identity", b.Role)
	}
	return fmt.Sprintf("%s by IRSA", b.Role)
}

const restartInstruction = "run `kubectl rollout restart deployment` on the controller's Deployment"

// checkCredentials reports a change of credentials that the controller's pods do not receive. A pod gets credentials only when it is created.
func checkCredentials(pass *report.Pass, a *analysis, old, next *discovery.Installation) {
	from, to := findActiveBinding(old), findActiveBinding(next)
	if from == nil || to == nil || from.PodIdentity == to.PodIdentity && mayBeSameRole(from.Role, to.Role) {
		return
	}
	switched := fmt.Sprintf("the controller switches from %s to %s", describeCredentials(from), describeCredentials(to))
	if from.Role.String() == to.Role.String() && from.PodIdentity == to.PodIdentity {
		switched = fmt.Sprintf("the controller's %s is replaced", from.Role)
	}
	source := to.Source
	if next.Release != nil {
		source = next.Release.Source
	}
	const addAnnotation = "In the same deployment, change a value under podAnnotations in the chart's values, which restarts the pods."
	f := report.Finding{
		Subject: newSubject(describeCredentials(from), describeCredentials(to)),
		Message: switched + ", but nothing restarts its pods.", Fix: addAnnotation,
	}
	switch {
	case old.Release == nil || next.Release == nil:
		f.Severity = report.Warning
		f.Message = switched + ", and its chart is not in the input."
		f.Symptom = "Its pods keep the old credentials until they are created again."
		f.Fix = "Right after the deployment, apply the new Helm values and " + restartInstruction + "."
	case from.PodIdentity && !to.PodIdentity && from.String() == to.String() && !setsWebIdentity(next.Release):
		f.Message = switched + ". EKS prefers the association, which is deleted only at clean-up, so no pod gets IRSA in this deployment."
		f.Symptom = "The controller's credentials expire or, if its pods restart without them, Helm times out."
		f.Fix = "Give the service account another name in the same deployment. Or set AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE, " +
			"with the token's volume, in the chart's values, as KarpenterAddOn does."
	case restartsPods(old.Release, next.Release):
		return
	case from.PodIdentity && to.PodIdentity:
		f.Severity = report.Warning
		f.Symptom = "They use the old role until its cached credentials expire, for up to six hours, and fail meanwhile if it is deleted."
	case mayRenewCredentials(a.Update, from):
		f.Severity = report.Warning
		f.Symptom = "They keep using the old credentials, and fail when those are revoked."
	default:
		f.Symptom = "Their credentials expire and cannot be renewed, so no node is launched or terminated."
	}
	a.report(pass, source, impact{}, f)
}

// mayBeSameRole reports whether old and next can be the same IAM role.
func mayBeSameRole(old, next *model.Role) bool {
	if old.ARN != "" && next.ARN != "" {
		return symbolic.MayEqual(old.ARN, next.ARN)
	}
	return strings.EqualFold(old.Name, next.Name) || symbolic.MayEqual(old.Name, next.Name)
}

// mayRenewCredentials reports whether running pods may still renew the credentials of old after the update.
func mayRenewCredentials(u *changeset.Update, old *model.ServiceAccountBinding) bool {
	owner := u.Old.FindResource(old.Source)
	if old.PodIdentity {
		return owner == nil || !owner.Removal.Deletes
	}
	if r := u.Old.FindRoleResource(old.Role); r != nil && r.IsRemoved() {
		return !r.Removal.Deletes
	}
	role := u.FindNextRole(old.Role)
	if role == nil || role.Trust == nil {
		return true
	}
	return role.Trust.Unreadable || slices.ContainsFunc(role.Trust.Statements, func(s iam.Statement) bool {
		return s.AllowsByName("sts:AssumeRoleWithWebIdentity")
	})
}

// setsWebIdentity reports whether the chart's values may give the pods IRSA without the help of EKS's webhook.
func setsWebIdentity(r *model.Release) bool {
	return r.HasUnresolvedValues() || slices.ContainsFunc(document.GetList(r.Values, "controller", "env"), func(variable any) bool {
		return document.GetString(variable, "name") == "AWS_WEB_IDENTITY_TOKEN_FILE"
	})
}

// restartsPods reports whether Helm creates the controller's pods again.
func restartsPods(old, next *model.Release) bool {
	return old.Version != next.Version || old.Name != next.Name || old.Namespace != next.Namespace ||
		old.ServiceAccount != next.ServiceAccount ||
		document.EncodeJSON(karpenter.FilterPodValues(old.Values)) != document.EncodeJSON(karpenter.FilterPodValues(next.Values))
}
