package audit_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestSettingsOverrideTheInput(t *testing.T) {
	valid := []audit.File{audittest.EditTemplate(t)}
	audittest.AssertFindings(t, audit.Input{Files: valid, Region: " CN-North-1", Account: "1111-2222-3333"}, audittest.Error("role-not-passable", "ec2.amazonaws.com.cn", "arn:aws-cn:iam::111122223333:role/team/nodes"))
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditTemplate(t, "iam:ListInstanceProfiles, ", "")}, KarpenterVersion: " v1.6 "})
	audittest.AssertFindings(t, audit.Input{Files: valid, ControllerRole: "Controller", NodeRoles: []string{"NODES", audittest.OtherRole}},
		audittest.Error("role-not-passable", "role other"), audittest.Error("node-cluster-access", "role other"), audittest.Info("undecided", "imported"))

	// An unresolved value is undecided until a setting resolves it.
	fixed := []audit.File{audittest.EditTemplate(t, "cluster/${Name}", "cluster/blue", audittest.Chart, audittest.IgnoredType)}
	audittest.AssertFindings(t, audit.Input{Files: fixed, KarpenterVersion: "1.14"}, audittest.Info("undecided", "cluster/blue"))
	audittest.AssertFindings(t, audit.Input{Files: fixed, KarpenterVersion: "1.14", Cluster: "blue"})
	audittest.AssertFindings(t, audit.Input{Files: fixed, KarpenterVersion: "1.14", Parameters: map[string]string{"Name": "green"}},
		audittest.Error("request-denied", "ec2:TerminateInstances"), audittest.Error("request-denied", "ec2:DeleteLaunchTemplate"))
}

func TestBoundariesAndSCPsFromOtherInputs(t *testing.T) {
	bounded := audittest.EditTemplate(t, "RoleName: controller", "RoleName: controller\n      PermissionsBoundary: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/no-prices")
	const noPrices = `{"Statement": {"Effect": "Allow", "NotAction": "pricing:*", "Resource": "*"}}`
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{bounded, audittest.ReadFile(t, "testdata/account.json")}}, audittest.Warning("request-denied", "pricing:GetProducts", "boundary no-prices"))
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{bounded}, Policies: map[string]audit.File{
		"arn:aws:iam::111122223333:policy/no-prices": audittest.NewFile("p.json", `{"PolicyVersion": {"Document": `+noPrices+`}}`),
	}}, audittest.Warning("request-denied", "pricing:GetProducts", "boundary no-prices"))
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditTemplate(t)}, SCPs: []audit.File{
		audittest.NewFile("list.json", noPrices), audittest.NewFile("deny.yaml", `Statement: {Effect: Deny, Action: "s3:*", Resource: "*"}`),
	}}, audittest.Warning("request-denied", "pricing:GetProducts", "SCP list.json"))
}

func TestCheckResolvesProfileRoleFromSnapshot(t *testing.T) {
	stack := audittest.EditTemplate(t, audittest.Identity, "instanceProfile: team-profile", "RoleName: nodes", "RoleName: ours")
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{stack, audittest.ReadFile(t, "testdata/account.json")}}, audittest.Error("role-not-passable", "role nodes"), audittest.Error("node-cluster-access", "Role nodes"))
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditTemplate(t, audittest.Identity, "instanceProfile: typo"), audittest.ReadFile(t, "testdata/account.json")}}, audittest.Warning("node-class-identity", "typo"))
}

func TestCheckReadsOtherInputFormats(t *testing.T) {
	template, manifests, _ := strings.Cut(string(audittest.EditTemplate(t, audittest.Passable, audittest.OtherRole).Data), "\n---\n")
	wrapped, err := json.Marshal(map[string]string{"TemplateBody": template})
	if err != nil {
		t.Fatal(err)
	}
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.NewFile("get-template.json", string(wrapped)), audittest.NewFile("m.yaml", manifests)}}, audittest.Error("role-not-passable", "role nodes"))

	audittest.AssertFindings(t, audit.Input{KarpenterVersion: "1.14", Files: []audit.File{
		audittest.EditTemplate(t, audittest.Chart, audittest.IgnoredType), audittest.NewFile("values.yaml", "settings: {clusterName: a, interruptionQueue: events}\nserviceAccount: {name: other}"),
	}, Parameters: map[string]string{"Name": "a"}}, audittest.Error("helm-mismatch", "/other"))

	audittest.AssertFindings(t, audit.Input{KarpenterVersion: "1.0", Files: []audit.File{audittest.NewFile("policy.json",
		`{"Statement": {"Effect": "Allow", "Action": ["ec2:*", "ec2:CreateFleet", "eks:*", "ssm:*", "pricing:GetProducts"], "Resource": "*"}}`,
	)}}, audittest.Error("role-not-passable", "every role"), audittest.Info("undecided", "--node-role"))
}

func TestCheckRejectsInvalidInput(t *testing.T) {

	for expected, in := range map[string]audit.Input{

		"before 1.0": {Files: []audit.File{audittest.EditTemplate(t, "1.14.1", "0.37.0")}},

		`--controller-role "x"`:                  {Files: []audit.File{audittest.EditTemplate(t)}, ControllerRole: "x"},
		`--node-role "x"`:                        {Files: []audit.File{audittest.EditTemplate(t)}, NodeRoles: []string{"x"}},
		`--parameter "name"`:                     {Files: []audit.File{audittest.EditTemplate(t)}, Parameters: map[string]string{"name": "x"}},
		`--region "Ireland"`:                     {Region: "Ireland"},
		`--account "1"`:                          {Account: "1"},
		`--cluster "arn:x"`:                      {Cluster: "arn:x"},
		`--policy "x"`:                           {Policies: map[string]audit.File{"x": {}}},
		"sound.yaml: Launch: line 2":             {Files: []audit.File{audittest.EditTemplate(t, `"Sid": "Launch",`, `"Sid" "Launch",`)}},
		`policy rest: statement #1: "Effect" is`: {Files: []audit.File{audittest.EditTemplate(t, "{Effect: Allow, Action: [ec2:D", "{Effect: allow, Action: [ec2:D")}},
		"Chart: Values: line 1":                  {Files: []audit.File{audittest.EditTemplate(t, "${Name}\", ", "x\", ", `"serviceAccount": {}}`, "")}},
		"circular reference":                     {Files: []audit.File{audittest.EditTemplate(t, "RoleName: nodes", "RoleName: !Ref Nodes")}},
		`resource A has no "Type"`:               {Files: []audit.File{audittest.NewFile("t", "Resources: {A: {}}")}},
		"t: is empty":                            {Files: []audit.File{audittest.NewFile("t", "# nothing")}},
		"t: is not a CloudFormation template":    {Files: []audit.File{audittest.NewFile("t", "hello")}},
		"one page":                               {Files: []audit.File{audittest.NewFile("t", `{"RoleDetailList": [], "IsTruncated": true}`)}},
		`format "2"`:                             {Files: []audit.File{audittest.NewFile("t", "Resources: {}\nMetadata: {KarpenterIdentity: {format: 2}}")}},
		`t\x1b[2J: is empty`:                     {Files: []audit.File{audittest.NewFile("t\x1b[2J", "")}},
	} {
		if _, err := audit.Check(in); err == nil || !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(expected)) {
			t.Errorf("got %v, expected %s", err, expected)
		}
	}
	if _, err := audit.Check(audit.Input{Files: []audit.File{audittest.ReadFile(t, "testdata/account.json")}}); !errors.Is(err, audit.ErrNothingToCheck) {
		t.Errorf("got %v", err)
	}
}

func TestCheckEscapesControlCharacters(t *testing.T) {
	in := audit.Input{Files: []audit.File{audittest.EditTemplate(t, audittest.Passable, audittest.OtherRole, "RoleName: nodes", `RoleName: "a\e[2J\n\u202Eb"`)}}
	audittest.AssertFindings(t, in, audittest.Error("role-not-passable", `role a\x1b[2J\n\u202eb`))
}

// No input may make the audit panic.
func FuzzCheck(f *testing.F) {
	f.Add(audittest.ReadFile(f, "testdata/sound.yaml").Data)
	f.Add(audittest.ReadFile(f, "testdata/account.json").Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if report, err := audit.Check(audit.Input{Files: []audit.File{{Name: "f", Data: data}}, KarpenterVersion: "1.14"}); err == nil && len(report.Checked) == 0 {
			t.Error("neither an error nor anything checked")
		}
	})
}

func TestCheckMatchesGeneratedPhysicalNames(t *testing.T) {
	const role, profile = "Live-Nodes-A1b2C3d4E5f6", "Live-Profile-Z9y8X7w6V5u4"
	generated := []string{"      RoleName: nodes\n", "", "InstanceProfileName: profile, ", ""}
	snapshot := audittest.ReadFile(t, "testdata/account.json")
	snapshot.Data = []byte(strings.NewReplacer(`"nodes"`, `"`+role+`"`, "/nodes", "/"+role, "team-profile", profile).Replace(string(snapshot.Data)))
	live := audittest.EditTemplate(t, append(generated, audittest.Identity, "instanceProfile: "+profile)...)
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{live}})
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{live, snapshot}})

	roleMode := slices.Concat(generated, []string{audittest.MoreStatements, `- {Effect: Allow, Action: "iam:*InstanceProfile", Resource: "*"}`, audittest.Identity})
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditTemplate(t, append(slices.Clip(roleMode), "role: "+role)...)}})
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditTemplate(t, append(slices.Clip(roleMode), "role: Live-Other-A1b2C3d4E5f6")...)}},
		audittest.Error("role-not-passable", "Live-Other"), audittest.Error("node-cluster-access", "Live-Other"), audittest.Info("undecided", "imported"))
}

func TestCheckPrefersTemplateToSnapshot(t *testing.T) {
	const statement = `{"Statement": {"Effect": "Allow", "Action": [ACTIONS], "Resource": "*",
		"Condition": {"StringEqualsIfExists": {"aws:RequestTag/kubernetes.io/cluster/NAME": "owned"}}}}`
	policy := func(name, actions string) string {
		return strings.NewReplacer("NAME", name, "ACTIONS", actions).Replace(statement)
	}
	const enough = `"ec2:*", "ec2:CreateFleet", "eks:*", "pricing:*", "iam:PassRole"`
	snapshot := audittest.NewFile("account.json", `{"RoleDetailList": [{"RoleName": "c", "Arn": "arn:aws:iam::111122223333:role/c",
		"AttachedManagedPolicies": [{"PolicyArn": "arn:aws:iam::111122223333:policy/Karpenter-prod"}]}],
		"Policies": [{"Arn": "arn:aws:iam::111122223333:policy/Karpenter-prod", "PolicyVersionList": [{"Document": `+policy("prod", enough+`, "ssm:*"`)+`}]}]}`)
	template := audittest.NewFile("t.yaml", "Parameters: {Name: {Type: String}}\nResources:\n  P:\n    Type: AWS::IAM::ManagedPolicy\n    Properties:\n"+
		"      ManagedPolicyName: !Sub Karpenter-${Name}\n      PolicyDocument: !Sub '"+policy("${Name}", enough)+"'")
	always := []audittest.Expectation{audittest.Warning("pass-any-role", "c"), audittest.Warning("pass-to-any-service", "c"), audittest.Info("undecided", "no node role")}
	audittest.AssertFindings(t, audit.Input{Files: []audit.File{snapshot}, KarpenterVersion: "1.0"}, always...)
	for _, cluster := range []string{"", "prod"} {
		audittest.AssertFindings(t, audit.Input{Files: []audit.File{template, snapshot}, KarpenterVersion: "1.0", Cluster: cluster}, append(always, audittest.Error("request-denied", "ssm:GetParameter"))...)
	}
}
