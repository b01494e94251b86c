package guard

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestHandler(t *testing.T) {
	python, err := exec.LookPath("python3")
	if err != nil {
		t.Skip("the handler's unit tests need python3 3.11 or later on the PATH")
	}
	// Reading the file makes Go's test cache depend on it.
	if _, err := os.ReadFile("handler_test.py"); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.CommandContext(t.Context(), python, "-B", "-m", "unittest", "handler_test").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestEveryRejectionLinksToAHeading(t *testing.T) {
	guide, err := os.ReadFile("../../../docs/changing.md")
	if err != nil {
		t.Fatal(err)
	}
	codes := []string{"undecided"}
	for _, match := range regexp.MustCompile(`(?m)^    "([a-z-]+)": `).FindAllStringSubmatch(Handler, -1) {
		codes = append(codes, match[1])
	}
	if len(codes) == 1 {
		t.Fatal("found no key of MESSAGES in the handler")
	}
	for _, code := range codes {
		if !strings.Contains(string(guide), "\n### `"+code+"`\n") {
			t.Errorf("docs/changing.md has no heading for %s", code)
		}
	}
}
