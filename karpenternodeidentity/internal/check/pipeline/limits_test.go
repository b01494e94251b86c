package pipeline

import (
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

func TestCheckSizeSumsNodeRolesOverControllers(t *testing.T) {
	half := []*discovery.Installation{{Nodes: make([]*discovery.Node, maxNodeRoles/2)}}
	if err := checkSize(&model.Model{}, slices.Repeat(half, 2)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if err := checkSize(&model.Model{}, slices.Repeat(half, 3)); err == nil || !strings.Contains(err.Error(), "20000 node roles") {
		t.Errorf("above the limit: %v", err)
	}
}
