package metadata

// GitOps describes the release and objects that a KarpenterGitOps delegates to a GitOps tool.
//
// Its documents are JSON strings, so that CloudFormation does not evaluate them. Each CDK token is replaced with the
// [Output.Placeholder] of a stack output.
type GitOps struct {
	Path      string   `json:"path"`
	Version   string   `json:"version"`
	Namespace string   `json:"namespace"`
	Values    string   `json:"values"`
	Objects   []Object `json:"objects,omitempty"`
	Outputs   []Output `json:"outputs,omitempty"`
}

// Object is the manifest of a node class or node pool, with its construct path.
type Object struct {
	Path     string `json:"path"`
	Manifest string `json:"manifest"`
}

// Output is a top-level stack output that provides the value of a CDK token.
type Output struct {
	Name string `json:"name"`
	// Template is the template file that defines the output. Default: the template that contains this metadata.
	Template string `json:"template,omitempty"`
	// Type is NumberOutput or ListOutput if the output's string encodes that type. Default: a string.
	Type string `json:"type,omitempty"`
}

// The values of Output.Type.
const (
	NumberOutput = "number"
	ListOutput   = "list"
)

// ListSeparator joins the items of a ListOutput.
const ListSeparator = "||"

// Placeholder returns the string that represents the output in a document.
func (o Output) Placeholder() string { return "${" + o.Name + "}" }
