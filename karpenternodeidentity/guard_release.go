package karpenternodeidentity

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/guard"
)

// A releaseCheck stops an add-on from taking over a Helm release that another stack or tool
// installed. Helm would upgrade it without complaint, and a rollback would then uninstall it.
type releaseCheck struct {
	guard    *updateGuard
	resource awscdk.CfnResource
	// revisions is the token of the names of the Secrets in which Helm records the release as deployed.
	revisions string
}

// addReleaseCheck puts the check before the first chart. It is below the add-on, so that it has the dependencies
// and conditions that the user gives the charts. It does nothing if g is nil.
func (k *KarpenterAddOn) addReleaseCheck(g *updateGuard, firstChart constructs.Construct) {
	if g == nil {
		return
	}
	scope := constructs.NewConstruct(k, new("ReleaseCheck"))
	// A first installation that failed leaves a release too, but not as deployed.
	query, revisions := k.target.kubectl.QueryObjects(scope, "Revisions", k.controller.namespace, "secrets",
		"owner=helm,status=deployed,name="+k.release, ".kind}:{.items[*].metadata.name")
	core.ApplyRemovalPolicy(query, awscdk.RemovalPolicy_RETAIN)
	k.releaseCheck = &releaseCheck{guard: g, resource: g.newCustomResource(scope, "Check", guard.ReleaseCheckType), revisions: revisions}
	firstChart.Node().AddDependency(k.releaseCheck.resource)
	k.applyStableID(query, "UpdateGuardRevisions", k.release)
	k.applyStableID(k.releaseCheck.resource, "UpdateGuardRelease", k.release)
}

// finalizeReleaseCheck gives the check the release as the guard lists it.
func (k *KarpenterAddOn) finalizeReleaseCheck(release guard.Resource) {
	check := k.releaseCheck
	release.Revisions = check.revisions
	check.guard.setProperties(check.resource, guard.Properties{Resources: []guard.Resource{release}})
	// An association would redirect the installed controller's next pods. With a dependency of the user's, waiting could be a cycle.
	if association := k.controller.association; association != nil && k.controller.stack == k.stack && !cdkutil.HasDependencies(k) {
		association.Node().AddDependency(check.resource)
	}
}
