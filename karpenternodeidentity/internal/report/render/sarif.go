package render

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// The parts of SARIF 2.1.0 that a report needs.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver sarifDriver `json:"driver"`
		} `json:"tool"`
		Invocations []sarifInvocation `json:"invocations"`
		Results     []sarifResult     `json:"results"`
	}
	sarifDriver struct {
		Name           string      `json:"name"`
		Version        string      `json:"version"`
		InformationURI string      `json:"informationUri"`
		Rules          []sarifRule `json:"rules"`
	}
	sarifRule struct {
		ID               string    `json:"id"`
		ShortDescription sarifText `json:"shortDescription"`
		FullDescription  sarifText `json:"fullDescription"`
		Help             sarifText `json:"help"`
	}
	sarifText struct {
		Text     string `json:"text"`
		Markdown string `json:"markdown,omitempty"`
	}
	sarifInvocation struct {
		ExecutionSuccessful bool                `json:"executionSuccessful"`
		Notifications       []sarifNotification `json:"toolExecutionNotifications,omitempty"`
	}
	sarifNotification struct {
		Level   string    `json:"level"`
		Message sarifText `json:"message"`
	}
	sarifResult struct {
		RuleID           string             `json:"ruleId"`
		RuleIndex        int                `json:"ruleIndex"`
		Level            string             `json:"level"`
		Message          sarifText          `json:"message"`
		Locations        []sarifLocation    `json:"locations,omitempty"`
		RelatedLocations []sarifLocation    `json:"relatedLocations,omitempty"`
		OccurrenceCount  int                `json:"occurrenceCount,omitempty"`
		Suppressions     []sarifSuppression `json:"suppressions,omitempty"`
	}
	sarifLocation struct {
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region struct {
				StartLine int `json:"startLine"`
			} `json:"region,omitzero"`
		} `json:"physicalLocation"`
		Logical []sarifLogicalLocation `json:"logicalLocations,omitempty"`
	}
	sarifLogicalLocation struct {
		Name               string `json:"name,omitempty"`
		FullyQualifiedName string `json:"fullyQualifiedName,omitempty"`
	}
	sarifSuppression struct {
		Kind          string `json:"kind"`
		Justification string `json:"justification"`
	}
)

const (
	sarifSchema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
	homePage    = "https://github.com/cdkkarpenteridentity/cdk-karpenter-identity"
)

// SARIF formats report for code scanning. The version is that of the command.
func SARIF(report *audit.Report, version string) (string, error) {
	run := sarifRun{Results: []sarifResult{}}
	driver := sarifDriver{Name: "karpenter-identity", Version: version, InformationURI: homePage, Rules: []sarifRule{}}
	for _, f := range report.Findings {
		result := newSARIFResult(report.WithConstructPaths(f))
		result.RuleIndex = slices.IndexFunc(driver.Rules, func(rule sarifRule) bool { return rule.ID == f.Rule })
		if result.RuleIndex < 0 {
			result.RuleIndex = len(driver.Rules)
			driver.Rules = append(driver.Rules, newSARIFRule(f.Rule))
		}
		run.Results = append(run.Results, result)
	}
	invocation := sarifInvocation{ExecutionSuccessful: true}
	for _, line := range report.NotChecked {
		invocation.Notifications = append(invocation.Notifications, sarifNotification{"note", newSARIFMessage("Not checked: " + line)})
	}
	run.Tool.Driver, run.Invocations = driver, []sarifInvocation{invocation}
	return document.EncodeIndentedJSON(sarifLog{Schema: sarifSchema, Version: "2.1.0", Runs: []sarifRun{run}})
}

func newSARIFRule(id string) sarifRule {
	rule := audit.Rule{Summary: id, Description: id}
	all := audit.AllRules()
	if index := slices.IndexFunc(all, func(rule audit.Rule) bool { return rule.ID == id }); index >= 0 {
		rule = all[index]
	}
	description := sarifText{Text: rule.Description, Markdown: rule.Description}
	return sarifRule{ID: id, ShortDescription: sarifText{Text: rule.Summary}, FullDescription: description, Help: description}
}

// newSARIFMessage escapes the link and placeholder syntax in text.
func newSARIFMessage(text string) sarifText {
	return sarifText{Text: strings.NewReplacer("](", `\](`, "{", "{{", "}", "}}").Replace(text)}
}

func newSARIFResult(f audit.Finding) sarifResult {
	result := sarifResult{RuleID: f.Rule, Level: string(f.Severity), Message: newSARIFMessage(formatAnnotation(f)), OccurrenceCount: f.Count}
	// Not every viewer supports suppressions, so an accepted finding also gets the level "note".
	if f.Severity == audit.SeverityInfo || f.Accepted != "" {
		result.Level = "note"
	}
	if f.Accepted != "" {
		result.Suppressions = []sarifSuppression{{Kind: "external", Justification: f.Accepted}}
	}
	for i, p := range listLocations(f) {
		var location sarifLocation
		location.Physical.Artifact.URI = formatFileURI(p.file)
		location.Physical.Region.StartLine = p.line
		if i > 0 {
			result.RelatedLocations = append(result.RelatedLocations, location)
			continue
		}
		if f.LogicalID != "" || f.ConstructPath != "" {
			location.Logical = []sarifLogicalLocation{{Name: f.LogicalID, FullyQualifiedName: f.ConstructPath}}
		}
		result.Locations = []sarifLocation{location}
	}
	return result
}

func formatFileURI(file string) string {
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(file))}
	if filepath.IsAbs(file) {
		uri.Scheme, uri.Path = "file", "/"+strings.TrimPrefix(uri.Path, "/")
	}
	return uri.String()
}
