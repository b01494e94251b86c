package symbolic

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMatch(t *testing.T) {
	region, parameter := NewSegment("Region", ""), NewOpaque("Parameter", "")
	first, second := NewGenerated("Role", "1"), NewGenerated("Role", "2")
	for _, c := range []struct {
		pattern, value string
		expected       Truth
	}{
		{pattern: "", value: "", expected: Yes},
		{pattern: "*", value: "", expected: Yes},
		{pattern: "?*", value: "", expected: No},
		{pattern: "a?c", value: "aéc", expected: Yes},
		{pattern: "a*c", value: "abcd", expected: No},
		{pattern: Quote("a*"), value: "ab", expected: No},
		{pattern: Quote("a*?"), value: "a*?", expected: Yes},
		{pattern: "ec2:" + region + ":*", value: "ec2:" + region + ":x", expected: Yes},
		{pattern: "ec2:*:x", value: "ec2:" + region + ":x", expected: Yes},
		{pattern: "ec2:us-east-1:x", value: "ec2:" + region + ":x", expected: Maybe},
		{pattern: "ec2::x", value: "ec2:" + region + ":x", expected: No},
		{pattern: "ec2:us-east-1:y", value: "ec2:" + region + ":x", expected: No},
		{pattern: "?", value: region, expected: Maybe},
		{pattern: "role/" + first, value: "role/" + first, expected: Yes},
		{pattern: "role/" + first, value: "role/" + second, expected: No},
		{pattern: "role/nodes", value: "role/" + first, expected: No},
		{pattern: "role/team/*", value: "role/" + first, expected: No},
		{pattern: "role/app-*", value: "role/" + first, expected: Maybe},
		{pattern: parameter, value: "role/" + first, expected: Maybe},
		{pattern: parameter + "-a", value: parameter + "-b", expected: No},
		{pattern: parameter, value: NewOpaque("Parameter", "other"), expected: Maybe},
	} {
		if actual := Match(c.pattern, c.value); actual != c.expected {
			t.Errorf("Match(%q, %q) = %v, expected %v", FormatSymbols(c.pattern), FormatSymbols(c.value), actual, c.expected)
		}
	}
}

func TestMatchFieldsCrossesColonOnlyWithTrailingStar(t *testing.T) {
	if actual := MatchFields("a:*", "a:b:c"); actual != Yes {
		t.Errorf("final star: %v", actual)
	}
	if actual := MatchFields("a:*c", "a:b:c"); actual != No {
		t.Errorf("inner star: %v", actual)
	}
}

// matchWithRegexp is a reference implementation of Match for strings without symbols.
func matchWithRegexp(pattern, value string) bool {
	source := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
	return regexp.MustCompile("(?s)^" + source + "$").MatchString(value)
}

// Yes and No must be correct for every value of the symbols.
func TestMatchAgreesWithRegexpAfterSubstitution(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	opaque, part := NewOpaque("o", ""), NewSegment("s", "")
	randomString := func(minLength int, alphabet ...string) string {
		var s strings.Builder
		for range minLength + random.IntN(5) {
			s.WriteString(alphabet[random.IntN(len(alphabet))])
		}
		return s.String()
	}
	seen := map[Truth]int{}
	for range 5000 {
		pattern, value := randomString(0, "a", "b", "/", "*", "?", opaque, part), randomString(0, "a", "b", "/", opaque, part)
		actual := Match(pattern, value)
		seen[actual]++
		substitution := strings.NewReplacer(opaque, randomString(0, "a", "b", "/"), part, randomString(1, "a", "b"))
		if deployed := matchWithRegexp(substitution.Replace(pattern), substitution.Replace(value)); actual != Maybe && actual != FromBool(deployed) {
			t.Fatalf("Match(%q, %q) = %v, but after substitution it is %v", FormatSymbols(pattern), FormatSymbols(value), actual, deployed)
		}
	}
	if len(seen) != 3 {
		t.Errorf("the cases do not cover every truth value: %v", seen)
	}
}

func FuzzMatch(f *testing.F) {
	f.Add("arn:*:ec2:?*", "arn:aws:ec2:x")
	f.Add(strings.Repeat("*a", 200)+"b", strings.Repeat("a", 400)) // Exponential time for a backtracking matcher.
	f.Add(NewGenerated("g", "")+"*", NewOpaque("o", "")+"\uE000")
	f.Fuzz(func(t *testing.T, pattern, value string) {
		actual := Match(pattern, value)
		both := pattern + value
		hasNoSymbols := utf8.ValidString(pattern) && utf8.ValidString(value) && !strings.ContainsAny(both, "\uE003\uE004\uE005")
		if hasNoSymbols && len(both) < 2000 && actual != FromBool(matchWithRegexp(pattern, value)) {
			t.Errorf("Match(%q, %q) = %v", pattern, value, actual)
		}
	})
}
