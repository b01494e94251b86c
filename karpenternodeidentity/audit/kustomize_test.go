package audit_test

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

const (
	forClass  = "target: {kind: EC2NodeClass}"
	classID   = "apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: general}"
	wrongRole = "{op: replace, path: /spec/role, value: shop-karpenter}"
)

// newOverlay returns a valid base, and an overlay of it in the directory "prod" that has some more keys and files.
func newOverlay(keys string, more ...audit.File) []audit.File {
	var s audittest.Scenario
	return append([]audit.File{
		audittest.RenameFile("base/class.yaml", s.Class()), audittest.RenameFile("base/pool.yaml", s.Pool()), audittest.RenameFile("base/account.yaml",
			audittest.EditFile(s.ServiceAccount(), "kind:", "apiVersion: v1\nkind:")),
		audittest.NewFile("base/kustomization.yaml", "resources: [class.yaml, pool.yaml, account.yaml]"),
		audittest.NewFile("prod/kustomization.yaml", "resources: [../base]\n"+keys),
	}, more...)
}

// overlays are the supported kustomizations, each with the rule of the error that it causes, if any.
var overlays = map[string]struct {
	files []audit.File
	rule  string
}{
	"nothing": {files: newOverlay("")},
	"a JSON patch in the entry": {
		files: newOverlay("patches: [{" + forClass + ", patch: '- " + wrongRole + "'}]"), rule: "role-not-passable",
	},
	"a JSON patch in a file": {
		files: newOverlay("patchesJson6902: [{target: {group: karpenter.k8s.aws, version: v1, kind: EC2NodeClass, name: general}, "+
			"path: role.yaml}]", audittest.NewFile("prod/role.yaml", "- "+wrongRole)),
		rule: "role-not-passable",
	},
	"a merge in the entry": {
		files: newOverlay("patches: [{patch: '{" + classID + ", spec: {role: shop-karpenter}}'}]"), rule: "role-not-passable",
	},
	"a merge whose target overrides its name": {
		files: newOverlay("patches: [{target: {name: 'gen.*', group: karpenter.k8s.aws}, path: any.yaml}]",
			audittest.NewFile("prod/any.yaml", "{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: any}, spec: {role: shop-karpenter}}")),
		rule: "role-not-passable",
	},
	"a target that does not match": {files: newOverlay("patches: [{target: {name: gen}, patch: '- " + wrongRole + "'}]")},
	"a later patch undoes an earlier one": {
		files: newOverlay("patches: [{" + forClass + ", patch: '- " + wrongRole + "'}, " +
			"{patch: '{" + classID + ", spec: {role: shop-nodes}}'}]"),
	},
	"a patch fixes the base": {
		files: append(newOverlay("patches: [{" + forClass + ", patch: '- {op: replace, path: /spec/role, value: shop-nodes}'}]")[1:],
			audittest.NewFile("base/class.yaml", audittest.ClassHead+audittest.Selectors)),
	},
	"an item of a list": {
		files: newOverlay("patches: [{target: {kind: NodePool}, " +
			"patch: '- {op: add, path: /spec/template/spec/requirements/0/operator, value: Is}'}]"),
		rule: "spec-invalid",
	},
	"a field is removed": {
		files: newOverlay("patches: [{" + forClass + ", patch: '- {op: remove, path: /spec/role}'}]"),
		rule:  "node-class-identity",
	},
	"a faulty object is deleted": {
		files: newOverlay("patches: [{" + forClass + ", patch: '- " + wrongRole + "'}, " +
			`{patch: '{` + classID + `, $patch: delete}'}]`),
	},
	"a component": {
		files: newOverlay("components: [../part]", audittest.NewFile("part/kustomization.yaml",
			"apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches: [{"+forClass+", patch: '- "+wrongRole+"'}]")),
		rule: "role-not-passable",
	},
	"a namespace": {files: newOverlay("namespace: elsewhere"), rule: "controller-trust"},
}

func TestKustomizationsAreBuilt(t *testing.T) {
	for name, o := range overlays {
		t.Run(name, func(t *testing.T) {
			found := audittest.ListErrors(t, newDirectoryInput(t, o.files...))
			isExpected := func(finding string) bool { return strings.HasPrefix(finding, o.rule) }
			if (o.rule != "") != slices.ContainsFunc(found, isExpected) {
				t.Errorf("got the errors %v, expected %q", found, o.rule)
			}
		})
	}
}

func TestKustomizeBuildMatchesKubectl(t *testing.T) {
	if _, err := exec.LookPath("kubectl"); err != nil {
		t.Skip("kubectl is not installed:", err)
	}
	for name, o := range overlays {
		t.Run(name, func(t *testing.T) {
			in := newDirectoryInput(t, o.files...)
			built, err := exec.CommandContext(t.Context(), "kubectl", "kustomize", filepath.Join(in.Paths[0], "prod")).Output()
			if exit, ok := errors.AsType[*exec.ExitError](err); ok {
				t.Fatalf("%s", exit.Stderr)
			} else if err != nil {
				t.Fatal(err)
			}
			got := audittest.ListErrors(t, in)
			expected := audittest.ListErrors(t, audittest.NewInput(audittest.Scenario{}.Account(), audittest.NewFile("built.yaml", string(built))))
			if !slices.Equal(got, expected) {
				t.Errorf("the folder has the errors %v, and what Kustomize builds has %v", got, expected)
			}
		})
	}
}

func TestCheckLocatesFindingInOverlay(t *testing.T) {
	in := newDirectoryInput(t, newOverlay("patches: [{"+forClass+", path: role.yaml}]", audittest.NewFile("prod/role.yaml", "- "+wrongRole),
		audittest.NewFile("dev/kustomization.yaml", "resources: [../base]"))...)
	report, err := audit.Check(in)
	if err != nil {
		t.Fatal(err)
	}
	index := slices.IndexFunc(report.Findings, func(f audit.Finding) bool { return f.Rule == "role-not-passable" })
	if index < 0 || !strings.Contains(report.Findings[index].Location, filepath.Join("prod", "kustomization.yaml")) {
		t.Errorf("no finding names the overlay: %v", report.Findings)
	}
	audittest.AssertCoverage(t, in, "prod/kustomization.yaml, prod/role.yaml")
}

func TestCheckWarnsOfUnsupportedKustomizeFeatures(t *testing.T) {
	for keys, expected := range map[string]string{
		"namePrefix: prod-":                              "namePrefix",
		"replacements: [{path: roles.yaml}]":             "replacements",
		"patches: [{" + forClass + ", path: gone.yaml}]": "patch file gone.yaml",
		"patches: [{" + forClass + ", patch: '[{'}]":     "malformed",
		"patches: [{" + forClass + ", patch: 'role'}]":   "neither",
		"patches: [{target: {labelSelector: tier=a, kind: EC2NodeClass}, patch: '- " + wrongRole + "'}]": "labelSelector",
		"patches: [{target: {kind: EC2NodeClass, name: team}, patch: '- " + wrongRole + "'}]":            "not in the input",
		"patches: [{" + forClass + ", patch: '- {op: remove, path: /spec/tags/team}'}]":                  "/spec/tags/team",
		"patches: [{patch: '{" + classID + ", spec: {tags: {$patch: replace}}}'}]":                       "$patch",
	} {
		audittest.AssertFindings(t, newDirectoryInput(t, newOverlay(keys)...), audittest.Warning("input-unreadable", "kubectl kustomize", expected))
	}
	// Patches of unrelated objects are ignored.
	audittest.AssertFindings(t, newDirectoryInput(t, newOverlay("patches: [{target: {kind: PodDisruptionBudget, name: karpenter}, patch: '- {op: remove, path: /a}'}]",
		audittest.NewFile("web/kustomization.yaml", "namePrefix: web-\npatches: [{target: {kind: Deployment}, patch: '- {op: remove, path: /a}'}]"))...))
}

func TestCheckWarnsOfArgoCDAndFluxPatches(t *testing.T) {
	const patches = "patches: [{" + forClass + ", patch: '- " + wrongRole + "'}]"
	for _, text := range []string{
		"kind: Kustomization\nmetadata: {name: nodes}\nspec: {path: ./nodes, " + patches + "}",
		"kind: Application\nmetadata: {name: nodes}\nspec: {sources: [{path: nodes, kustomize: {" + patches + "}}]}",
	} {
		audittest.AssertFindings(t, audittest.Scenario{}.Input(audittest.NewFile("tool.yaml", text)), audittest.Warning("input-unreadable", "Argo CD or Flux", "kubectl get"))
		audittest.AssertFindings(t, audittest.Scenario{}.Input(audittest.EditFile(audittest.NewFile("tool.yaml", text), "EC2NodeClass", "Service", "shop-karpenter", "web")))
	}
}

func TestCheckLimitsKustomizationExpansion(t *testing.T) {
	audittest.AssertFindings(t, newDirectoryInput(t, newOverlay("components: [.]\nbases: [../prod]")...))

	doubling := make([]string, 60)
	for i := range doubling {
		doubling[i] = fmt.Sprintf("{op: copy, from: /spec, path: /spec/a%d}", i)
	}
	audittest.AssertFindings(t, newDirectoryInput(t, newOverlay("patches: [{"+forClass+", patch: '["+strings.Join(doubling, ", ")+"]'}]")...), audittest.Warning("input-unreadable", "kubectl kustomize", "larger"))

	all := newOverlay("components: [../c0]")
	for i := range 60 {
		all = append(all, audittest.NewFile(fmt.Sprintf("c%d/kustomization.yaml", i), fmt.Sprintf("components: [../c%d, ../c%[1]d]", i+1)))
	}
	audittest.AssertRejected(t, newDirectoryInput(t, all...), "the limit")
}

func TestCheckDoesNotPanicOnJSONPatch(t *testing.T) {
	paths := []string{"", "/", "/spec", "/spec/role/x", "/spec/none/x", "/spec/subnetSelectorTerms/-1", "/spec/subnetSelectorTerms/9", "spec"}
	for _, op := range []string{"add", "remove", "replace", "move", "copy", "test"} {
		for _, path := range paths {
			for _, rest := range []string{"", ", value: null", ", value: [null]", ", value: {role: null}", ", from: /spec/none", `, from: ""`} {
				operation := fmt.Sprintf("{op: %s, path: %q%s}", op, path, rest)
				keys := "resources: [class.yaml]\npatches: [{" + forClass + ", patch: '[" + operation + ", " + operation + "]'}]"
				_, err := audit.Check(audittest.Scenario{}.Input(audittest.NewFile("kustomization.yaml", keys)))
				if err != nil && !strings.Contains(err.Error(), "kustomization.yaml") {
					t.Errorf("%s: the error does not name its cause: %v", operation, err)
				}
			}
		}
	}
}

// No kustomization may make the audit panic.
func FuzzKustomization(f *testing.F) {
	f.Add("patches: [{" + forClass + ", patch: '[" + wrongRole + ", {op: test, path: /spec, value: null}, {op: move, from: /spec, path: /a}]'}]")
	f.Add("patches: [{patch: '{" + classID + ", spec: {role: null}}'}]\nnamespace: a")
	f.Fuzz(func(t *testing.T, keys string) {
		in := audittest.Scenario{}.Input(audittest.NewFile("kustomization.yaml", "resources: [class.yaml, pool.yaml]\n"+keys))
		if report, err := audit.Check(in); err == nil && len(report.Checked) == 0 {
			t.Error("neither an error nor anything checked")
		}
	})
}
