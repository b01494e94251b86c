package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// An identityFix is the fix for a request that the role's identity policies do not allow.
type identityFix struct {
	instruction string
	// addsStatements is set if the policy statements to paste follow the instruction.
	addsStatements bool
}

func newStatementFix(format string, args ...any) identityFix {
	return identityFix{instruction: fmt.Sprintf(format, args...), addsStatements: true}
}

func newTextFix(format string, args ...any) identityFix {
	return identityFix{instruction: fmt.Sprintf(format, args...)}
}

// reportDenial reports finding for the requests in d, which are denied to role. It sets the finding's typed fields,
// defaults its severity and symptom to those of d, and appends the fix for the policy layer that denies the requests.
func reportDenial(pass *report.Pass, in *installation, d *denial, role *model.Role, fix identityFix, finding report.Finding) {
	finding.Severity, finding.Symptom = cmp.Or(finding.Severity, d.severity()), cmp.Or(finding.Symptom, d.Symptom)
	finding.Principal, finding.Reason, finding.Denied = role.Label(), d.reason, d.requests

	instruction, statements := buildLayerFix(in, d, role, fix)
	specChange := d.formatSpecChange()
	if specChange == "" && d.reason.IsExplicitDeny() && d.isRegionDeny(in.Env.Region) {
		specChange = "Run the cluster in a region that the statement allows"
	}
	if specChange != "" {
		finding.Fix += specChange + ". Otherwise: "
	}
	finding.Fix += instruction
	if d.isDryRunOnly() && d.Version.CanSkipDryRun() {
		finding.Fix += " Or skip the dry run, with the Helm value settings.disableDryRun."
	} else if d.isDryRunOnly() {
		finding.Fix += " Or upgrade Karpenter to " + karpenter.SkipDryRunSince + " or later, " +
			"where the Helm value settings.disableDryRun skips the dry run."
	}
	if len(statements) > 0 {
		if unknown := listUnknownARNParts(in); len(unknown) > 0 && d.reason.Layer == iam.Identity && d.Resource != "*" {
			finding.Fix += fmt.Sprintf(` Narrow each "*" that replaces the %s, which the input does not specify.`, textfmt.FormatList(unknown))
		}
		var encoded []string
		for _, statement := range statements {
			encoded = append(encoded, textfmt.Sanitize(document.EncodeJSON(statement)))
		}
		finding.Statements = "[" + strings.Join(encoded, ",") + "]"
		finding.Fix += fmt.Sprintf(" %s: %s", finding.Source.Terms().ToPaste, strings.Join(encoded, ", "))
	}
	pass.Report(finding)
}

// buildLayerFix returns the change to the policy layer that denies d, and any statements to add to it.
func buildLayerFix(in *installation, d *denial, role *model.Role, fix identityFix) (instruction string, statements []document.Object) {
	switch reason := d.reason; {
	case d.afterNarrowing != nil:
		return fmt.Sprintf("Limit statement %s of %s to the resources that have its condition key, such as %s; it denies every other resource. "+
			"Then: %s.", reason.Statement.Label, reason.Policy, authz.ReplaceSymbolsWithWildcards(d.afterNarrowing.Resource), d.afterNarrowing.formatSpecChange()), nil
	case reason.IsExplicitDeny():
		return formatExplicitDenyFix(reason, role), nil
	case reason.Layer == iam.Resource:
		statement := d.buildWildcardStatement()
		statement["Principal"] = document.Object{"AWS": in.ClusterEnvironment().ExpandPattern("arn:{partition}:iam::{account}:root")}
		if !symbolic.ContainsSymbol(document.GetString(statement, "Principal", "AWS")) { // A principal ARN cannot contain a wildcard.
			statements = append(statements, statement)
		}
		return "In the key policy, allow the account or the controller role to use the key.", statements
	case reason.Layer == iam.Boundary:
		return fmt.Sprintf("Allow %s in the boundary %s; adding it to the role's policies has no effect.", textfmt.FormatList(d.allActions()), reason.Policy),
			buildBoundaryStatements(in, d)
	case reason.Layer == iam.SCP:
		return fmt.Sprintf("Ask the organization's administrator to allow %s in %s.", textfmt.FormatList(d.allActions()), reason.Policy),
			[]document.Object{d.buildWildcardStatement()}
	case fix.addsStatements:
		return fix.instruction, buildIdentityStatements(in, d)
	}
	return fix.instruction, nil
}

func formatExplicitDenyFix(reason iam.Reason, role *model.Role) string {
	if reason.Layer != iam.SCP {
		return fmt.Sprintf("Remove or narrow statement %s of %s; no Allow overrides a Deny.", reason.Statement.Label, reason.Policy)
	}
	fix := fmt.Sprintf("Ask the organization's administrator to exempt this role in statement %s of %s", reason.Statement.Label, reason.Policy)
	if role.ARN != "" && !symbolic.ContainsOpaque(role.ARN) {
		fix += fmt.Sprintf(", by listing %s under ArnNotLike aws:PrincipalArn", authz.ReplaceSymbolsWithWildcards(role.ARN))
	}
	return fix + "; changing the role's policies has no effect."
}

// isRegionDeny reports whether the Deny statement tests the region, and the request is sent to region rather than to a global endpoint.
func (d *denial) isRegionDeny(region string) bool {
	deny := d.reason.Statement
	testsRegion := len(deny.FindConditions("aws:RequestedRegion"))+len(deny.FindConditions("ec2:Region")) > 0
	return testsRegion && slices.Contains(d.Context.Values["aws:RequestedRegion"], region)
}

func (d *denial) isDryRunOnly() bool {
	return len(d.requests) > 0 && !slices.ContainsFunc(d.requests, func(r permissions.Request) bool { return !r.DryRun })
}

// buildWildcardEnvironment returns the controller's partition, region, account and cluster, with a wildcard for each unknown value.
func buildWildcardEnvironment(in *installation) permissions.ClusterEnvironment {
	env := in.ClusterEnvironment()
	if symbolic.ContainsSymbol(env.Cluster) {
		env.Cluster = permissions.Wildcard
	}
	return permissions.ClusterEnvironment{
		Partition: authz.ReplaceSymbolsWithWildcards(env.Partition), Region: authz.ReplaceSymbolsWithWildcards(env.Region), Account: authz.ReplaceSymbolsWithWildcards(env.Account), Cluster: env.Cluster,
	}
}

// listUnknownARNParts returns which of "account", "cluster" and "region" are unknown.
func listUnknownARNParts(in *installation) []string {
	parts := map[string]string{"account": in.Env.Account, "cluster": in.ClusterName, "region": in.Env.Region}
	return model.Filter(document.SortedKeys(parts), func(name string) bool { return symbolic.ContainsSymbol(parts[name]) })
}

// buildBoundaryStatements returns statements that allow the denied actions in a boundary. The role's identity policies still limit them.
func buildBoundaryStatements(in *installation, d *denial) []document.Object {
	if d.Action == model.PassRole {
		return buildIdentityStatements(in, d)
	}
	if len(d.requests) == 0 {
		return nil
	}
	return []document.Object{d.buildWildcardStatement()}
}

// buildIdentityStatements returns the library's statements that allow the denied requests, reduced to the denied actions.
func buildIdentityStatements(in *installation, d *denial) []document.Object {
	env, resources := buildWildcardEnvironment(in), []string{authz.ReplaceSymbolsWithWildcards(d.Resource)}
	settings := permissions.NewSettingsWithAllFeatures(env)
	settings.ScopeByNameTag = env.Cluster == permissions.Wildcard
	settings.Queue = authz.ReplaceSymbolsWithWildcards(in.QueueARN)
	settings.QueueKey = authz.ReplaceSymbolsWithWildcards(in.QueueKey)
	candidates := settings.SelectStatements()
	switch {
	case d.Action == model.PassRole && iam.BaseName(resources[0]) == permissions.Wildcard:
		return nil // The statement would allow passing any role.
	case d.Action == model.PassRole:
		candidates = []permissions.Statement{env.BuildPassRoleStatement(resources)}
	case d.Purpose == permissions.EBSKey:
		return env.BuildImageStatements(resources, nil)
	case d.Purpose == permissions.CustomParameter:
		return env.BuildImageStatements(nil, resources)
	case in.AutoMode && d.Class != nil:
		return []document.Object{permissions.BuildAutoModeLaunchStatement(symbolic.KeepLiteral(in.ClusterName), document.SortedKeys(document.GetObject(d.Class.Spec["tags"]))).Object()}
	case d.Call == "": // A node sends the request.
		candidates = permissions.BuildNodeStatements(env, d.allActions())
	}
	var statements []document.Object
	for _, statement := range candidates {
		statement.Sid = "" // The policy may already have this Sid.
		statement.Actions = model.Filter(statement.Actions, func(action string) bool { return slices.Contains(d.allActions(), action) })
		if len(statement.Actions) > 0 && mayAllowAny(statement, d.requests) {
			statements = append(statements, statement.Object())
		}
	}
	return statements
}

func mayAllowAny(statement permissions.Statement, requests []permissions.Request) bool {
	policy, _ := iam.Parse("", permissions.BuildDocument([]permissions.Statement{statement})) // The library's statements always parse.
	return slices.ContainsFunc(requests, func(request permissions.Request) bool {
		return iam.Evaluate(iam.Permissions{Policies: []iam.Policy{policy}}, request.Request).Outcome != iam.Denied
	})
}

// buildWildcardStatement returns a statement that allows the denied actions on every resource.
func (d *denial) buildWildcardStatement() document.Object {
	return permissions.Statement{Actions: d.allActions(), Resources: []string{"*"}}.Object()
}
