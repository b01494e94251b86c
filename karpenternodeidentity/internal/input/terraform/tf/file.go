// Package tf reads Terraform and OpenTofu plans and state in JSON, and infers unknown planned values where possible. It does
// not evaluate HCL, and does not depend on Karpenter's types.
package tf

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// A File is a plan or a state. Resource values are decoded lazily, because most are never needed.
type File struct {
	// IsPlan is set for a plan, which has a prior and a planned state.
	IsPlan bool
	// Changes has one entry for each resource or data source instance. In a state, all are no-ops.
	Changes []*Change

	configuration *moduleConfig
	imports       []*Change

	// region is the default AWS provider's region, if it is a constant.
	region string
}

// A Change is the planned change of one resource instance.
type Change struct {
	Address string `json:"address"`
	Module  string `json:"module_address"`
	Mode    string `json:"mode"`
	Type    string `json:"type"`
	Name    string `json:"name"`
	// Key is the instance's count or for_each key as JSON, or empty.
	Key     jsontext.Value `json:"index"`
	Deposed string         `json:"deposed"`
	Detail  struct {
		Actions         []string       `json:"actions"`
		ReplacePaths    [][]any        `json:"replace_paths"`
		Importing       *struct{}      `json:"importing"`
		Before          jsontext.Value `json:"before"`
		After           jsontext.Value `json:"after"`
		Unknown         jsontext.Value `json:"after_unknown"`
		BeforeSensitive jsontext.Value `json:"before_sensitive"`
		AfterSensitive  jsontext.Value `json:"after_sensitive"`
	} `json:"change"`
}

// HasAction reports whether the change's actions include action, such as "delete".
func (c *Change) HasAction(action string) bool { return slices.Contains(c.Detail.Actions, action) }

// IsDataSource reports whether the instance is a data source.
func (c *Change) IsDataSource() bool { return c.Mode == "data" }

// isReimported reports whether the plan imports the resource of a "forget" change under another address.
func (f *File) isReimported(forgotten *Change) bool {
	return slices.ContainsFunc(f.imports, func(c *Change) bool {
		return c.Type == forgotten.Type && c.PriorValue("id") == forgotten.PriorValue("id")
	})
}

// Supersedes reports whether the file is a plan for the resources of a state.
func (f *File) Supersedes(state *File) bool {
	if !f.IsPlan || state.IsPlan {
		return false
	}
	roles := map[string]string{}
	for _, c := range state.Changes {
		if c.Type == "aws_iam_role" && !c.IsDataSource() {
			roles[c.Address] = c.PriorValue("arn")
		}
	}
	return slices.ContainsFunc(f.Changes, func(c *Change) bool { return roles[c.Address] != "" && roles[c.Address] == c.PriorValue("arn") })
}

// newNoOpChange returns a copy of c with values as both its prior and its planned values.
func (c Change) newNoOpChange(values, sensitive jsontext.Value) *Change {
	c.Detail.Before, c.Detail.After = values, values
	c.Detail.BeforeSensitive, c.Detail.AfterSensitive = sensitive, sensitive
	return &c
}

// rawFile is the JSON structure of `terraform show -json` output or of a state file.
type rawFile struct {
	FormatVersion    string         `json:"format_version"`
	TerraformVersion string         `json:"terraform_version"`
	StateVersion     jsontext.Value `json:"version"`
	Encrypted        string         `json:"encrypted_data"`
	Errored          bool           `json:"errored"`
	Planned          *struct{}      `json:"planned_values"`
	Changes          []*Change      `json:"resource_changes"`
	Prior            struct {
		Values stateValues `json:"values"`
	} `json:"prior_state"`
	Configuration struct {
		Root      *moduleConfig `json:"root_module"`
		Providers map[string]struct {
			Expressions document.Object `json:"expressions"`
		} `json:"provider_config"`
	} `json:"configuration"`
	Variables      document.Object     `json:"variables"`
	Values         stateValues         `json:"values"`
	StateResources []stateFileResource `json:"resources"`
}

const showJSONCommand = "`terraform show -json`"

var (
	// terraformKeyPattern matches keys that plans and states have, and that are unlikely tag names.
	terraformKeyPattern = regexp.MustCompile(`"(format_version|lineage)"\s*:`)
	planLogPattern      = regexp.MustCompile(`^\s*\{.*"@module"\s*:\s*"(terraform|tofu)\.ui"`)
)

// Parse parses a plan or a state. It returns nil and no error if data is neither. Errors never quote resource values.
func Parse(data []byte) (*File, error) {
	start := data[:min(len(data), 512)]
	if planLogPattern.Match(start) {
		return nil, errors.New("is the log of `terraform plan -json`, which lacks the values; " +
			"run `terraform plan -out plan.out`, and pass the output of `terraform show -json plan.out`")
	}
	if !bytes.Contains(data, []byte(`"terraform_version"`)) && !bytes.Contains(data, []byte(`"encrypted_data"`)) {
		return nil, nil
	}
	var p rawFile
	switch err := json.Unmarshal(data, &p, jsontext.AllowInvalidUTF8(true)); {
	case errors.Is(err, jsontext.ErrDuplicateName) && terraformKeyPattern.Match(data):
		return nil, document.DescribeJSONError(err, data)
	case err != nil && terraformKeyPattern.Match(data):
		return nil, errors.New("contains Terraform JSON that is truncated or mixed with other output; " +
			"run " + showJSONCommand + " again, without a wrapper that adds output")
	case p.Encrypted != "":
		return nil, errors.New("is encrypted by OpenTofu; pass the output of `tofu show -json`, run where the key is configured")
	case err != nil || p.TerraformVersion == "" || p.FormatVersion == "" && p.StateVersion == nil:
		return nil, nil //nolint:nilerr // It is some other file that mentions Terraform.
	}
	file, err := p.toFile()
	if err == nil && len(file.Changes) > document.MaxResources {
		return nil, fmt.Errorf("has more than %w of %d resources", document.ErrLimit, document.MaxResources)
	}
	return file, err
}

func (p *rawFile) toFile() (*File, error) {
	major, _, _ := strings.Cut(p.FormatVersion, ".")
	switch {
	case p.FormatVersion == "" && string(p.StateVersion) != "4":
		return nil, fmt.Errorf("is a state file of version %.10s, and only version 4 is supported; pass the output of %s", p.StateVersion, showJSONCommand)
	case p.FormatVersion == "":
		return &File{Changes: convertStateFileResources(p.StateResources)}, nil
	case major != "0" && major != "1":
		return nil, fmt.Errorf("has Terraform's format version %.10q, and only version 1 is supported; upgrade karpenter-identity, "+
			"or run %s with Terraform 1 or OpenTofu 1", p.FormatVersion, showJSONCommand)
	case p.Errored:
		return nil, errors.New("is an incomplete plan (errored is true); fix the Terraform error, and run `terraform plan -out plan.out` again")
	case p.Planned == nil && p.Changes == nil:
		return &File{Changes: p.Values.Root.appendChanges(nil)}, nil
	}
	f := &File{IsPlan: true, configuration: p.Configuration.Root}
	region := p.Configuration.Providers["aws"].Expressions["region"]
	variable, _ := strings.CutPrefix(strings.Join(document.GetStrings(region, "references"), " "), "var.")
	f.region = cmp.Or(document.GetString(region, "constant_value"), document.GetString(p.Variables, variable, "value"))
	inPlan := map[string]bool{}
	for _, c := range p.Changes {
		if c != nil && c.Deposed == "" {
			f.Changes, inPlan[c.Address] = append(f.Changes, c), true
			if c.Detail.Importing != nil {
				f.imports = append(f.imports, c)
			}

		}
	}
	// Data sources that were already read, and resources that -target excludes, are only in the prior state.
	for _, c := range p.Prior.Values.Root.appendChanges(nil) {
		if !inPlan[c.Address] {
			f.Changes = append(f.Changes, c)
		}
	}
	return f, nil
}
