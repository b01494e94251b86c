package rules

import (
	"cmp"
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/guard"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var guardRejects = analyzer{
	ID: "guard-rejects", Severity: report.Error,
	Summary: "The update guard fails the deployment of a stack before that stack changes.",
	Description: "The finding has the guard's code, and the steps of [that code](changing.md). Every pool is assumed to have running " +
		"nodes. The other findings then cover only the stacks that can be deployed before the rejected one.",
	Run: runGuardRejects,
}

func runGuardRejects(pass *report.Pass, a *analysis) {
	var groups [][]changeset.Rejection
	indexByFix := map[[2]string]int{}
	for _, rejection := range a.Update.Rejections {
		key := [2]string{rejection.Stack, guardMessages[rejection.Code].fix}
		if _, found := indexByFix[key]; !found {
			indexByFix[key], groups = len(groups), append(groups, nil)
		}
		groups[indexByFix[key]] = append(groups[indexByFix[key]], rejection)
	}
	for _, group := range groups {
		reportRejections(pass, a, group)
	}
}

// reportRejections reports rejections of one stack that have the same fix, under the code of the first.
func reportRejections(pass *report.Pass, a *analysis, group []changeset.Rejection) {
	first := group[0]
	texts := guardMessages[first.Code]
	var labels []string
	for _, rejection := range group {
		if rejection.Code == first.Code {
			labels = append(labels, formatGuardResource(rejection.Resource))
		}
		if rejection.IsRename {
			texts.fix = formatRenameFix("deploy the old app with RemovalPolicy: awscdk.RemovalPolicy_RETAIN on the add-on", "set AdoptExisting: true on the add-on")
		}
	}
	a.report(pass, first.Source, impact{effect: updateRejected, symptom: "The deployment fails before it changes that stack."}, report.Finding{
		Subject: newSubject(first.Stack, string(first.Code)),
		Message: fmt.Sprintf("the update guard of %s rejects this update with [%s]: %s.", first.Stack, first.Code, fmt.Sprintf(texts.cause, textfmt.FormatList(labels))),
		Fix:     texts.fix,
	})
}

// formatGuardResource omits the name of a role, which is only a description for comparison.
func formatGuardResource(r guard.Resource) string {
	switch r.Kind {
	case guard.Release:
		return "Helm release " + r.Replacing
	case guard.NodeClass, guard.NodePool, guard.NodeOverlay:
		return string(r.Kind) + " " + r.Name
	default:
		return string(r.Kind) + " " + cmp.Or(r.LogicalID, "of this stack")
	}
}

const (
	moveFix = "Undo the edit, or take two deployments: (1) deploy the old app with RemovalPolicy: awscdk.RemovalPolicy_RETAIN on the " +
		"add-on, class or pool, unless that is deployed; (2) make the edit with AdoptExisting: true on it (for GitOps, just make the edit). " +
		"Remove both props in any later deployment. If the node identity moves too, follow docs/changing.md for a whole Karpenter."
	identityFix = "Undo the edit, and take two deployments: (1) keep the node identity and its class; add a second identity " +
		"(under Karpenter, with AddNodeIdentity) and a new class that has it, point the pools at the new class, deploy, and wait until " +
		"no node claim is Drifted; (2) remove the old class and identity (under Karpenter, move a brought profile to Nodes, and then " +
		"remove AddNodeIdentity and the class's Identity). With aws-auth, or to keep the class's name, deploy the second identity alone, " +
		"and then give it to the class."
)

// guardMessages contains, for each code, the format string of the cause, whose argument is the resource list, and the fix.
var guardMessages = map[guard.Code]struct{ cause, fix string }{
	guard.StillDeclared:   {"clean-up would delete %s, which the app still declares", moveFix},
	guard.RollbackDeletes: {"a rollback would delete %s, already deployed under another logical id", moveFix},
	guard.ClusterChanged: {
		"%s would move to another cluster, or to another expression for its name",
		"Undo the edit. For another cluster, remove the pools and the add-on in an earlier deployment. For the same cluster, " +
			"follow docs/changing.md for a whole Karpenter.",
	},
	guard.IdentityInUse:       {"running nodes use %s, which would be deleted or replaced", identityFix},
	guard.IdentityNotDeployed: {"%s would get an identity that this update creates, so a rollback would lock out the new nodes", identityFix},
	guard.AccessStillNeeded: {
		"the app still needs %s, which would be deleted or replaced",
		"With a node group on the role, set ClusterAccess: ClusterAccessOwnEntry on the node identity. With the role in a second " +
			"stack, set ClusterAccessNone there. To remove the identity that owns a shared entry, first deploy " +
			"awscdk.RemovalPolicies_Of(identity).Retain for AWS::EKS::AccessEntry, with ClusterAccessNone on the other identities. " +
			"For another OS, add a second identity, with a role and a class of its own.",
	},
	guard.EntryExists:      {"%s already exists outside this stack", "Set ClusterAccess: ClusterAccessNone on the node identity."},
	guard.ReleaseInstalled: {"%s is already installed, and not by this stack", releaseAdoptionFix},
	guard.OIDCProviderDeleted: {
		"%s would be deleted, and other workloads may use it",
		"To keep it, call OpenIdConnectProvider() on the cluster. To delete it, deploy with -c " + guard.AllowedKey + "=OIDCProvider.",
	},
	guard.ControllerReplaced: {
		"%s would be replaced, and other stacks grant it iam:PassRole",
		"Update all stacks at once: cdk deploy --all -c " + guard.AllowedKey + "=ControllerRole. With strong references, first " +
			"deploy the old app with --all and the context @aws-cdk/core:defaultCrossStackReferences=both, and keep that context.",
	},
}

const releaseAdoptionFix = "To take it over, first deploy its present stack with RemovalPolicy RETAIN on the add-on, unless that " +
	"is deployed. Then set AdoptExisting: true on the new add-on."
