package permissions

import (
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/sliceutil"
)

// NewExampleScenario returns a scenario with every feature in use, for a cluster "example" in us-west-2.
func NewExampleScenario(version karpenter.Version) Scenario {
	const key = "arn:aws:kms:us-west-2:111122223333:key/example"
	return Scenario{
		ClusterEnvironment: ClusterEnvironment{Partition: "aws", Region: "us-west-2", Account: "111122223333", Cluster: "example"},
		Version:            version, RoleMode: true, Class: "default", Pool: "default", ID: "0",
		Queue: "arn:aws:sqs:us-west-2:111122223333:example", QueueKey: key, EBSKeys: []string{key},
		PreviousProfile: "arn:aws:iam::111122223333:instance-profile/former",
		NodeRoles:       []string{"arn:aws:iam::111122223333:role/example"},
		AMIParameters:   []string{"arn:aws:ssm:us-west-2:111122223333:parameter/example"},
	}
}

// ListControllerActions returns every IAM action that the newest release calls. The caller must not modify the slice.
var ListControllerActions = sync.OnceValue(func() []string {
	var actions []string
	for _, r := range NewExampleScenario(karpenter.Version{Minor: karpenter.NewestMinor}).Requests() {
		actions = append(actions, r.Action)
	}
	return sliceutil.SortedUnique(actions)
})
