package audit_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

func newDirectoryInput(t *testing.T, all ...audit.File) audit.Input {
	t.Helper()
	in := audittest.NewInput(audittest.Scenario{}.Account())
	in.Paths = []string{audittest.WriteDirectory(t, all...)}
	return in
}

func TestCheckReadsDirectoryAndCountsUnusedFiles(t *testing.T) {
	var s audittest.Scenario
	in := newDirectoryInput(t, audittest.RenameFile("nodes/class.yml", audittest.EditFile(s.Class(), "shop-nodes", "shop-karpenter")), s.Pool(),
		audittest.NewFile("README.md", "# Karpenter"), audittest.NewFile("kustomization.yaml", "resources: [pool.yaml]"), audittest.NewFile("web/values.yaml", "replicas: 2"),
		audittest.NewFile("web/templates/pod.yaml", "{{- if .Values.on }}\nkind: Pod # Runs on Karpenter's nodes.\n{{- end }}"), audittest.NewFile("manifest.json", `{"name": "web"}`),
		audittest.NewFile("web/policy.json", `{"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}}`), audittest.RenameFile(".git/class.yaml", s.Class()))
	if found := audittest.ListErrors(t, in); !slices.Contains(found, "role-not-passable iam:PassRole") {
		t.Errorf("got %v", found)
	}
	audittest.AssertCoverage(t, in, "used 2 of its 8 files", "6 of its 8 files, in which nothing")

	audittest.AssertFindings(t, newDirectoryInput(t, s.Class(), s.Pool(), audittest.NewFile("team.yaml", "kind: EC2NodeClass\n spec: {")), audittest.Warning("input-unreadable", "team.yaml"))
	audittest.AssertRejected(t, audit.Input{Paths: []string{t.TempDir()}}, "the directory is empty")
}

func TestCheckSeparatesValuesOfSeveralClusters(t *testing.T) {
	var s audittest.Scenario
	other := audittest.EditFile(audittest.Scenario{ConfiguredCluster: "blog"}.Values(), "shop-karpenter", "blog-karpenter")
	blog := []audittest.Expectation{audittest.Warning("role-missing", "blog-karpenter"), audittest.Info("undecided", "no node role")}
	audittest.AssertFindings(t, newDirectoryInput(t, s.Class(), s.Pool(), audittest.RenameFile("values-blog.yaml", other), audittest.RenameFile("values-shop.yaml", s.Values())), blog...)
	audittest.AssertFindings(t, newDirectoryInput(t, s.Class(), s.Pool(), audittest.RenameFile("values.yaml", other), audittest.RenameFile("a/shop.yaml", s.Values())))
	audittest.AssertFindings(t, newDirectoryInput(t, s.Class(), s.Pool(), audittest.RenameFile("values.yaml", audittest.Scenario{ConfiguredCluster: "blog"}.Values())), audittest.Error("helm-mismatch", "blog"))
}

func TestCheckMergesBaseAndPatches(t *testing.T) {
	s := audittest.Scenario{}
	base := audittest.NewFile("base.yaml", audittest.ClassHead+audittest.Selectors)
	patch := func(name, field string) audit.File { return audittest.NewFile(name, audittest.ClassHead+"  "+field) }
	valid, wrong := patch("a.yaml", "role: shop-nodes"), patch("b.yaml", "instanceProfile: gone")
	tags := patch("tags.yaml", "tags: {team: shop}")
	missingProfile := audittest.Warning("node-class-identity", "gone")

	audittest.AssertFindings(t, audittest.NewInput(s.Account(), s.Pool(), base, valid, tags))
	audittest.AssertFindings(t, audittest.NewInput(s.Account(), s.Pool(), tags, valid, base))
	audittest.AssertFindings(t, audittest.NewInput(s.Account(), s.Pool(), base, valid, wrong, tags), missingProfile)
	audittest.AssertFindings(t, audittest.NewInput(s.Account(), s.Pool(), wrong, valid, base), missingProfile)
	audittest.AssertFindings(t, s.Input(audittest.RenameFile("copy.yaml", s.Class())))
	audittest.AssertFindings(t, s.Input(audittest.RenameFile("other.yaml", audittest.EditFile(s.Class(), "role: shop-nodes", "instanceProfile: gone"))), missingProfile)
	audittest.AssertFindings(t, audittest.NewInput(s.Account(), s.Pool(), base), audittest.Error("node-class-identity", "exactly one"))
}

func formatSCPDescription(name, statement string) string {
	return `{"Policy": {"PolicySummary": {"Name": "` + name + `", "Type": "SERVICE_CONTROL_POLICY"}, "Content": ` +
		strconv.Quote(`{"Statement": `+statement+`}`) + "}}\n"
}

func TestCheckReadsSCPDirectoriesAndStreams(t *testing.T) {
	const allowAll = `{"Effect": "Allow", "Action": "*", "Resource": "*"}`
	const noParameters = `{"Effect": "Allow", "NotAction": "ssm:*", "Resource": "*"}`
	denied := audittest.Error("request-denied", "ssm:GetParameter", "SCP")
	s := audittest.Scenario{SCPDeniedAction: "ssm:*"}
	full := audittest.NewFile("full.json", `{"Statement": `+allowAll+`}`)
	scps := func(all ...audit.File) audit.Input {
		in := s.Input()
		in.SCPFolders = []string{audittest.WriteDirectory(t, all...)}
		return in
	}
	audittest.AssertFindings(t, scps(full, audittest.RenameFile("ou/deny.json", s.SCP()), audittest.NewFile("notes.txt", "x"), audittest.NewFile("ids.json", `{"root": "r-1"}`)), denied)
	audittest.AssertRejected(t, scps(full, audittest.NewFile("cut.json", `{"Statement": [`)), "cut.json", "truncated")
	audittest.AssertRejected(t, scps(audittest.NewFile("cut.json", `{"Policy": {"Content": "{\"Statement\": ["}}`)), "cut.json", "truncated")
	audittest.AssertRejected(t, scps(audittest.NewFile("notes.txt", "x")), "contains no policy")

	// The policies in one file are one level, where any of them may allow.
	audittest.AssertFindings(t, s.Input(audittest.NewFile("root.json", formatSCPDescription("few", noParameters)+formatSCPDescription("full", allowAll))))
	audittest.AssertFindings(t, s.Input(audittest.NewFile("root.json", formatSCPDescription("full", allowAll)), audittest.NewFile("ou.json", formatSCPDescription("few", noParameters))), denied)

	asPath := audittest.Scenario{MissingAction: "ssm:GetParameter"}.Input(full)
	asPath.Paths = []string{audittest.WriteDirectory(t, s.SCP())}
	audittest.AssertFindings(t, asPath, audittest.Error("request-denied", "ssm:GetParameter"), audittest.Warning("input-unused", "--scp FILE"), audittest.Warning("input-unused", "--scp FILE"))

	glob := audittest.Scenario{MissingAction: "ssm:GetParameter"}.Input(full)
	glob.SCPs = []audit.File{s.SCP()}
	audittest.AssertRejected(t, glob, "full.json", "put --scp before each file")
}

func TestCheckErrorNamesDetectedFormat(t *testing.T) {
	audittest.AssertRejected(t, audit.Input{SCPs: []audit.File{audittest.Scenario{}.Account()}}, "but an account snapshot; pass it as a PATH")
	rolesOnly := audittest.EditFile(audittest.Scenario{}.Account(), ` "Policies": [`, ` "Policies": [], "Dropped": [`)
	audittest.AssertRejected(t, audittest.NewInput(rolesOnly), "account.json", "--filter Role LocalManagedPolicy")
	fixed := audittest.NewInput(rolesOnly, audittest.Scenario{}.Class(), audittest.Scenario{}.Pool())
	fixed.Policies = map[string]audit.File{audittest.PolicyARN: audittest.Scenario{}.Policy()}
	audittest.AssertFindings(t, fixed)
}

func TestDecideDistinguishesRolesWithEqualLogicalIDs(t *testing.T) {
	stack := func(name, action string) audit.File {
		return audittest.NewFile(name+".json", `{"Resources": {"Role1A": {"Type": "AWS::IAM::Role", "Metadata": {"aws:cdk:path": "`+name+`/Role/Resource"},
			"Properties": {"Policies": [{"PolicyDocument": {"Statement": {"Effect": "Allow", "Action": "`+action+`", "Resource": "*"}}}]}}}}`)
	}
	in := audittest.Scenario{}.Input(stack("Blue", "s3:*"), stack("Green", "sqs:*"))
	model, err := audit.Load(in)
	if err != nil {
		t.Fatal(err)
	}
	request := audit.Request{Action: "s3:GetObject", Resource: "*"}
	for role, expected := range map[string]audit.Outcome{
		"Blue/Role": audit.Allowed, "/Blue/Role/Resource": audit.Allowed, "Green/Role": audit.Denied, "Green.json/Role1A": audit.Denied,
	} {
		if decision, err := model.Decide(role, request); err != nil || decision.Outcome != expected {
			t.Errorf("%s: got %v, %v", role, decision, err)
		}
	}
	in.NodeRoles = []string{"Role1A"}
	audittest.AssertRejected(t, in, "Blue/Role and Green/Role")
	in.NodeRoles = []string{"Blue/Role", "Green/Role"}
	audittest.AssertCoverage(t, in, "Blue/Role and Green/Role")
}

func TestCheckIncludesPoolsOfOtherStacks(t *testing.T) {
	var s audittest.Scenario
	deploys := func(name string, objects ...audit.File) audit.File {
		var manifest []any
		for _, object := range objects {
			manifest = append(manifest, parseFile(t, object))
		}
		return audittest.NewFile(name, `Resources: {Objects: {Type: Custom::AWSCDK-EKS-KubernetesResource, Properties: {ClusterName: shop, Manifest: '`+
			document.EncodeJSON(manifest)+`'}}}`)
	}
	spot := audittest.EditFile(s.Pool(), "on-demand", "spot", "{name: general}", "{name: team}")
	in := audittest.NewInput(s.Account(), deploys("platform.yaml", s.Class(), s.Pool()))
	in.SCPs = []audit.File{audittest.EditFile(audittest.Scenario{SCPDeniedAction: "ec2:RunInstances"}.SCP(), `"*"`, `"arn:aws:ec2:*:*:spot-instances-request/*"`)}
	audittest.AssertFindings(t, in)
	in.Files = append(in.Files, deploys("team.yaml", spot))
	audittest.AssertFindings(t, in, audittest.Error("request-denied", "Spot"))
}
