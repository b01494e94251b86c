package karpenternodeidentity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Audit is the validation that runs when an app with these constructs is synthesized. It reads the final templates of
// all stacks and stages, so it includes every permissions boundary, property override and Deny statement. An error
// finding fails the synthesis.
type Audit struct {
	app   *cdkutil.App
	input audit.Input

	findings []audit.Finding
	// isUpToDate is set while findings reflect the current app and input.
	isUpToDate bool
	// errorMarker prevents CDK from returning a cached assembly that was synthesized before the input changed.
	errorMarker constructs.Construct
}

// AuditOf returns the audit of the app that contains scope. The audit runs automatically; use AuditOf to add policies
// and files to its input, or to test its findings.
func AuditOf(scope constructs.IConstruct) *Audit {
	cdkutil.RequireScope("AuditOf", scope)
	return getAppState(scope).audit
}

func newAudit(app *cdkutil.App) *Audit {
	a := &Audit{app: app, input: audit.Input{ConstructsOnly: true, Policies: map[string]audit.File{}}}
	// CDK runs plugins only at the app level, and passes this one every stage.
	core.AddPlugin(app.Root, &validationPlugin{a})
	a.clearSynthFile()
	return a
}

// AddPolicy adds the JSON or YAML document of a permissions boundary or managed policy that the app imports. arn may
// contain tokens for its partition and account. It panics if document is not a valid policy.
func (a *Audit) AddPolicy(arn string, document []byte) {
	arn = cdkutil.ReplaceTokens(arn, func(token string) string { return symbolic.NewOpaque(cdkutil.GetPseudoParameter(token), "") })
	file := audit.File{Name: "AddPolicy " + arn, Data: slices.Clone(document)}
	mustLoad(audit.Input{Policies: map[string]audit.File{arn: file}})
	a.input.Policies[arn] = file
	a.rerunAfterInputChange()
}

// AddSCP adds a service control policy that applies to every stack of the app. It panics if document is not a valid policy.
func (a *Audit) AddSCP(name string, document []byte) {
	file := audit.File{Name: name, Data: slices.Clone(document)}
	mustLoad(audit.Input{SCPs: []audit.File{file}})
	a.input.SCPs = append(a.input.SCPs, file)
	a.rerunAfterInputChange()
}

// AddFile adds an account snapshot, which provides the policies of imported roles, or manifests that are deployed
// outside the app. It panics if content cannot be parsed.
func (a *Audit) AddFile(name string, content []byte) {
	file := audit.File{Name: name, Data: slices.Clone(content)}
	mustLoad(audit.Input{Files: []audit.File{file}})
	a.input.Files = append(a.input.Files, file)
	a.rerunAfterInputChange()
}

func mustLoad(in audit.Input) {
	if _, err := audit.Load(in); err != nil {
		panic(fmt.Errorf("AuditOf: %w", err))
	}
}

// rerunAfterInputChange reruns the audit if it has already run. CDK caches the assembly unless the construct tree
// changes. If the new findings include errors, a construct with them as its id is therefore added: the next Synth call
// then fails and prints that id.
func (a *Audit) rerunAfterInputChange() {
	if !a.isUpToDate {
		return
	}
	if a.errorMarker != nil {
		cdkutil.RemoveConstruct(a.errorMarker)
		a.errorMarker = nil
	}
	if hasFailed := a.synthesize(); hasFailed {
		reason := "KarpenterIdentity found errors after an audit input was added to the synthesized app:"
		for _, finding := range a.listErrors() {
			reason += " " + finding.Rule + ": " + finding.Message
		}
		a.errorMarker = constructs.NewConstruct(core.AppOf(a.app.Root), &reason)
	}
}

// Findings synthesizes the app if necessary, and returns all findings, including info and acknowledged ones. It does
// not panic on an error finding.
func (a *Audit) Findings() []audit.Finding {
	if !a.isUpToDate {
		a.synthesize()
	}
	return slices.Clone(a.findings)
}

// synthesize forces a synthesis, and reports whether audit errors failed it. Any other panic propagates.
func (a *Audit) synthesize() (hasFailed bool) {
	a.findings = nil
	defer func() {
		if len(a.listErrors()) > 0 {
			hasFailed = recover() != nil
		}
	}()
	core.ForceSynth(core.AppOf(a.app.Root))
	return false
}

func (a *Audit) listErrors() []audit.Finding {
	return slices.DeleteFunc(slices.Clone(a.findings), func(f audit.Finding) bool { return f.Severity != audit.SeverityError })
}

// auditFailedRule is the rule id of the finding that reports that the audit did not run.
const auditFailedRule = "audit-failed"

// run audits the cloud assembly with check. An error or a panic in check becomes a warning.
func (a *Audit) run(check func(audit.Input) (*audit.Report, error)) {
	a.isUpToDate = true
	if paths := a.app.PendingLookups(); len(paths) > 0 {
		a.findings = []audit.Finding{{
			Rule:     auditFailedRule,
			Severity: audit.SeverityInfo, // The CDK CLI's first pass always has pending lookups.
			Message: document.EscapeNonPrintable("Karpenter's IAM was not audited: the audit did not run, because a context lookup has not " +
				"resolved the role or cluster of " + strings.Join(paths, ", ") + "."),
			Fix: "Run cdk synth, which performs the lookups. In a test, pass the content of cdk.context.json as the app's Context.",
		}}
		return
	}
	reportFailure := func(recovered any) {
		a.findings = []audit.Finding{{
			Rule:     auditFailedRule,
			Severity: audit.SeverityWarning,
			Message:  document.EscapeNonPrintable(fmt.Sprint("Karpenter's IAM was not audited: ", recovered)),
			Fix: "If the message names a template, correct that template; otherwise report this as a bug in " +
				"cdk-karpenter-identity.",
		}}
	}
	defer func() {
		if recovered := recover(); recovered != nil {
			reportFailure(recovered)
		}
	}()
	in := a.input
	in.Paths = []string{*core.AppOf(a.app.Root).Outdir()}
	report, err := check(in)
	if err != nil {
		reportFailure(err)
		return
	}
	a.findings = report.Findings
}
