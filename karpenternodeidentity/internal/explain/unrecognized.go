package explain

import "bytes"

// A level is the severity of a log entry.
type level int

const (
	levelNone level = iota
	levelInfo
	levelError
)

var (
	infoLevelWords  = toByteSlices("INFO ", "DEBUG ", "Normal ")
	errorLevelWords = toByteSlices("ERROR ", "FATAL ", "Warning ")
)

// parseConsoleLevel parses the level of a console log, a Kubernetes event or a klog line, such as "E0102 03:04:05".
func parseConsoleLevel(text []byte) level {
	head := text[:min(len(text), maxPrefixLength)]
	head = head[:findLineEnd(head)]
	switch {
	case containsAny(head, errorLevelWords):
		return levelError
	case containsAny(head, infoLevelWords):
		return levelInfo
	}
	for index := 0; index+9 < len(head); index++ {
		if head[index+8] != ':' || head[index+5] != ' ' || !isDigit(head[index+1]) || !isDigit(head[index+4]) {
			continue
		}
		switch head[index] {
		case 'I':
			return levelInfo
		case 'E', 'F':
			return levelError
		}
	}
	return levelNone
}

// readUnrecognized records an entry that reports an error but matches no known failure.
func (r *entryReader) readUnrecognized() {
	if r.hasMatch(infoLevel) && !r.hasMatch(errorLevel) {
		return
	}
	level := levelError
	if !r.hasMatch(errorLevel) {
		level = parseConsoleLevel(r.text)
	}
	word, hasWord := r.findFirstErrorWord()
	if level == levelInfo || level == levelNone && !hasWord {
		return
	}
	if value, ok := r.findFieldValue(errorField); ok {
		word = value
	} else if value, ok := r.findFieldValue(messageField); ok && (!hasWord || r.hasMatch(errorLevel)) {
		word = value
	}
	// CloudFormation's status may end its line, with the reason on the next.
	next := word.end + findLineEnd(r.text[word.end:])
	if word.start > 0 && r.text[word.start-1] == '_' && len(bytes.TrimSpace(r.text[next:next+findLineEnd(r.text[next:])])) > 0 {
		word = match{start: next, end: next}
	}
	if before, _, found := bytes.Cut(r.text, handlerErrorPrefix); found {
		word = match{start: len(before) + len(handlerErrorPrefix), end: len(before) + len(handlerErrorPrefix)}
	}

	from := word.start
	if word.end > word.start { // The match is not a field value, so the message starts earlier.
		from = findExcerptStart(r.text, word.start)
	}
	r.recordFailure(occurrenceKey{detail: buildFingerprint(r.text[from:findExcerptEnd(r.text, word.end)])}, word)
}

// handlerErrorPrefix precedes the error message of a custom resource handler.
var handlerErrorPrefix = []byte("Message returned: ")

func (r *entryReader) findFirstErrorWord() (match, bool) {
	for _, m := range r.byKind[errorWord] {
		partOfWord := m.end < len(r.text) && isAlphanumeric(r.text[m.end])
		if !partOfWord && (!r.isKubernetesObjects || r.followsMessageField(m)) {
			return m, true
		}
	}
	return match{}, false
}

// followsMessageField reports whether m follows a message or reason key on the same line.
func (r *entryReader) followsMessageField(m match) bool {
	for _, field := range r.byKind[messageField] {
		if field.end > m.start {
			break
		}
		isKey := bytes.HasPrefix(bytes.TrimLeft(r.text[field.end:], `"`), []byte(":"))
		if isKey && bytes.IndexByte(r.text[field.end:m.start], '\n') < 0 {
			return true
		}
	}
	return false
}

var valueDelimiters = toByteSlices(`":"`, `": "`, `="`)

// findFieldValue returns the start of the last quoted value of field. A log shipper's own fields precede those of the program.
func (r *entryReader) findFieldValue(field patternKind) (value match, ok bool) {
	for _, m := range r.byKind[field] {
		for _, opening := range valueDelimiters {
			start := m.end + len(opening)
			if bytes.HasPrefix(r.text[m.end:], opening) && start < len(r.text) && r.text[start] != '"' {
				value, ok = match{start: start, end: start}, true
			}
		}
	}
	return value, ok
}
