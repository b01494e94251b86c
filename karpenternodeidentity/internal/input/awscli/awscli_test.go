package awscli_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/inputtest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

func TestSnapshotAttachesDefaultPolicyVersion(t *testing.T) {
	m := inputtest.BuildModel(t, map[string]string{"account.yaml": `
RoleDetailList:
  - RoleName: nodes
    Arn: arn:aws:iam::111122223333:role/nodes
    AttachedManagedPolicies: [{PolicyArn: "arn:aws:iam::111122223333:policy/p"}]
    InstanceProfileList: [{InstanceProfileName: profile}]
Policies:
  - Arn: arn:aws:iam::111122223333:policy/p
    DefaultVersionId: v2
    PolicyVersionList:
      - {VersionId: v1, Document: {Statement: {Effect: Allow, Action: "s3:*", Resource: "*"}}}
      - {VersionId: v2, Document: {Statement: {Effect: Deny, Action: "s3:*", Resource: "*"}}}
`})
	role := inputtest.RequireOne(t, m.Roles)
	if role.Origin != model.Deployed || inputtest.RequireOne(t, m.Profiles).Role != role {
		t.Errorf("got %+v, expected a deployed role in the instance profile", role)
	}
	if statement := inputtest.RequireOne(t, inputtest.RequireOne(t, role.Managed).Statements); !statement.Deny {
		t.Error("got the statement of v1, expected that of the default version v2")
	}
}

func TestEKSListIsCompleteWithoutNextToken(t *testing.T) {
	const cluster = `{"cluster": {"name": "shop", "arn": "arn:aws:eks:eu-west-1:111122223333:cluster/shop"}}`
	for _, tc := range []struct {
		name, list           string
		expectedListingCount int
	}{
		{name: "last page", list: `{"accessEntries": ["arn:aws:iam::111122223333:role/nodes"]}`, expectedListingCount: 1},
		{name: "first page", list: `{"accessEntries": ["arn:aws:iam::111122223333:role/nodes"], "nextToken": "x"}`},
	} {
		m := inputtest.BuildModel(t, map[string]string{"eks.json": cluster + tc.list})
		if access := inputtest.RequireOne(t, m.ClusterAccesses); access.Cluster != "shop" || len(m.Inventories) != tc.expectedListingCount {
			t.Errorf("%s: got cluster %q and %d listings", tc.name, access.Cluster, len(m.Inventories))
		}
	}
}
