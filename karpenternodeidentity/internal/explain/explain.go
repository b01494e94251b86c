// Package explain finds failures in program output: logs, conditions,
// events and CloudTrail records. It does not parse those formats. It splits a
// stream into entries, and searches each entry for the patterns of the known failures.
//
// Memory use is independent of the input size: duplicates are counted, not stored.
package explain

import (
	"bufio"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on the number of distinct failures that are stored. Further failures are only counted.
const (
	MaxRecognized   = 200
	MaxUnrecognized = 10
)

// Evidence accumulates the failures in the files read so far. The zero value is ready to use.
type Evidence struct {
	// Files describes each file, in the order in which they were read.
	Files []File
	// Dropped counts the entries whose failure exceeded [MaxRecognized] or [MaxUnrecognized].
	Dropped int
	// Version is the last Karpenter version, 1.0 or later, that the logs report.
	Version string

	occurrences   []*Occurrence
	byKey         map[occurrenceKey]*Occurrence
	unrecognized  int
	hasNodeJoined bool
}

// File summarizes one input file.
type File struct {
	Name  string
	Lines int
	// IsRecognized is true if the file contains a failure, a log entry, a condition or an event.
	IsRecognized bool

	logEntries int
}

// An Occurrence is one distinct failure, with its first location and its count.
type Occurrence struct {
	// At most one of Failure and Denial is set. With neither, the failure is not recognized.
	Failure *Failure
	Denial  *Denial
	// Role is the role ARN in the entry, if Failure.HasRoleARN is true.
	Role string
	// Excerpt is the text around the matched pattern. It may contain control characters.
	Excerpt string

	File        string
	Line, Count int
}

// An occurrenceKey is equal for duplicates of one failure.
type occurrenceKey struct {
	failure *Failure
	denial  Denial
	detail  string
}

// Read adds a stream of UTF-8, or of UTF-16 with a byte-order mark.
func (e *Evidence) Read(name string, r io.Reader) error {
	return e.readStream(name, r, false)
}

// readStream adds a stream. If isKubernetesObjects is true, only message and reason fields can be
// unrecognized errors, because a spec may contain arbitrary text.
func (e *Evidence) readStream(name string, r io.Reader, isKubernetesObjects bool) error {
	reader := &entryReader{evidence: e, file: File{Name: name}, isKubernetesObjects: isKubernetesObjects}
	scanner := bufio.NewScanner(transform.NewReader(bufio.NewReaderSize(r, maxBlockSize), unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, bufferSize), bufferSize)
	scanner.Split(new(splitter).split)
	for scanner.Scan() {
		reader.readEntry(scanner.Bytes())
	}
	if err := scanner.Err(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	reader.finish()
	e.Files = append(e.Files, reader.file)
	return nil
}

// countOccurrence counts one occurrence of key. If key is new and within the limits, it returns an Occurrence for the caller to populate.
func (e *Evidence) countOccurrence(key occurrenceKey) *Occurrence {
	if known := e.byKey[key]; known != nil {
		known.Count++
		return nil
	}
	recognized := key.failure != nil || key.denial != Denial{}
	switch {
	case !recognized && e.unrecognized == MaxUnrecognized, recognized && len(e.occurrences)-e.unrecognized == MaxRecognized:
		e.Dropped++
		return nil
	case !recognized:
		e.unrecognized++
	}
	if e.byKey == nil {
		e.byKey = map[occurrenceKey]*Occurrence{}
	}
	occurrence := &Occurrence{Failure: key.failure, Count: 1}
	e.byKey[key] = occurrence
	e.occurrences = append(e.occurrences, occurrence)
	return occurrence
}
