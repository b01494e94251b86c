package changeset

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/pipeline"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/rules"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

// A State is the deployed or the desired state of an update.
type State struct {
	*pipeline.Run
	// Resources are in input order.
	Resources []*Resource
	// Report is the result of check for this state alone. It is nil if the state has no installation.
	Report   *report.Report
	Entities EntitySet

	audited            *rules.AuditInput
	installations      []*discovery.Installation
	byDeployedResource map[*model.Resource]*Resource
	// resourcesByName indexes resources by their names. referencedNames contains the names that required resources refer to.
	resourcesByName map[string][]*Resource
	referencedNames map[string]bool
	// standaloneStages contains the stages that define their own cluster or Karpenter installation.
	standaloneStages map[string]bool
}

// NewState returns a state with no resources.
func NewState(run *pipeline.Run) *State {
	return &State{Run: run, byDeployedResource: map[*model.Resource]*Resource{}, resourcesByName: map[string][]*Resource{}, referencedNames: map[string]bool{}}
}

// Add adds a resource.
func (s *State) Add(r *Resource) {
	s.Resources = append(s.Resources, r)
	s.byDeployedResource[r.DeployedBy] = r
}

// FindResource returns the resource that deploys the entity at source, or nil.
func (s *State) FindResource(source model.Source) *Resource {
	return s.byDeployedResource[source.DeployedBy]
}

// FindRoleResource returns the resource that defines role. It returns nil for an imported role, and for one that eksctl creates.
func (s *State) FindRoleResource(role *model.Role) *Resource {
	if role.Origin != model.Planned {
		return nil
	}
	return s.FindResource(role.Source)
}

// Installations returns the Karpenter installations whose roles are in the input.
func (s *State) Installations() []*discovery.Installation {
	return s.installations
}

// IsEmpty reports whether the state has no installation, chart, Kubernetes object, cluster access or role binding.
func (s *State) IsEmpty() bool {
	m := s.Model
	return len(s.Installations())+len(m.Charts)+len(m.Objects)+len(m.ClusterAccesses)+len(m.Bindings) == 0
}

// ListDecisions returns the distinct authorization decisions for the requests of the installation's version.
// It omits those for a second version that the policy covers.
func (s *State) ListDecisions(in *discovery.Installation) []authz.Decision {
	return model.Filter(s.audited.Decisions[in].Controller, func(d authz.Decision) bool {
		return in.Version == nil || d.Version == *in.Version
	})
}

func (s *State) audit() error {
	audited, err := s.Decide()
	if errors.Is(err, discovery.ErrNothingToCheck) {
		return nil
	}
	if err != nil {
		return err
	}
	if failure := model.First(audited.InstallationErrors); failure != nil {
		return failure.Err

	}
	lacksVersion := func(in *discovery.Installation) bool { return in.LacksVersion() && !in.IsPassRoleOnly() }
	if slices.ContainsFunc(audited.Installations, lacksVersion) {
		return discovery.ErrNoVersion
	}
	s.audited, s.installations, s.Report = audited, audited.InstallationsWithRole(), rules.Check(audited)
	// Every node pool repeats the same requests, so deduplicate them to limit memory use.
	for in, all := range audited.Decisions {
		seen := map[string]bool{}
		audited.Decisions[in] = &authz.Decisions{Controller: model.Filter(all.Controller, func(d authz.Decision) bool {
			key := fmt.Sprint(d.Call, d.Action, d.Resource, d.Version.Minor, d.Need, d.Outcome, d.Class == nil)
			isFirst := !seen[key]
			seen[key] = true
			return isFirst
		})}
	}
	return nil
}

func (s *State) version() string {
	for _, in := range s.Installations() {
		if in.Version != nil {
			return in.Version.String()
		}
	}
	return ""
}

// FindNextRole returns the next state's version of the old role, or nil.
func (u *Update) FindNextRole(old *model.Role) *model.Role {
	from := old.Source
	from.Stack = nil // The stack belongs to the old state.
	if r := u.Old.FindRoleResource(old); r != nil && !r.IsRemoved() {
		from = r.Other.Source
	}
	return u.Next.Model.FindRole(old.Name, old.ARN, from)
}
