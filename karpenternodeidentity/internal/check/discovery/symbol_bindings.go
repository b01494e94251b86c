package discovery

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// InferSymbolBindings maps each symbol that is unresolved in one part of the input to the value that another part or a flag
// provides. The caller rebuilds the model with these bindings.
func (d *Discovery) InferSymbolBindings() map[string]string {
	bindings := map[string]string{}
	d.bindGeneratedNames(bindings)
	// Installations may use the same parameter name for different values, in which case it remains unbound.
	conflicting := map[string]bool{}
	for _, inst := range slices.Concat(d.controllers, d.policyOnlyControllers) {
		controllerBindings := map[string]string{}
		bindFromHelmValues(inst, controllerBindings)
		d.bindClusterName(inst, controllerBindings)
		for symbol, value := range controllerBindings {
			conflicting[symbol] = conflicting[symbol] || bindings[symbol] != "" && bindings[symbol] != value
			bindings[symbol] = value
		}
	}
	maps.DeleteFunc(bindings, func(symbol, _ string) bool { return conflicting[symbol] })
	hasPlaceholders := func(inst *model.Input) bool { return len(inst.Placeholders) > 0 }
	if len(d.model.Stacks) > 0 || slices.ContainsFunc(d.model.Inputs, hasPlaceholders) {
		d.bindEnv(bindings)
	}
	return bindings
}

// bindFromHelmValues binds the symbols for the cluster name and the queue name from a standalone values file.
func bindFromHelmValues(inst *Installation, bindings map[string]string) {
	if inst.Metadata == nil || inst.Release == nil || inst.Release.Complete {
		return
	}
	for symbol, name := range map[string]string{inst.Metadata.Cluster: inst.Release.ClusterName(), inst.Metadata.QueueName: inst.Release.QueueName()} {
		if symbolic.IsSymbol(symbol) && name != "" {
			bindings[symbol] = name
		}
	}
}

// bindClusterName binds the parameters and placeholders that represent the cluster name of inst to a single value.
func (d *Discovery) bindClusterName(inst *Installation, bindings map[string]string) {
	names := append(inferClusterNames(inst.Policies()), inst.HostClusterName)
	var externalNames []string // Sources outside templates contain the deployed value of a template parameter.
	for _, r := range model.Filter(inst.releases, func(r *model.Release) bool { return !r.Complete }) {
		externalNames = append(externalNames, r.ClusterName())
	}
	for _, b := range model.Filter(d.model.FindRoleBindings(inst.Role), func(b *model.ServiceAccountBinding) bool { return !b.Complete }) {
		externalNames = append(externalNames, b.Cluster)
	}
	if c := d.model.Clusters; len(c) > 0 && len(c) <= 2 && !c[len(c)-1].Complete && (len(c) == 1 || c[0].Complete) && d.isOnlyController(inst) {
		externalNames = append(externalNames, c[len(c)-1].Name)
	}
	if !inst.Role.Complete {
		externalNames = append(externalNames, names...)
	}
	if inst.Role.Origin == model.Synthetic && inst.Complete {
		externalNames = append(externalNames, d.findDeployedPolicyClusters(inst.AssignedPolicies)...)
	}
	symbols := model.Filter(slices.Concat(externalNames, names), symbolic.IsSymbol)
	cluster := cmp.Or(d.flags.Cluster, findUniqueValue(slices.DeleteFunc(externalNames, symbolic.ContainsSymbol)))
	for _, name := range symbols {
		if replacement := cmp.Or(cluster, symbols[0]); name != replacement && (cluster != "" || symbolic.ContainsOpaque(name)) {
			bindings[name] = replacement
		}
	}
}

// findDeployedPolicyClusters returns the cluster names in the snapshot policies whose names may match one of planned.
func (d *Discovery) findDeployedPolicyClusters(planned model.Policies) []string {
	return inferClusterNames(model.Filter(d.model.Policies, func(live *model.Policy) bool {
		return live.Live && slices.ContainsFunc(planned, func(p *model.Policy) bool {
			name := iam.BaseName(p.ARN)
			return !symbolic.IsSymbol(name) && symbolic.MayEqual(name, iam.BaseName(live.ARN))
		})
	}))
}

// maxControllersForRegionLookup bounds the region lookup, which compares every controller with every cluster.
const maxControllersForRegionLookup = 20

func (d *Discovery) bindEnv(bindings map[string]string) {
	var candidates envCandidates
	for _, inst := range d.controllers {
		if inst.Metadata == nil && !d.flags.ConstructsOnly {
			env := inferEnv(inst.Policies())
			candidates.add(env.Partition, env.Region, env.Account)
			if arn, ok := iam.ParseARN(inst.Role.ARN); ok && !inst.Role.Complete {
				candidates.add(symbolic.KeepLiteral(arn.Partition), "", symbolic.KeepLiteral(arn.Account))
			}
		}
	}
	if len(d.controllers) <= maxControllersForRegionLookup {
		for _, inst := range d.controllers {
			candidates.add("", d.findExplicitRegion(inst), "")
		}
	}
	for _, r := range d.model.Roles {
		if r.Origin == model.Deployed {
			candidates.add(r.Env.Partition, "", r.Env.Account)
		}
	}
	for symbol, values := range map[string][]string{
		partition.UnknownEnv.Partition: candidates.partitions, partition.UnknownEnv.Region: candidates.regions, partition.UnknownEnv.Account: candidates.accounts,
	} {
		if value := findUniqueValue(values); value != "" {
			bindings[symbol] = value
		}
	}
}

// generatedNamePattern matches a CloudFormation-generated name: stack name, logical id and random suffix.
// CloudFormation truncates the first two parts if the name would be too long.
var generatedNamePattern = regexp.MustCompile(`^(.+)-([A-Za-z0-9]+)-[A-Za-z0-9]{12,13}$`)

// minTruncatedLength is the minimum length of a truncated stack name or logical id.
const minTruncatedLength = 16

// A deployedName is a name that matches generatedNamePattern, with its parsed parts.
type deployedName struct{ name, stack, logicalID string }

// deployedNames indexes generated names by the result of truncateLogicalID.
type deployedNames map[string][]deployedName

func truncateLogicalID(logicalID string) string {
	return logicalID[:min(len(logicalID), minTruncatedLength)]
}

// bindGeneratedNames binds the symbols for generated names in templates to the deployed names in other inputs.
// Otherwise a live node class would appear to use a different role than the template defines.
func (d *Discovery) bindGeneratedNames(bindings map[string]string) {
	deployed := deployedNames{}
	for _, name := range d.collectNamesOutsideStacks() {
		if parts := generatedNamePattern.FindStringSubmatch(iam.BaseName(name)); parts != nil {
			start := truncateLogicalID(parts[2])
			deployed[start] = append(deployed[start], deployedName{parts[0], parts[1], parts[2]})
		}
	}
	for _, r := range d.model.Roles {
		deployed.bindName(r.Source, r.Name, r.GeneratedNameSymbol, bindings)
	}
	for _, p := range d.model.Profiles {
		deployed.bindName(p.Source, p.Name, p.GeneratedNameSymbol, bindings)
	}
}

// bindName binds the symbol generated to the first matching deployed name. Names from manifests precede those from
// snapshots.
func (deployed deployedNames) bindName(source model.Source, name, generated string, bindings map[string]string) {
	prefix, isGenerated := strings.CutSuffix(name, generated)
	if generated == "" || !isGenerated {
		return
	}
	matchesTruncated := func(truncated, full string) bool {
		return truncated == full || len(truncated) >= minTruncatedLength && strings.HasPrefix(full, truncated)
	}
	stack, isNested := source.Stack.Root.Name, source.Stack != source.Stack.Root
	for _, candidate := range deployed[truncateLogicalID(source.LogicalID)] {
		sameStack := stack == "" || matchesTruncated(candidate.stack, stack) || isNested && strings.HasPrefix(candidate.stack, stack+"-")
		if rest, ok := strings.CutPrefix(candidate.name, prefix); ok && sameStack && matchesTruncated(candidate.logicalID, source.LogicalID) {
			bindings[generated] = rest
			return
		}
	}
}

func (d *Discovery) collectNamesOutsideStacks() []string {
	var names []string
	for _, class := range d.model.Classes {
		if class.Complete {
			continue
		}
		names = append(names, cmp.Or(class.Field("instanceProfile"), class.Field("role")))
		if class.Role != nil {
			names = append(names, class.Role.Name)
		}
	}
	for _, a := range d.model.ClusterAccesses {
		if !a.Complete {
			names = append(names, a.RoleARN)
		}
	}
	for _, r := range d.model.Roles {
		if !r.Complete {
			names = append(names, r.Name)
		}
	}
	for _, p := range d.model.Profiles {
		if !p.Complete {
			names = append(names, p.Name)
		}
	}
	return names
}
