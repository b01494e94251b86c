package symbolic

import "strings"

// FindSuffixKey returns an index key for the last segment of a name or ARN, after the last "/" or ":". A pattern never matches a string with
// a different key. It returns false if the segment contains a wildcard, or a symbol that may equal a literal.
func FindSuffixKey(s string) (string, bool) {
	last := s[strings.LastIndexAny(s, "/:")+1:]
	if strings.ContainsAny(last, "*?"+escapedStar+escapedQuestionMark+opaqueMark+segmentMark) {
		return "", false
	}
	// The prefix of a generated name is arbitrary, but its random suffix is unique.
	return last[max(0, strings.LastIndex(last, generatedMark)):], true
}
