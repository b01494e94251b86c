package explain

import (
	"bytes"
	"regexp"
	"slices"
)

// An entryReader reads the entries of one file. Its slices are reused for each.
type entryReader struct {
	evidence            *Evidence
	file                File
	isKubernetesObjects bool

	// The current entry.
	text    []byte
	matches []match
	byKind  [patternKindCount][]match
	seen    []recordedMatch

	// newlineCount counts the newlines before the entry. hasPartialLine is true if text follows the last newline.
	newlineCount   int
	hasPartialLine bool
	// pendingFinal is a failure with OnlyInLastEntry. It is recorded if no entry follows.
	pendingFinal *Occurrence
}

// A recordedMatch distinguishes a duplicate of a failure from a second pattern for it in the same message.
type recordedMatch struct {
	key  occurrenceKey
	from int
}

func (r *entryReader) readEntry(entry []byte) {
	table := loadPatternTable()
	r.text = appendNormalized(r.text[:0], entry)
	r.matches = slices.DeleteFunc(table.matcher.findMatches(r.matches[:0], r.text), r.isFalseDenialMatch)
	r.seen, r.pendingFinal = r.seen[:0], nil
	for kind := range r.byKind {
		r.byKind[kind] = r.byKind[kind][:0]
	}
	for _, m := range r.matches {
		kind := table.infos[m.pattern].kind
		r.byKind[kind] = append(r.byKind[kind], m)
	}
	slices.SortStableFunc(r.byKind[failurePattern], func(a, b match) int { return a.pattern - b.pattern }) // The order of ListFailures.

	if r.file.logEntries < minLogEntries && r.isLogEntry() {
		r.file.logEntries++
	}
	r.file.IsRecognized = r.file.IsRecognized || r.file.logEntries > 0 || r.hasMatch(knownFormat)
	if r.hasMatch(nodeJoined) {
		r.evidence.hasNodeJoined = true
	}
	if r.hasMatch(versionField) {
		r.readVersion()
	}
	r.readFailures()

	r.newlineCount += bytes.Count(entry, []byte("\n"))
	r.hasPartialLine = entry[len(entry)-1] != '\n'
}

// isFalseDenialMatch reports whether m is a registry's "access denied" or part of a resource name, and
// not the AWS error code AccessDenied.
func (r *entryReader) isFalseDenialMatch(m match) bool {
	text := r.text[m.start:m.end]
	rest := bytes.TrimPrefix(r.text[m.end:], []byte("Exception"))
	isInName := len(rest) > 0 && (rest[0] == '-' || 'A' <= rest[0] && rest[0] <= 'Z') || m.start > 0 && r.text[m.start-1] == '-'

	return string(text) == "access denied" && !bytes.Contains(r.text, []byte("operation error")) ||
		isInName && (bytes.EqualFold(text, []byte("AccessDenied")) || bytes.EqualFold(text, []byte("access-denied")) || bytes.EqualFold(text, []byte("denied")))
}

func (r *entryReader) finish() {
	r.file.Lines = r.newlineCount
	if r.hasPartialLine {
		r.file.Lines++
	}
	if r.pendingFinal == nil {
		return
	}
	if occurrence := r.evidence.countOccurrence(occurrenceKey{failure: r.pendingFinal.Failure}); occurrence != nil {
		*occurrence = *r.pendingFinal
	}
}

func (r *entryReader) hasMatch(kind patternKind) bool { return len(r.byKind[kind]) > 0 }

func (r *entryReader) isLogEntry() bool {
	return r.hasMatch(infoLevel) || r.hasMatch(errorLevel) || r.hasMatch(cloudTrailEvent) || parseConsoleLevel(r.text) != levelNone
}

// readFailures records the failures in the entry, trying the most specific interpretation first.
func (r *entryReader) readFailures() {
	if r.hasMatch(decodedMessage) && r.readDecodedMessage() {
		return
	}
	r.readDenialMessages()
	r.readKnownFailures(func(failure *Failure) bool { return !failure.Fallback && !failure.IsGeneric })
	r.readKnownFailures(func(failure *Failure) bool {
		return len(r.seen) == 0 && failure.Fallback && failure.ID != notIdentityID && !failure.IsGeneric
	})
	if len(r.seen) == 0 && r.hasMatch(denialCode) {
		r.readDenialCode()
	}
	r.readKnownFailures(func(failure *Failure) bool { return len(r.seen) == 0 && failure.Fallback })
	r.readKnownFailures(func(failure *Failure) bool { return failure.IsGeneric && !failure.Fallback })
	if len(r.seen) == 0 && !r.hasMatch(expectedError) {
		r.readUnrecognized()
	}
}

// readKnownFailures records the known failures in the entry that satisfy filter, in the order of ListFailures.
func (r *entryReader) readKnownFailures(filter func(*Failure) bool) {
	table := loadPatternTable()
	for _, m := range r.byKind[failurePattern] {
		index := table.infos[m.pattern].index
		failure := &table.failures[index]
		if !filter(failure) || len(failure.With) > 0 && !r.hasMatchForFailure(index, requiredPattern) || r.hasMatchForFailure(index, excludedPattern) {
			continue
		}
		if failure.OnlyInLastEntry {
			r.pendingFinal = &Occurrence{Failure: failure, Count: 1}
			r.setLocation(r.pendingFinal, m)
			continue
		}
		key := occurrenceKey{failure: failure}
		if failure.HasRoleARN {
			key.detail = r.findFirstARN()
		}
		if occurrence := r.recordFailure(key, m); occurrence != nil {
			occurrence.Role = key.detail
		}
	}
}

func (r *entryReader) hasMatchForFailure(failure int, kind patternKind) bool {
	infos := loadPatternTable().infos
	return slices.ContainsFunc(r.byKind[kind], func(m match) bool { return infos[m.pattern].index == failure })
}

// findFirstARN returns the first ARN in the entry, or "".
func (r *entryReader) findFirstARN() string {
	if index := bytes.Index(r.text, []byte("arn:aws")); index >= 0 {
		return parseName(r.text[index:])
	}
	return ""
}

// recordFailure counts a failure. It returns the occurrence if this is the first one.
func (r *entryReader) recordFailure(key occurrenceKey, m match) *Occurrence {
	// Lines without an entry prefix are read as one entry, so the same pattern on a later line is a duplicate.
	for i, earlier := range r.seen {
		if earlier.key != key {
			continue
		}
		if !r.isDuplicateMatch(earlier.from, m) {
			return nil
		}
		r.seen = slices.Delete(r.seen, i, i+1)
		break
	}
	if len(r.seen) < MaxRecognized {
		r.seen = append(r.seen, recordedMatch{key, m.start})
	}
	r.file.IsRecognized = true
	occurrence := r.evidence.countOccurrence(key)
	if occurrence != nil {
		r.setLocation(occurrence, m)
	}
	return occurrence
}

// isDuplicateMatch reports whether m has the same text as the match at offset from, and is on a later line.
func (r *entryReader) isDuplicateMatch(from int, m match) bool {
	return from < m.start && bytes.HasPrefix(r.text[from:], r.text[m.start:m.end]) &&
		bytes.IndexByte(r.text[from:m.start], '\n') >= 0
}

func (r *entryReader) setLocation(occurrence *Occurrence, m match) {
	occurrence.File = r.file.Name
	occurrence.Line = 1 + r.newlineCount + bytes.Count(r.text[:m.start], []byte("\n"))
	occurrence.Excerpt = collapseWhitespace(r.text[findExcerptStart(r.text, m.start):findExcerptEnd(r.text, m.end)])
}

var versionRegexp = regexp.MustCompile(`"version": ?"v?(1\.\d+\.\d+)`)

func (r *entryReader) readVersion() {
	if submatch := versionRegexp.FindSubmatch(r.text); submatch != nil {
		r.evidence.Version = string(submatch[1])
	}
}
