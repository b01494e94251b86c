package explain

import "bytes"

const (
	// maxBlockSize is the maximum size of an entry. A longer entry is split.
	maxBlockSize = 256 << 10
	// bufferSize is a multiple of maxBlockSize, so that the scanner rarely moves buffered bytes.
	bufferSize = 8 * maxBlockSize
	// maxPrefixLength is the maximum offset of a line's timestamp and level, which may follow a kubectl or stern prefix.
	maxPrefixLength = 200
)

// A recordKey is a key that occurs once in each JSON record. The search uses tail, whose first letter is rare, for speed.
type recordKey struct{ head, tail []byte }

// recordKeys are those of CloudTrail, of a log, of a decoded message and of a condition.
var recordKeys = []recordKey{
	{[]byte(`"event`), []byte("Version")},
	{[]byte(`"le`), []byte("vel")},
	{[]byte(`"explicit`), []byte("Deny")},
	{[]byte(`"last`), []byte("TransitionTime")},
}

// findEnd returns the end offset of the next occurrence of the key at or after from, or -1.
func (k recordKey) findEnd(text []byte, from int) int {
	for {
		index := bytes.Index(text[from:], k.tail)
		if index < 0 {
			return -1
		}
		isKey := bytes.HasSuffix(text[:from+index], k.head)
		from += index + len(k.tail)
		if isKey {
			return from
		}
	}
}

// A splitter splits a stream into entries. A block is a line with its continuation lines. It is one
// entry, unless it contains several JSON records.
type splitter struct {
	// remaining is the number of unread bytes in the current block.
	remaining int
	// isTruncated is true if the block continues beyond maxBlockSize.
	isTruncated bool
	// key is the record key that repeats in the block, if any.
	key recordKey
}

// split is a [bufio.SplitFunc]. The concatenation of its tokens is the whole stream.
func (s *splitter) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	if s.remaining > 0 {
		end := findNextRecord(data[:s.remaining], s.key)
		if end < s.remaining || !s.isTruncated {
			s.remaining -= end
			return end, data[:end], nil
		}
		s.remaining = 0 // The last record is incomplete, so it starts the next block.
	}
	if len(data) == 0 || len(data) < maxBlockSize && !atEOF {
		return 0, nil, nil
	}
	window := data[:min(len(data), maxBlockSize)]
	block := window[:findBlockEnd(window)]
	s.isTruncated = len(block) == maxBlockSize
	end := len(block)
	for _, key := range recordKeys {
		end = findNextRecord(block, key)
		if end < len(block) {
			s.key = key
			s.remaining = len(block) - end
			return end, data[:end], nil
		}
	}
	if s.isTruncated {
		end = findSplitOffset(block)
	}
	return end, data[:end], nil
}

// findSplitOffset returns an offset in the second half of block that is unlikely to split a message.
func findSplitOffset(block []byte) int {
	for _, separator := range []string{"\n", "}", ". ", " "} {
		if index := bytes.LastIndex(block, []byte(separator)); index > len(block)/2 {
			return index + 1
		}
	}
	return len(block)
}

// findNextRecord returns the offset of the second record that contains key, or len(text).
func findNextRecord(text []byte, key recordKey) int {
	first := key.findEnd(text, 0)
	if first < 0 {
		return len(text)
	}
	second := key.findEnd(text, first)
	if second < 0 {
		return len(text)
	}
	second -= len(key.head) + len(key.tail)
	depth := 0
	for index := second; index > first; index-- {
		switch text[index] {
		case '}':
			depth++
		case '{':
			if depth == 0 {
				return index
			}
			depth--
		}
	}
	return second
}

func findBlockEnd(text []byte) int {
	end := findLineEnd(text)
	for end < len(text) && (!startsEntry(text[end:]) || endsWithHelmInstallNotice(text[:end])) && !isJSONLineBoundary(text, end) {
		end += findLineEnd(text[end:])
	}
	return end
}

// endsWithHelmInstallNotice reports whether text ends with the line that Helm prints before an installation error.
func endsWithHelmInstallNotice(text []byte) bool {
	return bytes.HasSuffix(bytes.TrimRight(text, " \r\n"), []byte("Installing it now."))
}

// isJSONLineBoundary reports whether one JSON object ends before offset and another starts there.
func isJSONLineBoundary(text []byte, offset int) bool {
	return text[offset] == '{' && bytes.HasSuffix(bytes.TrimRight(text[:offset], " \r\n"), []byte("}"))
}

func findLineEnd(text []byte) int {
	if index := bytes.IndexByte(text, '\n'); index >= 0 {
		return index + 1
	}
	return len(text)
}

var (
	entryPrefixes = toByteSlices(`{"level"`, "{\n", "{\r", "ERROR", "FATAL", "INFO", "DEBUG", "WARN", "panic:", "Error",
		"Status condition", "- ")
	entryMarkers  = toByteSlices(`{"level"`, "Warning ", "Normal ")
	continuations = toByteSlices("caused by:", "status code:")
)

// startsEntry reports whether the first line of text starts a new entry. A wrapped line can start with
// any text, so this requires a known prefix, level or timestamp.
func startsEntry(text []byte) bool {
	line := text[:min(len(text), maxPrefixLength)]
	line = line[:findLineEnd(line)]
	trimmed := bytes.TrimLeft(line, " \t")
	switch {
	case len(trimmed) == 0 || trimmed[0] == '"': // A member of pretty-printed JSON.
		return false
	case hasAnyPrefix(line, entryPrefixes):
		return true
	}
	hasMarker := hasTimestamp(line) || containsAny(line, entryMarkers)
	return hasMarker && !containsAny(line, continuations)
}

// hasTimestamp reports whether line contains a time of day, such as 03:04:05.
func hasTimestamp(line []byte) bool {
	for index := 1; index+5 < len(line); index++ {
		if line[index] == ':' && line[index+3] == ':' && isDigit(line[index-1]) && isDigit(line[index+1]) && isDigit(line[index+4]) {
			return true
		}
	}
	return false
}

func hasAnyPrefix(text []byte, prefixes [][]byte) bool {
	for _, prefix := range prefixes {
		if bytes.HasPrefix(text, prefix) {
			return true
		}
	}
	return false
}

func containsAny(text []byte, parts [][]byte) bool {
	for _, part := range parts {
		if bytes.Contains(text, part) {
			return true
		}
	}
	return false
}

func toByteSlices(texts ...string) [][]byte {
	all := make([][]byte, len(texts))
	for i, text := range texts {
		all[i] = []byte(text)
	}
	return all
}
