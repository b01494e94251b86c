package launch

import (
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

func TestClassDriftMatchesKarpenterHash(t *testing.T) {
	withVolume := func(size string) NodeClassSpec {
		return NodeClassSpec{"blockDeviceMappings": []any{document.Object{"ebs": document.Object{"volumeSize": size}}}}
	}
	for _, c := range []struct {
		name          string
		before, after NodeClassSpec
		expected      []string
	}{
		{name: "amiDriftAction", before: NodeClassSpec{}, after: NodeClassSpec{"amiDriftAction": "ReplaceRootVolume"}},
		{name: "equal quantities", before: withVolume("1024Gi"), after: withVolume("1Ti")},
		{name: "different quantities", before: withVolume("1000Gi"), after: withVolume("1T"), expected: []string{"spec.blockDeviceMappings"}},
		{name: "different expressions", before: withVolume("vcpus * 5"), after: withVolume("vcpus * 6"), expected: []string{"spec.blockDeviceMappings"}},
	} {
		if actual := DetectClassDrift(c.before, c.after).Certain; !slices.Equal(actual, c.expected) {
			t.Errorf("%s: drifted fields are %v, expected %v", c.name, actual, c.expected)
		}
	}
}

func TestWithDefaultsFillsInBudgetReasons(t *testing.T) {
	budget := document.Object{"nodes": "10%", "reasons": []any{"Empty", "Drifted", "Underutilized"}}
	live := document.Object{"disruption": document.Object{"budgets": []any{budget}}}
	if actual, expected := document.EncodeJSON(WithDefaults(true, document.Object{})), document.EncodeJSON(WithDefaults(true, live)); actual != expected {
		t.Errorf("the default pool is %s, expected %s", actual, expected)
	}
}
