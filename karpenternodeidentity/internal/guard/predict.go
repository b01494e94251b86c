package guard

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// This file repeats the decisions of class Update in handler.py, for diff. A property test compares the two.

// A Code is the reason for a rejection, as the handler prints it in brackets.
type Code string

// The keys of MESSAGES in handler.py.
const (
	StillDeclared       Code = "still-declared"
	ClusterChanged      Code = "cluster-changed"
	RollbackDeletes     Code = "rollback-deletes"
	AccessStillNeeded   Code = "access-still-needed"
	IdentityInUse       Code = "identity-in-use"
	IdentityNotDeployed Code = "identity-not-deployed"
	ReleaseInstalled    Code = "release-installed"
	EntryExists         Code = "entry-exists"
	OIDCProviderDeleted Code = "oidc-provider"
	ControllerReplaced  Code = "controller-role"
)

// A Problem is one reason to reject an update.
type Problem struct {
	Code     Code
	Resource Resource
}

// An Account answers what the handler asks AWS and the cluster.
type Account interface {
	// HasInstance reports whether a node has resource.Profile and belongs to none of removedPools.
	HasInstance(resource Resource, removedPools []Resource) bool
	// HasForeignEntry reports whether EKS has the access entry and the stack does not.
	HasForeignEntry(entry Resource) bool
	// HasForeignRelease reports whether the cluster has the Helm release and the stack does not.
	HasForeignRelease(release Resource) bool
}

// ParseProperties reads a custom resource's resolved properties, which may be nil.
func ParseProperties(value any) Properties {
	var properties Properties
	for _, item := range document.GetList(value, "Resources") {
		get := func(name string) string { return document.GetString(item, name) }
		properties.Resources = append(properties.Resources, Resource{
			Kind: Kind(get("Kind")), Name: get("Name"), Cluster: get("Cluster"), LogicalID: get("LogicalId"), Replacing: get("Replacing"),
			Policy: Policy(get("Policy")), Profile: get("Profile"), Principal: get("Principal"), ClusterName: get("ClusterName"),
			AutoMode: document.GetBool(item, "AutoMode"), Required: document.GetBool(item, "Required"), Revisions: get("Revisions"),
		})
	}
	for _, group := range document.GetList(value, "Declared") {
		properties.Declared = append(properties.Declared, Declared{Cluster: document.GetString(group, "Cluster"), Items: document.GetString(group, "Items")})
	}
	for _, kind := range document.GetStrings(value, "Allowed") {
		properties.Allowed = append(properties.Allowed, Kind(kind))
	}
	return properties
}

// A subject is what a cluster knows by name, and a key is the resource that deploys it.
type (
	subject struct {
		kind          Kind
		cluster, name string
	}
	key struct {
		subject
		logicalID, replacing, principal string
	}
)

func (r Resource) subject() subject { return subject{r.Kind, r.Cluster, r.Name} }

func (r Resource) key() key { return key{r.subject(), r.LogicalID, r.Replacing, r.Principal} }

func (k Kind) isObject() bool {
	return k == Release || k == NodeClass || k == NodePool || k == NodeOverlay
}

func (k Kind) isAccess() bool { return k == AccessEntry || k == AWSAuthMapping }

// An update is the difference between the deployed and the new properties.
type update struct {
	account      Account
	old, new     []Resource
	oldByKey     map[key]Resource
	predecessors map[subject]Resource
	// declared has the subjects of the new Resources and Declared.
	declared                       map[subject]bool
	created, removed, removedPools []Resource
}

// FindProblems returns the reasons for which the handler rejects an update. It reports only the first.
func FindProblems(oldProperties, newProperties Properties, account Account) []Problem {
	u := newUpdate(oldProperties, newProperties, account)
	var problems []Problem
	collect := func(resources []Resource, check func(Resource) Code) {
		for _, r := range resources {
			if slices.Contains(newProperties.Allowed, r.Kind) {
				continue
			}
			if code := check(r); code != "" {
				problems = append(problems, Problem{code, r})
			}
		}
	}
	collect(slices.DeleteFunc(slices.Clone(u.removed), func(r Resource) bool { return r.Kind != Release }), u.checkRemoved)
	collect(slices.DeleteFunc(slices.Clone(u.removed), func(r Resource) bool { return r.Kind == Release }), u.checkRemoved)
	collect(u.new, u.checkNew)
	return problems
}

func newUpdate(oldProperties, newProperties Properties, account Account) *update {
	u := &update{
		account: account, old: oldProperties.Resources, new: newProperties.Resources,
		oldByKey: map[key]Resource{}, predecessors: map[subject]Resource{}, declared: map[subject]bool{},
	}
	for _, r := range u.old {
		u.oldByKey[r.key()] = r
	}
	newKeys, newLogicalIDs := map[key]bool{}, map[string]bool{}
	for _, r := range u.new {
		newKeys[r.key()], newLogicalIDs[r.LogicalID], u.declared[r.subject()] = true, true, true
		if _, isDeployed := u.oldByKey[r.key()]; !isDeployed {
			u.created = append(u.created, r)
		}
	}
	for _, group := range newProperties.Declared {
		for item := range strings.FieldsSeq(group.Items) {
			kind, name, _ := strings.Cut(item, "/")
			u.declared[subject{Kind(kind), group.Cluster, name}] = true
		}
	}
	for _, r := range u.old {
		if !newKeys[r.key()] {
			u.predecessors[r.subject()] = r
		}
		// DeletionPolicy does not apply to a resource that stays in the template and is replaced.
		isRetained := r.Policy != "" && (r.Kind.isObject() || !newLogicalIDs[r.LogicalID])
		if newKeys[r.key()] || isRetained {
			continue
		}
		u.removed = append(u.removed, r)
		if r.Kind == NodePool && !u.declared[r.subject()] {
			u.removedPools = append(u.removedPools, r)
		}
	}
	return u
}

func codeIf(condition bool, code Code) Code {
	if condition {
		return code
	}
	return ""
}

func (u *update) checkRemoved(old Resource) Code {
	isDeclaredAs := func(kind Kind) bool { return u.declared[subject{kind, old.Cluster, old.Name}] }
	switch {
	case old.Kind.isObject() && isDeclaredAs(old.Kind):
		return StillDeclared
	case old.Kind.isObject():
		return codeIf(slices.ContainsFunc(u.created, func(r Resource) bool { return r.Kind == old.Kind && r.Name == old.Name }), ClusterChanged)
	case old.Kind == OIDCProvider:
		return codeIf(old.Required, OIDCProviderDeleted)
	case old.Kind == ControllerRole:
		return codeIf(slices.ContainsFunc(u.new, func(r Resource) bool { return r.Kind == old.Kind && r.Cluster == old.Cluster }), ControllerReplaced)
	case old.Kind == AccessEntry && isDeclaredAs(AWSAuthMapping), old.Kind == AWSAuthMapping && isDeclaredAs(AccessEntry):
		return ""
	case old.Kind.isAccess() && isDeclaredAs(old.Kind):
		return AccessStillNeeded
	}
	return codeIf(u.account.HasInstance(old, u.removedPools), IdentityInUse)
}

func (u *update) checkNew(next Resource) Code {
	old, isDeployed := u.oldByKey[next.key()]
	predecessor, hasPredecessor := u.predecessors[next.subject()]
	if !isDeployed {
		old = predecessor
	}
	isNewIdentity := func(r Resource) bool {
		locksOutClass := next.Kind == NodeClass && (r.Kind == InstanceProfile || r.Kind.isAccess())
		return (locksOutClass || next.Kind == NodePool && r.Kind == AWSAuthMapping) && r.Profile == next.Profile
	}
	getsNewIdentity := (isDeployed || hasPredecessor) && next.Profile != old.Profile && slices.ContainsFunc(u.created, isNewIdentity)
	switch {
	case getsNewIdentity && u.account.HasInstance(old, u.removedPools):
		return IdentityNotDeployed
	case isDeployed:
		return ""
	case next.Kind == AccessEntry:
		return codeIf(strings.HasPrefix(next.Principal, "arn:") && u.account.HasForeignEntry(next), EntryExists)
	case !next.Kind.isObject() || next.Policy == Adopt:
		return ""
	case slices.ContainsFunc(u.old, func(r Resource) bool { return r.subject() == next.subject() }):
		return codeIf(!slices.ContainsFunc(u.old, func(r Resource) bool { return r.LogicalID == next.LogicalID }), RollbackDeletes)
	}
	return codeIf(next.Revisions != "" && u.account.HasForeignRelease(next), ReleaseInstalled)
}
