package karpenter_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

func TestTooOldFor(t *testing.T) {
	for _, c := range []struct{ karpenter, kubernetes, expectedMinimum string }{
		{karpenter: "1.0.4", kubernetes: "1.30"},
		{karpenter: "1.0.4", kubernetes: "1.31", expectedMinimum: "1.0.5"},
		{karpenter: "1.0.5", kubernetes: "1.31"},
		{karpenter: "1.0", kubernetes: "1.31"},
		{karpenter: "1.0", kubernetes: "1.32", expectedMinimum: "1.2.0"},
		{karpenter: "1.4.4", kubernetes: "1.33", expectedMinimum: "1.5.0"},
		{karpenter: "1.0.0", kubernetes: "1.34", expectedMinimum: "1.6.0"},
		{karpenter: "1.6.0", kubernetes: "1.34"},
		{karpenter: "1.8.8", kubernetes: " v1.35.2 ", expectedMinimum: "1.9.0"},
		{karpenter: "1.12.2", kubernetes: "1.36", expectedMinimum: "1.13.0"},
		{karpenter: "1.14.4", kubernetes: "1.37", expectedMinimum: "1.15.0"},
		{karpenter: "1.12.2", kubernetes: "1.40", expectedMinimum: "1.15.0"},
		{karpenter: "1.15", kubernetes: "1.40"},
		{karpenter: "2.0.0", kubernetes: "1.36"},
		{karpenter: "1.0.0", kubernetes: "${Token[TOKEN.1]}"},
		{karpenter: "1.0.0"},
	} {
		version, err := karpenter.ParseVersion(c.karpenter)
		if err != nil {
			t.Fatal(err)
		}
		if minimum, tooOld := version.TooOldFor(c.kubernetes); minimum != c.expectedMinimum || tooOld != (c.expectedMinimum != "") {
			t.Errorf("%s on %q: got %q, %t; expected %q", c.karpenter, c.kubernetes, minimum, tooOld, c.expectedMinimum)
		}
	}
}

func TestTooNewFor(t *testing.T) {
	for _, c := range []struct{ karpenter, kubernetes, expectedRelease string }{
		{karpenter: "1.16.0", kubernetes: "1.31", expectedRelease: "1.15"},
		{karpenter: "1.99.0", kubernetes: "1.30", expectedRelease: "1.15"},
		{karpenter: "1.16.0", kubernetes: "1.32"},
		{karpenter: "1.15.5", kubernetes: "1.31"},
		{karpenter: "1.16.0", kubernetes: "${Token[TOKEN.1]}"},
	} {
		version, err := karpenter.ParseVersion(c.karpenter)
		if err != nil {
			t.Fatal(err)
		}
		if _, lastRelease, tooNew := version.TooNewFor(c.kubernetes); lastRelease != c.expectedRelease || tooNew != (c.expectedRelease != "") {
			t.Errorf("%s on %q: got %q, %t; expected %q", c.karpenter, c.kubernetes, lastRelease, tooNew, c.expectedRelease)
		}
	}
}
