package discovery_test

import (
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model/modeltest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func TestClassAssignment(t *testing.T) {
	for _, tc := range []struct {
		name, classCluster string
		spec               launch.NodeClassSpec
		expectedClusters   []string
	}{
		{
			name:             "discovery tag",
			spec:             launch.NodeClassSpec{"subnetSelectorTerms": []any{document.Object{"tags": document.Object{"karpenter.sh/discovery": "dev"}}}},
			expectedClusters: []string{"dev"},
		},
		{name: "iam:PassRole resource", spec: launch.NodeClassSpec{"role": "prod-nodes"}, expectedClusters: []string{"prod"}},
		{
			name: "target cluster overrides iam:PassRole", classCluster: "dev", spec: launch.NodeClassSpec{"role": "prod-nodes"},
			expectedClusters: []string{"dev"},
		},
		{name: "ambiguous", spec: launch.NodeClassSpec{"role": "shared-nodes"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture()
			for _, cluster := range []string{"prod", "dev"} {
				passRole := modeltest.FormatAllow(model.PassRole, modeltest.FormatIAMARN("role/"+cluster+"-nodes"))
				f.addController(modeltest.NewStackSource("", cluster), "Controller", cluster, passRole)
			}
			class := modeltest.AddClass(f.Builder, modeltest.NewFileSource("class.yaml"), "default", tc.spec)
			class.Cluster = tc.classCluster
			result := f.mustResolve(t, discovery.Flags{})
			var actual []string
			for _, inst := range result.InstallationsWithRole() {
				if slices.Contains(inst.Classes, class) {
					actual = append(actual, inst.ClusterName)
				}
			}
			if !slices.Equal(actual, tc.expectedClusters) {
				t.Errorf("class is assigned to %v, expected %v", actual, tc.expectedClusters)
			}
			if unassigned := slices.Contains(result.UnassignedClasses, class); unassigned != (len(tc.expectedClusters) == 0) {
				t.Errorf("unassigned = %t for a class assigned to %v", unassigned, actual)
			}
		})
	}
}

func TestNodeRoleDiscovery(t *testing.T) {
	passable := modeltest.FormatIAMARN("role/team/passable")
	for _, tc := range []struct {
		name, passRoleResource, classRole string
		flagRoles                         []string
		expectedARN                       string
	}{
		{name: "iam:PassRole resource", passRoleResource: passable, expectedARN: passable},
		{name: "class overrides iam:PassRole", passRoleResource: passable, classRole: "nodes", expectedARN: modeltest.FormatIAMARN("role/nodes")},
		{name: "path from iam:PassRole", passRoleResource: passable, classRole: "passable", expectedARN: passable},
		{name: "path is unknown with a wildcard", passRoleResource: "*", classRole: "nodes", expectedARN: modeltest.FormatIAMARN("role/<path>nodes")},
		{name: "--node-role ARN", passRoleResource: "*", flagRoles: []string{passable}, expectedARN: passable},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture()
			f.addController(f.stack, "Controller", "demo", modeltest.FormatAllow(model.PassRole, tc.passRoleResource))
			modeltest.AddClass(f.Builder, f.stack, "default", launch.NodeClassSpec{"role": tc.classRole})
			nodes := f.mustResolveOne(t, discovery.Flags{NodeRoles: tc.flagRoles}).Nodes
			if len(nodes) != 1 {
				t.Fatalf("nodes = %v, expected 1", nodes)
			}
			if actual := symbolic.FormatSymbols(nodes[0].ARN); actual != tc.expectedARN {
				t.Errorf("ARN = %s, expected %s", actual, tc.expectedARN)
			}
		})
	}
}

func TestUnattachedPolicyAssignment(t *testing.T) {
	file, policyARN := modeltest.NewFileSource("policy.json"), modeltest.FormatIAMARN("policy/unattached")
	for _, tc := range []struct {
		name                  string
		hasController         bool
		source                model.Source
		arn, statement        string
		expectedOrigin        model.RoleOrigin
		expectedAssignedCount int
	}{
		{
			name: "creates a placeholder role", source: file, statement: formatLaunchStatement("demo"),
			expectedOrigin: model.Synthetic, expectedAssignedCount: 1,
		},
		{
			name: "explicit file supplements the role", hasController: true, source: file,
			statement: modeltest.FormatAllow("pricing:GetProducts", "*"), expectedOrigin: model.Planned, expectedAssignedCount: 1,
		},
		{
			name: "FullAWSAccess is ignored", hasController: true, source: file, statement: modeltest.FormatAllow("*", "*"),
			expectedOrigin: model.Planned,
		},
		{
			name: "stale snapshot policy is ignored", hasController: true, source: modeltest.NewSnapshotSource(), arn: policyARN,
			statement: formatLaunchStatement("demo"), expectedOrigin: model.Planned,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture()
			if tc.hasController {
				f.addController(f.stack, "Controller", "demo")
			}
			f.AddPolicy(tc.arn, modeltest.MustParsePolicy(tc.source, tc.statement))
			inst := f.mustResolveOne(t, discovery.Flags{})
			if inst.Role.Origin != tc.expectedOrigin || len(inst.AssignedPolicies) != tc.expectedAssignedCount {
				t.Errorf("origin = %d with %d assigned policies, expected %d with %d",
					inst.Role.Origin, len(inst.AssignedPolicies), tc.expectedOrigin, tc.expectedAssignedCount)
			}
		})
	}
}

func TestTrustPolicyAssignment(t *testing.T) {
	for _, tc := range []struct {
		name, file, service string
		fromDirectory       bool
		expectedRoles       []string
	}{
		{name: "Pod Identity principal", file: "trust.json", service: "pods.eks", expectedRoles: []string{"Controller"}},
		{name: "EC2 principal", file: "trust.json", service: "ec2", expectedRoles: []string{"nodes"}},
		{name: "file name contains node", file: "node-trust.json", service: "eks", expectedRoles: []string{"nodes"}},
		{name: "unrelated file from a directory scan", file: "trust.json", service: "pods.eks", fromDirectory: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f, source := newFixture(), modeltest.NewFileSource(tc.file)
			source.FromDirectory = tc.fromDirectory
			f.addController(f.stack, "Controller", "demo", modeltest.FormatAllow(model.PassRole, modeltest.FormatIAMARN("role/nodes")))
			f.TrustPolicies = []*model.Policy{modeltest.MustParsePolicy(source,
				`{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "`+tc.service+`.amazonaws.com"}}`)}
			inst := f.mustResolveOne(t, discovery.Flags{})
			var actual []string
			for _, role := range inst.Roles() {
				if inst.FindTrustPolicy(role) != nil {
					actual = append(actual, role.Name)
				}
			}
			if !slices.Equal(actual, tc.expectedRoles) {
				t.Errorf("trust policy is assigned to %v, expected %v", actual, tc.expectedRoles)
			}
		})
	}
}
