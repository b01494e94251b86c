package discovery

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// assignTrustPolicies assigns each standalone trust policy to the matching roles that have no trust policy in the input.
func (d *Discovery) assignTrustPolicies(installations []*Installation) {
	for _, inst := range installations {
		inst.AssignedTrustPolicies = map[*model.Role]*model.Policy{}
	}
	for _, p := range d.model.TrustPolicies {
		isRelevant := !p.FromDirectory || containsKarpenter(p.File+document.EncodeJSON(p.Body))
		candidates := model.Filter(installations, func(inst *Installation) bool { return isRelevant && !inst.AutoMode })
		candidates = narrowCandidates(candidates, newNearestDirectoryFilter(candidates, p.Source),
			func(inst *Installation) bool { return inst.Role.Trust == nil })
		if slices.ContainsFunc(candidates, func(inst *Installation) bool { return inst.Role != candidates[0].Role }) {
			continue
		}
		for _, inst := range candidates {
			roles := inst.Roles()[:1]
			if isNodeTrustPolicy(p) {
				roles = inst.Roles()[1:]
			}
			for _, r := range roles {
				inst.AssignedTrustPolicies[r] = cmp.Or(inst.FindTrustPolicy(r), p)
			}
		}
	}
}

// isNodeTrustPolicy reports whether p is for a node role: it trusts EC2, or its file name contains "node".
func isNodeTrustPolicy(p *model.Policy) bool {
	return strings.Contains(strings.ToLower(filepath.Base(p.File)), "node") || slices.ContainsFunc(p.Statements, func(s iam.Statement) bool {
		return slices.ContainsFunc(s.Principals.Values, func(principal string) bool { return strings.HasPrefix(principal, "Service:ec2.") })
	})
}
