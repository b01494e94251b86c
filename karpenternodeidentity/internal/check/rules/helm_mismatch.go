package rules

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var helmMismatch = installationRule{
	ID: "helm-mismatch", Severity: report.Error,
	Summary: "The chart's cluster name, queue or service account does not match the IAM configuration.",
	Description: "Compares the controller's settings, from a template, values files, Argo CD, Flux or its Deployment, with its " +
		"policies and service account binding. A wrong queue name stops the controller before 1.4, and is a warning from then on.",
	Run: func(pass *report.Pass, in *installation) {
		if in.hasHelmValues() {
			checkClusterName(pass, in)
			checkQueueName(pass, in)
			checkServiceAccount(pass, in)
		}
	},
}

func checkClusterName(pass *report.Pass, in *installation) {
	name := in.Release.ClusterName()
	setting, source := in.Release.LocateSetting("clusterName")
	finding := report.Finding{
		Subject: ClusterNameSetting, Related: source,
		Fix: "Use the cluster's actual name, which is case-sensitive, in both the Helm values and the policy.",
	}
	switch {
	case name == "" && in.Release.Values != nil && !in.Release.Partial:
		finding.Message = "The chart has no settings.clusterName, so the Helm installation fails."
	case name == "":
		return
	case !symbolic.MayEqual(name, in.ClusterName):
		finding.Cluster = in.ClusterName
		finding.Message = fmt.Sprintf(`%s is "%s", but the IAM policies are for cluster "%s".`, setting, name, in.ClusterName)
		finding.Symptom = `Launches have the wrong tags and fail with "UnauthorizedOperation".`
	case !symbolic.MayEqual(name, in.HostClusterName):
		finding.Cluster = in.HostClusterName
		finding.Message = fmt.Sprintf(`%s is "%s", but the chart is installed on cluster "%s".`, setting, name, in.HostClusterName)
		finding.Symptom = "Nodes try to join the wrong cluster."
	default:
		return
	}
	reportOnRelease(pass, in.Release, finding)
}

func checkQueueName(pass *report.Pass, in *installation) {
	name := in.Release.QueueName()
	setting, source := in.Release.LocateSetting("interruptionQueue")
	finding := report.Finding{Severity: report.Warning, Subject: QueueSetting, Related: source}
	policyNamesQueue := slices.ContainsFunc(in.FindReadableQueues(), func(arn string) bool { return !model.IsPattern(arn) })
	switch {
	case in.hasQueueMismatch():
		finding.Principal = in.Role.Label()
		finding.Message = fmt.Sprintf(`%s is "%s", but %s is allowed sqs:ReceiveMessage only on %s.`,
			setting, name, in.Role, textfmt.FormatList(in.FindReadableQueues()))
		finding.Symptom = "The controller logs SQS errors repeatedly, and nodes are interrupted without being drained."
		finding.Fix = "Set settings.interruptionQueue to the name of the queue in the policy, not its ARN or URL."
		if in.Version != nil && in.Version.NeedsQueueAtStart() {
			finding.Severity, finding.Symptom = report.Error, "The controller exits at start-up."
		}
	case name == "" && (policyNamesQueue && !in.Release.Partial || in.Release.Setting("interruptionQueueName") != nil):
		finding.Message = fmt.Sprintf("%s is empty, although there is an interruption queue.", setting)
		finding.Symptom = "Nodes are interrupted without being drained."
		finding.Fix = "Set settings.interruptionQueue to the queue's name."
	default:
		return
	}
	reportOnRelease(pass, in.Release, finding)
}

func checkServiceAccount(pass *report.Pass, in *installation) {
	release := in.Release
	account := release.Namespace + "/" + release.ServiceAccount
	var boundAccounts []string
	for _, binding := range in.Bindings {
		boundAccounts = append(boundAccounts, binding.String())
	}
	otherBinding := model.First(model.Filter(in.Model.FindReleaseBindings(release), func(b *model.ServiceAccountBinding) bool {
		return model.MayShareCluster(b.Cluster, b.Source, in.HostClusterName, in.Source)
	}))
	finding := report.Finding{
		Related: release.LocateValue("serviceAccount"), Subject: ServiceAccountSetting, Principal: in.Role.Label(),
		Symptom: `The controller gets no credentials, or those of its node, ` +
			`and logs "NoCredentialProviders" or denials for a session named i-....`,
		Fix: "Set the release's namespace and serviceAccount.name to those of the binding.",
	}
	describeOtherBinding := func() {
		finding.Resources = []string{otherBinding.Role.LogicalID}
		finding.Message = fmt.Sprintf("The chart uses service account %s, which is bound to %s rather than to %s.", account, otherBinding.Role, in.Role)
		finding.Symptom, finding.Fix = "", "Bind the service account to the controller role."
	}
	switch {
	case slices.ContainsFunc(boundAccounts, func(bound string) bool { return symbolic.MayEqual(bound, account) }):
		return
	case otherBinding != nil && otherBinding.Role.Origin != model.Imported:
		describeOtherBinding()
	case len(boundAccounts) > 0:
		finding.Message = fmt.Sprintf("The chart uses service account %s, but %s is bound to %s.", account, in.Role, textfmt.FormatList(boundAccounts))
	case otherBinding != nil && !release.Complete && symbolic.MayEqual(otherBinding.Role.Name, in.Role.Name):
		return // A placeholder may resolve to the controller role.
	case otherBinding != nil && in.Metadata == nil && !release.Complete:
		describeOtherBinding()
		finding.Severity = report.Warning // That role is not in the input, and may have sufficient permissions.
	case in.Metadata != nil && in.Metadata.Raw.Credentials == metadata.IRSA && release.CreatesServiceAccount && !release.Partial:
		finding.Message = fmt.Sprintf("The chart's service account %s lacks the annotation %s.", account, karpenter.RoleAnnotation)
		finding.Fix = "Pass the controller identity's HelmValues to the chart."
	case in.Metadata != nil && in.Metadata.Raw.Credentials == metadata.PodIdentity:
		finding.Message = fmt.Sprintf("The Pod Identity association of service account %s is not in the template.", account)
		finding.Fix = "Keep the association, or set Credentials: CredentialsNone if it is created elsewhere."
	case otherBinding == nil && isBindingExpected(in):
		finding.Severity = report.Warning
		finding.Message = fmt.Sprintf("Nothing in the input binds service account %s to %s.", account, in.Role)
		finding.Symptom = "Unless it is bound elsewhere: " + finding.Symptom
		finding.Fix = fmt.Sprintf("Add %s, or the annotation %s.", release.Terms().PodIdentityAssociation, karpenter.RoleAnnotation)
	default:
		return
	}
	reportOnRelease(pass, release, finding)
}

// isBindingExpected reports whether the stacks define the cluster, the release and a controller role that does not trust EC2.
func isBindingExpected(in *installation) bool {
	return in.Metadata == nil && in.Cluster != nil && in.Release.Complete && in.Role.Origin == model.Planned && !in.Decisions.Trust.AllowsEC2[in.Role]
}
