package input

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/placeholder"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/policy"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/terraform/tf"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// A parsedFile contains the documents of a file and its placeholder replacer.
type parsedFile struct {
	documents []format.Document
	replacer  *placeholder.Replacer
	// hasUnquotedPlaceholders is set if the file parsed only after its placeholders were replaced.
	hasUnquotedPlaceholders bool
	// preprocessed is the content that was parsed, if the original content was invalid. Line numbers are unchanged.
	preprocessed []byte
	// valueCount is what the file counts toward [document.MaxValues].
	valueCount int
}

// parseFile parses file. Its errors do not include the file name.
func (p *Parsed) parseFile(file File, inDirectory bool) (*parsedFile, error) {
	parsed := &parsedFile{replacer: placeholder.NewReplacer(p.parameters)}
	bodies, err := parseBodies(file.Data)
	if errors.As(err, new(terraformError)) {
		return nil, err
	}
	if errors.Is(err, document.ErrLimit) {
		return nil, err
	}
	if err != nil {
		var retryErr error
		bodies, retryErr = parsed.preprocessAndParse(file.Data)
		if document.IsDuplicateKey(retryErr) { // err may only be about a placeholder.
			err = retryErr
		}
		if bodies == nil {
			return nil, cmp.Or(describeUnsupportedFile(file.Data), err)
		}
	}
	if len(bodies) == 0 {
		return nil, errors.New("is empty")
	}
	// A Terraform file stays in memory as raw JSON, so its size counts.
	parsed.valueCount = max(document.CountValues(bodies), len(file.Data)/document.BytesPerValue)
	for i, body := range bodies {
		source := model.Source{File: file.Name, Document: i, FromDirectory: inDirectory}
		parsed.documents = append(parsed.documents, format.Document{Source: source, Body: body})
	}
	return parsed, nil
}

type terraformError struct{ error }

// parseBodies parses data. Terraform's JSON has its own parser, because most of it is never needed, and errors must not
// quote it.
func parseBodies(data []byte) ([]any, error) {
	content, _ := document.DecodeToUTF8(data[:min(len(data), document.MaxBytes+1)]) // document.Parse reports the error.
	switch file, err := tf.Parse(content); {
	case len(data) > document.MaxBytes:
	case err != nil:
		return nil, terraformError{err}
	case file != nil:
		return []any{file}, nil
	}
	return document.Parse(data)
}

// helmManifestPattern matches the header of each manifest that Helm renders.
var helmManifestPattern = regexp.MustCompile(`(?m)^---\r?\n# Source: `)

// maxPreprocessedBytes is the largest invalid file that is preprocessed and parsed again. Handwritten files are smaller.
const maxPreprocessedBytes = 8 << 20

// preprocessAndParse parses content that is not valid YAML until it is preprocessed: a URL-encoded policy, Helm output that
// starts with warnings, or a file with unquoted placeholders. It returns no documents for other content.
func (f *parsedFile) preprocessAndParse(data []byte) ([]any, error) {
	if len(data) > maxPreprocessedBytes {
		return nil, nil
	}
	decoded, err := document.DecodeToUTF8(data)
	if err != nil {
		return nil, err
	}
	content := string(decoded)
	if trimmed := strings.TrimSpace(content); policy.IsURLEncoded(trimmed) {
		return []any{trimmed}, nil
	}
	if start := helmManifestPattern.FindStringIndex(content); start != nil && !strings.Contains(content[:start[0]], "kind:") {
		content = strings.Repeat("\n", strings.Count(content[:start[0]], "\n")) + content[start[0]:]
	}
	// Try {{ ... }} alone first, to preserve the ${Name} variables of Fn::Sub.
	f.preprocessed = []byte(f.replacer.ReplaceDoubleBraces(content))
	if bodies, err := document.Parse(f.preprocessed); err == nil {
		return bodies, nil
	}
	f.preprocessed = []byte(f.replacer.ReplaceAll(content))
	f.hasUnquotedPlaceholders = true
	return document.Parse(f.preprocessed)
}

// replacePlaceholders replaces the placeholders of a document.
func (f *parsedFile) replacePlaceholders(d format.Document) format.Document {
	d.Body = f.replacer.ReplaceInDocument(d.Body)
	return d
}

// registerInput adds in to the inputs, and records the placeholders and the value count of f.
func (p *Parsed) registerInput(in *model.Input, f *parsedFile) error {
	for _, name := range document.SortedKeys(f.replacer.Resolved) {
		if f.replacer.Resolved[name] {
			p.usedParameters[name] = true
		} else {
			in.Placeholders = append(in.Placeholders, name)
		}
	}
	in.PreprocessedData = f.preprocessed
	p.hasPlaceholders[in.Name] = len(in.Placeholders) > 0
	p.inputs = append(p.inputs, in)
	if len(in.Formats) == 0 { // The file's documents are not retained.
		return nil
	}
	return p.addValueCount(in.Name, f.valueCount)
}

// addValueCount adds the values of a file to the total, and fails if that exceeds [document.MaxValues].
func (p *Parsed) addValueCount(fileName string, count int) error {
	p.valueCount += count
	if p.valueCount > document.MaxValues {
		return fmt.Errorf("%s: %w", fileName, document.ErrTooManyValues)
	}
	return nil
}
