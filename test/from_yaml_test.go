package test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"golang.org/x/text/encoding/unicode"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

const liveObjects = `apiVersion: v1
kind: List
items:
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: old, uid: "1", labels: {team: a, aws.cdk.eks/prune-1: ""}, annotations: {karpenter.sh/nodepool-hash: "1"}}
  spec:
    weight: 7
    template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: old}, requirements: []}}
  status: {resources: {cpu: "2"}}
- apiVersion: karpenter.k8s.aws/v1
  kind: EC2NodeClass
  metadata: {name: old, uid: "2"}
  spec:
    role: old
    amiSelectorTerms: [{alias: al2023@latest}]
    subnetSelectorTerms: [{id: subnet-1}]
    securityGroupSelectorTerms: [{id: sg-1}]
    metadataOptions: {httpPutResponseHopLimit: 2}
    userData: echo ${HOME}
`

func TestAddFromYAMLKeepsEverySetting(t *testing.T) {
	for name, text := range map[string]string{
		"as kubectl prints it":   liveObjects,
		"as PowerShell saves it": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(liveObjects, "\n", "\r\n"))),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			karpenter := f.newKarpenter(k.KarpenterProps{})
			added := karpenter.AddFromYAML(text, nil)
			pool, class := added.Pools["old"].Manifest(), added.Classes["old"].Manifest()["spec"].(object)
			assertEqualJSON(t, pool["metadata"], object{"name": "old", "labels": object{"team": "a"}})
			assertEqualJSON(t, pool["spec"].(object)["weight"], 7)
			if strings.Contains(marshalJSON(pool), "on-demand") || pool["status"] != nil {
				t.Errorf("the pool has a default capacity type or a status: %v", pool)
			}
			assertEqualJSON(t, []any{class["role"], class["metadataOptions"], class["userData"]}, []any{nil, object{"httpPutResponseHopLimit": 2}, "echo ${HOME}"})
			assertEqualJSON(t, class["instanceProfile"], karpenter.Nodes().NodeClassSpec()["instanceProfile"])
			f.assertWarnings()
		})
	}
}

func TestAddFromYAMLRejectsInvalidInput(t *testing.T) {
	addFromYAML := func(text string, props *k.FromYAMLProps) func(*fixture) {
		return func(f *fixture) { f.newKarpenter(k.KarpenterProps{}).AddFromYAML(text, props) }
	}
	addEditedYAML := func(old, text string) func(*fixture) {
		return addFromYAML(strings.Replace(liveObjects, old, text, 1), nil)
	}
	runRejectionCases(t, map[string]rejectionCase{
		"empty string":                {addFromYAML("", nil), stringSlice("no object", "kubectl get")},
		"a file's name":               {addFromYAML("nodes.yaml", nil), stringSlice("not a file name")},
		"invalid YAML":                {addFromYAML("a: [", nil), stringSlice("kubectl get")},
		"another kind":                {addEditedYAML("kind: NodePool", "kind: Provisioner"), stringSlice("Provisioner")},
		"v1beta1":                     {addEditedYAML("karpenter.sh/v1", "karpenter.sh/v1beta1"), stringSlice("v1beta1")},
		"no such class":               {addEditedYAML("name: old}, req", "name: other}, req"), stringSlice(`"other"`, "add that class")},
		"unknown class in Identities": {addFromYAML(liveObjects, &k.FromYAMLProps{Identities: map[string]*k.KarpenterNodeIdentity{"olt": nil}}), stringSlice(`"olt"`)},
	})
}

// Stacks that reference each other's outputs are linked regardless of their file names.
func TestCheckAndDiffIgnoreFileNames(t *testing.T) {
	var in audit.Input
	for i, template := range must(filepath.Glob("testdata/snapshots/teams.*.json")) {
		in.Files = append(in.Files, audit.File{Name: fmt.Sprint(i, ".json"), Data: []byte(readTextFile(t, template))})
	}
	assertEqualJSON(t, must(audit.Check(in)).Findings, []any{})
	assertEqualJSON(t, must(audit.Diff(in, in)).Findings, []any{})
}

func TestAddFromYAMLRejectsPlaceholders(t *testing.T) {
	for _, c := range []struct {
		name, old, replacement string
		expected               []string
	}{
		{name: "shell", old: "{id: sg-1}", replacement: `{tags: {discovery: "${CLUSTER_NAME}"}}`, expected: stringSlice("spec.securityGroupSelectorTerms", "CLUSTER_NAME")},
		{name: "in a key", old: "{id: sg-1}", replacement: `{tags: {"cluster/${NAME}": owned}}`, expected: stringSlice("placeholder NAME")},
		{name: "angle brackets", old: "subnet-1", replacement: "<SUBNET_ID>", expected: stringSlice("SUBNET_ID")},
		{name: "Helm", old: "team: a", replacement: `team: "{{ .Values.team }}"`, expected: stringSlice("label team", "Values.team")},
		{name: "invalid YAML", old: "sg-1", replacement: "${GROUP}", expected: stringSlice("GROUP", "strings.ReplaceAll")},
	} {
		t.Run(c.name, func(t *testing.T) {
			karpenter := newFixture(t).newKarpenter(k.KarpenterProps{})
			assertContains(t, recoverError(t, func() { karpenter.AddFromYAML(strings.Replace(liveObjects, c.old, c.replacement, 1), nil) }), c.expected...)
		})
	}
}

func TestAddFromYAMLKeepsTokensBooleansAndRequirements(t *testing.T) {
	f := newFixture(t)
	token := *awscdk.Fn_ImportValue(new("group"))
	text := strings.NewReplacer("sg-1", token, "role: old", `role: "nodes-${CLUSTER_NAME}"
    detailedMonitoring: yes
    tags: {backup: "no"}
    blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 40Gi, encrypted: On, deleteOnTermination: no}}]`).Replace(liveObjects)
	added := f.newKarpenter(k.KarpenterProps{}).AddFromYAML(text, nil)
	class := added.Classes["old"].Manifest()["spec"].(object)
	assertEqualJSON(t, class["securityGroupSelectorTerms"], []object{{"id": token}})
	assertEqualJSON(t, []any{class["detailedMonitoring"], class["tags"]}, []any{true, object{"backup": "no"}})
	assertContains(t, marshalJSON(class["blockDeviceMappings"]), `"deleteOnTermination":false`, `"encrypted":true`)
	assertContains(t, marshalJSON(f.findManifest("KarpenterNodePool").Spec), `"requirements":[]`)
}
