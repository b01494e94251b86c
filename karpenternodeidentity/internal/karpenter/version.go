package karpenter

import (
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// NewestMinor is the newest 1.x release that the tables cover.
const NewestMinor = 16

// CustomParametersSince is the first minor release that supports ssmParameter in amiSelectorTerms.
const CustomParametersSince = 4

// Version is a Karpenter release.
type Version struct {
	// Minor is the x of 1.x, at most NewestMinor.
	Minor int
	// Patch is the patch number, or 0, the lowest possible one, if the version string omits it.
	Patch int
	// HasPatch is true if the version string has a patch number.
	HasPatch bool
	// Newer is set when the release is newer than NewestMinor.
	Newer bool

	original string
}

// ParseVersion parses a user-provided version, such as "1.14" or "v1.14.1".
func ParseVersion(input string) (Version, error) {
	input = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(input)), "v")
	parsed, err := semver.NewVersion(input)
	if err != nil || !strings.Contains(input, ".") {
		return Version{}, fmt.Errorf(`not a Karpenter version; use the format "1.%d.0"`, NewestMinor)
	}
	if parsed.Major() == 0 {
		return Version{}, fmt.Errorf("releases before 1.0 need different IAM permissions; upgrade Karpenter to between 1.0 and 1.%d", NewestMinor)
	}
	v := Version{Minor: NewestMinor, HasPatch: strings.Count(input, ".") >= 2, original: input}
	v.Newer = parsed.Major() > 1 || parsed.Minor() > NewestMinor
	if !v.Newer {
		v.Minor, v.Patch = int(parsed.Minor()), int(min(parsed.Patch(), 1<<16))
	}
	return v, nil
}

// String returns the version as it was provided, without "v".
func (v Version) String() string { return v.original }

// AtLeast reports whether the release is certainly 1.minor.patch or later.
func (v Version) AtLeast(minor, patch int) bool {
	return v.Minor > minor || v.Minor == minor && v.Patch >= patch
}

// CleansUpProfiles reports whether the controller lists instance profiles to delete even if it created none. It does from 1.7, except
// in an isolated VPC from 1.8.3.
func (v Version) CleansUpProfiles(isolatedVPC bool) bool {
	return v.Minor >= 7 && (!isolatedVPC || !v.AtLeast(8, 3))
}

// HasConversionWebhook reports whether the release's CRDs call the controller to convert v1beta1 objects.
func (v Version) HasConversionWebhook() bool { return v.Minor == 0 }
