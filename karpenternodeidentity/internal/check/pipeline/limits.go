package pipeline

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// The limits on authorization decisions, summed over all controllers. Every decision stays in memory: about 200 KB for each pool.
const (
	// maxPools also counts each class that has no pool, and each controller.
	maxPools     = 5_000
	maxNodeRoles = 20_000
)

// checkSize returns an error if the decisions for installations would not fit into memory.
func checkSize(m *model.Model, installations []*discovery.Installation) error {
	const hint = "counted once for each controller that may use them; check one cluster at a time"
	poolCount, nodeRoleCount := len(installations), 0
	for _, in := range installations {
		for _, class := range in.Classes {
			poolCount += max(1, len(m.FindPools(class)))
			if poolCount > maxPools {
				break
			}
		}
		nodeRoleCount += len(in.Nodes)
		switch {
		case poolCount > maxPools:
			return fmt.Errorf("the input has more than the limit of %d controllers, node pools and classes without a pool, %s", maxPools, hint)
		case nodeRoleCount > maxNodeRoles:
			return fmt.Errorf("the input has more than the limit of %d node roles, %s", maxNodeRoles, hint)
		}
	}
	return nil
}
