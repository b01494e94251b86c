package audit_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestCheckValidatesManifestsAndReportsLimits(t *testing.T) {
	var s audittest.Scenario
	imported := audittest.Info("undecided", "imported")
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{s.Class(), s.Pool()}}, imported)
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditFile(s.Class(), "al2023@", "ubuntu@"), s.Pool()}}, audittest.Error("spec-invalid", "ubuntu"), imported)
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditFile(s.Pool(), "In,", "in,")}}, audittest.Error("spec-invalid", "operator"))
	// Only some releases lack this field.
	newer := audittest.EditFile(s.Class(), "  role:", "  ipPrefixCount: 1\n  role:")
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{newer}}, imported)
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{newer}, KarpenterVersion: "1.2"}, audittest.Error("spec-invalid", "ipPrefixCount"), imported)

	for _, in := range []audit.Input{
		{Files: []audit.File{s.Class()}}, {Files: []audit.File{s.Application()}}, {Files: []audit.File{s.Class()}, ControllerRole: audittest.ControllerARN},
		{Files: []audit.File{s.Class()}, ControllerRole: "shop-karpenter"},
	} {
		report, err := audit.Check(in)
		if err != nil || len(report.Limits) == 0 || !strings.Contains(report.NotChecked[0], "The IAM permissions of the controller") {
			t.Errorf("%v: got %v, %v", audittest.ListFileNames(in.Files), report, err)
		}
	}
	audittest.AssertRejected(t, audit.Input{Files: []audit.File{audittest.NewFile("job.yaml", "kind: CronJob\nmetadata: {name: report}")}}, "no Karpenter resources")
}

func TestCheckAppliesSCPWithoutControllerRole(t *testing.T) {
	s := audittest.Scenario{SCPDeniedAction: "ec2:RunInstances"}
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{s.Class()}, SCPs: []audit.File{s.SCP()}}, audittest.Error("request-denied", "ec2:RunInstances"), audittest.Info("undecided", "imported"))
}

func TestCheckWithoutVersionUsesCommonRequests(t *testing.T) {
	for lacks, expected := range map[string][]audittest.Expectation{
		"ec2:TerminateInstances":   {audittest.Error("request-denied", "every release of Karpenter")},
		"iam:ListInstanceProfiles": nil,
	} {
		in := audittest.Scenario{MissingAction: lacks}.Input()
		in.KarpenterVersion = ""
		audittest.AssertFindings(t, in, expected...)
		audittest.AssertCoverage(t, in, "--karpenter-version")
	}
}

func TestCheckContinuesAfterUnreadableFile(t *testing.T) {
	s := audittest.Scenario{MissingAction: "ssm:GetParameter"}
	denied := audittest.Error("request-denied", "ssm:GetParameter")
	for expected, f := range map[string]audit.File{
		"old/app.yaml; 0.35.0":             audittest.RenameFile("old/app.yaml", audittest.EditFile(audittest.NewApplication("{}"), "1.14.1", "0.35.0", "name: karpenter", "name: old")),
		"scp.json":                         audittest.NewFile("scp.json", `{"Statement": [{"Effect": "Deny", "Action": "ec2:RunIn`),
		"iam.tf; terraform show":           audittest.NewFile("iam.tf", `resource "aws_iam_role" "karpenter" {}`),
		"main.tf.json; terraform show":     audittest.NewFile("main.tf.json", `{"module": {"karpenter": {}}}`),
		"k.yaml.gotmpl; helmfile template": audittest.NewFile("k.yaml.gotmpl", "settings: {clusterName: {{ .Environment.Name }}}"),
		"../base":                          audittest.NewFile("karpenter/kustomization.yaml", "resources: [../base]"),
		"github.com/team/base":             audittest.NewFile("karpenter/kustomization.yaml", "resources: ['https://github.com/team/base?ref=v1']"),
		"circular":                         audittest.NewFile("loop.yaml", "Resources: {Karpenter: {Type: AWS::IAM::Role, Properties: {RoleName: !Ref Karpenter}}}"),
		`line 3 is "<tab>name: x"`:         audittest.NewFile("tab.yaml", "kind: NodePool\nmetadata:\n\tname: x\n"),
	} {
		directory := audittest.WriteDirectory(t, s.Account(), s.Class(), s.Pool(), s.Application(), f)
		audittest.AssertFindings(t, audit.Input{Paths: []string{directory}}, denied, audittest.Warning("input-unreadable", strings.Split(expected, "; ")...))
	}
	unrelated := audittest.NewFile("loop.yaml", "Resources: {A: {Type: AWS::IAM::Role, Properties: {RoleName: !Ref A}}, B: {}}")
	audittest.AssertFindings(t, audit.Input{Paths: []string{audittest.WriteDirectory(t, s.Account(), s.Class(), s.Application(), unrelated)}}, denied)
}

func TestCheckUsesRoleFromEachRelease(t *testing.T) {
	var in audit.Input
	for _, cluster := range []string{"blog", "shop"} {
		values := fmt.Sprintf("{settings: {clusterName: %s}, serviceAccount: {annotations: {eks.amazonaws.com/role-arn: '%srole/%[1]s-own'}}}", cluster, audittest.AccountPrefix)
		in.Files = append(in.Files, audittest.RenameFile(cluster+"/app.yaml", audittest.NewApplication("{valuesObject: "+values+"}")))
	}
	audittest.AssertCoverage(t, in, "role blog-own, on cluster blog", "role shop-own, on cluster shop")
}

func TestCheckReadsChartsOfKustomizationWithoutKind(t *testing.T) {
	var s audittest.Scenario
	charts := audittest.NewFile("kustomization.yaml", "helmCharts: [{name: karpenter, version: 1.13.0, valuesInline: "+s.FlowValues()+"}]")
	audittest.AssertCoverage(t, audit.Input{Paths: []string{audittest.WriteDirectory(t, s.Account(), charts)}}, "Karpenter 1.13.0")
}

func TestCheckReportsUnusedSiblingPolicy(t *testing.T) {
	var s audittest.Scenario
	extra := audittest.NewFile("extra.json", `{"Statement": {"Effect": "Allow", "Action": "iam:ListInstanceProfiles", "Resource": "*"}}`)
	report, err := audit.Check(audit.Input{Paths: []string{audittest.WriteDirectory(t, s.Policy(), extra)}, KarpenterVersion: "1.14"})
	assertProblems(t, "extra", listProblems(t, report, err), "warning input-unused; not used")
}

func TestCheckReportsSymlinkedDirectory(t *testing.T) {
	var s audittest.Scenario
	directory := audittest.WriteDirectory(t, s.Account(), audittest.RenameFile("nodes/class.yaml", s.Class()))
	if err := errors.Join(os.Symlink(t.TempDir(), filepath.Join(directory, "shared")), os.Symlink("nodes", filepath.Join(directory, "again"))); err != nil {
		t.Skip(err)
	}
	audittest.AssertFindings(t, audit.Input{Paths: []string{directory}}, audittest.Warning("input-unreadable", "shared", "link"))
}

func TestCheckIsolatesClusters(t *testing.T) {
	for _, unrelated := range listUnrelatedFiles(t) {
		var valid audittest.Scenario
		if found := audittest.ListErrors(t, valid.Input(valid.Values(), unrelated)); len(found) > 0 {
			t.Errorf("%s gives a valid cluster %v", unrelated.Name, found)
		}
		for expected, s := range map[string]audittest.Scenario{
			"request-denied iam:ListInstanceProfiles": {MissingAction: "iam:ListInstanceProfiles"},
			"request-denied ec2:RunInstances":         {SCPDeniedAction: "ec2:RunInstances"},
			"helm-mismatch ":                          {ConfiguredCluster: "shpo"},
			"role-not-passable iam:PassRole":          {PassesOtherRole: true},
		} {
			in := s.Input(s.Values(), unrelated)
			in.SCPs = []audit.File{s.SCP()}
			if found := audittest.ListErrors(t, in); !slices.Contains(found, expected) {
				t.Errorf("%s removes the error %q: %v", unrelated.Name, expected, found)
			}
		}
	}
}

func TestTrustPolicyFiles(t *testing.T) {
	var s audittest.Scenario
	trust := audittest.NewFile("trust.json", `{"Statement": {"Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity",
		"Principal": {"Federated": "`+audittest.AccountPrefix+`oidc-provider/`+audittest.Issuer+`"},
		"Condition": {"StringEquals": {"`+audittest.Issuer+`:sub": "system:serviceaccount:kube-system:karpenter"}}}}`)
	imported := audittest.Info("undecided", "imported")
	audittest.AssertFindings(t, audittest.NewInput(s.Policy(), s.Class(), s.Application(), trust), imported)
	audittest.AssertFindings(t, audittest.NewInput(s.Policy(), s.Class(), s.Application(), audittest.EditFile(trust, "kube-system", "karpenter")), audittest.Error("controller-trust", "kube-system"), imported)
	audittest.AssertFindings(t, audittest.NewInput(s.Policy(), s.Class(), s.Values(), audittest.EditFile(trust, ":karpenter", ":karpneter")), audittest.Warning("controller-trust", "karpneter"), imported)
	nodes := audittest.NewFile("node-trust.json", `{"Statement": {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}}}`)
	audittest.AssertFindings(t, audittest.NewInput(s.Policy(), s.Class(), nodes), imported)
	audittest.AssertFindings(t, audittest.NewInput(s.Policy(), s.Class(), audittest.EditFile(nodes, "ec2.", "eks.")), audittest.Error("node-role-trust", "shop-nodes"), imported)
}

func TestCheckFollowsValuePrecedenceOfEachTool(t *testing.T) {
	const right, wrong = "{settings: {clusterName: shop}}", "{settings: {clusterName: other}}"
	kustomize := func(more string) audit.File {
		return audittest.NewFile("kustomization.yaml", "kind: Kustomization\nhelmCharts: [{name: karpenter, version: 1.14.1, valuesFile: v.yaml, "+more+"}]")
	}
	flux := func(reference, inline string) audit.File {
		return audittest.NewFile("flux.yaml", "kind: HelmRelease\nmetadata: {name: karpenter, namespace: ours}\n"+
			"spec: {chart: {spec: {chart: karpenter}}, values: "+inline+", valuesFrom: [{kind: ConfigMap, name: v, "+reference+"}]}")
	}
	configMap := func(namespace, data string) audit.File {
		return audittest.NewFile(namespace+".yaml", "kind: ConfigMap\nmetadata: {name: v, namespace: "+namespace+"}\ndata: "+data)
	}
	argo := func(more, files string) audit.File {
		return audittest.NewFile("app.yaml", "kind: Application\nmetadata: {name: karpenter}\nspec: {"+more+
			"sources: [{ref: repo}, {chart: karpenter, helm: {valueFiles: "+files+"}}]}")
	}
	for name, all := range map[string]func(wins, loses string) []audit.File{
		"inline over a file": func(wins, loses string) []audit.File {
			return []audit.File{kustomize("valuesInline: " + wins), audittest.NewFile("v.yaml", loses)}
		},
		"valuesMerge merge": func(wins, loses string) []audit.File {
			return []audit.File{kustomize("valuesMerge: merge, valuesInline: " + loses), audittest.NewFile("v.yaml", wins)}
		},
		"valuesMerge replace": func(wins, loses string) []audit.File {
			return []audit.File{kustomize("valuesMerge: replace, valuesInline: " + wins), audittest.NewFile("v.yaml", loses)}
		},
		"additionalValuesFiles": func(wins, loses string) []audit.File {
			return []audit.File{kustomize("additionalValuesFiles: [a.yaml], valuesInline: " + loses), audittest.NewFile("a.yaml", wins), audittest.NewFile("v.yaml", loses)}
		},
		"targetPath": func(wins, loses string) []audit.File {
			name := strings.Trim(strings.TrimPrefix(wins, "{settings: {clusterName: "), "}")
			return []audit.File{flux("valuesKey: name, targetPath: settings.clusterName", loses), configMap("ours", "{name: "+name+"}")}
		},
		"the release's namespace": func(wins, loses string) []audit.File {
			return []audit.File{flux("", "{}"), configMap("another", "{values.yaml: '"+loses+"'}"), configMap("ours", "{values.yaml: '"+wins+"'}")}
		},
		"a ref and a glob": func(wins, loses string) []audit.File {
			return []audit.File{argo("", "[$repo/env/*.yaml]"), audittest.NewFile("env/b.yaml", wins), audittest.NewFile("env/a.yaml", loses)}
		},
		"source beside sources": func(wins, loses string) []audit.File {
			return []audit.File{argo("source: {chart: karpenter, helm: {valuesObject: "+loses+"}}, ", "[v.yaml]"), audittest.NewFile("v.yaml", wins)}
		},
		"a helmfile": func(wins, loses string) []audit.File {
			return []audit.File{audittest.NewFile("helmfile.yaml", "releases: [{name: karpenter, chart: oci/karpenter, values: ["+loses+", v.yaml]}]"), audittest.NewFile("v.yaml", wins)}
		},
	} {
		var s audittest.Scenario
		if found := audittest.ListErrors(t, s.Input(all(right, wrong)...)); len(found) > 0 {
			t.Errorf("%s: the right values win, yet %v", name, found)
		}
		if found := audittest.ListErrors(t, s.Input(all(wrong, right)...)); !slices.Contains(found, "helm-mismatch ") {
			t.Errorf("%s: the wrong values win, yet %v", name, found)
		}
	}
}

func TestEksctlInstallsKarpenter(t *testing.T) {
	config := audittest.NewFile("eksctl.yaml", "kind: ClusterConfig\nmetadata: {name: shop, version: '1.35'}\nkarpenter: {version: 1.12.0}")
	class := audittest.EditFile(audittest.Scenario{}.Class(), "shop-nodes", "eksctl-KarpenterNodeRole-shop")
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{config, class}}, audittest.Info("undecided", "imported"))
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditFile(config, "1.12.0", "1.2.0")}}, audittest.Warning("kubernetes-version", "1.2.0"))
}

func BenchmarkARepositoryOf20000UnrelatedFiles(b *testing.B) {
	all := []audit.File{audittest.Scenario{}.Class()}
	for i := range 20000 {
		name := fmt.Sprintf("service-%d/file-%d%s", i/20, i, []string{".yaml", ".json", ".go", ".tf"}[i%4])
		all = append(all, audittest.NewFile(name, fmt.Sprintf(`{"kind": "Service", "metadata": {"name": "web-%d"}, "spec": {"ports": [{"port": 80}]}}`, i)))
	}
	in := audit.Input{Paths: []string{audittest.WriteDirectory(b, all...)}}
	for b.Loop() {
		if _, err := audit.Check(in); err != nil {
			b.Fatal(err)
		}
	}
}
