package discovery_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model/modeltest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func TestVersionPrecedence(t *testing.T) {
	for _, tc := range []struct {
		name, flag, release, metadata string
		expectedMinor                 int
		expectedOrigin                string
	}{
		{name: "flag", flag: "1.8.0", release: "1.9.0", metadata: "1.10.0", expectedMinor: 8, expectedOrigin: "--karpenter-version"},
		{name: "release", release: "1.9.0", metadata: "1.10.0", expectedMinor: 9, expectedOrigin: "release.yaml"},
		{name: "metadata", metadata: "1.10.0", expectedMinor: 10, expectedOrigin: "app.template.json"},
		{
			name: "unresolved release version", release: symbolic.NewOpaque("Version", ""), metadata: "1.10.0",
			expectedMinor: 10, expectedOrigin: "app.template.json",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture()
			f.addIdentity().Raw.Version = tc.metadata
			f.addRelease(modeltest.NewFileSource("release.yaml"), tc.release, document.Object{"clusterName": "demo"})
			inst := f.mustResolveOne(t, discovery.Flags{KarpenterVersion: tc.flag})
			origin := inst.Origins[discovery.SettingVersion].String()
			if inst.Version == nil || inst.Version.Minor != tc.expectedMinor || origin != tc.expectedOrigin {
				t.Errorf("version = %v from %s, expected 1.%d from %s", inst.Version, origin, tc.expectedMinor, tc.expectedOrigin)
			}
		})
	}
}

func TestClusterNamePrecedence(t *testing.T) {
	for _, tc := range []struct {
		name, flag, helmValue string
		expected              string
		expectedInferred      bool
	}{
		{name: "flag", flag: "from-flag", helmValue: "from-helm", expected: "from-flag"},
		{name: "policies override a conflicting Helm value", helmValue: "from-helm", expected: "from-policy", expectedInferred: true},
		{name: "host cluster without a Helm value", expected: "host"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture()
			f.addController(f.stack, "Controller", "from-policy")
			f.addRelease(f.stack, "", document.Object{"clusterName": tc.helmValue}).Cluster = "host"
			inst := f.mustResolveOne(t, discovery.Flags{Cluster: tc.flag})
			if inferred := inst.Origins[discovery.SettingCluster].Inferred; inst.ClusterName != tc.expected || inferred != tc.expectedInferred {
				t.Errorf("cluster name = %q and inferred = %t, expected %q and %t", inst.ClusterName, inferred, tc.expected, tc.expectedInferred)
			}
			if inst.HostClusterName != "host" {
				t.Errorf("host cluster = %q, expected the release's target cluster", inst.HostClusterName)
			}
		})
	}
}

func TestQueuePrecedence(t *testing.T) {
	const prefix = "arn:aws:sqs:eu-west-1:111122223333:"
	for _, tc := range []struct {
		name, helmValue string
		partialValues   bool
		expectedARN     string
	}{
		{name: "Helm value", helmValue: "from-helm", expectedARN: prefix + "from-helm"},
		{name: "complete values without a queue disable it"},
		{name: "partial values fall back to the policy", partialValues: true, expectedARN: prefix + "from-policy"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture()
			f.addController(f.stack, "Controller", "demo", modeltest.FormatAllow("sqs:ReceiveMessage", prefix+"from-policy"))
			f.addRelease(f.stack, "", document.Object{"interruptionQueue": tc.helmValue}).Partial = tc.partialValues
			if actual := f.mustResolveOne(t, discovery.Flags{}).QueueARN; actual != tc.expectedARN {
				t.Errorf("queue = %q, expected %q", actual, tc.expectedARN)
			}
		})
	}
}

func TestHelmValuesOverrideDeclaredFeatures(t *testing.T) {
	for _, tc := range []struct {
		name                               string
		declared, helmValue, partialValues bool
		expected                           bool
	}{
		{name: "enabled only in Helm values", helmValue: true, expected: true},
		{name: "declared but not in complete values", declared: true},
		{name: "declared and not in partial values", declared: true, partialValues: true, expected: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture()
			if identity := f.addIdentity(); tc.declared {
				identity.Raw.Features = permissions.Features{permissions.IsolatedVPC}
			}
			f.addRelease(f.stack, "", document.Object{"isolatedVPC": tc.helmValue}).Partial = tc.partialValues
			if actual := f.mustResolveOne(t, discovery.Flags{}).Features.Has(permissions.IsolatedVPC); actual != tc.expected {
				t.Errorf("IsolatedVPC = %t, expected %t", actual, tc.expected)
			}
		})
	}
}

func TestSymbolBindings(t *testing.T) {
	generated, parameter := symbolic.NewGenerated("NodeRole", ""), symbolic.NewOpaque("ClusterName", "")
	for _, tc := range []struct {
		name, classRole, helmCluster string
		flags                        discovery.Flags
		symbol, expected             string
	}{
		{name: "generated name from a manifest", classRole: "app-NodeRole-AbCdEfGh1234", symbol: generated, expected: "app-NodeRole-AbCdEfGh1234"},
		{name: "generated name of another stack", classRole: "other-NodeRole-AbCdEfGh1234", symbol: generated},
		{name: "generated name of another logical id", classRole: "app-NodeRole2-AbCdEfGh1234", symbol: generated},
		{name: "cluster parameter from Helm values", helmCluster: "prod", symbol: parameter, expected: "prod"},
		{name: "cluster parameter from --cluster", helmCluster: "prod", flags: discovery.Flags{Cluster: "dev"}, symbol: parameter, expected: "dev"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture()
			f.addIdentity().Cluster = parameter
			role := modeltest.AddRole(f.Builder, f.stack, "NodeRole")
			role.Name, role.GeneratedNameSymbol = generated, generated
			modeltest.AddClass(f.Builder, modeltest.NewFileSource("class.yaml"), "default", launch.NodeClassSpec{"role": tc.classRole})
			f.addRelease(modeltest.NewFileSource("values.yaml"), "", document.Object{"clusterName": tc.helmCluster})
			if actual := discovery.FindControllers(f.Finish(), tc.flags).InferSymbolBindings()[tc.symbol]; actual != tc.expected {
				t.Errorf("%s = %q, expected %q", symbolic.FormatSymbols(tc.symbol), actual, tc.expected)
			}
		})
	}
}
