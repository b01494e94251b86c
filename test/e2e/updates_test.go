package e2e

import (
	"fmt"
	"strings"
	"testing"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// TestUpdates edits deployed stacks while a node runs. The steps of a scenario build on each other, so run it whole.
func TestUpdates(t *testing.T) {
	t.Parallel()
	t.Run("first release", testFirstRelease)
	t.Run("versions and namespace", testVersionsAndNamespace)
	t.Run("controller props", testControllerProps)
}

// testFirstRelease uses awseksv2 and Helm 4. It starts from the first release of this library.
func testFirstRelease(t *testing.T) {
	s := startScenario(t, helm4, newAppConfig(olderVersion))
	app := s.app

	s.runStep("deploy the template of the first release", func() {
		// Commit 09bc2b5 wrote it for the same app. It is never regenerated.
		s.createFromFile("testdata/released.template.json")
		s.runWorkload()
		if owned, _ := s.countOwnedCRDs("kube-system/karpenter-crd"); owned > 0 {
			s.Error("Helm 4 left the CRDs their owner, so the next step shows nothing")
		}
	})
	s.runStep("upgrade the library", func() {
		s.failThenUpgrade()
		s.assertHelmOwnsCRDs("kube-system/karpenter-crd")
	})
	s.runStep("stable ids 1: retain", func() {
		app.addOn.RemovalPolicy = retain
		s.failThenUpdate()
	})
	s.runStep("stable ids 2: adopt", func() {
		app.addOn.LogicalIDs, app.addOn.AdoptExisting = k.LogicalIDsStable, true
		s.failThenUpdate()
	})
	s.runStep("stable ids 3: stop retaining", func() {
		app.addOn.RemovalPolicy, app.addOn.AdoptExisting = "", false
		s.failThenUpdate()
	})
	s.runStep("rename and wrap the add-on", func() {
		app.addOnPath = "Platform/AddOns/Autoscaler"
		s.failThenUpdate()
	})
	s.runStep("Auto Mode is stopped at synth", func() {
		edited := app.clone()
		edited.autoMode = true
		_, err := s.trySynthesize(edited)
		if !strings.Contains(fmt.Sprint(err), "Auto Mode") || !strings.Contains(fmt.Sprint(err), "NODEGROUP") {
			s.Errorf("synth ended with %v", err)
		}
		edited.context[failSynthKey] = false
		next, err := s.trySynthesize(edited)
		s.requireNoError(err)
		s.assertPredicted(audit.Input{Files: s.deployed}, audit.Input{Files: next.stacks}, "auto-mode", "change-unjudged", "compute-lost")
	})
	s.runStep("another cluster 1: remove the pool and the add-on", func() {
		app.addOnPath = ""
		s.update("removed")
		if s.aws.hasInstanceWithRole("Nodes") {
			s.Error("an instance is left")
		}
	})
	s.runStep("another cluster 2: rename the cluster, and install again", func() {
		app.addOnPath, app.clusterName = "Platform/Karpenter", new("other")
		s.update("cluster-replaced")
		s.waitForWorkload()
	})
	s.runStep("delete the stack", s.destroyAll)
}

// testVersionsAndNamespace uses awseks and Helm 3. It starts from a Karpenter that was installed by hand.
func testVersionsAndNamespace(t *testing.T) {
	s := startScenario(t, helm3, newAppConfig(olderVersion))
	app := s.app
	app.awseks, app.addOnPath, app.context[referencesKey] = true, "", "strong"
	app.identities = map[string]*identityConfig{"Team/Blue": {props: nodeProps{InstanceProfileName: new("blue")}}, "Team/Green": {}}
	app.classes = map[string]string{"default": "Team/Blue", "green": "Team/Green"}
	handOver := func(cluster, namespace string) {
		s.runDocumentedScript("migrating.md", "Hand over the CRDs", "CLUSTER="+cluster, "RELEASE=karpenter", "NAMESPACE="+namespace,
			"CHART=$CHARTS/karpenter-crd-"+app.controller.KarpenterVersion+".tgz", "VERSION="+app.controller.KarpenterVersion)
	}

	s.runStep("install by hand", func() {
		s.create()
		s.runShell("helm install karpenter karpenter --repo $CHARTS -n kube-system --set settings.clusterName=demo --version " + olderVersion)
		s.runShell("kubectl wait --for condition=Established crds --all --timeout 4m")
		s.runShell("kubectl apply --filename testdata/by-hand.yaml")
		s.runWorkload()
	})
	s.runStep("migrate 1: adopt", func() {
		handOver(autoModeCluster, "kube-system")
		if owned, _ := s.countOwnedCRDs("kube-system/karpenter-crd"); owned > 0 {
			s.Error("the script took the CRDs of an Auto Mode cluster")
		}
		handOver("demo", "kube-system")
		s.assertHelmOwnsCRDs("kube-system/karpenter-crd")
		app.addOnPath = "Platform/Karpenter"
		app.addOn.LogicalIDs, app.addOn.RemovalPolicy, app.addOn.AdoptExisting = k.LogicalIDsStable, retain, true
		s.failThenUpdate()
	})
	s.runStep("migrate 2: stop retaining", func() {
		app.addOn.RemovalPolicy, app.addOn.AdoptExisting = "", false
		s.updateWithNoImpact()
	})
	s.runStep("move the pool to another identity's class", func() {
		app.poolClass = "green"
		s.updateAndReplaceNodes("Green")
	})
	s.runStep("give the class another identity", func() {
		app.classes["green"] = "Team/Blue"
		s.updateAndReplaceNodes("Blue")
	})
	s.runStep("a change of OS fails with no impact, even with allowUpdate", func() {
		app.context[allowUpdateKey] = "AccessEntry"
		defer delete(app.context, allowUpdateKey)
		app.identities["Team/Green"].props.OS = k.OSWindows
		s.assertUpdateFails("Team", "already in use", "already-exists")
	})
	s.runStep("remove the old identity", func() {
		delete(app.identities, "Team/Green")
		s.updateWithNoImpact()
	})
	s.runStep("replace the controller's role 1: strong and weak references", func() {
		app.context[referencesKey] = "both"
		s.failThenUpdate()
	})
	s.runStep("replace the controller's role 2: allowUpdate", func() { s.replaceControllerRole("controller") })
	s.runStep("upgrade Karpenter", func() {
		app.controller.OtherKarpenterVersion = currentVersion
		s.updateWithNoImpact()
		app.controller.KarpenterVersion, app.controller.OtherKarpenterVersion = currentVersion, olderVersion
		// The upgrade guide announces drift. The controller raises its hash's version too, and so spares these nodes.
		before := s.takeSnapshot()
		s.update("version-changed")
		s.assertNoImpact(before)
		s.assertControllerVersion(currentVersion)
		app.controller.OtherKarpenterVersion = ""
		s.updateWithNoImpact()
	})
	s.runStep("a change of namespace fails with no impact", func() {
		app.addOn.RemovalPolicy = retain
		s.update()
		app.controller.Namespace = "karpenter"
		s.assertUpdateFails("Platform", "invalid ownership metadata", "release-renamed")
	})
	s.runStep("change the namespace by the docs", func() {
		before := s.takeSnapshot()
		s.runDocumentedScript("changing.md", "## Change the namespace or the release name", "OLD_RELEASE=karpenter", "OLD_NAMESPACE=kube-system")
		handOver("demo", "karpenter")
		s.assertHelmOwnsCRDs("karpenter/karpenter-crd")
		s.waitUntil("the old controller has stopped", func() bool { return readWithLock(s.aws, func() bool { return len(s.aws.sessions) == 0 }) })
		s.updateWithUnknownImpact("release-renamed")
		app.addOn.RemovalPolicy = ""
		s.update()
		s.assertNoImpact(before)
	})
	s.runStep("downgrade Karpenter", func() {
		app.controller.KarpenterVersion, app.controller.OtherKarpenterVersion = olderVersion, currentVersion
		s.updateWithNoImpact()
		s.assertControllerVersion(olderVersion)
		app.controller.OtherKarpenterVersion = ""
		s.updateWithNoImpact()
	})
	s.runStep("delete the stacks", s.destroyAll)
}

// testControllerProps ends with a control, which shows that OtherKarpenterVersion is needed.
func testControllerProps(t *testing.T) {
	s := startScenario(t, helm4, newAppConfig(currentVersion))
	app := s.app

	s.runStep("deploy", func() {
		s.create()
		s.assertHelmOwnsCRDs("kube-system/karpenter-crd")
		s.runWorkload()
	})
	s.runStep("confine the launches", func() {
		app.launchVpc, app.controller.AMIOwners = true, []string{"amazon"}
		s.failThenUpdate()
	})
	s.runStep("stop confining them", func() {
		app.launchVpc, app.controller.AMIOwners = false, nil
		s.updateWithNoImpact()
	})
	s.runStep("give the policies a path", func() {
		app.controller.PolicyPath = new("/karpenter/")
		s.failThenUpdate()
	})
	s.runStep("name the queue", func() {
		before := s.takeSnapshot()
		app.controller.InterruptionQueueName = new("interruptions")
		s.update("permission-gap")
		// The policy moves to the new queue before the pods do.
		s.assertDenied("sqs:ReceiveMessage")
		s.assertNoImpact(before)
	})
	s.runStep("change to IRSA", func() {
		app.controller.Credentials = k.CredentialsIRSA
		s.updateWithNoImpact()
	})
	s.runStep("replace the IRSA role", func() {
		before := s.takeSnapshot()
		app.controller.RoleName = new("controller")
		s.update("permission-gap")
		// The policies move to the new role before the pods do.
		s.assertDenied("ec2:DescribeInstanceStatus")
		s.assertNoImpact(before)
	})
	s.runStep("change to Pod Identity, with allowUpdate", func() {
		app.controller.Credentials, app.context[allowUpdateKey] = k.CredentialsPodIdentity, "OIDCProvider"
		s.failThenUpdate("removed")
		delete(app.context, allowUpdateKey)
		if readWithLock(s.aws, s.aws.hasOIDCProvider) {
			s.Error("the OIDC provider is left")
		}
	})
	s.runStep("rename the controller identity", func() {
		app.controllerPath, app.controller.RoleName = "Platform/Renamed", nil
		before := s.takeSnapshot()
		// The gap is in PassRole alone, which moves to the new role. Nothing is launched meanwhile.
		s.assertUpdateFails("Platform", "already exists", "already-exists", "permission-gap")
		app.controller.ServiceAccountName, app.controller.InterruptionQueueName = "renamed", new("renamed")
		s.update("permission-gap")
		s.assertNoImpact(before)
	})
	s.runStep("control: a downgrade at once denies the running controller", func() {
		app.controller.KarpenterVersion = olderVersion
		s.update("permission-gap")
		s.assertDenied("ec2:DescribeInstanceStatus")
	})
}
