package test

import (
	"testing"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

func TestClassOnAutoModeNeedsAnAutoModeIdentity(t *testing.T) {
	for _, c := range []struct {
		name                        string
		isImported, usesClusterRole bool
		props                       k.NodeClassProps
	}{
		{name: "no spec", usesClusterRole: true},
		{name: "EC2NodeClass spec", props: k.NodeClassProps{Spec: newAMIAliasSpec("al2023@latest")}},
		{name: "cluster role with a version", usesClusterRole: true, props: k.NodeClassProps{Spec: newAMIAliasSpec("al2023@latest"), KarpenterVersion: "1.14.6"}},
		{name: "Auto Mode spec on an import", isImported: true, props: k.NodeClassProps{Spec: spec.AutoModeNodeClass{}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			var props nodeProps
			if c.isImported {
				props.Cluster = importKubectlCluster(f, true)
			} else {
				cluster := newAutoModeCluster(f.stack)
				props.Cluster = cluster
				if c.usesClusterRole {
					props.ControllerRole = cluster.Role()
				}
			}
			c.props.Identity = f.newNodeIdentity("Nodes", props)
			assertContains(t, recoverError(t, func() {
				k.NewNodeClass(f.stack, "web", &c.props)
				f.app.Synth(nil)
			}), "Main/Nodes lacks AutoMode", "AutoMode: true")
		})
	}
}

func TestSelfManagedClassOnAutoModeWarns(t *testing.T) {
	f := newFixture(t)
	cluster := newAutoModeCluster(f.stack)
	identity := f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, ControllerRole: f.newControllerIdentity(controllerProps{Cluster: cluster}).Role()})
	k.NewNodeClass(f.stack, "web", &k.NodeClassProps{Identity: identity, Spec: newAMIAliasSpec("al2023@latest")})
	f.assertWarnings("ignores this EC2NodeClass")
}
