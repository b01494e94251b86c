package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// Severity is the impact of a finding. Package audit documents the values.
type Severity string

// The severities, highest first.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Compare returns a positive number if s is higher than other, a negative number if it is lower, and otherwise 0.
func (s Severity) Compare(other Severity) int {
	ascending := []Severity{Info, Warning, Error}
	return cmp.Compare(slices.Index(ascending, s), slices.Index(ascending, other))
}

// A Finding is one problem in the input, or one check that could not be decided.
//
// A rule sets Severity, Message, Symptom, Fix, Action, Statements and [Details]. The location
// fields are derived from Details when the finding is rendered.
type Finding struct {
	// Rule is the ID of the rule that reported the finding.
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	// Location is the file name, followed by the resource or construct.
	Location string `json:"location"`
	// Message describes the cause. Once rendered, it ends with Symptom.
	Message string `json:"message"`
	Fix     string `json:"fix"`

	// Action is the IAM action that the finding is about, if any.
	Action string `json:"action,omitempty"`
	// Statements is a JSON list of the policy statements that Fix adds, if any.
	Statements string `json:"statements,omitempty"`
	// File, LogicalID and ConstructPath are the parts of Location, where known.
	File          string `json:"file,omitempty"`
	LogicalID     string `json:"logicalId,omitempty"`
	ConstructPath string `json:"constructPath,omitempty"`

	// Line is the 1-based line in File: that of the statement or field that causes the finding, if it is in File.
	Line int `json:"line,omitempty"`
	// RelatedFile and RelatedLine locate that statement if it is in another file, such as an SCP.
	RelatedFile string `json:"relatedFile,omitempty"`
	RelatedLine int    `json:"relatedLine,omitempty"`
	// SourceFile and SourceLine locate the code that created the construct, if the cloud assembly records it.
	SourceFile string `json:"sourceFile,omitempty"`
	SourceLine int    `json:"sourceLine,omitempty"`

	// Symptom describes the failure that the user would observe.
	Symptom string `json:"symptom,omitempty"`
	// Count is the number of occurrences in the logs and events that explain read.
	Count int `json:"count,omitempty"`
	// Accepted is the reason why the finding is not counted: the app acknowledges it, or --ignore matches it.
	Accepted string `json:"accepted,omitempty"`
	// LosesNodes is set for an error of diff that causes the verdict "Nodes are lost". Such a finding is never accepted.
	LosesNodes bool `json:"losesNodes,omitzero"`

	Details `json:"-"`
}

// Details are the typed fields of a finding, by which it is located, deduplicated and correlated.
type Details struct {
	// Source is the location at which the finding is reported.
	Source model.Source
	// Related is the statement or field that causes the finding, if that is not all of Source.
	Related model.Source
	// Resources are the logical IDs that the text may contain, other than those of Source and Related.
	Resources []string
	// ConstructPaths maps logical IDs to construct paths. It is the only field that a rendered finding has.
	ConstructPaths map[string]string

	Subject Subject
	// Principal is the label of the IAM role whose permissions the finding is about, if any.
	Principal string
	// Cluster is set if the same Source can have the finding for several clusters.
	Cluster string
	// Variant distinguishes findings whose other typed fields are equal, such as two problems in one field.
	Variant string

	// Reason contains the statement that denies the request, or the closest Allow statement.
	Reason iam.Reason
	// Denied lists the denied requests.
	Denied []permissions.Request
	// LocksOutNodes is set if running nodes with the subject's role cannot authenticate.
	LocksOutNodes bool
}

// LogicalIDs returns the logical IDs that the text of f contains, out of those of its resources and of its symbols.
func (f Finding) LogicalIDs() []string {
	text := f.Message + " " + f.Symptom + " " + f.Fix
	logicalIDs := append([]string{f.Source.LogicalID, f.Related.LogicalID}, f.Resources...)
	for _, symbol := range symbolic.FindSymbols(text) { // A label has a form such as Role.Arn or new-Role.
		logicalIDs = append(logicalIDs, strings.FieldsFunc(symbolic.ParseLabel(symbol), func(r rune) bool { return r == '.' || r == '-' })...)
	}
	return textfmt.Deduplicate(slices.DeleteFunc(logicalIDs, func(id string) bool { return id == "" || !strings.Contains(text, id) }))
}

// Render returns the finding in its output form: with the location fields of Source, with Symptom
// appended to Message, and without symbols, control characters and Details.
func (f Finding) Render() Finding {
	f.Message = strings.TrimSpace(f.Message + " " + f.Symptom)
	f.Location, f.File, f.LogicalID, f.ConstructPath = f.Source.String(), f.Source.File, f.Source.LogicalID, f.Source.ConstructPath
	for _, field := range []*string{&f.Location, &f.Message, &f.Symptom, &f.Fix, &f.Action, &f.File, &f.LogicalID, &f.ConstructPath} {
		*field = textfmt.Sanitize(*field)
	}
	f.Details = Details{}
	return f
}
