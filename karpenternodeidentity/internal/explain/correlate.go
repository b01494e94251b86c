package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/rules"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// correlateWithAudit adds a finding to report for each diagnosis: the audit finding that is its root cause
// or, if there is none, the diagnosis with the audit's result for the same request.
func correlateWithAudit(result *report.Report, diagnoses []Diagnosis, subject *rules.AuditInput) {
	audit := rules.Check(subject)
	candidates := slices.DeleteFunc(audit.Findings, func(f report.Finding) bool {
		return f.Severity == report.Info || f.Rule == rules.NodeClassFailingID
	})
	reportIndexes := map[int]int{} // Maps an index in candidates to its index in report.Findings.
	for _, d := range diagnoses {
		rootCauses := d.findRootCauses(candidates, subject)
		if len(rootCauses) == 0 {
			result.Findings = append(result.Findings, d.newUnconfirmedFinding(subject))
		}
		for _, index := range rootCauses {
			if _, ok := reportIndexes[index]; !ok {
				reportIndexes[index] = len(result.Findings)
				result.Findings = append(result.Findings, candidates[index])
			}
			f := &result.Findings[reportIndexes[index]]
			f.Symptom = strings.TrimSpace(f.Symptom + " " + d.describeOccurrences())
			f.Count += d.Count
			if !d.IsWarning {
				f.Severity = report.Error // The logs confirm the failure that the audit reported as a warning.
			}
		}
	}
	result.Checked = append(result.Checked, audit.Checked...)
	result.NotChecked = append(result.NotChecked, audit.NotChecked...)
	if others := len(candidates) - len(reportIndexes); others > 0 {
		result.NotChecked = append(result.NotChecked,
			fmt.Sprintf("Findings unrelated to these logs: run check to see %s for this input.", textfmt.FormatCount(others, "more finding")))
	}
}

// findRootCauses returns the indexes of the most severe candidates that would produce the diagnosed failure.
func (d *Diagnosis) findRootCauses(candidates []report.Finding, subject *rules.AuditInput) []int {
	isUnmatched := d.hasUnmatchedCaller(subject)
	var found []int
	for i, f := range candidates {
		if d.hasCauseForRule(f) || !isUnmatched && d.matchesLayer(f.Reason) && d.matchesFinding(f) {
			found = append(found, i)
		}
	}
	if len(found) == 0 {
		return nil
	}
	worst := candidates[found[0]].Severity // The candidates are sorted by descending severity.
	return slices.DeleteFunc(found, func(i int) bool { return candidates[i].Severity != worst })
}

// hasCauseForRule reports whether one of d.Causes lists the rule or the setting of f.
func (d *Diagnosis) hasCauseForRule(f report.Finding) bool {
	if d.Denial != nil && !d.Denial.IsAPIOnly && len(f.Denied) > 0 {
		return false // Both identify a request, so matchesFinding compares the requests instead.
	}
	return slices.ContainsFunc(d.Causes, func(cause Cause) bool {
		named := slices.Contains(cause.Rules, f.Rule) || slices.Contains(cause.Settings, f.Subject)
		return named && (len(f.Denied) == 0 || f.Severity == report.Error)
	})
}

func (d *Diagnosis) matchesFinding(f report.Finding) bool {
	if len(f.Denied) == 0 && f.Severity == report.Error {
		return f.Action != "" && f.Action == d.Action
	}
	return slices.ContainsFunc(f.Denied, d.matchesRequest)
}

// matchesRequest reports whether a denial of request would produce the diagnosed failure.
func (d *Diagnosis) matchesRequest(request permissions.Request) bool {
	switch {
	case d.Denial == nil || d.Denial.IsAPIOnly:
		return slices.Contains(d.Calls, request.Call)
	case request.Action != d.Action || len(d.Calls) > 0 && !slices.Contains(d.Calls, request.Call):
		return false
	}
	kind := permissions.ParseResourceType(d.Denial.Resource)
	if kind == "role" || kind == "key" { // Users redact account ids, so only the names are compared.
		return symbolic.MayEqual(iam.BaseName(request.Resource), iam.BaseName(d.Denial.Resource))
	}
	return true
}

// matchesLayer reports whether reason is in the policy type that the AWS error message specifies.
func (d *Diagnosis) matchesLayer(reason iam.Reason) bool {
	if d.Denial == nil {
		return true
	}
	layer, isModeled := map[string]iam.Layer{
		IdentityLayer: iam.Identity, BoundaryLayer: iam.Boundary, SCPLayer: iam.SCP, ResourceLayer: iam.Resource,
	}[d.Denial.Layer]
	return (d.Denial.Layer == "" || isModeled && layer == reason.Layer) && (!d.Denial.Explicit || reason.IsExplicitDeny())
}

// hasUnmatchedCaller reports whether the denied caller matches none of the roles in subject.
func (d *Diagnosis) hasUnmatchedCaller(subject *rules.AuditInput) bool {
	if d.Denial == nil || d.Denial.Caller == "" {
		return false
	}
	return !slices.ContainsFunc(subject.Installations, func(in *discovery.Installation) bool {
		isNode := slices.ContainsFunc(in.Nodes, func(n *discovery.Node) bool { return d.mayBeCaller(n.Role) })
		return d.mayBeCaller(in.Role) || isNode && (len(d.Calls) == 0 || slices.Contains(nodeBootstrap.Actions, d.Action))
	})
}

func (d *Diagnosis) mayBeCaller(role *model.Role) bool {
	if d.Denial == nil || d.Denial.Caller == "" || role.Origin == model.Synthetic {
		return true
	}
	return symbolic.ContainsSymbol(role.Name) || strings.EqualFold(role.Name, d.Denial.Caller)
}

// newUnconfirmedFinding returns the finding for a diagnosis that no audit finding explains.
func (d *Diagnosis) newUnconfirmedFinding(subject *rules.AuditInput) report.Finding {
	f := d.newFinding()
	if d.Rule == UnrecognizedRule || d.Rule == notIdentityID || d.Denial != nil && (d.Denial.IsOtherCaller || d.Denial.IsCloudFormation) {
		return f
	}
	verdict, causeText := "The checked input contains no matching misconfiguration.", formatCauses(d.Causes)
	switch decision, in := d.findWorstDecision(subject); {
	case d.hasUnmatchedCaller(subject) && len(d.Calls) > 0:
		var roles []string
		for _, in := range subject.Installations {
			roles = append(roles, in.Role.String())
		}
		verdict = fmt.Sprintf("Another role is in use: in the input, the controller uses %s.", textfmt.FormatList(roles))
		if !d.Denial.IsInstanceSession {
			f.Fix, causeText = formatFixes([]Cause{otherRoleInUse}), ""
		}
	case in == nil:
	case decision.Outcome == iam.Denied:
		verdict, causeText = d.describeConfirmedDenial(decision, in), ""
		f.Related = findStatementSource(in, decision.Reasons[0])
	case decision.Outcome == iam.Allowed && !d.allowsDeniedResource(subject.Model, in, decision):
		verdict = fmt.Sprintf("The input allows this action for %s on %s, but not on the resource that was denied.", in.Role, authz.ReplaceSymbolsWithWildcards(decision.Resource))
	case decision.Outcome == iam.Allowed && d.isDeniedOutsideIdentityPolicy():
		verdict = fmt.Sprintf("The input allows this action for %s, but lacks the %s that denied it.", in.Role, d.Denial.Layer)
	case decision.Outcome == iam.Allowed && d.isDenialWithUnknownStatement():
		verdict = fmt.Sprintf("The input allows this action for %s, so the cause is outside the input.", in.Role)
		externalCauses := listExternalCauses(d.Denial == nil, d.Denial == nil || d.Denial.Layer == "", in.AutoMode)
		f.Fix, causeText = formatFixes(externalCauses), formatCauses(externalCauses)
	case decision.Outcome == iam.Allowed:
		verdict = fmt.Sprintf("The input allows the required actions for %s, but an SCP may deny them, or another role may be in use.", in.Role)
	default:
		verdict = fmt.Sprintf("The input does not determine whether %s is allowed this action.", in.Role)
	}
	f.Message = strings.TrimSpace(d.Summary + " " + verdict + " " + causeText)
	return f
}

// allowsDeniedResource reports whether the request of allowed would also be allowed for the resource in the AWS error message.
func (d *Diagnosis) allowsDeniedResource(m *model.Model, in *discovery.Installation, allowed authz.Decision) bool {
	if d.Denial == nil || d.Denial.IsAPIOnly || mapToInputEnvironment(in, d.Denial.Resource) == "" {
		return true
	}
	caller := authz.NewControllerCaller(m, in)
	// Condition keys depend on the resource type, so the resource is also evaluated with each controller request of its type.
	requests := slices.Concat(d.evaluateDeniedRequest(m, in), []authz.Decision{allowed})
	return slices.ContainsFunc(requests, func(decision authz.Decision) bool {
		request := decision.Request.Request
		isSameType := permissions.ParseResourceType(request.Resource) == permissions.ParseResourceType(d.Denial.Resource)
		request.Resource = mapToInputEnvironment(in, d.Denial.Resource)
		return (isSameType || decision.Call == allowed.Call) && caller.Decide(request).Outcome != iam.Denied
	})
}

// isDeniedOutsideIdentityPolicy reports whether the AWS error message specifies a policy type other than an identity-based policy.
func (d *Diagnosis) isDeniedOutsideIdentityPolicy() bool {
	return d.Denial != nil && d.Denial.Layer != "" && d.Denial.Layer != IdentityLayer
}

// isDenialWithUnknownStatement reports whether the failure is certainly a denial, and not an explicit deny.
func (d *Diagnosis) isDenialWithUnknownStatement() bool {
	if d.Denial != nil {
		return !d.Denial.Explicit
	}
	return d.Failure.IsDenial
}

func (d *Diagnosis) describeConfirmedDenial(decision authz.Decision, in *discovery.Installation) string {
	return fmt.Sprintf("The input confirms that %s is denied %s: %s", in.Role, decision.Action,
		rules.DescribeDenial(decision.Reasons[0], decision.Context))
}

// findStatementSource returns the source of reason's statement if it is in the controller's policies or boundary.
func findStatementSource(in *discovery.Installation, reason iam.Reason) model.Source {
	for _, p := range append(in.Policies(), in.Role.Boundary) {
		if p != nil && p.Body != nil && p.Name == reason.Policy {
			return p.LocateStatement(reason)
		}
	}
	return model.Source{}
}

// findWorstDecision returns the most severe decision among the requests that match the diagnosis, and
// their installation. The installation is nil if no request matches.
func (d *Diagnosis) findWorstDecision(subject *rules.AuditInput) (worst authz.Decision, installation *discovery.Installation) {
	rank := map[iam.Outcome]int{iam.Allowed: 1, iam.Unknown: 2, iam.Denied: 3}
	for _, in := range subject.Installations {
		if len(d.Calls) == 0 || !d.mayBeCaller(in.Role) {
			continue
		}
		decisions := slices.DeleteFunc(slices.Clone(subject.Decisions[in].Controller), func(decision authz.Decision) bool {
			return !d.matchesRequest(decision.Request)
		})
		if len(decisions) == 0 {
			decisions = d.evaluateDeniedRequest(subject.Model, in)
		}
		for _, decision := range decisions {
			if decision.Outcome == iam.Denied {
				decision.Reasons = slices.DeleteFunc(slices.Clone(decision.Reasons),
					func(r iam.Reason) bool { return !d.matchesLayer(r) })
			}
			if decision.Outcome == iam.Denied && len(decision.Reasons) == 0 {
				decision.Outcome = iam.Unknown // The input denies the request, but not in the policy type that AWS reported.
			}
			if rank[decision.Outcome] > rank[worst.Outcome] {
				worst, installation = decision, in
			}
		}
	}
	return worst, installation
}

// evaluateDeniedRequest evaluates the request that AWS denied. It covers requests that the audit does not derive from the input.
func (d *Diagnosis) evaluateDeniedRequest(m *model.Model, in *discovery.Installation) []authz.Decision {
	if d.Denial == nil || d.Denial.IsAPIOnly {
		return nil
	}
	scenario := permissions.Scenario{
		ClusterEnvironment: in.ClusterEnvironment(), Version: karpenter.Version{Minor: karpenter.NewestMinor}, RoleMode: true,
		Class: "default", Pool: "default", TagsUnknown: !in.AutoMode, AutoMode: in.AutoMode, ID: authz.UnknownID,
	}
	if in.Version != nil {
		scenario.Version = *in.Version
	}
	if resource := mapToInputEnvironment(in, d.Denial.Resource); resource != "" {
		scenario.Queue, scenario.QueueKey = resource, resource
		scenario.NodeRoles, scenario.EBSKeys, scenario.AMIParameters = []string{resource}, []string{resource}, []string{resource}
	}
	caller := authz.NewControllerCaller(m, in)
	var decisions []authz.Decision
	for _, request := range scenario.Requests() {
		if d.matchesRequest(request) {
			decisions = append(decisions, authz.Decision{Request: request, Verdict: caller.Decide(request.Request)})
		}
	}
	return decisions
}

// mapToInputEnvironment replaces the partition, region and account of the ARN resource with the symbols
// of the installation, where it has them. It returns "" if resource is not an ARN.
func mapToInputEnvironment(in *discovery.Installation, resource string) string {
	arn, ok := iam.ParseARN(resource)
	if !ok {
		return ""
	}
	preferSymbol := func(reported, declared string) string {
		if reported != "" && symbolic.ContainsSymbol(declared) {
			return declared
		}
		return reported
	}
	arn.Partition = preferSymbol(arn.Partition, in.Env.Partition)
	arn.Region = preferSymbol(arn.Region, in.Env.Region)
	arn.Account = preferSymbol(arn.Account, in.Env.Account)
	return arn.String()
}
