package eksctl_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/inputtest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

const header = "kind: ClusterConfig\nmetadata: {name: shop}\n"

func TestClusterConfigBindsRole(t *testing.T) {
	for _, tc := range []struct {
		name, iam           string
		expectedPlanned     bool
		expectedPodIdentity bool
	}{
		{
			name:                "association with an existing role",
			iam:                 `podIdentityAssociations: [{serviceAccountName: karpenter, roleARN: "arn:aws:iam::111122223333:role/controller"}]`,
			expectedPodIdentity: true,
		},
		{
			name:            "service account with a role that eksctl creates",
			iam:             `serviceAccounts: [{metadata: {name: karpenter}, roleName: controller}]`,
			expectedPlanned: true,
		},
	} {
		m := inputtest.BuildModel(t, map[string]string{"cluster.yaml": header + "iam: {" + tc.iam + "}"})
		binding := inputtest.RequireOne(t, m.Bindings)
		isPlanned := binding.Role.Origin == model.Planned
		if binding.Role.Name != "controller" || isPlanned != tc.expectedPlanned || binding.PodIdentity != tc.expectedPodIdentity {
			t.Errorf("%s: got binding %+v with role %+v", tc.name, *binding, *binding.Role)
		}
	}
}

func TestKarpenterBlockAddsReleaseAndNodeAccess(t *testing.T) {
	m := inputtest.BuildModel(t, map[string]string{"cluster.yaml": header + "karpenter: {version: 1.12.1}"})
	if release := inputtest.RequireOne(t, m.Releases); release.Version != "1.12.1" || release.ClusterName() != "shop" {
		t.Errorf("got version %q on cluster %q", release.Version, release.ClusterName())
	}
	const expected = "arn:aws:iam::111122223333:role/eksctl-KarpenterNodeRole-shop"
	if actual := inputtest.RequireOne(t, m.ClusterAccesses).RoleARN; actual != expected {
		t.Errorf("got access for %s, expected %s", actual, expected)
	}
}
