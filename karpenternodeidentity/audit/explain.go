package audit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/rules"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/explain"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

// Stream is a file that is read once, such as a log of any length.
type Stream struct {
	// Name appears in findings and errors.
	Name   string
	Reader io.Reader
}

// ErrNoEvidence is returned if the input contains only files that [Check] reads.
var ErrNoEvidence = errors.New("found no evidence to explain: add the controller's log, the output of kubectl get or describe, " +
	"or CloudTrail events; to analyze templates and policies alone, use check")

// Explain diagnoses a Karpenter failure. The input's paths and files, and the streams, may be
// evidence (logs, conditions, events, CloudTrail records, decoded authorization messages) or
// anything that [Check] reads. With both, a failure that the audit can confirm is reported as
// the audit's finding. An error means that the input is invalid.
func Explain(in Input, streams ...Stream) (*Report, error) {
	c := &classifier{audited: in}
	c.audited.Paths, c.audited.Files = nil, nil
	if err := c.addInput(in, streams); err != nil {
		return nil, inputError{err}
	}
	if len(c.evidence.Files) == 0 {
		return nil, ErrNoEvidence
	}
	m, subject, err := c.loadAudit()
	if err != nil {
		return nil, err
	}
	report := c.evidence.Explain(subject, c.audited.Cluster)
	if subject != nil && c.isVersionAssumed {
		report.NotChecked = append(report.NotChecked,
			fmt.Sprintf("The Karpenter version is unknown, so %s is assumed; set --karpenter-version.", c.audited.KarpenterVersion))
	}
	if subject != nil {
		return m.renderReport(report), nil
	}
	if c.describesIAM || len(in.SCPs)+len(in.Policies) > 0 {
		report.NotChecked = append(report.NotChecked,
			"The templates and policies were skipped, because they contain no controller role. "+
				"Add the template or account snapshot that defines it, or set --controller-role.")
	}
	return newReport(report), nil
}

// ExplainRules returns the rules that [Explain] adds to [Rules].
func ExplainRules() []Rule { return explain.ListRules() }

// A classifier separates the evidence from the files that the audit reads.
type classifier struct {
	evidence explain.Evidence
	audited  Input
	// describesIAM is set if the files to audit contain more than Kubernetes objects.
	describesIAM     bool
	isVersionAssumed bool
}

func (c *classifier) addInput(in Input, streams []Stream) error {
	var seenPaths []string
	for _, path := range in.Paths {
		if slices.Contains(seenPaths, filepath.Clean(path)) {
			continue
		}
		seenPaths = append(seenPaths, filepath.Clean(path))
		if err := c.addPath(path); err != nil {
			return err
		}
	}
	for _, file := range in.Files {
		if err := c.addStream(Stream{file.Name, bytes.NewReader(file.Data)}); err != nil {
			return err
		}
	}
	for _, stream := range streams {
		if err := c.addStream(stream); err != nil {
			return err
		}
	}
	return nil
}

func (c *classifier) addPath(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		c.audited.Paths = append(c.audited.Paths, path)
		c.describesIAM = true
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // Nothing was written.
	return c.addStream(Stream{path, file})
}

func (c *classifier) addStream(stream Stream) error {
	data, kind, err := c.evidence.AddFile(stream.Name, stream.Reader)
	if err != nil {
		return err
	}
	if kind != explain.OnlyEvidence {
		c.audited.Files = append(c.audited.Files, File{Name: stream.Name, Data: data})
	}
	c.describesIAM = c.describesIAM || kind == explain.OnlyInput
	return nil
}

// loadAudit loads and decides the files that are not evidence. Both results are nil if they contain no controller.
func (c *classifier) loadAudit() (*Model, *rules.AuditInput, error) {
	m, err := Load(c.audited)
	if err != nil {
		return nil, nil, err
	}
	subject, err := m.run.Decide()
	if err == nil {
		subject.Installations = subject.InstallationsWithRole()
	}
	if errors.Is(err, ErrNothingToCheck) || err == nil && len(subject.Installations) == 0 || err != nil && !c.describesIAM && c.audited.ControllerRole == "" {
		return nil, nil, nil
	}

	if c.audited.KarpenterVersion == "" && (err != nil || slices.ContainsFunc(subject.Installations, (*discovery.Installation).LacksVersion)) {
		// The evidence determines which requests are relevant, so the version need not be exact.
		c.audited.KarpenterVersion = cmp.Or(c.evidence.Version, fmt.Sprint("1.", karpenter.NewestMinor))
		c.isVersionAssumed = c.evidence.Version == ""
		return c.loadAudit()
	}
	if err != nil {
		return nil, nil, inputError{err}
	}
	return m, subject, nil
}
