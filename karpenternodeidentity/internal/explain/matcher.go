package explain

// alphabetIndex maps digits and letters, ignoring case, to indexes from 1. It maps any other byte to 0.
var alphabetIndex = func() (numbers [256]uint8) {
	for i, b := range []byte("0123456789abcdefghijklmnopqrstuvwxyz") {
		numbers[b] = uint8(i + 1)
		if !isDigit(b) {
			numbers[b-'a'+'A'] = uint8(i + 1)
		}
	}
	return numbers
}()

const alphabetSize = 37

// A matcher finds many patterns in one pass, comparing only letters and digits. It is an Aho-Corasick
// automaton in which any other byte leaves the state unchanged.
type matcher struct {
	// next has a row of alphabetSize entries for each state. A state is the offset of its row.
	next []uint32
	// ends lists, for each row, the patterns that end in its state.
	ends [][]int
	// lengths contains the number of letters and digits in each pattern.
	lengths []int
}

// acceptingStateFlag is set in an entry of next whose state ends a pattern.
const acceptingStateFlag = 1 << 31

// A match is an occurrence of a pattern, identified by its index, at text[start:end].
type match struct{ pattern, start, end int }

func newMatcher(patterns []string) *matcher {
	m := &matcher{next: make([]uint32, alphabetSize), ends: make([][]int, 1), lengths: make([]int, len(patterns))}
	for i, pattern := range patterns {
		m.addPattern(i, pattern)
	}
	m.buildFailureLinks()
	for i, state := range m.next {
		if i%alphabetSize != 0 && len(m.ends[state/alphabetSize]) > 0 {
			m.next[i] |= acceptingStateFlag
		}
	}
	return m
}

// addPattern inserts pattern into the trie.
func (m *matcher) addPattern(index int, pattern string) {
	state := uint32(0)
	for _, b := range []byte(pattern) {
		if alphabetIndex[b] == 0 {
			continue
		}
		edge := state + uint32(alphabetIndex[b])
		if m.next[edge] == 0 {
			m.next[edge] = uint32(len(m.next))
			m.next = append(m.next, make([]uint32, alphabetSize)...)
			m.ends = append(m.ends, nil)
		}
		state = m.next[edge]
		m.lengths[index]++
	}
	m.ends[state/alphabetSize] = append(m.ends[state/alphabetSize], index)
}

// buildFailureLinks copies the transitions and patterns of each state's longest proper suffix to it, in breadth-first order.
func (m *matcher) buildFailureLinks() {
	type visit struct{ state, suffix uint32 }
	for queue := []visit{{}}; len(queue) > 0; queue = queue[1:] {
		state, suffix := queue[0].state, queue[0].suffix
		m.next[state] = state
		m.ends[state/alphabetSize] = append(m.ends[state/alphabetSize], m.ends[suffix/alphabetSize]...)
		for letter := uint32(1); letter < alphabetSize; letter++ {
			child := m.next[state+letter]
			switch {
			case child == 0:
				m.next[state+letter] = m.next[suffix+letter]
			case state == 0:
				queue = append(queue, visit{child, 0})
			default:
				queue = append(queue, visit{child, m.next[suffix+letter]})
			}
		}
	}
}

// findMatches appends the matches in text that start at a word boundary, ordered by end offset.
func (m *matcher) findMatches(matches []match, text []byte) []match {
	for state, end := scanToMatch(m.next, 0, text, 0); end >= 0; state, end = scanToMatch(m.next, state, text, end) {
		for _, pattern := range m.ends[state/alphabetSize] {
			start := findMatchStart(text, end, m.lengths[pattern])
			if start == 0 || !isAlphanumeric(text[start-1]) {
				matches = append(matches, match{pattern, start, end})
			}
		}
	}
	return matches
}

// scanToMatch runs the automaton to the end offset of the next match, or returns -1 for end. It is the
// hot loop, and a separate function keeps its variables in registers.
//
//go:noinline
func scanToMatch(next []uint32, state uint32, text []byte, from int) (reached uint32, end int) {
	for index, b := range text[from:] {
		state = next[state+uint32(alphabetIndex[b])]
		if state&acceptingStateFlag != 0 {
			return state &^ acceptingStateFlag, from + index + 1
		}
	}
	return state, -1
}

// findMatchStart returns the offset that is letterCount letters or digits before end.
func findMatchStart(text []byte, end, letterCount int) int {
	for letterCount > 0 {
		end--
		if isAlphanumeric(text[end]) {
			letterCount--
		}
	}
	return end
}
