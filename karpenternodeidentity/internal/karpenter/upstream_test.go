package karpenter

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/upstream"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/sliceutil"
)

func TestReleaseFactsMatchUpstream(t *testing.T) {
	for _, s := range upstream.LoadSources(t) {
		v, err := ParseVersion(s.Version)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(s.Version, func(t *testing.T) {
			var crds []string
			for _, file := range s.Glob("pkg/apis/crds/*.yaml") {
				group, plural, _ := strings.Cut(strings.TrimSuffix(filepath.Base(file), ".yaml"), "_")
				crds = append(crds, plural+"."+group)
			}
			if !slices.Equal(sliceutil.SortedUnique(crds), sliceutil.SortedUnique(v.CRDs())) {
				t.Errorf("upstream has the CRDs %v, but CRDs returns %v", crds, v.CRDs())
			}

			newest, _ := strconv.Atoi(s.FindSubmatch("pkg/providers/version/version.go", `MaxK8sVersion = "1\.(\d+)"`))
			if _, tooOld := v.TooOldFor(fmt.Sprint("1.", newest)); tooOld {
				t.Errorf("MaxK8sVersion is 1.%d, but the release is reported as too old for it", newest)
			}
			oldest, _ := strconv.Atoi(s.FindSubmatch("pkg/providers/version/version.go", `MinK8sVersion = "1\.(\d+)"`))
			if _, _, tooNew := v.TooNewFor("1.31"); tooNew != (oldest > 31) {
				t.Errorf("MinK8sVersion is 1.%d, but TooNewFor(1.31) is %t", oldest, tooNew)
			}
			if last := minimumReleases[len(minimumReleases)-1].kubernetes; newest > last {
				t.Errorf("MaxK8sVersion is 1.%d, but minimumReleases ends at 1.%d", newest, last)
			}
		})
	}
}
