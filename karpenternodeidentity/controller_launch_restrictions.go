package karpenternodeidentity

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// The maximum lengths of values that may be tokens.
const (
	maxVPCIDLength = len("vpc-") + 17
	maxOwnerLength = maxAccountLength
)

// checkLaunchRestrictions validates LaunchVpc and AMIOwners, and stores them in k.settings.
func (k *KarpenterControllerIdentity) checkLaunchRestrictions(diags *cdkutil.Diagnostics, props *KarpenterControllerIdentityProps) {
	if props.LaunchVpc != nil {
		id := *props.LaunchVpc.VpcId()
		if !cdkutil.HasToken(id) && !permissions.VPCIDPattern.MatchString(id) {
			diags.UnlessLookupDummy(id).AddError("LaunchVpc", "%q is not a valid VPC id; import the VPC by an id such as "+
				"vpc-0123456789abcdef0", id)
		}
		k.settings.LaunchVPC = id
		if err := k.settings.CheckLaunchVPC(); err != nil {
			diags.AddError("LaunchVpc", "%v, or remove LaunchVpc", err)
		}
	}
	for _, input := range props.AMIOwners {
		owner, err := launch.ParseOwner(input)
		if token := strings.TrimSpace(input); cdkutil.IsToken(token) {
			owner = token
		} else if err != nil {
			diags.UnlessLookupDummy(input).AddError("AMIOwners", "%q: %v", input, err)
			continue
		}
		if !slices.Contains(k.settings.AMIOwners, owner) {
			k.settings.AMIOwners = append(k.settings.AMIOwners, owner)
		}
	}
	owners := k.settings.AMIOwners
	if slices.ContainsFunc(owners, launch.IsAliasedAccount) && !slices.Contains(owners, launch.OwnerAmazon) {
		diags.AddWarning("ami-owner-alias", "AMIOwners contains an account that publishes EKS, Bottlerocket or Ubuntu AMIs, but IAM "+
			`reports the owner of those AMIs as "amazon", so launches may be denied. Add "amazon" to AMIOwners.`)
	}
}

// checkLaunchRestrictions rejects a node class whose selectors conflict with its controller's LaunchVpc or AMIOwners.
// The audit reports conflicts that are visible only in the templates.
func (c *NodeClass) checkLaunchRestrictions(diags *cdkutil.Diagnostics) {
	controller := c.target.controller
	if controller == nil {
		return
	}
	s, spec := controller.settings, c.object.spec()
	allowed := s.ResolveOwners(s.AMIOwners)
	for _, term := range document.GetList(spec, "amiSelectorTerms") {
		owners := s.FindImageOwners(term)
		mayBeAllowed := func(owner string) bool {
			// A token may resolve to any account id, but never to an owner alias.
			return slices.ContainsFunc(allowed, func(other string) bool {
				areAccounts := !launch.IsOwnerAlias(owner) && !launch.IsOwnerAlias(other)
				return owner == other || areAccounts && !cdkutil.LiteralsDiffer(owner, other)
			})
		}
		if len(allowed) > 0 && len(owners) > 0 && !slices.ContainsFunc(owners, mayBeAllowed) {
			diags.UnlessLookupDummy(owners...).AddError("Spec", "amiSelectorTerms item %s selects AMIs owned by %s, but the "+
				"AMIOwners of %s are %s, so no node would launch; select other AMIs, or add the owner to AMIOwners",
				document.EncodeJSON(term), strings.Join(owners, " or "), controller.path, strings.Join(s.AMIOwners, ", "))
		}
	}

	vpc, subnets := c.target.cluster.Network()
	if s.LaunchVPC == "" || !cdkutil.LiteralsDiffer(vpc, s.LaunchVPC) || vpc == "" {
		return
	}
	clusterIDs := map[string][]string{"subnetSelectorTerms": subnets}
	if group := c.target.cluster.SecurityGroupID(); group != nil {
		clusterIDs["securityGroupSelectorTerms"] = []string{*group}
	}
	for _, field := range document.SortedKeys(clusterIDs) {
		selectsClusterID := func(term any) bool { return slices.Contains(clusterIDs[field], document.GetString(term, "id")) }
		if slices.ContainsFunc(document.GetList(spec, field), selectsClusterID) {
			diags.UnlessLookupDummy(vpc, s.LaunchVPC).AddError("Spec", "%s, explicitly or by default, selects resources in the "+
				"cluster's VPC %s, but the LaunchVpc of %s is %s, so no node would launch; select resources in that VPC, or change LaunchVpc",
				field, vpc, controller.path, s.LaunchVPC)
		}
	}
}
