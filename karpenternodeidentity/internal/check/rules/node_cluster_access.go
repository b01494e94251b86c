package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var nodeClusterAccess = installationRule{
	ID: "node-cluster-access", Severity: report.Error,
	Summary: "A node role cannot authenticate to the cluster.",
	Description: "A node role needs an access entry of type `EC2_LINUX` or `EC2_WINDOWS`, a managed node group that uses it, or " +
		"an aws-auth mapping without the role's path, depending on the cluster's authentication mode. Missing access is an " +
		"error when the input has all of the cluster's access configuration, and a warning when aws-auth or some access entries may be created " +
		"elsewhere. It is not reported for `ClusterAccessNone`. An EKS Auto Mode node role needs an entry of type `EC2` with " +
		"`AmazonEKSAutoNodePolicy`, which EKS creates only for the role of its built-in node pools.",
	Run: checkClusterAccess,
}

const (
	noWindowsServicesSymptom = "Windows pods cannot resolve names or reach services."
	unauthorizedRoleSymptom  = `The node class shows "UnauthorizedNodeRole", and no node launches.`
)

func checkClusterAccess(pass *report.Pass, in *installation) {
	for _, node := range in.Nodes {
		for _, finding := range findAccessProblems(pass, in, node) {
			finding.Source, finding.Subject = node.Source, newRoleSubject(node.Role, "")
			finding.Resources = append(finding.Resources, node.Role.LogicalID)
			finding.Message = node.String() + " " + finding.Message
			pass.Report(finding)
		}
	}
}

// findAccessProblems returns findings whose messages follow the name of node.
func findAccessProblems(pass *report.Pass, in *installation, node *discovery.Node) (findings []report.Finding) {
	access, isConfigMapOnly := in.groupClusterAccess(node), in.authenticationMode() == permissions.ConfigMapOnly
	rejectsEntry := len(access.entries) > 0 && isConfigMapOnly
	switch {
	case in.AutoMode && len(access.entries)+len(access.managed) > 0 && !rejectsEntry:
		return findAutoModeAccessProblems(pass, node, access)
	case len(access.entries) > 0: // An access entry takes precedence over a mapping.
		for _, entry := range access.entries {
			findings = append(findings, findEntryProblems(node, entry, isConfigMapOnly)...)
		}
		return findings
	case len(access.managed) > 0 && (!isConfigMapOnly || len(access.mappings) == 0):
		return findEntryTypeProblems(node, access.managed[0])
	case len(access.mappings) > 0:
		return findMappingProblems(node, access)
	}
	return findMissingAccess(pass, in, node)
}

func findEntryProblems(node *discovery.Node, entry *model.ClusterAccess, isConfigMapOnly bool) []report.Finding {
	terms := node.Terms()
	switch _, isARN := iam.ParseARN(entry.RoleARN); {
	case isConfigMapOnly && !entry.Live:
		return []report.Finding{{
			Related: entry.Source,
			Message: fmt.Sprintf("has the access entry %s, but the cluster's authentication mode is CONFIG_MAP.", entry.Address()),
			Symptom: terms.DeploymentFails + ` with "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP]".`,
			Fix:     fmt.Sprintf("Set the cluster's %s to API_AND_CONFIG_MAP.", terms.AuthenticationMode),
		}}
	case !isARN && !symbolic.ContainsOpaque(entry.RoleARN):
		return []report.Finding{{
			Related: entry.Source,
			Message: fmt.Sprintf("is specified by name in the access entry %s, but EKS accepts only an ARN.", entry.Address()),
			Symptom: terms.DeploymentFails + ".", Fix: terms.PrincipalARNFix,
		}}
	}
	return findEntryTypeProblems(node, entry)
}

func formatAutoModeEntryFix(terms *model.Terms) string {
	return fmt.Sprintf("Add %s of type EC2 for the role, with %s %s for the whole cluster.", terms.AccessEntry, terms.AccessPolicy, launch.AutoModeAccessPolicy)
}

func findAutoModeAccessProblems(pass *report.Pass, node *discovery.Node, access clusterAccess) (findings []report.Finding) {
	isBuiltInRole := slices.ContainsFunc(access.managed, (*model.ClusterAccess).IsForBuiltInPools)
	mayBeNodePolicy := func(arn string) bool {
		return symbolic.ContainsOpaque(arn) || iam.BaseName(arn) == launch.AutoModeAccessPolicy
	}
	for _, entry := range slices.Concat(access.entries, access.managed) {
		finding := report.Finding{Related: entry.Source, Symptom: unauthorizedRoleSymptom, Fix: formatAutoModeEntryFix(node.Terms())}
		switch {
		case !symbolic.MayEqual(entry.Type, launch.AutoModeEntryType):
			finding.Message = fmt.Sprintf("is used by EKS Auto Mode nodes, but its access entry (%s) is of type %s.", entry.Address(), entry.Type)
			finding.Fix += " A role can have only one access entry, so other nodes need a separate role."
		case isBuiltInRole && entry.Method == model.ViaAccessEntry && !entry.Live:
			finding.Message = fmt.Sprintf("has the access entry %s, but EKS creates one for the role of the built-in node pools.", entry.Address())
			finding.Symptom = node.Terms().DeploymentFails + ` with "access entry resource is already in use".`
			finding.Fix = "Remove that access entry."
		case isBuiltInRole || slices.ContainsFunc(entry.Policies, mayBeNodePolicy):
			continue
		case entry.Policies == nil:
			pass.Skipf("Whether the %s has the access policy %s.", entry.Address(), launch.AutoModeAccessPolicy)
			continue
		default:
			finding.Message = fmt.Sprintf("has the access entry %s, which lacks %s for the whole cluster.", entry.Address(), launch.AutoModeAccessPolicy)
		}
		findings = append(findings, finding)
	}
	return findings
}

func findEntryTypeProblems(node *discovery.Node, entry *model.ClusterAccess) []report.Finding {
	// An entry of type EC2 authenticates nodes by instance ID, which is correct if a node class uses that as the node name.
	if entry.Type == "EC2" && entry.Method == model.ViaAccessEntry && slices.ContainsFunc(node.Classes, usesInstanceIDNodeName) {
		return nil
	}
	systems := node.OperatingSystems
	if len(systems) == 0 && entry.Type != permissions.SelectAccessEntryType(launch.Windows) {
		systems = []string{launch.Linux}
	}
	for _, system := range systems {
		expectedType := permissions.SelectAccessEntryType(system)
		if symbolic.MayEqual(entry.Type, expectedType) {
			continue
		}
		symptom := notRegisteredSymptom
		if system == launch.Windows && entry.Type == permissions.SelectAccessEntryType(launch.Linux) {
			symptom = noWindowsServicesSymptom
		}
		return []report.Finding{{
			Related: entry.Child("Properties", "Type"), Symptom: symptom,
			Message: fmt.Sprintf("is used by %s nodes, but its access entry (%s) is of type %s.", textfmt.Capitalize(system), entry.Address(), entry.Type),
			Fix:     fmt.Sprintf("Use a separate role for these nodes, with %s of type %s.", node.Terms().AccessEntry, expectedType),
		}}
	}
	return nil
}

func findMappingProblems(node *discovery.Node, access clusterAccess) []report.Finding {
	mappings := model.Filter(access.mappings, func(mapping *model.ClusterAccess) bool { return !hasRolePath(mapping) })
	if len(mappings) == 0 && len(access.managed) > 0 {
		return nil
	}
	if len(mappings) == 0 {
		mapping := access.mappings[0]
		arnPrefix, _, _ := strings.Cut(mapping.RoleARN, "/")
		return []report.Finding{{
			Related: mapping.Source, Symptom: notRegisteredSymptom, LocksOutNodes: true,
			Message: `is mapped in aws-auth by an ARN with a path, which never matches: the authenticator logs "ARN is not mapped".`,
			Fix:     fmt.Sprintf("Map it as %s/%s, or use an access entry.", arnPrefix, iam.BaseName(mapping.RoleARN)),
		}}
	}
	system := launch.Linux
	if slices.Contains(node.OperatingSystems, launch.Windows) {
		system = launch.Windows
	}
	missingGroups := slices.DeleteFunc(permissions.ListAWSAuthGroups(system), func(required string) bool {
		return slices.ContainsFunc(mappings, func(mapping *model.ClusterAccess) bool {
			return slices.ContainsFunc(mapping.Groups, func(group string) bool { return symbolic.MayEqual(group, required) })
		})
	})
	if len(missingGroups) == 0 {
		return nil
	}
	finding := report.Finding{
		Related: mappings[0].Source, Symptom: notRegisteredSymptom, LocksOutNodes: true,
		Message: fmt.Sprintf("is used by %s nodes, but its aws-auth mapping lacks %s.", textfmt.Capitalize(system), textfmt.FormatList(missingGroups)),
		Fix:     fmt.Sprintf("Add %s to the mapping's groups.", textfmt.FormatList(missingGroups)),
	}
	if missingGroups[0] == permissions.WindowsGroup {
		finding.Symptom, finding.LocksOutNodes = noWindowsServicesSymptom, false
	}
	return []report.Finding{finding}
}

func findMissingAccess(pass *report.Pass, in *installation, node *discovery.Node) []report.Finding {
	if node.Metadata != nil && node.Metadata.Raw.ExternalAccess {
		return nil
	}
	terms, missingInputs := node.Terms(), listMissingAccessInputs(in, node)
	if len(missingInputs) > 0 && (in.Cluster == nil || in.Cluster.Live && !hasLiveAccessData(in)) {
		pass.Skipf("The nodes' access to the cluster: add %s.", textfmt.FormatList(missingInputs))
		return nil
	}
	if slices.ContainsFunc(in.Model.FindAccessCandidates(node.Role.Name), func(access *model.ClusterAccess) bool { return mayGrantAccess(access, in, node) }) {
		return []report.Finding{{
			Severity: report.Info, Fix: terms.UnresolvedValueFix,
			Message: fmt.Sprintf("may have access to the cluster through a principal ARN or cluster name that is known only %s.", terms.AtDeployment),
		}}
	}
	if gap := in.Model.FindOpaqueSection(model.ClusterResources, node.Role.Name); gap != nil {
		return []report.Finding{{
			Severity: report.Info, Fix: terms.MissingResourcesFix, Resources: []string{gap.LogicalID},
			Message: fmt.Sprintf("may get access to the cluster from %s, whose resources are not in the input.", gap.LogicalID),
		}}
	}
	finding := report.Finding{
		Cluster: in.HostClusterName, Symptom: notRegisteredSymptom, LocksOutNodes: true,
		Message: fmt.Sprintf("has no access to cluster %s: no access entry, aws-auth mapping or managed node group references it.", in.HostClusterName),
		Fix:     fmt.Sprintf("Add %s of type EC2_LINUX or EC2_WINDOWS for the role or, on a CONFIG_MAP cluster, map it in aws-auth.", terms.AccessEntry),
	}
	if in.AutoMode {
		finding.Symptom, finding.Fix = unauthorizedRoleSymptom, formatAutoModeEntryFix(terms)
	}
	if node.Metadata != nil {
		finding.Fix = "Set Cluster on the KarpenterNodeIdentity or, if access is granted elsewhere, ClusterAccess: ClusterAccessNone."
		if node.Metadata.Cluster == "" && node.Class == nil { // The role may be intended for another cluster.
			finding.Severity = report.Warning
		}
	}
	if len(missingInputs) > 0 {
		finding.Severity = report.Warning
		finding.Message += " Access may be granted by configuration that is not in the input."
		finding.Fix += fmt.Sprintf(" To confirm, add %s to the input.", textfmt.FormatList(missingInputs))
	}
	return []report.Finding{finding}
}

// listMissingAccessInputs returns the inputs that are required to be certain that node has no access.
func listMissingAccessInputs(in *installation, node *discovery.Node) []string {
	mode := in.authenticationMode()
	isClusterPlanned := in.Cluster != nil && in.Cluster.Complete
	if isClusterPlanned && node.Metadata != nil { // The construct's ClusterAccess prop declares access that is granted elsewhere.
		return nil
	}
	var inputs []string
	if mode != permissions.ConfigMapOnly && !in.hasCompleteList(model.AccessEntryInventory) {
		inputs = append(inputs, "the output of `aws eks list-access-entries`")
	}
	// Stacks that install the chart can also apply aws-auth, so it would be in the input. Plain CloudFormation cannot apply it.
	managesObjects := isClusterPlanned && in.Release != nil && in.Release.DeployedBy != nil && mode != permissions.ConfigMapOnly
	if mode != permissions.EntriesOnly && !managesObjects && len(in.Model.FindInventories(model.AWSAuthInventory, in.HostClusterName, in.Source)) == 0 {
		inputs = append(inputs, "the cluster's aws-auth ConfigMap")
	}
	return inputs
}

// hasLiveAccessData reports whether the input has any access entry or aws-auth mapping of the live cluster.
func hasLiveAccessData(in *installation) bool {
	return in.hasCompleteList(model.AccessEntryInventory) || slices.ContainsFunc(in.Model.ClusterAccesses, func(access *model.ClusterAccess) bool {
		return !access.Complete && access.Method != model.ViaEKS && model.MayShareCluster(access.Cluster, access.Source, in.HostClusterName, in.Source)
	})
}

// mayGrantAccess reports whether an unresolved value decides if access is for node on the installation's cluster.
func mayGrantAccess(access *model.ClusterAccess, in *installation, node *discovery.Node) bool {
	match := min(symbolic.Equal(iam.BaseName(access.RoleARN), node.Role.Name), symbolic.Equal(cmp.Or(access.Cluster, in.HostClusterName), in.HostClusterName))
	return match == symbolic.Maybe && access.MayShareEnvironment(in.Source)
}
