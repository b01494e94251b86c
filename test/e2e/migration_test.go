package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/test/e2e/cloudformation"
)

// runExample synthesizes one of the examples with some context, and returns its cdk.out.
func runExample(t *testing.T, name string, context tags) string {
	out := t.TempDir()
	context["aws:cdk:enable-path-metadata"] = "true"
	command := exec.CommandContext(t.Context(), filepath.Join(os.Getenv("E2E_PROGRAMS"), name))
	command.Env = append(os.Environ(), "CDK_OUTDIR="+out, "CDK_CONTEXT_JSON="+string(must(json.Marshal(context))))
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return out
}

// TestMigrationFromBlueprints follows docs/migrating.md with examples/migration, while a node runs a pod.
func TestMigrationFromBlueprints(t *testing.T) {
	t.Parallel()
	const ownAddOn = "Old[A-Z]|CfnUtils"
	for name, hasCRDChart := range map[string]bool{"our own fixture": true, "cdk-eks-karpenter": false} {
		t.Run(name, func(t *testing.T) {
			s := startScenario(t, helm3, nil)
			old := assemble(t, writeOldApp(hasCRDChart))
			s.function.code = old.handlers
			s.migrate(newOldApp(t, old.stacks[0].Data, ownAddOn), hasCRDChart)
		})
	}
	t.Run("the sample", func(t *testing.T) {
		sample, err := os.ReadFile("../../../shared/samples/blueprints-default.template.json")
		if err != nil {
			t.Skip("it is in ../shared, which is not here")
		}
		s := startScenario(t, helm3, nil)
		s.function.code = assemble(t, writeOldApp(true)).handlers
		s.migrate(newOldApp(t, sample, `(?i:karpenter)|manifestdefault|^condition|CfnUtils|rule[0-9A-F]{8}$`), true)
	})
}

// A migration is the two apps, on one cluster.
type migration struct {
	*updateScenario
	old *oldApp
	// context is that of our app.
	context tags
}

func (s *updateScenario) migrate(old *oldApp, hasCRDChart bool) {
	m := &migration{s, old, tags{"karpenterVersion": currentVersion, "repository": chartRepository, "nodes": filepath.Join(s.TempDir(), "nodes.yaml")}}
	var before awsv1.EC2NodeClassSpec
	s.runStep("the old app runs a node", func() {
		s.updateStack(old.file())
		s.runWorkload()
		s.aws.takeDenials()
		s.runShell("kubectl get ec2nodeclasses,nodepools -o yaml > " + m.context["nodes"])
		before = m.class()
		m.context["oldNodeRole"] = before.Role
	})
	s.runStep("1: the old app shares the cluster, and retains", func() {
		old.shareCluster(s.T)
		old.setKubernetesPolicy("Retain")
		m.deployOldApp()
		if !hasCRDChart {
			s.runDocumentedScript("migrating.md", "Hand over the CRDs", "CLUSTER=demo", "RELEASE=karpenter", "NAMESPACE=kube-system",
				"CHART=$CHARTS/karpenter-crd-"+currentVersion+".tgz", "VERSION="+currentVersion)
		}
	})
	s.runStep("2: our app adopts", func() {
		expectedRules := []string{"nodes-replaced"}
		if !hasCRDChart {
			expectedRules = []string{"already-exists", "nodes-replaced"} // The input does not show whether the CRDs were transferred.
		}
		stacks, ids := m.synthesizeNewStacks(expectedRules...), s.takeSnapshot()
		s.failStack(stacks[0], cloudformation.Failure{})
		s.updateStack(stacks[0])
		s.assertNoImpact(ids)
		// The rollback comes after the class is adopted, which it leaves so.
		objects := s.snapshotObjects()
		s.failStack(stacks[1], cloudformation.Failure{})
		s.updateStack(stacks[1])
		s.waitForReplacement("OwnRole")
		s.assertNoImpact(objects)
		after := m.class()
		if before.Role, before.InstanceProfile = "", after.InstanceProfile; !reflect.DeepEqual(before, after) {
			s.Errorf("the class was %+v, and is %+v", before, after)
		}
	})
	s.runStep("3: the old app lets go", func() {
		s.runShell("kubectl wait --for delete --timeout 4m $(kubectl get nodeclaims -o go-template=" +
			`'{{range .items}}{{if .metadata.deletionTimestamp}}nodeclaim/{{.metadata.name}} {{end}}{{end}}') nodeclaim/none`)
		old.removeAddOn()
		m.deployOldApp()
	})
	s.runStep("4: our app stops adopting", func() {
		delete(m.context, "oldNodeRole")
		ids := s.takeSnapshot()
		for _, stack := range m.synthesizeNewStacks() {
			s.failStack(stack, cloudformation.Failure{})
			s.updateStack(stack)
		}
		s.assertNoImpact(ids)
	})
}

func (m *migration) class() awsv1.EC2NodeClassSpec {
	var class awsv1.EC2NodeClass
	m.requireNoError(m.kube.Get(m.Context(), client.ObjectKey{Name: m.listObjects(classKind)[0].Name}, &class))
	return class.Spec
}

// cluster returns what the page gives diff as OLD: the templates of both apps, and the live objects.
func (m *migration) cluster() audit.Input {
	live := audit.File{Name: "live.yaml", Data: []byte(m.runShell("kubectl get ec2nodeclasses,nodepools,nodeclaims -o yaml"))}
	return audit.Input{Files: append(slices.Clone(m.deployed), live)}
}

func (m *migration) deployOldApp() {
	m.Helper()
	ids := m.takeSnapshot()
	m.assertPredicted(m.cluster(), audit.Input{Files: []audit.File{m.old.file()}})
	m.failStack(m.old.file(), cloudformation.Failure{})
	m.updateStack(m.old.file())
	m.assertNoImpact(ids)
}

// synthesizeNewStacks synthesizes our app, and checks what diff predicts.
func (m *migration) synthesizeNewStacks(expectedRules ...string) (stacks []audit.File) {
	m.Helper()
	out := runExample(m.T, "migration", m.context)
	m.assertPredicted(m.cluster(), audit.Input{Paths: []string{out}}, expectedRules...)
	for _, name := range []string{"KarpenterIdentities", "KarpenterAddOn"} {
		stacks = append(stacks, audit.File{Name: name, Data: must(os.ReadFile(filepath.Join(out, name+".template.json")))})
	}
	return stacks
}
