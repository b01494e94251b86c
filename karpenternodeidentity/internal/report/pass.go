// Package report defines findings and reports, and runs the rules that produce them.
//
// As in go/analysis, a rule is a value with its documentation and a plain function. The function
// gets a [Pass], to which it reports findings, and a subject, whose type each command chooses:
//
//	var leftBehind = report.Analyzer[*update.Update]{
//		ID: "left-behind", Severity: report.Warning, Summary: "...", Description: "...",
//		Run: func(pass *report.Pass, u *update.Update) {
//			pass.Report(report.Finding{Source: source, Subject: subject, Message: "...", Fix: "..."})
//		},
//	}
//
// A command creates one [Collector], calls [Run] for each subject, and then calls [Collector.Finish].
// Data that only one command needs, such as the impact on nodes that decides the verdict of diff,
// belongs in that command's subject, by the index that [Pass.Report] returns.
//
// No rule reads the text of a finding. Duplicates are detected by the fields of [Details], so two
// findings of one rule at one source must differ in one of them. A term that depends on the input
// format comes from the finding's source, and [Finding.Render] produces the output last.
package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// A Rule describes one kind of finding.
type Rule struct {
	// ID never changes.
	ID string
	// Severity is the highest severity that the rule reports.
	Severity Severity
	// Summary is one line; Description is Markdown.
	Summary, Description string
}

// An Analyzer is a rule with the function that applies it to a subject of type S.
type Analyzer[S any] struct {
	Rule
	Run func(pass *Pass, subject S)
}

// ListRules returns the rules of analyzers, in order.
func ListRules[S any](analyzers []Analyzer[S]) []Rule {
	rules := make([]Rule, len(analyzers))
	for i, analyzer := range analyzers {
		rules[i] = analyzer.Rule
	}
	return rules
}

// Run applies each analyzer to subject, and adds the results to collector.
func Run[S any](collector *Collector, analyzers []Analyzer[S], subject S) {
	for _, analyzer := range analyzers {
		analyzer.Run(collector.NewPass(analyzer.Rule), subject)
	}
}

// A Collector accumulates the results of passes. The zero value is ready to use.
type Collector struct {
	// Report contains the results so far, in the order in which they were reported.
	Report Report

	indexByKey map[deduplicationKey]int
}

// NewPass returns a pass that reports findings of rule. A pass that reports only coverage may have the zero Rule.
func (c *Collector) NewPass(rule Rule) *Pass {
	if c.indexByKey == nil {
		c.indexByKey = map[deduplicationKey]int{}
	}
	return &Pass{Rule: rule, collector: c}
}

// Finish returns the report, with its findings sorted by severity and no repeated coverage lines.
func (c *Collector) Finish() *Report {
	result := c.Report
	result.Checked, result.Limits = textfmt.Deduplicate(result.Checked), textfmt.Deduplicate(result.Limits)
	result.NotChecked = textfmt.Deduplicate(slices.Concat(result.Limits, result.NotChecked))
	result.Sort()
	return &result
}

// A Pass is one run of one rule on one subject.
type Pass struct {
	Rule Rule

	collector *Collector
}

// Report adds finding unless it is a duplicate, and returns its index in the collector's findings.
// It sets finding.Rule. The severity defaults to the rule's.
func (p *Pass) Report(finding Finding) int {
	finding.Rule = p.Rule.ID
	finding.Severity = cmp.Or(finding.Severity, p.Rule.Severity)
	finding.Message = textfmt.Capitalize(finding.Message)

	c, key := p.collector, newDeduplicationKey(finding)
	index, isDuplicate := c.indexByKey[key]
	if !isDuplicate {
		index = len(c.Report.Findings)
		c.indexByKey[key] = index
		c.Report.Findings = append(c.Report.Findings, finding)
	}
	return index
}

// Checkedf adds a line to [Report.Checked].
func (p *Pass) Checkedf(format string, args ...any) {
	appendLine(&p.collector.Report.Checked, format, args...)
}

// Skipf adds a line to [Report.NotChecked].
func (p *Pass) Skipf(format string, args ...any) {
	appendLine(&p.collector.Report.NotChecked, format, args...)
}

// Limitf adds a line to [Report.Limits].
func (p *Pass) Limitf(format string, args ...any) {
	appendLine(&p.collector.Report.Limits, format, args...)
}

func appendLine(lines *[]string, format string, args ...any) {
	*lines = append(*lines, textfmt.Sanitize(fmt.Sprintf(format, args...)))
}
