package helm

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

func TestAddReleaseUsesImageTagUnlessPinnedByDigest(t *testing.T) {
	for _, c := range []struct {
		chart    string
		image    document.Object
		expected string
	}{
		{"1.6.2", document.Object{"tag": "1.14.1"}, "1.6.2"},
		{"1.6.2", document.Object{"tag": "1.14.1", "digest": ""}, "1.14.1"},
		{"", document.Object{"tag": "1.14.1"}, "1.14.1"},
	} {
		values := document.Object{"controller": document.Object{"image": c.image}}
		release := AddRelease(model.NewBuilder(partition.Overrides{}), &model.Chart{Version: c.chart}, model.ValuesLayer{Values: values})
		if release.Version != c.expected {
			t.Errorf("chart %q with the image %v runs %s, expected %s", c.chart, c.image, release.Version, c.expected)
		}
	}
}
