package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// FindEffectiveRole returns the role that matches identifier, including the policies assigned to it. flag is used in error messages.
func (d *Discovery) FindEffectiveRole(flag, identifier string) (*model.Role, error) {
	role, err := d.findRoleByIdentifier(flag, identifier)
	for _, inst := range d.controllers {
		if err != nil && inst.Role.Origin == model.Synthetic && strings.EqualFold(strings.TrimSpace(identifier), inst.Role.Name) {
			role, err = inst.Role, nil
		}
		role = inst.WithAssignedPolicies(role)
	}
	return role, err
}

var errRoleNotFound = errors.New("the input has no role with that name, ARN, logical id or construct path")

// findRoleByIdentifier returns the only role whose construct path, ARN, logical id or name is identifier.
func (d *Discovery) findRoleByIdentifier(flag, identifier string) (*model.Role, error) {
	identifier = strings.TrimSpace(identifier)
	found := d.findRolesByConstructPath(strings.Trim(identifier, "/"))
	if len(found) == 0 {
		found = model.Filter(d.model.Roles, func(r *model.Role) bool { return identifier != "" && matchesRoleIdentifier(r, identifier) })
	}
	if len(found) == 1 {
		return found[0], nil
	}
	var names []string
	if len(found) == 0 {
		for _, r := range d.model.Roles {
			names = append(names, r.Label())
		}
		return nil, fmt.Errorf("%s %q: %w; available roles: %s", flag, identifier, errRoleNotFound, textfmt.FormatList(names))
	}
	for _, r := range found {
		names = append(names, cmp.Or(r.Path(), r.ARN, r.Source.String()))
	}
	return nil, fmt.Errorf("%s %q: matches more than one role; specify one of %s", flag, identifier, textfmt.FormatList(names))
}

// findRolesByConstructPath returns the role at path, or the role of the identity construct at path.
func (d *Discovery) findRolesByConstructPath(path string) []*model.Role {
	if !strings.Contains(path, "/") {
		return nil
	}
	found := model.Filter(d.model.Roles, func(r *model.Role) bool {
		return r.Path() != "" && slices.Contains([]string{r.Path(), r.ConstructPath, r.Stack.Label() + "/" + r.LogicalID}, path)
	})
	for _, identity := range d.model.ControllerMetadata {
		if identity.ConstructPath == path {
			found = append(found, identity.Role)
		}
	}
	for _, identity := range d.model.NodeMetadata {
		if identity.ConstructPath == path {
			found = append(found, identity.Role)
		}
	}
	return slices.Compact(found)
}

func matchesRoleIdentifier(r *model.Role, identifier string) bool {
	if r.ARN == identifier || r.Origin == model.Planned && r.LogicalID == identifier {
		return true
	}
	return strings.EqualFold(r.Name, iam.BaseName(identifier)) && symbolic.MayEqual(r.Env.Account, r.WithAccountFromARN(identifier).Env.Account)
}
