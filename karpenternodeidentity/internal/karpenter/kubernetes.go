package karpenter

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// minimumReleases has the first release of Karpenter that supports each Kubernetes 1.x, oldest first.
var minimumReleases = []struct{ kubernetes, minor, patch int }{
	{31, 0, 5}, {32, 2, 0}, {33, 5, 0}, {34, 6, 0}, {35, 9, 0}, {36, 13, 0}, {37, 15, 0},
}

// minimumKubernetes has each minor release of Karpenter that raises MinK8sVersion past a version that EKS still supported, oldest first.
var minimumKubernetes = []struct{ minor, kubernetes int }{{16, 32}}

// TooOldFor reports whether the release is certainly too old for a Kubernetes version such as "1.34". If so, it returns the minimum
// release that supports it. A Kubernetes version newer than minimumReleases requires at least the last entry. It returns false if
// kubernetes is not a version, such as a token.
func (v Version) TooOldFor(kubernetes string) (minimum string, tooOld bool) {
	minor := ParseKubernetesMinor(kubernetes)
	for _, release := range minimumReleases {
		mayBeLaterPatch := !v.HasPatch && v.Minor == release.minor
		if release.kubernetes <= minor && !v.AtLeast(release.minor, release.patch) && !mayBeLaterPatch {
			minimum = fmt.Sprintf("1.%d.%d", release.minor, release.patch)
		}
	}
	return minimum, minimum != ""
}

// TooNewFor reports whether the release no longer supports a Kubernetes version such as "1.31". If so, it returns the oldest
// Kubernetes version that the release supports, and the last minor release of Karpenter that supports kubernetes.
func (v Version) TooNewFor(kubernetes string) (oldestKubernetes, lastRelease string, tooNew bool) {
	minor := ParseKubernetesMinor(kubernetes)
	for _, limit := range minimumKubernetes {
		if minor > 0 && minor < limit.kubernetes && v.Minor >= limit.minor {
			oldestKubernetes, lastRelease = fmt.Sprint("1.", limit.kubernetes), cmp.Or(lastRelease, fmt.Sprint("1.", limit.minor-1))
		}
	}
	return oldestKubernetes, lastRelease, lastRelease != ""
}

// DropsBetaAPI reports whether the release no longer serves v1beta1, which 1.0 converted to v1.
func (v Version) DropsBetaAPI() bool { return v.Minor >= 1 }

// ParseKubernetesMinor returns the x of a version 1.x, or 0 for any other string.
func ParseKubernetesMinor(version string) int {
	parsed, err := semver.NewVersion(strings.TrimSpace(version))
	if err != nil || parsed.Major() != 1 {
		return 0
	}
	return int(min(parsed.Minor(), 1<<16))
}
