package discovery

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A nodeFinder collects the node roles of one installation.
type nodeFinder struct {
	*Discovery
	inst        *Installation
	nodesByRole map[*model.Role]*Node

	// passRoleARNs are the literal iam:PassRole resources in the controller's policies. passRoleARNsByName indexes them by
	// role name.
	passRoleARNs        []string
	passRoleARNsByName  map[string]string
	hasPassRoleWildcard bool
	// importedRoles caches, by ARN, the roles that only a flag or an iam:PassRole statement references.
	importedRoles map[string]*model.Role
}

func (d *Discovery) findNodes(inst *Installation) error {
	f := &nodeFinder{
		Discovery: d, inst: inst,
		nodesByRole: map[*model.Role]*Node{}, passRoleARNsByName: map[string]string{}, importedRoles: map[string]*model.Role{},
	}
	for _, arn := range inst.Policies().FindAllowedResources(model.PassRole) {
		if model.IsPattern(arn) {
			f.hasPassRoleWildcard = true
			continue
		}
		f.passRoleARNs = append(f.passRoleARNs, arn)
		f.passRoleARNsByName[iam.BaseName(arn)] = cmp.Or(f.passRoleARNsByName[iam.BaseName(arn)], arn)
	}
	f.addFromMetadata()
	f.addFromClasses()
	if err := f.addFromFlags(); err != nil {
		return flagError{err}
	}
	if inst.AutoMode && !d.flags.ConstructsOnly {
		f.addBuiltInPoolRole()
	}
	if len(inst.Nodes) == 0 && !d.flags.ConstructsOnly && !inst.AutoMode {
		for _, role := range f.inferNodeRoles() {
			f.addNode(role, role.Source, "")
		}
	}
	for _, n := range inst.Nodes {
		if err := n.Role.FindParseError(); err != nil {
			return err
		}
		n.Accesses = d.model.FindRoleAccess(n.Role, n.ARN, inst.HostClusterName, inst.Source)
	}
	return nil
}

func (f *nodeFinder) addFromMetadata() {
	for _, identity := range f.inst.NodeMetadata {
		role := identity.Role
		// For an imported instance profile, the role in the account snapshot overrides the role in the construct's props.
		if p := f.model.FindProfile(identity.Profile, identity.Source); p != nil && p.Role != nil && p.Live {
			role = p.Role
		}
		system := launch.Linux
		if identity.Raw.Windows {
			system = launch.Windows
		}
		n := f.addNode(role, identity.Source, system)
		n.Metadata = cmp.Or(n.Metadata, identity)
	}
}

func (f *nodeFinder) addFromClasses() {
	for _, class := range f.inst.Classes {
		if class.Role != nil {
			field := "instanceProfile"
			if class.Field("role") != "" {
				field = "role"
			}
			n := f.addNode(class.Role, class.Child("spec", field), class.Spec.OS())
			n.Class = cmp.Or(n.Class, class)
			n.Classes = append(n.Classes, class)
		}
	}
}

// addBuiltInPoolRole adds the role of Auto Mode's built-in pools.
func (f *nodeFinder) addBuiltInPoolRole() {
	for _, access := range f.model.ClusterAccesses {
		if access.IsForBuiltInPools() && access.Cluster == f.inst.HostClusterName && access.MayShareEnvironment(f.inst.Source) && access.Stack.MayShareStage(f.inst.Stack) {
			role := cmp.Or(f.model.FindRole("", access.RoleARN, access.Source), f.findOrImportRole(access.RoleARN))
			f.addNode(role, role.Source, launch.Linux)
			f.inst.HasBuiltInPools = true
		}
	}
}

func (f *nodeFinder) addFromFlags() error {
	for _, identifier := range f.flags.NodeRoles {
		identifier = strings.TrimSpace(identifier)
		role, err := f.findRoleByIdentifier("--node-role", identifier)
		if err != nil {
			arn := f.passRoleARNsByName[identifier]
			if _, isARN := iam.ParseARN(identifier); isARN {
				arn = identifier
			}
			if arn == "" && !f.inst.HasKnownRole() && errors.Is(err, errRoleNotFound) {
				arn = f.inst.ClusterEnvironment().RoleARN(identifier)
			}
			if arn == "" {
				return err
			}
			role = f.findOrImportRole(arn)
		}
		f.addNode(role, role.Source, "")
	}
	return nil
}

func (f *nodeFinder) findOrImportRole(arn string) *model.Role {
	if role := f.model.FindRole("", arn, f.inst.Source); role != nil {
		return role
	}
	if f.importedRoles[arn] == nil {
		f.importedRoles[arn] = model.NewImportedRole("", arn, f.inst.Source)
	}
	return f.importedRoles[arn]
}

func (f *nodeFinder) addNode(role *model.Role, source model.Source, system string) *Node {
	n := f.nodesByRole[role]
	if n == nil {
		n = &Node{Source: source, Role: role, ARN: f.resolveRoleARN(role)}
		f.nodesByRole[role] = n
		f.inst.Nodes = append(f.inst.Nodes, n)
	}
	if system != "" && !slices.Contains(n.OperatingSystems, system) {
		n.OperatingSystems = append(n.OperatingSystems, system)
	}
	return n
}

func (f *nodeFinder) resolveRoleARN(role *model.Role) string {
	if arn := cmp.Or(role.ARN, f.passRoleARNsByName[role.Name]); arn != "" {
		return arn
	}
	// The role's IAM path is unknown, which affects only matches against a wildcard.
	rolePath := ""
	if f.hasPassRoleWildcard {
		rolePath = symbolic.NewOpaque("path", role.Name)
	}
	return f.inst.ClusterEnvironment().RoleARN(rolePath + role.Name)
}

// inferNodeRoles returns the roles in the controller's iam:PassRole statements or, if there are none, the only role
// that has the worker node policy and "karpenter" in its name or logical id.
func (f *nodeFinder) inferNodeRoles() []*model.Role {
	var roles []*model.Role
	for _, arn := range f.passRoleARNs {
		roles = append(roles, f.findOrImportRole(arn))
	}
	if len(roles) > 0 {
		return roles
	}

	roles = model.Filter(f.model.Roles, func(r *model.Role) bool {
		return containsKarpenter(r.Name+r.LogicalID) && r.HasAWSPolicy(permissions.WorkerPolicy)
	})
	if len(roles) > 1 { // They probably belong to different clusters.
		return nil
	}
	return roles
}
