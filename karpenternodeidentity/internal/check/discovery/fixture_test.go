package discovery_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model/modeltest"
)

// A fixture builds a model. stack is the default source of its entities.
type fixture struct {
	*model.Builder
	stack model.Source
}

func newFixture() *fixture {
	return &fixture{Builder: model.NewBuilder(partition.Overrides{}), stack: modeltest.NewStackSource("", "app")}
}

// formatLaunchStatement returns a statement that identifies a policy as that of the controller of cluster.
func formatLaunchStatement(cluster string) string {
	return `{"Effect": "Allow", "Action": "ec2:CreateFleet", "Resource": "*", "Condition": {"StringLike": {
		"aws:RequestTag/kubernetes.io/cluster/` + cluster + `": "owned", "aws:RequestTag/karpenter.sh/nodepool": "*"}}}`
}

// addController adds a controller role for cluster, with any additional statements.
func (f *fixture) addController(source model.Source, name, cluster string, statements ...string) {
	modeltest.AddRole(f.Builder, source, name, append(statements, formatLaunchStatement(cluster))...)
}

// addIdentity adds the role and metadata of a KarpenterControllerIdentity for cluster "demo".
func (f *fixture) addIdentity() *model.ControllerMetadata {
	identity := &model.ControllerMetadata{Source: f.stack, Role: modeltest.AddRole(f.Builder, f.stack, "Identity"), Cluster: "demo"}
	f.ControllerMetadata = append(f.ControllerMetadata, identity)
	return identity
}

// addRelease adds a Karpenter release whose Helm value "settings" is settings.
func (f *fixture) addRelease(source model.Source, version string, settings document.Object) *model.Release {
	release := &model.Release{
		Chart:  &model.Chart{Source: source, Namespace: "kube-system", Version: version},
		Values: document.Object{"settings": settings}, Settings: settings, ServiceAccount: "karpenter",
	}
	f.Releases = append(f.Releases, release)
	return release
}

func (f *fixture) resolve(flags discovery.Flags) (*discovery.Result, error) {
	return discovery.FindControllers(f.Finish(), flags).ResolveInstallations()
}

func (f *fixture) mustResolve(t *testing.T, flags discovery.Flags) *discovery.Result {
	t.Helper()
	result, err := f.resolve(flags)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func (f *fixture) mustResolveOne(t *testing.T, flags discovery.Flags) *discovery.Installation {
	t.Helper()
	installations := f.mustResolve(t, flags).Installations
	if len(installations) != 1 {
		t.Fatalf("found %d installations, expected 1", len(installations))
	}
	return installations[0]
}
