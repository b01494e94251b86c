package policygen

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/pipeline"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// requirements contains the settings that the policy must cover. Its strings contain no symbols: an unknown value is a wildcard pattern.
type requirements struct {
	permissions.Settings
	nodes permissions.NodePermissions
	// isQueueKnown is true if the input or the flags determine whether there is an interruption queue.
	isQueueKnown bool
	// warnings are printed to stderr.
	warnings []string
}

func (r *requirements) addWarning(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func buildRequirements(in pipeline.Input, o Options) (*requirements, error) {
	if err := in.Normalize(); err != nil {
		return nil, err
	}
	read := readRequirementsFromFiles
	if len(in.Paths)+len(in.Files) == 0 {
		read = readRequirementsFromFlags
	}
	r, err := read(in)
	if err != nil {
		return nil, err
	}
	if err := o.applyTo(r); err != nil {
		return nil, err
	}
	r.replaceSymbols()
	if r.NewestVersion().Newer {
		r.addWarning("Karpenter %s is newer than 1.%d, the newest supported version, so the policy is for that version",
			r.NewestVersion(), karpenter.NewestMinor)
	}
	return r, nil
}

func readRequirementsFromFlags(in pipeline.Input) (*requirements, error) {
	version, err := karpenter.ParseVersion(in.KarpenterVersion)
	if err != nil {
		return nil, err
	}
	r := &requirements{nodes: permissions.NodePermissions{IPv4: true}}
	r.Version = version
	r.ClusterEnvironment = permissions.ClusterEnvironment{Region: in.Region, Account: in.Account, Cluster: in.Cluster}
	for _, role := range in.NodeRoles { // A node role is always in the cluster's account.
		if arn, isARN := iam.ParseARN(strings.TrimSpace(role)); isARN {
			r.Partition, r.Account = arn.Partition, cmp.Or(r.Account, arn.Account)
		}
	}
	r.fillEnvironmentDefaults()
	r.nodes.Roles, err = nodeRoleFlag.parseARNs(r.ClusterEnvironment, in.NodeRoles...)
	return r, err
}

// fillEnvironmentDefaults sets an unknown region, account or cluster name to a wildcard, and derives the partition.
func (r *requirements) fillEnvironmentDefaults() {
	r.Region = cmp.Or(symbolic.KeepLiteral(r.Region), permissions.Wildcard)
	r.Account = cmp.Or(symbolic.KeepLiteral(r.Account), permissions.Wildcard)
	r.Cluster = cmp.Or(symbolic.KeepLiteral(r.Cluster), permissions.Wildcard)
	if r.Region != permissions.Wildcard || symbolic.KeepLiteral(r.Partition) == "" {
		r.Partition = partition.ForRegion(r.Region).Name
	}
}

// warnAboutWildcardEnvironment adds a warning for a region or account that is a wildcard.
func (r *requirements) warnAboutWildcardEnvironment() {
	if r.Region == permissions.Wildcard {
		r.addWarning("the policy applies to every region of partition %s; set --region to restrict it", r.Partition)
	}
	if r.Account == permissions.Wildcard {
		r.addWarning("the policy's resource ARNs match every account; set --account to restrict it")
	}
}

func readRequirementsFromFiles(in pipeline.Input) (*requirements, error) {
	nodeRoleNames := in.NodeRoles
	in.NodeRoles = nil // The roles of --node-role do not have to be in the input.
	run, err := pipeline.Load(in)
	if err != nil {
		return nil, err
	}
	found, err := run.Discovery.ResolveInstallations()
	if err != nil {
		return nil, err
	}
	if found.Installations, err = selectInstallations(found); err != nil {
		return nil, err
	}
	installation := found.Installations[0]
	// The input may describe one controller twice, for example in Helm values and in a Deployment.
	isDifferentController := func(other *discovery.Installation) bool {
		return other.Role != installation.Role || other.ClusterName != installation.ClusterName
	}
	if slices.ContainsFunc(found.Installations, isDifferentController) {
		var roles []string
		for _, installation := range found.Installations {
			roles = append(roles, installation.Role.Label())
		}
		return nil, errors.New(textfmt.Sanitize(fmt.Sprintf(
			"the input has several controllers (%s); choose one with --controller-role or --cluster", textfmt.FormatList(roles))))
	}
	if installation.Version == nil {
		return nil, discovery.ErrNoVersion
	}
	r := &requirements{isQueueKnown: installation.Release != nil || installation.Metadata != nil}
	r.Settings, r.nodes = authz.DerivePolicySettings(run.Model, installation)
	for _, other := range found.Installations[1:] {
		r.mergeInstallation(other)
	}
	if len(installation.Classes) == 0 && installation.Metadata == nil {
		r.addWarning("the input has no node class, so the policy lacks the permissions for spec.role and EBS keys; add the EC2NodeClass manifests")
	}
	for _, class := range installation.Classes {
		if class.Role == nil && len(nodeRoleNames) == 0 {
			r.addWarning("the role in the instance profile of node class %s is not in the input; set --node-role", class.Name)
		}
	}
	r.fillEnvironmentDefaults()
	roles, err := r.resolveRoleARNs(run.Model, nodeRoleNames)
	r.nodes.Roles = mergeResources(r.nodes.Roles, roles)
	return r, err
}

// mergeInstallation adds the version, features and queue of other, a second description of the same controller.
func (r *requirements) mergeInstallation(other *discovery.Installation) {
	if other.Version != nil {
		r.OtherVersions = append(r.OtherVersions, *other.Version)
	}
	r.Features = r.MergePermissions(other.Features)
	if r.Queue == "" {
		r.Queue, r.QueueKey = other.QueueARN, other.QueueKey
	} else if other.QueueARN != "" && other.QueueARN != r.Queue {
		r.addWarning("the input has two interruption queues, %s and %s, and the policy uses the first; set --queue to select one", r.Queue, other.QueueARN)
	}
}

// selectInstallations returns the installations, except Auto Mode, that have a controller role. If
// there are none, it returns those without a role.
func selectInstallations(found *discovery.Result) ([]*discovery.Installation, error) {
	if failure := model.First(found.InstallationErrors); failure != nil {
		return nil, failure.Err
	}
	for _, candidates := range [][]*discovery.Installation{found.InstallationsWithRole(), found.Installations} {
		if selfManaged := model.Filter(candidates, func(in *discovery.Installation) bool { return !in.AutoMode }); len(selfManaged) > 0 {
			return selfManaged, nil
		}
	}
	if len(found.Installations) > 0 {
		return nil, errors.New("the input uses EKS Auto Mode, which needs the AWS managed policy " + launch.ComputePolicy +
			"; run `check` to find other missing permissions")
	}
	return nil, discovery.ErrNothingToCheck
}

// resolveRoleARNs returns the ARNs for names, the values of --node-role. For a role that is in m, the ARN includes its IAM path.
func (r *requirements) resolveRoleARNs(m *model.Model, names []string) ([]string, error) {
	var arns []string
	for _, name := range names {
		name = strings.TrimSpace(name)
		matches := model.Filter(m.Roles, func(role *model.Role) bool {
			return role.ARN != "" && (strings.EqualFold(role.Name, name) || role.Origin == model.Planned && role.LogicalID == name)
		})
		if len(matches) == 1 {
			arns = append(arns, matches[0].ARN)
			continue
		}
		parsed, err := nodeRoleFlag.parseARNs(r.ClusterEnvironment, name)
		if err != nil {
			return nil, err
		}
		arns = append(arns, parsed...)
	}
	return arns, nil
}

// mergeResources appends fromFlags to fromInput. If fromFlags is not empty, it replaces the unresolved resources of fromInput.
func mergeResources(fromInput, fromFlags []string) []string {
	if len(fromFlags) > 0 {
		fromInput = slices.DeleteFunc(fromInput, isUnresolvedResource)
	}
	return append(fromInput, fromFlags...)
}

func isUnresolvedResource(resource string) bool {
	arn, _ := iam.ParseARN(resource)
	return symbolic.ContainsSymbol(arn.Resource) || symbolic.IsSymbol(resource)
}

// replaceSymbols replaces each value that is known only at deployment with a wildcard pattern, and adds a warning for it.
func (r *requirements) replaceSymbols() {
	toPattern := func(flag, value string) string {
		pattern := authz.ReplaceSymbolsWithWildcards(strings.ReplaceAll(value, partition.UnknownEnv.Partition, r.Partition))
		if isUnresolvedResource(value) {
			r.addWarning("%s is known only at deployment, so the policy uses the pattern %s; set %s", value, pattern, flag)
		}
		return pattern
	}
	toPatterns := func(flag string, values []string) (patterns []string) {
		for _, value := range values {
			patterns = append(patterns, toPattern(flag, value))
		}
		return textfmt.Deduplicate(patterns)
	}
	r.Queue, r.QueueKey = toPattern("--queue", r.Queue), toPattern("--queue-key", r.QueueKey)
	r.EBSKeys, r.AMIParameters = toPatterns("--ebs-key", r.EBSKeys), toPatterns("--ami-parameter", r.AMIParameters)
	r.nodes.Roles = toPatterns("--node-role", slices.DeleteFunc(r.nodes.Roles, func(role string) bool {
		// A pattern that matches every role would let the controller pass any role to an instance.
		matchesAnyRole := iam.BaseName(authz.ReplaceSymbolsWithWildcards(role)) == permissions.Wildcard
		if matchesAnyRole {
			r.addWarning("the node role %s is known only at deployment, and is omitted; set --node-role", role)
		}
		return matchesAnyRole
	}))
	if symbolic.ContainsSymbol(r.LaunchVPC) {
		r.LaunchVPC = ""
		r.addWarning("the id of LaunchVpc is known only at deployment, so the policy allows any VPC; set --launch-vpc")
	}
	if slices.ContainsFunc(r.AMIOwners, symbolic.ContainsSymbol) {
		r.AMIOwners = nil
		r.addWarning("one of AMIOwners is known only at deployment, so the policy allows any owner; set --ami-owner")
	}
}
