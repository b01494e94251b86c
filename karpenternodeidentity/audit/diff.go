package audit

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/pipeline"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset/plans"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset/templates"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/rules"
)

// Diff reports the impact on Karpenter and its nodes of deploying next over deployed.
// Each input is a cdk.out directory, templates, or the output of
// `aws cloudformation get-template`. If one input is a cdk.out directory and the other has
// templates for only some of its stacks, the remaining stacks are assumed to be unchanged.
//
// The report contains the findings of [DiffRules], and the findings of [Check] that only next has.
// The policies and SCPs of deployed default to those of next, and the files that next's app passed to AuditOf apply to both.
// Diff returns an error if either input is invalid.
func Diff(deployed, next Input) (*Report, error) {
	synthFile, err := next.loadSynthFiles()
	if err != nil {
		return nil, inputError{err}
	}
	if len(deployed.Policies) == 0 {
		deployed.Policies = next.Policies
	}
	if len(deployed.SCPs)+len(deployed.SCPFolders) == 0 {
		deployed.SCPs, deployed.SCPFolders = next.SCPs, next.SCPFolders
	}
	if len(deployed.StackSCPs) == 0 {
		deployed.StackSCPs = next.StackSCPs
	}
	synthFile.shareFiles(&deployed)
	u, err := buildUpdate(deployed, next)
	if err != nil {
		return nil, inputError{err}
	}
	files := deployed.filesByName()
	maps.Copy(files, next.filesByName())
	return (&Model{run: u.Next.Run, synthFiles: synthFile, inMemory: files}).analyzeUpdate(u)
}

// DiffPlan is like [Diff] for the output of `terraform show -json` for a plan, which contains both states.
// The other files of in, such as manifests, apply to both.
func DiffPlan(in Input) (*Report, error) {
	synthFile, err := in.loadSynthFiles()
	if err != nil {
		return nil, inputError{err}
	}
	parsed, err := pipeline.Parse(pipeline.Input(in))
	if err != nil {
		return nil, inputError{err}
	}
	u, err := plans.Update(parsed)
	if err != nil {
		return nil, inputError{err}
	}
	return (&Model{run: u.Next.Run, synthFiles: synthFile, inMemory: in.filesByName()}).analyzeUpdate(u)
}

func (m *Model) analyzeUpdate(u *changeset.Update) (*Report, error) {
	report, err := rules.Analyze(u)
	if err != nil {
		return nil, inputError{err}
	}
	return m.renderReport(report), nil
}

func buildUpdate(deployed, next Input) (*changeset.Update, error) {
	before, err := pipeline.Parse(pipeline.Input(deployed))
	if err != nil {
		return nil, err
	}
	after, err := pipeline.Parse(pipeline.Input(next))
	if err != nil {
		return nil, err
	}
	if len(before.Files.TerraformFiles())+len(after.Files.TerraformFiles()) > 0 {
		return nil, errors.New("a Terraform plan contains both the old and the new state, and a state file cannot be compared; run `karpenter-identity diff PLAN`")
	}
	return templates.Update(before, after)
}

// SafeChange is [Diff] for use in a test. It returns nil if deploying nextPath over deployedPath
// causes no error or warning, and otherwise an error that lists the findings with their fixes.
// Findings of the accepted rules are ignored unless they lose nodes; see [Report.Ignore].
func SafeChange(deployedPath, nextPath string, accepted ...string) error {
	report, err := Diff(Input{Paths: []string{deployedPath}}, Input{Paths: []string{nextPath}})
	if err != nil {
		return err
	}
	for _, rule := range accepted {
		if err := report.Ignore(rule); err != nil {
			return err
		}
	}
	var findings strings.Builder
	for _, f := range report.Findings {
		if f.Severity != SeverityInfo && f.Accepted == "" {
			f = report.WithConstructPaths(f)
			fmt.Fprintf(&findings, "\n%s %s at %s\n  %s\n  Fix: %s", f.Severity, f.Rule, f.Location, f.Message, f.Fix)
		}
	}
	if findings.Len() > 0 {
		return fmt.Errorf("deploying this over %s is not safe: %s%s", deployedPath, report.Verdict, &findings)
	}
	return nil
}

// DiffRules returns the rules that only [Diff] has.
func DiffRules() []Rule { return rules.Rules() }
