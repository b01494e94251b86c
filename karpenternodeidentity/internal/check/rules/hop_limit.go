package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var hopLimit = installationRule{
	ID: "hop-limit", Severity: report.Warning,
	Summary: "An add-on uses the node role, but a node class blocks pod access to instance metadata.",
	Description: "With a node class's default hop limit of 1, pods without `hostNetwork` cannot get the node's credentials. Reported for the CSI drivers, " +
		"the load balancer controller and external-dns, when the add-on has no role in the input, and a node role has its permissions.",
	Run: checkHopLimit,
}

func checkHopLimit(pass *report.Pass, in *installation) {
	blockingClasses := model.Filter(in.Classes, func(class *model.NodeClass) bool {
		return class.Spec != nil && class.Spec.OS() != launch.Windows && class.Spec.BlocksIMDSForPods()
	})
	if in.AutoMode || len(blockingClasses) == 0 {
		return
	}
	for _, addOn := range permissions.AddOns {
		if !usesNodeRole(in, addOn) {
			continue
		}
		pass.Report(report.Finding{
			Source: blockingClasses[0].Source, Related: blockingClasses[0].Child("spec", "metadataOptions"), Subject: newResourceSubject(addOn.Name),
			Message: fmt.Sprintf("The add-on %s has no IAM role, so it uses the node role, but spec.metadataOptions of node class %s, "+
				"whose hop limit defaults to 1, blocks pod access to instance metadata.", addOn.Name, textfmt.FormatList(listClassNames(blockingClasses))),
			Symptom: `On Karpenter's nodes its pods log "no EC2 IMDS role found" or "NoCredentialProviders".`,
			Fix: fmt.Sprintf("Bind its service account %s to a role, with Pod Identity or IRSA. Or set metadataOptions.httpPutResponseHopLimit "+
				"to 2, which exposes the node role to every pod and replaces the nodes.", addOn.ServiceAccount),
		})
	}
}

// usesNodeRole reports whether addOn is installed without a role, and a node role has its permissions.
func usesNodeRole(in *installation, addOn permissions.AddOn) bool {
	installed := in.Model.FindAddons(in.HostClusterName, addOn.Name, in.Source)
	mayHaveRole := func(a *model.Addon) bool { return a.MayHaveRole || a.Name != addOn.Name }
	if len(installed) == 0 || slices.ContainsFunc(installed, mayHaveRole) || len(in.Model.FindServiceAccountBindings(addOn.ServiceAccount, in.HostClusterName, in.Source)) > 0 {
		return false
	}
	grantsPermissions := func(p *model.Policy) bool {
		return strings.HasPrefix(iam.BaseName(p.ARN), addOn.Policy) || !p.IsAWSManaged() && p.AllowsExplicitly(addOn.Action)
	}
	nodeRoles := in.Roles()[1:]
	for _, access := range in.Model.ClusterAccesses {
		if access.Method == model.ViaEKS && model.MayShareCluster(access.Cluster, access.Source, in.HostClusterName, in.Source) {
			nodeRoles = append(nodeRoles, in.Model.FindRole("", access.RoleARN, access.Source))
		}
	}
	return slices.ContainsFunc(nodeRoles, func(r *model.Role) bool { return r != nil && slices.ContainsFunc(r.Policies(), grantsPermissions) })
}
