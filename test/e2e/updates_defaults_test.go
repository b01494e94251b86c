package e2e

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/test/e2e/cloudformation"
)

// TestDefaultsLoseNoNode deploys the edits that would lose nodes without the update guard, and then the steps that docs/changing.md
// gives for them. Each deployment is also tried with a failure after its last resource. The steps of a scenario build on each other.
func TestDefaultsLoseNoNode(t *testing.T) {
	t.Parallel()
	t.Run("access entries", testAccessEntries)
	t.Run("teams", testTeams)
	t.Run("aws-auth", testAWSAuth)
	t.Run("one construct", testKarpenterConstruct)
	t.Run("imported cluster", testImportedCluster)
	t.Run("Auto Mode", testAutoMode)
}

const (
	nodesPath = "Platform/Nodes"
	retain    = awscdk.RemovalPolicy_RETAIN
)

func bringProfile(app *appConfig) { app.identities[nodesPath].bringsProfile = true }

// identityEdits apply to access entries, aws-auth and Auto Mode.
var identityEdits = []rejectedEdit{
	{name: "a brought profile", code: "identity-in-use", apply: bringProfile},
	{name: "a renamed identity", code: "identity-in-use", apply: func(app *appConfig) { app.moveConstruct(nodesPath, "Platform/Workers") }},
	{name: "a RoleName", code: "identity-in-use", apply: func(app *appConfig) { app.identities[nodesPath].props.RoleName = new("nodes") }},
	{name: "a Path", code: "identity-in-use", apply: func(app *appConfig) { app.identities[nodesPath].props.Path = new("/team/") }},
	{name: "a new identity for the class", code: "identity-not-deployed", apply: func(app *appConfig) {
		app.identities["Platform/Green"], app.classes[app.poolClass] = &identityConfig{}, "Platform/Green"
	}},
	{name: "the class and the pool in another stack", code: "still-declared", apply: func(app *appConfig) { app.objectStack = "Team" }},
}

// addOnEdits apply to access entries and aws-auth.
var addOnEdits = []rejectedEdit{
	{name: "a wrapped identity", code: "identity-in-use", apply: func(app *appConfig) {
		app.moveConstruct(nodesPath, "Platform/Compute/Nodes")
	}},
	{name: "a renamed add-on", code: "still-declared", apply: func(app *appConfig) { app.addOnPath = "Platform/Autoscaler" }},
	{name: "a wrapped add-on", code: "still-declared", apply: func(app *appConfig) { app.addOnPath = "Platform/AddOns/Karpenter" }},
	{name: "the add-on in another stack", code: "still-declared", apply: func(app *appConfig) { app.addOnPath = "AddOns/Karpenter" }},
	{name: "GitOps instead of the add-on", code: "still-declared", apply: func(app *appConfig) { app.gitOps = true }},
}

// testAccessEntries uses the three constructs, awseksv2 and Helm 4. It starts from the last commit without a guard.
func testAccessEntries(t *testing.T) {
	s := startScenario(t, helm4, newAppConfig(olderVersion))
	app := s.app

	s.runStep("deploy the template of 1957c49", func() {
		s.createFromFile("testdata/1957c49.template.json") // It is never regenerated.
		s.runWorkload()
	})
	s.runStep("a guard that cannot start does not block the rollback of the upgrade", func() {
		before := s.takeSnapshot()
		s.assertFailsWithoutGuardFunction("Platform")
		s.assertKept(before)
	})
	s.runStep("upgrade from 1957c49", s.failThenUpgrade)

	s.runRejectedEdits(slices.Concat(identityEdits, addOnEdits, []rejectedEdit{
		{name: "another OS", code: "access-still-needed", apply: func(app *appConfig) {
			app.identities[nodesPath].props.OS = k.OSWindows
			app.classSpec = object{"amiSelectorTerms": []any{object{"alias": "windows2022@latest"}}}
		}},
		{
			name: "another cluster name", code: "cluster-changed", apply: func(app *appConfig) { app.clusterName = new("other") },
			unguardedIDPrefix: "ClusterKubectlProviderHandlerServiceRoleDefaultPolicy", // It follows the new cluster.
		},
		{name: "a node group on the role", code: "access-still-needed", apply: func(app *appConfig) { app.nodeGroupIdentity = nodesPath }},
	})...)
	s.runStep("a node group on the role, with ClusterAccessOwnEntry", func() {
		app.nodeGroupIdentity, app.identities[nodesPath].props.ClusterAccess = nodesPath, k.ClusterAccessOwnEntry
		s.failThenUpdate()
	})

	s.runStep("move the add-on 1: retain", func() {
		app.addOn.RemovalPolicy = retain
		s.failThenUpdate()
	})
	s.runStep("move the add-on 2: adopt", func() {
		app.addOnPath, app.addOn.AdoptExisting = "AddOns/Karpenter", true
		s.failThenUpdate()
	})
	s.runStep("replace the identity 1: a second identity and class", func() {
		app.addOn = defaultAddOnProps
		app.identities["Team/Green"], app.classes["green"], app.poolClass = &identityConfig{}, "Team/Green", "green"
		s.failThenReplaceNodes("AddOns", "Green")
	})
	s.runStep("replace the identity 2: remove the old ones", func() {
		app.nodeGroupIdentity = ""
		delete(app.identities, nodesPath)
		s.removeClass("default", func() { delete(app.classes, "default") })
	})

	addDependency := func(app *appConfig) { app.stackDependencies = map[string]string{"Team": "AddOns"} }
	s.runRejectedEdits(rejectedEdit{name: "a stack dependency that moves the pool", code: "still-declared", apply: addDependency})
	s.runStep("move the pool 1: retain", func() {
		app.objectRemovalPolicy = retain
		s.failThenUpdate()
	})
	s.runStep("move the pool 2: adopt", func() {
		addDependency(app)
		app.adoptsObjects = true
		s.failThenUpdate()
	})
}

// removeClass deploys edit, which removes the class name, with a rollback first.
func (s *updateScenario) removeClass(name string, edit func()) {
	s.Helper()
	before := s.takeSnapshot()
	delete(before, classKind.Kind+"/"+name)
	delete(before, autoModeClassKind.Kind+"/"+name)
	edit()
	s.failThenUpdateStacks(s.planUpdate(), func() { s.assertNoImpact(before) })
	if objects := s.snapshotObjects(); len(objects) != 2 {
		s.Errorf("the cluster has %v, expected one class and one pool", objects)
	}
}

// assertFailsWithoutGuardFunction checks that a deployment which creates a guard whose function cannot start is rolled back completely.
func (s *updateScenario) assertFailsWithoutGuardFunction(stackName string) {
	s.Helper()
	s.guard.cannotStart = true
	stacks := s.synthesize()
	err := s.cloudFormation.Deploy(stackName, stacks[findStackIndex(stacks, stackName)].Data)
	s.guard.cannotStart = false
	if !errors.Is(err, errNoResponse) || errors.Is(err, cloudformation.ErrRollbackFailed) {
		s.Errorf("the deployment ended with %v, expected no response and a complete rollback", err)
	}
}

// testAWSAuth uses the three constructs, Helm 3, and awseks with its default authentication mode.
func testAWSAuth(t *testing.T) {
	s := startScenario(t, helm3, newAppConfig(currentVersion))
	app := s.app
	app.awseks, app.awsAuth = true, true

	s.runStep("deploy", func() {
		s.create()
		s.runWorkload()
	})
	s.runRejectedEdits(slices.Concat(identityEdits, addOnEdits, []rejectedEdit{
		{name: "a new identity and a new class for the pool", code: "identity-not-deployed", apply: func(app *appConfig) {
			app.identities["Platform/Green"], app.classes["green"], app.poolClass = &identityConfig{}, "Platform/Green", "green"
		}},
	})...)
	s.runStep("a node group on the role", func() {
		app.nodeGroupIdentity = nodesPath
		s.failThenUpdate()
	})

	s.runStep("rename the add-on 1: retain", func() {
		app.addOn.RemovalPolicy = retain
		s.failThenUpdate()
	})
	s.runRejectedEdits(rejectedEdit{
		name: "a retained add-on that is renamed without AdoptExisting", code: "rollback-deletes",
		apply: func(app *appConfig) { app.addOnPath, app.addOn.RemovalPolicy = "Platform/Autoscaler", "" },
	})
	s.runStep("rename the add-on 2: adopt", func() {
		app.addOnPath, app.addOn.AdoptExisting = "Platform/Autoscaler", true
		s.failThenUpdate()
	})

	s.runStep("replace the identity 1: deploy it alone", func() {
		app.addOn = defaultAddOnProps
		app.identities["Platform/Green"] = &identityConfig{props: nodeProps{Path: new("/team/"), LogicalIDs: k.LogicalIDsStable}}
		s.failThenUpdate()
	})
	s.runStep("replace the identity 2: give it to the class", func() {
		app.classes["default"] = "Platform/Green"
		s.failThenReplaceNodes("Platform", "Green")
	})
	const wrappedPath = "Platform/Compute/Green"
	s.runStep("replace the identity 3: remove the old one, and wrap the stable one", func() {
		app.nodeGroupIdentity = ""
		delete(app.identities, nodesPath)
		app.moveConstruct("Platform/Green", wrappedPath)
		s.failThenUpdate()
	})

	s.runStep("GitOps 1: retain", func() {
		app.addOn.RemovalPolicy = retain
		s.failThenUpdate()
	})
	s.runStep("GitOps 2: replace the add-on", func() {
		app.gitOps = true
		s.failThenUpdate()
	})
	s.runStep("control: without the guard, a brought profile locks the node out", func() {
		app.context[guardKey], app.identities[wrappedPath] = false, &identityConfig{bringsProfile: true}
		s.update("access-lost", "nodes-replaced")
		s.assertDenied(joinAction)
		if instance := s.getWorkloadInstance(); readWithLock(s.aws, func() bool { return s.aws.mayJoin(&instance) }) {
			s.Errorf("the instance %s still has cluster access", instance.id)
		}
	})
}

// testKarpenterConstruct starts from the README's first example, on a cluster whose name only the deployment knows.
func testKarpenterConstruct(t *testing.T) {
	const oldPath, wrappedPath, newPath = "Platform/Karpenter", "Platform/AddOns/Autoscaler", "Autoscaling/Karpenter"
	s := startScenario(t, helm4, newKarpenterAppConfig(oldPath, ""))
	app := s.app

	s.runStep("deploy", func() {
		s.create()
		s.runWorkload()
	})
	s.runRejectedEdits(
		rejectedEdit{name: "a brought profile", code: "identity-in-use", apply: func(app *appConfig) {
			app.karpenters[oldPath].bringsProfile = true
		}},
		rejectedEdit{name: "a move to another stack", code: "still-declared", apply: func(app *appConfig) {
			app.moveConstruct(oldPath, newPath)
		}},
	)
	s.runStep("rename and wrap it, and add an overlay", func() {
		app.moveConstruct(oldPath, wrappedPath)
		app.karpenters[wrappedPath].hasOverlay = true
		s.failThenUpdate()
		s.runShell("kubectl wait --for condition=Ready nodeoverlay/cheaper --timeout 4m")
	})
	s.runStep("remove the overlay", func() {
		app.karpenters[wrappedPath].hasOverlay = false
		s.failThenUpdate()
		if left := s.runShell("kubectl get nodeoverlays --output name"); left != "" {
			s.Errorf("%s is left", left)
		}
	})
	s.replaceKarpenter("move it", wrappedPath, newPath, newKarpenterConfig(""))

	karpenter := app.karpenters[newPath]
	s.runStep("bring a profile 1: a second identity and class", func() {
		karpenter.bringsProfile, karpenter.hasSecondIdentity, karpenter.classes = true, true, []string{"default", "own"}
		s.failThenReplaceNodes("Autoscaling", "own")
	})
	s.runStep("bring a profile 2: move it to Nodes", func() {
		s.removeClass("default", func() { karpenter.hasSecondIdentity, karpenter.classes = false, []string{"own"} })
	})
	s.runStep("destroy", s.destroyAll)
}

// replaceKarpenter runs the two steps that replace the Karpenter at oldPath with successor, at newPath.
func (s *updateScenario) replaceKarpenter(name, oldPath, newPath string, successor *karpenterConfig) {
	s.runStep(name+" 1: add a second Karpenter, with --no-rollback", func() {
		s.app.karpenters[oldPath].addOn.RemovalPolicy = retain
		s.app.karpenters[newPath] = successor
		successor.addOn.AdoptExisting, successor.controller.ServiceAccountName = true, "karpenter-2"
		before, oldRoleName := s.snapshotObjects(), s.getWorkloadInstance().role
		for _, stack := range s.planUpdate("nodes-replaced") {
			s.failStack(stack, cloudformation.Failure{DisableRollback: true})
			s.updateStack(stack)
		}
		s.waitForInstances("has a new role", func(i *instance) bool { return i.role != oldRoleName })
		s.assertRecovered(before) // The new controller may not pass the old role, which the class has until it is adopted.
	})
	s.runStep(name+" 2: remove the old one", func() {
		delete(s.app.karpenters, oldPath)
		successor.addOn.AdoptExisting = false
		s.failThenUpdate()
	})
}

// testImportedCluster has a Karpenter in a stack that imports the cluster by its name.
func testImportedCluster(t *testing.T) {
	const oldPath, newPath = "AddOns/Karpenter", "AddOns/Karpenter2"
	s := startScenario(t, helm4, newKarpenterAppConfig(oldPath, "demo"))
	app := s.app
	app.clusterName = new("demo")

	s.runStep("deploy", func() {
		s.create()
		s.runWorkload()
	})
	s.runRejectedEdits(
		rejectedEdit{name: "a renamed stack", code: "release-installed", apply: func(app *appConfig) {
			app.moveConstruct(oldPath, "Renamed/Karpenter")
		}},
		rejectedEdit{name: "a token as the cluster's name", code: "still-declared", apply: func(app *appConfig) {
			app.karpenters[oldPath].importedCluster = exportedClusterName
		}},
		rejectedEdit{name: "another cluster", code: "cluster-changed", apply: func(app *appConfig) {
			app.karpenters[oldPath].importedCluster = "other"
		}},
	)
	s.replaceKarpenter("import by a token", oldPath, newPath, newKarpenterConfig(exportedClusterName))

	s.runStep("a guard that cannot start does not block destroy", func() {
		s.guard.cannotStart = true
		s.destroyStack("AddOns")
		s.assertUninstalled()
		s.assertHelmOwnsCRDs("kube-system/karpenter-crd")
	})
	s.runStep("a guard that cannot start does not block the rollback of a new stack", func() { s.assertFailsWithoutGuardFunction("AddOns") })
	s.runStep("install again, after a failed attempt", func() {
		stacks := filterChanged(s.deployed, s.synthesize())
		s.failStack(stacks[0], cloudformation.Failure{})
		s.create()
		s.waitForWorkload()
	})
}

// waitForWorkload waits until a running instance has the workload's pod.
func (s *updateScenario) waitForWorkload() {
	s.Helper()
	s.waitUntil("the workload has a node", func() bool {
		instance := s.getWorkloadInstance()
		return instance.id != "" && !instance.terminated
	})
	s.assertNothingDenied()
}

// testTeams has two team stacks that share a node role. The first owns its access entry, and the second has the class and the pool.
func testTeams(t *testing.T) {
	const addedPath, ownerPath, teamPath = "TeamA/Nodes", "TeamB/Nodes", "TeamC/Nodes"
	s := startScenario(t, helm4, newAppConfig(currentVersion))
	app := s.app
	app.identities = map[string]*identityConfig{ownerPath: {sharesRole: true}, teamPath: {sharesRole: true}}
	app.classes["default"], app.objectStack = teamPath, "TeamC"

	s.runStep("deploy", func() {
		s.create()
		s.runWorkload()
	})
	s.runRejectedEdits(
		rejectedEdit{name: "a team's wrapped identity", code: "identity-in-use", apply: func(app *appConfig) {
			app.moveConstruct(teamPath, "TeamC/Compute/Nodes")
		}},
		rejectedEdit{name: "a stack that shares the role", code: "entry-exists", apply: func(app *appConfig) {
			app.identities[addedPath] = &identityConfig{sharesRole: true}
		}},
		rejectedEdit{name: "the removal of the stack that owns the entry", code: "entry-exists", apply: func(app *appConfig) {
			delete(app.identities, ownerPath)
		}},
		rejectedEdit{name: "another controller role", code: "controller-role", apply: func(app *appConfig) {
			app.controller.RoleName = new("first")
		}},
	)
	s.runStep("a stack that shares the role, with ClusterAccessNone", func() {
		app.identities[addedPath] = &identityConfig{sharesRole: true, props: nodeProps{ClusterAccess: k.ClusterAccessNone}}
		s.failThenUpdate()
	})
	s.runStep("remove the entry's owner and destroy its stack, with ClusterAccessNone on the others", func() {
		app.stacks, app.identities[teamPath].props.ClusterAccess = []string{"TeamB"}, k.ClusterAccessNone
		delete(app.identities, ownerPath)
		s.failThenUpdate()
		before := s.takeSnapshot()
		app.stacks = nil
		s.destroyStack("TeamB")
		s.assertKept(before)
	})

	s.runStep("replace the controller's role, with weak references", func() { s.replaceControllerRole("first") })
	s.runStep("IRSA instead of Pod Identity", func() {
		app.controller.Credentials = k.CredentialsIRSA
		s.failThenUpdate()
		if !readWithLock(s.aws, s.aws.hasPodIdentityAgent) {
			s.Error("the Pod Identity agent was removed")
		}
	})
	usePodIdentity := func(app *appConfig) { app.controller.Credentials = k.CredentialsPodIdentity }
	s.runRejectedEdits(rejectedEdit{name: "Pod Identity instead of IRSA", code: "oidc-provider", apply: usePodIdentity})
	s.runStep("Pod Identity instead of IRSA, with OpenIdConnectProvider", func() {
		usePodIdentity(app)
		app.usesOIDCProvider = true
		s.failThenUpdate()
		if !readWithLock(s.aws, s.aws.hasOIDCProvider) {
			s.Error("the OIDC provider was deleted")
		}
	})

	s.runStep("removing the add-on keeps a team's pool and node", func() {
		before := s.takeSnapshot()
		app.addOnPath = ""
		s.failThenUpdateStacks(s.planUpdate("removed"), func() { s.assertKept(before) })
		if releases := s.runShell("helm list --namespace kube-system --short"); strings.TrimSpace(releases) != "karpenter-crd" {
			s.Errorf("the releases are %q, expected only karpenter-crd", releases)
		}
	})
}

// replaceControllerRole deploys another RoleName while a team's stack grants the role iam:PassRole.
func (s *updateScenario) replaceControllerRole(roleName string) {
	s.Helper()
	before := s.takeSnapshot()
	s.app.controller.RoleName, s.app.context[allowUpdateKey] = &roleName, "ControllerRole"
	s.failThenUpdateStacks(s.planUpdate("permission-gap"), func() { s.assertKept(before) })
	delete(s.app.context, allowUpdateKey)
	// The controller started before the team's stack granted iam:PassRole, and may have cached a failed validation.
	s.runShell("kubectl --namespace kube-system rollout restart deployment/karpenter\n" +
		"kubectl --namespace kube-system rollout status deployment/karpenter --timeout 4m")
	s.assertRecovered(before)
}
