package discovery_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model/modeltest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func addTwoDeployedControllers(f *fixture) {
	f.addController(modeltest.NewSnapshotSource(), "prod-controller", "prod")
	f.addController(modeltest.NewSnapshotSource(), "dev-controller", "dev")
}

func TestControllerSelection(t *testing.T) {
	type controller struct {
		role, cluster string
		autoMode      bool
	}
	prod, dev := controller{role: "prod-controller", cluster: "prod"}, controller{role: "dev-controller", cluster: "dev"}
	values := modeltest.NewFileSource("values.yaml")
	for _, tc := range []struct {
		name                  string
		setup                 func(*fixture)
		flags                 discovery.Flags
		expected              []controller
		expectedExcludedCount int
	}{
		{name: "every role with a controller policy", setup: addTwoDeployedControllers, expected: []controller{prod, dev}},
		{name: "--cluster", setup: addTwoDeployedControllers, flags: discovery.Flags{Cluster: "dev"}, expected: []controller{dev}},
		{
			name: "--controller-role", setup: addTwoDeployedControllers,
			flags: discovery.Flags{ControllerRole: "prod-controller"}, expected: []controller{prod},
		},
		{
			name: "values file selects among an account's controllers",
			setup: func(f *fixture) {
				addTwoDeployedControllers(f)
				f.addRelease(values, "", document.Object{"clusterName": "dev"})
			},
			expected: []controller{dev}, expectedExcludedCount: 1,
		},
		{
			name: "role bound to the release's service account",
			setup: func(f *fixture) {
				f.addRelease(f.stack, "", document.Object{"clusterName": "demo"})
				role := modeltest.AddRole(f.Builder, f.stack, "Bound")
				f.Bindings = []*model.ServiceAccountBinding{{Source: f.stack, Namespace: "kube-system", ServiceAccount: "karpenter", Role: role}}
			},
			expected: []controller{{role: "Bound", cluster: "demo"}},
		},
		{
			name: "construct excludes another role for its cluster",
			setup: func(f *fixture) {
				f.addIdentity()
				f.addController(modeltest.NewSnapshotSource(), "obsolete", "demo")
			},
			expected: []controller{{role: "Identity", cluster: "demo"}}, expectedExcludedCount: 1,
		},
		{name: "ConstructsOnly ignores other controllers", setup: addTwoDeployedControllers, flags: discovery.Flags{ConstructsOnly: true}},
		{
			name:     "release without a role",
			setup:    func(f *fixture) { f.addRelease(values, "", document.Object{"clusterName": "demo"}) },
			expected: []controller{{role: "<controller-role>", cluster: "demo"}},
		},
		{
			name: "Auto Mode uses the cluster role",
			setup: func(f *fixture) {
				f.AddCluster(&model.Cluster{Source: f.stack, Name: "demo", AutoMode: true}, modeltest.FormatIAMARN("role/cluster"), "")
			},
			expected: []controller{{role: "cluster", cluster: "demo", autoMode: true}},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture()
			tc.setup(f)
			result := f.mustResolve(t, tc.flags)
			var actual []controller
			for _, inst := range result.Installations {
				actual = append(actual, controller{role: symbolic.FormatSymbols(inst.Role.Name), cluster: inst.ClusterName, autoMode: inst.AutoMode})
			}
			if !slices.Equal(actual, tc.expected) {
				t.Errorf("controllers = %+v, expected %+v", actual, tc.expected)
			}
			if len(result.ExcludedRoles) != tc.expectedExcludedCount {
				t.Errorf("excluded roles = %v, expected %d", result.ExcludedRoles, tc.expectedExcludedCount)
			}
		})
	}
}

func TestErrorsNameCauseAndFix(t *testing.T) {
	for _, tc := range []struct {
		name               string
		setup              func(*fixture)
		flags              discovery.Flags
		expectedSubstrings []string
	}{
		{
			name: "no Karpenter resources",
			setup: func(f *fixture) {
				modeltest.AddRole(f.Builder, f.stack, "Unrelated", modeltest.FormatAllow("ec2:RunInstances", "*"))
			},
			expectedSubstrings: []string{discovery.ErrNothingToCheck.Error()},
		},
		{
			name: "unknown --controller-role", setup: addTwoDeployedControllers, flags: discovery.Flags{ControllerRole: "typo"},
			expectedSubstrings: []string{`--controller-role "typo"`, "prod-controller and dev-controller"},
		},
		{
			name: "ambiguous --controller-role",
			setup: func(f *fixture) {
				f.addController(modeltest.NewStackSource("", "prod"), "Controller", "prod")
				f.addController(modeltest.NewStackSource("", "dev"), "Controller", "dev")
			},
			flags: discovery.Flags{ControllerRole: "Controller"}, expectedSubstrings: []string{"prod/Controller and dev/Controller"},
		},
		{
			name: "--node-role with several controllers", setup: addTwoDeployedControllers, flags: discovery.Flags{NodeRoles: []string{"nodes"}},
			expectedSubstrings: []string{"--node-role", "--controller-role or --cluster"},
		},
		{
			name:               "policies for several clusters",
			setup:              func(f *fixture) { f.addController(f.stack, "Controller", "prod", formatLaunchStatement("dev")) },
			expectedSubstrings: []string{"dev and prod", "--cluster"},
		},
		{
			name:               "unsupported version",
			setup:              func(f *fixture) { f.addRelease(modeltest.NewFileSource("release.yaml"), "0.37.0", nil) },
			expectedSubstrings: []string{"release.yaml", `"0.37.0"`, "--karpenter-version"},
		},
		{
			name: "snapshot without managed policies",
			setup: func(f *fixture) {
				role := modeltest.AddRole(f.Builder, modeltest.NewSnapshotSource(), "karpenter")
				role.ManagedARNs = []string{modeltest.FormatIAMARN("policy/controller")}
			},
			expectedSubstrings: []string{"account.json", "--filter Role LocalManagedPolicy"},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture()
			tc.setup(f)
			_, err := f.resolve(tc.flags)
			for _, expected := range tc.expectedSubstrings {
				if err == nil || !strings.Contains(err.Error(), expected) {
					t.Errorf("error = %v, expected it to contain %q", err, expected)
				}
			}
		})
	}
}

func TestInstallationErrorDoesNotAffectOthers(t *testing.T) {
	f := newFixture()
	addTwoDeployedControllers(f)
	f.addRelease(modeltest.NewFileSource("prod.yaml"), "1.14.0", document.Object{"clusterName": "prod"})
	f.addRelease(modeltest.NewFileSource("dev.yaml"), "0.37.0", document.Object{"clusterName": "dev"})
	result := f.mustResolve(t, discovery.Flags{})
	if len(result.Installations) != 1 || result.Installations[0].ClusterName != "prod" {
		t.Errorf("installations = %v, expected only prod", result.Installations)
	}
	if len(result.InstallationErrors) != 1 || result.InstallationErrors[0].File != "dev.yaml" {
		t.Errorf("installation errors = %v, expected one in dev.yaml", result.InstallationErrors)
	}
	if files := result.CollectUsedFiles(f.Model); !files["prod.yaml"] || !files["account.json"] || files["dev.yaml"] {
		t.Errorf("used files = %v, expected prod.yaml and account.json", files)
	}
}
