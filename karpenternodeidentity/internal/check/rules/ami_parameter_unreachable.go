package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var amiParameterUnreachable = installationRule{
	ID: "ami-parameter-unreachable", Severity: report.Error,
	Summary:     "The controller cannot read the SSM parameter that contains an AMI ID.",
	Description: "An `ssmParameter` term requires `ssm:GetParameter` on that parameter. Most policies allow only AWS's public parameters.",
	Run:         checkAMIParameters,
}

func checkAMIParameters(pass *report.Pass, in *installation) {
	for _, d := range in.Decisions.Controller {
		if isUndeclaredTokenParameter(in, d) {
			pass.Report(report.Finding{
				Severity: report.Warning, Source: d.Class.Source, Action: d.Action, Subject: newResourceSubject(d.Resource), Principal: in.Role.Label(),
				Message: fmt.Sprintf("%s may be denied ssm:GetParameter on %s, whose name is known only at deployment.", in.Role, d.Resource),
				Symptom: d.Symptom, Fix: "Add the parameter's ARN to AMIParameters of the node class's KarpenterNodeIdentity.",
			})
		}
	}
	for _, d := range groupDenialsByResource(in, func(d authz.Decision) bool { return d.Purpose == permissions.CustomParameter }) {
		source := cmp.Or(d.classSource(), in.Source)
		fix := newTextFix("Add the parameter to AMIParameters of the node class's KarpenterNodeIdentity, or of the KarpenterControllerIdentity.")
		if !in.usesConstructs() {
			fix = newStatementFix("Allow ssm:GetParameter on that ARN in %s of %s.", source.Terms().RolePolicy, in.Role)
		}
		reportDenial(pass, in, d, in.Role, fix, report.Finding{
			Source: source, Action: d.Action, Subject: newResourceSubject(d.Resource),
			Message: fmt.Sprintf("%s is denied ssm:GetParameter on %s: %s", in.Role, d.Resource, d.formatReason()),
		})
	}
}

// isUndeclaredTokenParameter reports whether d reads an unresolved parameter name for a KarpenterControllerIdentity
// whose role can read only the public AWS parameters and other AMIParameters.
func isUndeclaredTokenParameter(in *installation, d authz.Decision) bool {
	if in.Metadata == nil || d.Class == nil || d.Purpose != permissions.CustomParameter || d.Outcome != iam.Unknown {
		return false
	}
	declared := slices.Clone(in.Metadata.AMIParameters)
	for _, identity := range in.NodeMetadata {
		declared = append(declared, identity.AMIParameters...)
	}
	mayGrant := func(pattern string) bool {
		isOtherParameter := strings.HasSuffix(pattern, ":parameter/aws/service/*") || slices.Contains(declared, pattern)
		return !isOtherParameter || strings.Contains(pattern, d.Resource)
	}
	isSSMAction := func(action string) bool { return action == "*" || strings.HasPrefix(action, "ssm:") }
	for _, policy := range in.Policies() {
		for _, s := range policy.Statements {
			if !s.Deny && slices.ContainsFunc(s.Actions.Values, isSSMAction) && slices.ContainsFunc(s.Resources.Values, mayGrant) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(d.Reasons, func(r iam.Reason) bool { return r.Unreadable })
}
