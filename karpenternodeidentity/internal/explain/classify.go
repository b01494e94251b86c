package explain

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input"
)

// A FileKind specifies whether a file is evidence, audit input, or both.
type FileKind int

// The file kinds.
const (
	OnlyEvidence     FileKind = iota
	OnlyInput                 // A template, policy or other input of the audit.
	EvidenceAndInput          // Kubernetes objects, whose status is evidence.
)

const (
	// maxProbeSize is the size up to which every file is first parsed as audit input.
	maxProbeSize = 1 << 20
	// minLogEntries is the number of log entries at the start of a larger file that classifies it as a log.
	minLogEntries = 20
)

// AddFile classifies a file, and reads it as evidence unless it is only audit input. It returns the
// content of a file that the audit must read. A log of any length is streamed.
func (e *Evidence) AddFile(name string, r io.Reader) (data []byte, kind FileKind, err error) {
	var head bytes.Buffer
	_, err = io.CopyN(&head, r, maxProbeSize)
	if err == nil && !isLog(head.Bytes()) {
		_, err = io.CopyN(&head, r, document.MaxBytes)
	}
	data = head.Bytes()
	switch {
	case err != nil && err != io.EOF: //nolint:errorlint // CopyN returns it bare.
		return nil, kind, fmt.Errorf("%s: %w", name, err)
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		return nil, kind, fmt.Errorf("%s: is compressed; pipe it through zcat, and pass - as the PATH", name)
	case err != nil && len(bytes.TrimSpace(data)) == 0:
		return nil, kind, fmt.Errorf("%s: is empty; for the log of a pod that crashed, use kubectl logs --previous", name)
	case err != nil:
		kind = classifyFile(name, data)
	}
	switch kind {
	case OnlyInput:
		return data, kind, nil
	case EvidenceAndInput:
		return data, kind, e.readStream(name, bytes.NewReader(data), true)
	default:
		if err := e.Read(name, io.MultiReader(&head, r)); err != nil {
			return nil, kind, err
		}
	}
	if !e.Files[len(e.Files)-1].IsRecognized && bytes.Contains(data, []byte("No resources found")) {
		return nil, kind, fmt.Errorf("%s: contains only kubectl's \"No resources found\", which is no evidence; "+
			"find the controller with `kubectl get pods --all-namespaces -l app.kubernetes.io/name=karpenter`", name)
	}
	if !e.Files[len(e.Files)-1].IsRecognized {
		return nil, kind, fmt.Errorf("%s: is not recognized: it contains no log entry, condition, event or error, and is not an input format of check", name)
	}
	return nil, kind, nil
}

// isLog reports whether the start of a long file has many log entries or CloudTrail events.
func isLog(head []byte) bool {
	var sample Evidence
	return sample.Read("", bytes.NewReader(head)) == nil && sample.Files[0].logEntries >= minLogEntries
}

// auditInputMarkers occur in templates, plans and account snapshots, and never in evidence.
var auditInputMarkers = toByteSlices(`"RoleDetailList"`, `"terraform_version"`, "AWSTemplateFormatVersion", "\nResources:\n", "\nResources:\r\n", `"Resources": {`)

func classifyFile(name string, data []byte) FileKind {
	if _, err := input.Parse(input.Request{Files: []input.File{{Name: name, Data: data}}}); err != nil {
		if containsAny(data, auditInputMarkers) || bytes.HasPrefix(data, []byte("Resources:")) {
			return OnlyInput // The audit reports the parse error.
		}
		return OnlyEvidence
	}
	isObject := func(body any) bool {
		return slices.ContainsFunc(document.GetList(body), func(item any) bool { return document.GetString(item, "kind") != "" })
	}
	if documents, err := document.Parse(data); err == nil && slices.ContainsFunc(documents, isObject) {
		return EvidenceAndInput
	}
	return OnlyInput
}
