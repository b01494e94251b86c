package discovery

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// Settings are the controller's effective configuration.
type Settings struct {
	// ClusterName is the cluster name used in the controller's requests.
	ClusterName string
	// Version is nil if unknown, and for Auto Mode.
	Version *karpenter.Version
	// QueueARN is empty if there is no interruption queue. QueueKey is empty unless the queue uses a customer managed key.
	QueueARN, QueueKey string

	// Features are the enabled features. A feature without a Helm value is included if the construct grants it.
	Features      permissions.Features
	DisableDryRun bool
	// HasStaticEndpoint is set if settings.clusterEndpoint lets the controller start without calling eks:DescribeCluster.
	HasStaticEndpoint bool

	// Origins records where the cluster name, version and queue were read from. A missing entry means the default value.
	Origins map[Setting]Origin
}

// A Setting names one of the [Settings].
type Setting string

// The settings that have an origin.
const (
	SettingCluster Setting = "cluster name"
	SettingVersion Setting = "version"
	SettingQueue   Setting = "interruption queue"
)

// An Origin is the flag or input location that a setting was read from.
type Origin struct {
	// Flag is the flag that provided the setting, or "".
	Flag   string
	Source model.Source
	// Inferred is set if the setting is not explicit, but derived from the controller's policies or related resources.
	Inferred bool
}

// String returns the flag name or the source location.
func (o Origin) String() string { return cmp.Or(o.Flag, o.Source.String()) }

// A settingCandidate is a possible value of a setting, with its origin. An empty value means unset.
type settingCandidate struct {
	value  string
	origin Origin
}

func (d *Discovery) resolveSettings(inst *Installation) error {
	if err := inst.WithAssignedPolicies(inst.Role).FindParseError(); err != nil {
		return err
	}
	inst.Origins = map[Setting]Origin{}
	if !inst.Complete {
		inst.Env = d.resolveEnv(inst)
	}
	if err := d.resolveCluster(inst); err != nil {
		return err
	}
	if inst.AutoMode {
		return nil
	}
	if err := d.resolveVersion(inst); err != nil {
		return err
	}
	d.resolveQueue(inst)
	resolveFeatures(inst)
	d.resolveBindings(inst)
	inst.DetachedPolicies = d.findDetachedPolicies(inst)
	return nil
}

// resolveEnv returns the environment of an installation that is not defined in a stack.
func (d *Discovery) resolveEnv(inst *Installation) partition.Env {
	inferred := inferEnv(inst.Policies())
	region := cmp.Or(d.findExplicitRegion(inst), inferred.Region)
	env := d.model.Overrides.ResolveEnv(region, cmp.Or(symbolic.KeepLiteral(inst.Env.Account), inferred.Account))
	if symbolic.ContainsSymbol(env.Partition) {
		env.Partition = cmp.Or(symbolic.KeepLiteral(inst.Env.Partition), inferred.Partition, env.Partition)
	}
	return env
}

// findExplicitRegion returns the region in the controller's environment variables, or else the region of its cluster
// in AWS CLI output or an eksctl config.
func (d *Discovery) findExplicitRegion(inst *Installation) string {
	if inst.Release != nil && inst.Release.Region != "" {
		return inst.Release.Region
	}
	names := collectClusterNames(inst)
	var regions []string
	for _, c := range d.model.Clusters {
		mayMatchCluster := func(name string) bool { return symbolic.MayEqual(name, c.Name) }
		if !c.Complete && (len(names) == 0 || slices.ContainsFunc(names, mayMatchCluster)) {
			regions = append(regions, c.Env.Region)
		}
	}
	return findUniqueValue(regions)
}

// findOnlyCluster returns the first cluster in the input if all clusters have the same name, and otherwise nil.
func (d *Discovery) findOnlyCluster() *model.Cluster {
	first := model.First(d.model.Clusters)
	if slices.ContainsFunc(d.model.Clusters, func(c *model.Cluster) bool { return c.Name != first.Name }) {
		return nil
	}
	return first
}

// isOnlyController reports whether the input has no other controller of the same kind (Auto Mode or self-managed) as inst.
func (d *Discovery) isOnlyController(inst *Installation) bool {
	return !slices.ContainsFunc(d.controllers, func(other *Installation) bool { return other.AutoMode == inst.AutoMode && other.Role != inst.Role })
}

func (d *Discovery) resolveCluster(inst *Installation) error {
	fromMetadata := settingCandidate{inst.HostClusterName, Origin{Source: inst.Source}}
	var fromRelease, fromHelmValues, fromBinding, fromOnlyCluster settingCandidate
	if r := inst.Release; r != nil {
		fromRelease = settingCandidate{r.Cluster, Origin{Source: r.Source}}
		fromHelmValues = settingCandidate{r.ClusterName(), findSettingOrigin(r, "clusterName")}
	}
	for _, b := range d.model.FindRoleBindings(inst.Role) {
		if d.flags.Cluster == "" || symbolic.MayEqual(b.Cluster, d.flags.Cluster) || b.Complete {
			fromBinding = selectFirstNonEmpty(fromBinding, settingCandidate{b.Cluster, Origin{Source: b.Source}})
		}
	}
	if c := d.findOnlyCluster(); c != nil && !d.flags.ConstructsOnly && (c.Stack == inst.Stack || d.isOnlyController(inst)) {
		fromOnlyCluster = settingCandidate{c.Name, Origin{Source: c.Source, Inferred: true}}
	}
	explicit := selectFirstNonEmpty(fromHelmValues, fromMetadata, fromRelease, fromBinding)

	var name settingCandidate
	switch inPolicies := inferClusterNames(inst.Policies()); {
	case d.flags.Cluster != "":
		name = settingCandidate{d.flags.Cluster, Origin{Flag: "--cluster"}}
	case inst.Metadata != nil:
		name = settingCandidate{inst.Metadata.Cluster, Origin{Source: inst.Metadata.Source}}
	case len(inPolicies) == 1 && (fromHelmValues.value != "" || explicit.value == ""):
		// If Helm values and policies disagree, helm-mismatch reports that once, and requests use the name in the policies.
		name = settingCandidate{inPolicies[0], Origin{Source: inst.Source, Inferred: true}}
	case len(inPolicies) > 1 && explicit.value == "" && len(inst.NodeMetadata) == 0:
		return fmt.Errorf("%s: the policies of %s reference more than one cluster (%s); select one with --cluster",
			inst.Source, inst.Role, textfmt.FormatList(inPolicies))
	default:
		name = selectFirstNonEmpty(explicit, fromOnlyCluster)
	}
	if name.value != "" {
		inst.Origins[SettingCluster] = name.origin
	}
	inst.ClusterName = cmp.Or(name.value, symbolic.NewSegment("cluster", ""))
	inst.HostClusterName = cmp.Or(inst.HostClusterName, fromRelease.value, fromBinding.value, inst.ClusterName)
	inst.Cluster = d.model.FindCluster(inst.HostClusterName, inst.Source)
	return nil
}

func findSettingOrigin(r *model.Release, key string) Origin {
	_, source := r.LocateSetting(key)
	return Origin{Source: source}
}

// selectFirstNonEmpty returns the first of candidates that has a value.
func selectFirstNonEmpty(candidates ...settingCandidate) settingCandidate {
	for _, c := range candidates {
		if c.value != "" {
			return c
		}
	}
	return settingCandidate{}
}

func (d *Discovery) resolveVersion(inst *Installation) error {
	selected := settingCandidate{d.flags.KarpenterVersion, Origin{Flag: "--karpenter-version"}}
	if inst.Release != nil {
		selected = selectFirstNonEmpty(selected, settingCandidate{symbolic.KeepLiteral(inst.Release.Version), Origin{Source: inst.Release.Source}})
	}
	if inst.Metadata != nil {
		selected = selectFirstNonEmpty(selected, settingCandidate{inst.Metadata.Raw.Version, Origin{Source: inst.Metadata.Source}})
	}
	for _, r := range inst.releases { // A values file has no version, but the Deployment may have one.
		if d.isVersionAccepted(r) {
			selected = selectFirstNonEmpty(selected, settingCandidate{symbolic.KeepLiteral(r.Version), Origin{Source: r.Source}})
		}
	}
	for _, identity := range inst.NodeMetadata {
		selected = selectFirstNonEmpty(selected, settingCandidate{identity.Raw.Version, Origin{Source: identity.Source}})
	}
	if selected.value == "" {
		return nil
	}
	version, err := karpenter.ParseVersion(selected.value)
	if err != nil {
		return versionError{
			fmt.Errorf("%s: Karpenter version %q: %w, or override it with --karpenter-version", selected.origin, selected.value, err),
			selected.origin.Source,
		}
	}
	inst.Version, inst.Origins[SettingVersion] = &version, selected.origin
	return nil
}

// A versionError reports an invalid or unsupported Karpenter version at source.
type versionError struct {
	error
	source model.Source
}

// readableRelease returns the release, or nil if there is none or its values are unresolved.
func (inst *Installation) readableRelease() *model.Release {
	if inst.Release == nil || inst.Release.HasUnresolvedValues() {
		return nil
	}
	return inst.Release
}

func (d *Discovery) resolveQueue(inst *Installation) {
	if inst.Metadata != nil {
		inst.QueueKey = inst.Metadata.QueueKey
	}
	queue := d.findQueueARN(inst)
	if queue.value == "" {
		return
	}
	inst.QueueARN, inst.Origins[SettingQueue] = queue.value, queue.origin
	inst.Queue = d.model.FindQueueByARN(inst.QueueARN, inst.Source)
	inst.EventRules = d.model.FindEventRulesByTarget(inst.QueueARN, inst.Source)
	if q := inst.Queue; q != nil && q.Key != "" && !permissions.IsAWSQueueKey(q.Key) {
		inst.QueueKey = inst.ResolveKeyARN(d.model, q.Key)
	}
}

// findQueueARN returns the ARN of the controller's interruption queue, with its origin.
func (d *Discovery) findQueueARN(inst *Installation) settingCandidate {
	if r := inst.readableRelease(); r != nil && (r.QueueName() != "" || !r.Partial) {
		name := r.QueueName()
		if name == "" {
			return settingCandidate{}
		}
		if inst.Metadata == nil || inst.Metadata.QueueName != name {
			return settingCandidate{inst.ClusterEnvironment().QueueARN(name), findSettingOrigin(r, "interruptionQueue")}
		}
	}
	if inst.Metadata != nil {
		return settingCandidate{inst.Metadata.QueueARN, Origin{Source: inst.Metadata.Source}}
	}
	arns := slices.DeleteFunc(inst.FindReadableQueues(), model.IsPattern)
	if len(arns) == 0 { // The queue may exist although its permission is missing.
		for _, q := range d.model.Queues {
			if q.Stack == inst.Stack && containsKarpenter(q.LogicalID) && len(d.model.FindEventRulesByTarget(q.ARN, q.Source)) > 0 {
				arns = append(arns, q.ARN)
			}
		}
	}
	if len(arns) != 1 {
		return settingCandidate{}
	}
	return settingCandidate{arns[0], Origin{Source: inst.Source, Inferred: true}}
}

// resolveFeatures sets the features of inst. Helm values override construct metadata, because they configure the controller.
func resolveFeatures(inst *Installation) {
	inst.Features = inst.DeclaredFeatures()
	r := inst.readableRelease()
	if r == nil {
		return
	}
	isEnabled := func(keys ...string) bool { return document.GetBool(r.Setting(keys...)) }
	isDisabled := func(s *karpenter.Switch) bool { return !isEnabled(s.Keys()...) }
	declared := inst.Features
	inst.Features = permissions.FilterFeatures(func(f *permissions.Feature) bool {
		if len(f.Switches()) == 0 {
			return declared.Has(f)
		}
		return !slices.ContainsFunc(f.Switches(), isDisabled) || declared.Has(f) && r.Partial
	})
	inst.DisableDryRun = isEnabled("disableDryRun")
	callsDescribeCluster := isEnabled("eksControlPlane") || inst.Features.Has(permissions.ZonalShift)
	inst.HasStaticEndpoint = document.GetString(r.Setting("clusterEndpoint")) != "" && !callsDescribeCluster
}

// DeclaredFeatures returns the features enabled in the props of the KarpenterControllerIdentity.
func (inst *Installation) DeclaredFeatures() permissions.Features {
	if inst.Metadata == nil {
		return nil
	}
	// Metadata from earlier library versions lacks AllowNodeReboot, so features are also detected by their statement Sids.
	statements := inst.Policies().CustomerAllowStatements()
	return permissions.FilterFeatures(func(f *permissions.Feature) bool {
		sids := f.Sids()
		isFeatureStatement := func(s iam.Statement) bool { return slices.Contains(sids, s.Label) }
		return inst.Metadata.Raw.Features.Has(f) || slices.ContainsFunc(statements, isFeatureStatement)
	})
}

func (d *Discovery) resolveBindings(inst *Installation) {
	inst.Bindings = d.model.FindRoleBindingsOnCluster(inst.HostClusterName, inst.Role, inst.Source)
	if identity := inst.Metadata; len(inst.Bindings) == 0 && identity != nil && identity.Raw.Credentials == metadata.IRSA {
		inst.ControllerBindings = []*model.ServiceAccountBinding{{
			Source: identity.Source, Role: inst.Role, Namespace: identity.Raw.Namespace, ServiceAccount: identity.Raw.ServiceAccount,
		}}
		return
	}
	name := ""
	if inst.Release != nil {
		name = inst.Release.ServiceAccount
	} else if inst.Metadata != nil {
		name = inst.Metadata.Raw.ServiceAccount
	}
	inst.ControllerBindings = model.Filter(inst.Bindings, func(b *model.ServiceAccountBinding) bool { return name == "" || b.ServiceAccount == name })
	if symbolic.ContainsSymbol(name) { // A values file does not determine the release name, or the service account name derived from it.
		inst.ControllerBindings = model.Filter(inst.Bindings, func(b *model.ServiceAccountBinding) bool {
			return b.ServiceAccount == name || containsKarpenter(b.ServiceAccount) || len(inst.Bindings) == 1
		})
	}
}
