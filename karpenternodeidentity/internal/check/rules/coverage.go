package rules

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// reportInstallationCoverage adds what was and was not checked for an installation.
func reportInstallationCoverage(pass *report.Pass, in *installation) {
	reportLimits(pass, in)
	pass.Checkedf("%s; node roles: %s; node classes: %s.",
		formatInstallation(in), textfmt.FormatList(listRoleLabels(in.Nodes)), textfmt.FormatList(listClassNames(in.Classes)))
	reportSettingOrigins(pass, in)
	for _, policy := range in.AssignedPolicies {
		if policy.ARN != "" {
			pass.Checkedf("Policy %s is attached to no role in the input, and was counted as the controller's.", policy.Name)
		}
	}

	if len(in.Classes) == 0 && !in.IsPassRoleOnly() {
		pass.Skipf("Permissions that depend on node classes and node pools, such as for spec.role or EBS keys: add their manifests.")
	}
	if in.QueueARN != "" && in.Queue == nil {
		pass.Skipf("The interruption queue's policy and KMS key, which no template in the input defines.")
	}
	reportLaunchCoverage(pass, in)
	if in.Release != nil && in.Release.HasUnresolvedValues() {
		pass.Skipf("The chart's values, which are known only at deployment.")
	}
	if in.Release != nil && in.Release.Partial {
		pass.Skipf("The rest of the controller's settings: %s contains only some. Add its other values files, or the Deployment.", in.Release.Source)
	}
	if len(in.Role.ExternalGrants) > 0 {
		pass.Skipf("Whether the statements that synth printed for %s were attached to it: add an account snapshot.", in.Role)
	}
	if in.Role.Origin == model.Synthetic && in.FindTrustPolicy(in.Role) == nil {
		pass.Skipf("The controller role's trust policy and permissions boundary: its policies are attached to no role in the input.")
	} else if in.HasKnownRole() && !in.IsPassRoleOnly() && !in.AutoMode && len(in.ControllerBindings) == 0 {
		pass.Skipf("Whether the trust policy of %s matches its service account, whose binding is not in the input.", in.Role)
	}
}

func listClassNames(classes []*model.NodeClass) (names []string) {
	for _, class := range classes {
		names = append(names, class.Name)
	}
	return names
}

// formatInstallation names the Karpenter version, controller role and cluster that were checked.
func formatInstallation(in *installation) string {
	product := "Karpenter"
	switch {
	case in.IsPassRoleOnly():
		return fmt.Sprintf("iam:PassRole by %s", in.Role)
	case in.AutoMode:
		product = "EKS Auto Mode"
	case in.Version != nil:
		product += " " + in.Version.String()
	}
	if !in.HasKnownRole() {
		return fmt.Sprintf("%s without its IAM policies, on cluster %s", product, in.ClusterName)
	}
	return fmt.Sprintf("%s as %s, on cluster %s in %s", product, in.Role, in.ClusterName, in.Env.Region)
}

// reportLimits adds the missing inputs that affect the result most.
func reportLimits(pass *report.Pass, in *installation) {
	principal := "the controller"
	if in.AutoMode {
		principal = "the cluster's role"
	}
	if cluster := symbolic.KeepLiteral(in.ClusterName); cluster != "" {
		principal += " of cluster " + cluster
	}
	if !in.HasKnownRole() || in.WithAssignedPolicies(in.Role).IsNameOnly() {
		pass.Limitf("The IAM permissions of %s: the input has none of its policies. Add the template, Terraform plan or account snapshot that contains them.", principal)
	}
	switch {
	case in.IsPassRoleOnly():
		pass.Skipf("The other requests of %s: set --karpenter-version.", in.Role)
	case in.Version == nil && !in.AutoMode:
		pass.Limitf("Version-specific checks were skipped because the Karpenter version is unknown. Set --karpenter-version.")
	}
}

// reportSettingOrigins adds where the version, the cluster name and the queue name came from.
func reportSettingOrigins(pass *report.Pass, in *installation) {
	var origins []string
	for _, setting := range []discovery.Setting{discovery.SettingVersion, discovery.SettingCluster, discovery.SettingQueue} {
		switch origin, isKnown := in.Origins[setting]; {
		case !isKnown:
		case origin.Inferred:
			origins = append(origins, fmt.Sprintf("the %s was inferred from %s", setting, origin))
		default:
			origins = append(origins, fmt.Sprintf("the %s is from %s", setting, origin))
		}
	}
	if len(origins) > 0 {
		pass.Checkedf("%s.", textfmt.Capitalize(strings.Join(origins, "; ")))
	}
}

// reportLaunchCoverage adds the dependencies of a launch that are not in the input.
func reportLaunchCoverage(pass *report.Pass, in *installation) {
	if in.IsPassRoleOnly() || !in.HasKnownRole() {
		return
	}
	pass.Skipf("The account's default EBS key and the key of a shared AMI, which no input contains. " +
		"The controller needs access to either if it is a customer managed key.")
	for _, d := range in.Decisions.Controller {
		if d.Call == "grant-ebs-key" && d.Outcome == iam.Allowed && in.Model.FindKey(d.Resource, in.Source) == nil {
			pass.Skipf("The policy of the EBS key %s, which no template in the input defines.", d.Resource)
		}
	}
	if in.Metadata != nil && in.Metadata.LaunchVPC != "" {
		pass.Skipf("Whether the subnets and security groups that no template defines are in LaunchVpc.")
	}
	if in.Metadata != nil && len(in.Metadata.AMIOwners) > 0 {
		pass.Skipf("Whether the AMIs and snapshots that a node class selects without an owner belong to AMIOwners.")
	}
}

// reportInputCoverage adds what was not checked for any installation.
func reportInputCoverage(pass *report.Pass, m *model.Model) {
	if len(m.OpaqueSections) > 0 {
		var logicalIDs []string
		for _, gap := range m.OpaqueSections {
			logicalIDs = append(logicalIDs, gap.LogicalID)
		}
		pass.Skipf("The resources of %s, which are not in the input.", textfmt.FormatList(logicalIDs))
	}
	for _, stack := range m.Stacks {
		if len(stack.UnresolvedResources) > 0 {
			pass.Limitf("Values that %s marks as unknown or sensitive in %s. A later plan, created after this one is applied, will resolve the unknown ones.",
				stack.File, textfmt.FormatList(textfmt.Deduplicate(stack.UnresolvedResources)))
		}
	}
	if len(m.SCPs) == 0 {
		pass.Skipf("Service control policies: pass them with --scp.")
	}
}
