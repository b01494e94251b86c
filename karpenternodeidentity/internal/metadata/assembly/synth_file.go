package assembly

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// SynthFileName is the name of the [SynthFile] in the assembly directory.
const SynthFileName = "karpenter-identity.json"

// A SynthFile stores the audit inputs that are known at synthesis but that CDK does not write to the assembly, so that the
// CLI reports the same findings.
type SynthFile struct {
	// Manifest is the SHA-256 of manifest.json at the time of writing. It detects a stale file, which CDK does not delete.
	Manifest string `json:"manifest"`

	Policies  map[string]File   `json:"policies,omitempty"`
	SCPs      []File            `json:"scps,omitempty"`
	StackSCPs map[string][]File `json:"stackSCPs,omitempty"`
	Files     []File            `json:"files,omitempty"`
	// Acknowledgements contains those on the app and its stages. CDK only writes acknowledgements inside stacks.
	Acknowledgements Acknowledgements `json:"acknowledgements,omitempty"`
	// Sources maps this library's constructs to the lines that created them. CDK records no Go source lines.
	Sources map[string]SourceLine `json:"sources,omitempty"`
}

// A File is a document that the app passed to the audit.
type File struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

func manifestDigest(dir string) (string, error) {
	data, err := document.ReadFile(filepath.Join(dir, manifestFile))
	digest := sha256.Sum256(data)
	return hex.EncodeToString(digest[:]), err
}

// Write writes the synth file to dir, which must contain a complete assembly.
func (file SynthFile) Write(dir string) (err error) {
	file.Manifest, err = manifestDigest(dir)
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(file, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, SynthFileName), data, 0o644)
}

// ErrStale indicates that a synth file is from an earlier synthesis.
var ErrStale = errors.New("is from an earlier synthesis")

// ReadSynthFile returns the synth file in dir, or nil if there is none.
func ReadSynthFile(dir string) (*SynthFile, error) {
	name := filepath.Join(dir, SynthFileName)
	data, err := document.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var file SynthFile
	if err := jsonv2.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("%s: %w; synthesize the app again", name, document.DescribeJSONError(err, data))
	}
	if digest, err := manifestDigest(dir); err != nil || digest != file.Manifest {
		return nil, fmt.Errorf("%s %w", name, ErrStale)
	}
	return &file, nil
}
