package core

import (
	"fmt"
	"testing"
)

func TestCallPassesZeroValuesForNewParameters(t *testing.T) {
	tests := []struct {
		name     string
		function any
		expected string
	}{
		{name: "unchanged", function: func(a string) string { return a }, expected: "first"},
		{name: "new pointer", function: func(a string, b *int) string { return fmt.Sprintln(a, b) }, expected: "first <nil>\n"},
		{name: "new interface", function: func(a any, b error) string { return fmt.Sprintln(a, b) }, expected: "first <nil>\n"},
		{name: "new variadic", function: func(a string, b ...int) string { return fmt.Sprintln(a, b) }, expected: "first []\n"},
	}
	for _, test := range tests {
		if actual := call[string](test.function, "first"); actual != test.expected {
			t.Errorf("%s: got %q, expected %q", test.name, actual, test.expected)
		}
	}
}
