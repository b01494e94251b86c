package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var controllerTrust = installationRule{
	ID: "controller-trust", Severity: report.Error,
	Summary: "The controller role's trust policy does not match its service account binding.",
	Description: "Pod Identity requires `sts:AssumeRole` and `sts:TagSession` for `pods.eks.amazonaws.com`. IRSA requires " +
		"`sts:AssumeRoleWithWebIdentity` for the cluster's OIDC provider. Conditions must match the cluster, namespace and " +
		"service account. For EKS Auto Mode, the cluster role must allow both actions to `eks.amazonaws.com`.",
	Run: checkControllerTrust,
}

func checkControllerTrust(pass *report.Pass, in *installation) {
	if in.FindTrustPolicy(in.Role) == nil || in.IsPassRoleOnly() {
		return
	}
	if in.AutoMode {
		checkClusterRoleTrust(pass, in)
		return
	}
	if len(in.ControllerBindings) == 0 && in.Metadata == nil { // A construct has no binding only with CredentialsNone.
		checkUnboundTrust(pass, in)
	}
	if len(in.Decisions.Trust.Denials) == 0 {
		checkTrustedSubjects(pass, in)
	}
	for _, denied := range in.Decisions.Trust.Denials {
		reportTrustDenial(pass, in, denied)
	}
}

// formatTrustFix returns a fix that adds permission to the trust policy of the role that is reported at source.
func formatTrustFix(source model.Source, permission string) string {
	return fmt.Sprintf("In the role's %s, allow %s.", source.Terms().TrustPolicy, permission)
}

const assumeAndTagActions = "sts:AssumeRole and sts:TagSession"

func reportTrustDenial(pass *report.Pass, in *installation, denied authz.TrustDenial) {
	binding := denied.Binding
	method := "IRSA"
	symptom := `The controller logs "Not authorized to perform sts:AssumeRoleWithWebIdentity".`
	permission := "the cluster's OIDC provider, with <issuer>:aud = sts.amazonaws.com and <issuer>:sub = " + binding.Subject()
	if binding.PodIdentity {
		method, symptom = "Pod Identity", noCredentialsSymptom
		permission = assumeAndTagActions + " to " + authz.PodIdentityService + ", for this cluster, namespace and service account"
	}
	pass.Report(report.Finding{
		Source: in.Source, Related: in.FindTrustPolicy(in.Role).LocateStatement(denied.Reason), Reason: denied.Reason,
		Subject: newRoleSubject(in.Role, binding.String()+" "+method), Variant: denied.Request.Action,
		Message: fmt.Sprintf("Service account %s is bound to %s by %s, but the trust policy %s.", binding, in.Role, method, formatTrustDenial(denied)),
		Symptom: symptom, Fix: formatTrustFix(in.Source, permission),
	})
}

func formatTrustDenial(denied authz.TrustDenial) string {
	request, reason := denied.Request, denied.Reason
	switch {
	case request.Action == "":
		return "names no OIDC provider of this cluster"
	case reason.IsExplicitDeny():
		return fmt.Sprintf("denies %s in statement %s", request.Action, reason.Statement.Label)
	case reason.Condition != nil:
		return fmt.Sprintf("allows %s only with %s%s", request.Action, reason.Condition, formatRequestValue(reason.Condition.Key, request.Context))
	}
	_, principal, _ := strings.Cut(request.Principal, ":")
	return fmt.Sprintf("does not allow %s to %s", request.Action, principal)
}

func checkClusterRoleTrust(pass *report.Pass, in *installation) {
	if actions := in.Decisions.Trust.DeniedAutoModeActions; len(actions) > 0 {
		pass.Report(report.Finding{
			Source: in.Source, Related: in.FindTrustPolicy(in.Role).Source, Subject: newRoleSubject(in.Role, launch.AutoModeService),
			Message: fmt.Sprintf("The trust policy of the cluster's %s does not allow %s to %s.", in.Role, textfmt.FormatList(actions), launch.AutoModeService),
			Symptom: `EKS Auto Mode launches no node, and node classes show "InstanceProfileCreationFailed".`,
			Fix:     formatTrustFix(in.Source, assumeAndTagActions+" to "+launch.AutoModeService),
		})
	}
}

// checkTrustedSubjects compares the IRSA :sub conditions with the release's service account, if no binding has its literal name.
func checkTrustedSubjects(pass *report.Pass, in *installation) {
	hasKnownName := func(b *model.ServiceAccountBinding) bool {
		return b.PodIdentity || !symbolic.ContainsSymbol(b.ServiceAccount)
	}
	if in.Release == nil || slices.ContainsFunc(in.ControllerBindings, hasKnownName) || in.Decisions.Trust.AllowsPodAssumeRole {
		return
	}
	trust := in.FindTrustPolicy(in.Role)
	var subjects []string
	for _, statement := range trust.Statements {
		for _, condition := range statement.Conditions {
			if strings.HasSuffix(condition.Key, ":sub") && !statement.Deny && !strings.Contains(condition.Operator, "Not") {
				subjects = append(subjects, condition.Values...)
			}
		}
	}
	account := &model.ServiceAccountBinding{Namespace: in.Release.Namespace, ServiceAccount: in.Release.ServiceAccount}
	mayMatchAccount := func(subject string) bool {
		name := subject[strings.LastIndexByte(subject, ':')+1:]
		// The chart includes its own name in the service account name, regardless of the release name.
		mayMatchName := !symbolic.ContainsSymbol(account.ServiceAccount) || strings.Contains(name, karpenter.ChartName) || model.IsPattern(name) || symbolic.ContainsSymbol(name)
		return mayMatchName && symbolic.Match(subject, account.Subject()) != symbolic.No
	}
	if len(subjects) > 0 && !slices.ContainsFunc(subjects, mayMatchAccount) {
		pass.Report(report.Finding{
			Severity: report.Warning, Source: in.Source, Related: trust.Source, Subject: newRoleSubject(in.Role, "subject"),
			Message: fmt.Sprintf("The trust policy in %s allows only %s, which is not the service account of the Karpenter release.",
				trust.File, textfmt.FormatList(subjects)),
			Symptom: noCredentialsSymptom, Fix: "Correct the namespace and the name in the condition on <issuer>:sub.",
		})
	}
}

// checkUnboundTrust reports a trust policy that no binding could satisfy.
func checkUnboundTrust(pass *report.Pass, in *installation) {
	trust, decided := in.FindTrustPolicy(in.Role), in.Decisions.Trust
	isNonService := func(principal string) bool { return !strings.HasPrefix(principal, "Service:") }
	trustsOtherPrincipal := decided.AllowsEC2[in.Role] || slices.ContainsFunc(trust.Statements, func(s iam.Statement) bool {
		return slices.ContainsFunc(s.Principals.Values, isNonService)
	})
	if trustsOtherPrincipal || decided.AllowsPodAssumeRole && decided.AllowsPodTagSession {
		return
	}
	problem := "allows neither Pod Identity nor IRSA"
	if decided.AllowsPodAssumeRole {
		problem = "lacks sts:TagSession, which Pod Identity requires unless the association disables session tags"
	}
	pass.Report(report.Finding{
		Severity: chooseSeverity(!decided.AllowsPodAssumeRole), Source: in.Source, Related: trust.Source,
		Message: fmt.Sprintf("The trust policy of %s %s.", in.Role, problem), Symptom: noCredentialsSymptom,
		Fix: formatTrustFix(in.Source, assumeAndTagActions+" to "+authz.PodIdentityService+", or allow the cluster's OIDC provider"),
	})
}
