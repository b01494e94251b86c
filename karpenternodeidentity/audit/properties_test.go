package audit_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

func newRandomScenario(random *rand.Rand) audittest.Scenario {
	sometimes := func() bool { return random.IntN(4) == 0 }
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	return audittest.Scenario{
		MissingAction:     pick("", "iam:ListInstanceProfiles", "ec2:TerminateInstances", "ssm:GetParameter"),
		SCPDeniedAction:   pick("", "", "ec2:RunInstances"),
		ConfiguredCluster: pick("", "", "", "other"),
		PassesOtherRole:   sometimes(), NodeRoleDistrustsEC2: sometimes(), HasStandardEntry: sometimes(), HasWrongSubject: sometimes(),
	}
}

// listUnrelatedFiles returns valid files of other installations: a healthy second cluster, policies with an unset parameter, and fragments.
func listUnrelatedFiles(t *testing.T) []audit.File {
	t.Helper()
	var valid audittest.Scenario
	policies := strings.NewReplacer(`"arn:aws:eks:eu-north-1:111122223333:cluster/shop"`, `{"Fn::Sub": "arn:aws:eks:${AWS::Region}:${AWS::AccountId}:cluster/${Any}"}`,
		audittest.NodeARN, audittest.AccountPrefix+"role/any-nodes").Replace(valid.Statements())
	return []audit.File{
		audittest.RenameFile("second.yaml", audittest.EditFile(audittest.EditTemplate(t), "${Name}", "second", "!Ref Name", "second")),
		audittest.NewFile("policies.json", `{"Parameters": {"Any": {"Type": "String"}}, "Resources": {"KarpenterPolicy": {"Type": "AWS::IAM::ManagedPolicy", `+
			`"Properties": {"PolicyDocument": `+policies+`}}}}`),
		audittest.RenameFile("fragment.yaml", audittest.EditFile(valid.Pool(), "general", "elsewhere")),
	}
}

func shuffleFiles(random *rand.Rand, all []audit.File) []audit.File {
	all = slices.Clone(all)
	random.Shuffle(len(all), reflect.Swapper(all))
	return all
}

func TestCheckKeepsErrorsWhenInputIsAdded(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 2))
	kept := 0
	for range 10 {
		s := newRandomScenario(random)
		all := shuffleFiles(random, s.Files())
		var before []string
		for count := 1; count <= len(all); count++ {
			in := audittest.NewInput(all[:count]...)
			in.SCPs = []audit.File{s.SCP()}
			after := audittest.ListErrors(t, in)
			for _, found := range before {
				if !slices.Contains(after, found) {
					t.Errorf("%+v: %s removes the error %q, which %v show", s, all[count-1].Name, found, audittest.ListFileNames(all[:count-1]))
				}
				kept++
			}
			if s == (audittest.Scenario{}) && len(after) > 0 {
				t.Errorf("%v: a valid scenario has the errors %v", audittest.ListFileNames(in.Files), after)
			}
			before = after
		}
	}
	if kept < 100 {
		t.Errorf("only %d errors were followed", kept)
	}
}

func TestOtherInstallationsChangeNoError(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 5))
	others := listUnrelatedFiles(t)
	for range 25 {
		s := newRandomScenario(random)
		all := s.Files()
		own := append([]audit.File{all[random.IntN(2)]}, shuffleFiles(random, all[2:])[:random.IntN(len(all)-2)]...)
		in := audittest.NewInput(own...)
		in.SCPs = []audit.File{s.SCP()}
		alone := audittest.ListErrors(t, in)
		for _, other := range shuffleFiles(random, others) {
			in.Files = shuffleFiles(random, append(in.Files, other))
			after := audittest.ListErrors(t, in)
			isLost := func(found string) bool { return !slices.Contains(after, found) }
			// The SCP also applies to the other installations.
			if slices.ContainsFunc(alone, isLost) || s.SCPDeniedAction == "" && !slices.Equal(alone, after) {
				t.Fatalf("%+v: %v give %v, and with %s %v", s, audittest.ListFileNames(in.Files), alone, other.Name, after)
			}
		}
	}
}

func TestDecideKeepsDenialWhenInputIsAdded(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 3))
	s := audittest.Scenario{MissingAction: "ssm:GetParameter"}
	request := audit.Request{Action: s.MissingAction, Resource: "*"}
	for range 10 {
		all := append([]audit.File{s.Policy()}, shuffleFiles(random, s.Files()[1:])...)
		for count := 1; count <= len(all); count++ {
			model, err := audit.Load(audittest.NewInput(all[:count]...))
			if err != nil {
				t.Fatal(err)
			}
			// Until a file names the controller's role, the policy represents that role.
			decision, err := model.Decide("controller", request)
			if err != nil {
				decision, err = model.Decide("shop-karpenter", request)
			}
			if err != nil || decision.Outcome != audit.Denied {
				t.Fatalf("%v: got %v, %v", audittest.ListFileNames(all[:count]), decision, err)
			}
		}
	}
}

func TestCheckIgnoresFileOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 4))
	for range 15 {
		s := newRandomScenario(random)
		some := shuffleFiles(random, s.Files())[:4+random.IntN(10)]
		other := shuffleFiles(random, some)
		if first, second := audittest.ListErrors(t, audittest.NewInput(some...)), audittest.ListErrors(t, audittest.NewInput(other...)); !slices.Equal(first, second) {
			t.Errorf("%+v: %v give %v, but %v give %v", s, audittest.ListFileNames(some), first, audittest.ListFileNames(other), second)
		}
	}
}

func TestCoverageListsEveryFileAndFlag(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 1))
	for range 15 {
		s := newRandomScenario(random)
		in := audittest.NewInput(append([]audit.File{s.Account()}, shuffleFiles(random, s.Files()[2:])[:random.IntN(12)]...)...)
		in.SCPs = []audit.File{s.SCP()}
		in.Policies = map[string]audit.File{audittest.AccountPrefix + "policy/typo": audittest.RenameFile("typo.json", s.Policy())}
		expected := append(audittest.ListFileNames(in.Files), "scp.json", "typo.json", "--karpenter-version")
		for _, flag := range []struct {
			name, value string
			field       *string
		}{
			{name: "--cluster", value: "shop", field: &in.Cluster}, {name: "--region", value: "eu-north-1", field: &in.Region},
			{name: "--account", value: "111122223333", field: &in.Account}, {name: "--controller-role", value: "shop-karpenter", field: &in.ControllerRole},
		} {
			if random.IntN(2) == 0 {
				*flag.field = flag.value
				expected = append(expected, flag.name)
			}
		}
		report, err := audit.Check(in)
		if err != nil {
			t.Fatal(err)
		}
		coverage := strings.Join(slices.Concat(report.Checked, report.NotChecked), "\n")
		for _, f := range report.Findings {
			if f.Rule == "input-unused" {
				coverage += f.File
			}
		}
		for _, name := range expected {
			if !strings.Contains(coverage, name) {
				t.Errorf("%v: the report does not mention %s:\n%s", audittest.ListFileNames(in.Files), name, coverage)
			}
		}
	}
}

func TestCheckReportsFileUsage(t *testing.T) {
	var s audittest.Scenario
	audittest.AssertFindings(t, audittest.NewInput(s.Files()...))
	audittest.AssertCoverage(t, audittest.NewInput(s.Files()...), "account.json: read as an account snapshot.", "policy.json: counted as a policy of the controller.",
		"entry.json: read as `aws eks` output.", "job.yaml: read as Kubernetes manifests, but nothing in it",
		"CronJob report", "topics.yaml: read as a CloudFormation template, but nothing", "Node pool auto")

	in := s.Input()
	in.Policies = map[string]audit.File{audittest.PolicyARN + "-typo": s.Policy()}
	audittest.AssertFindings(t, in, audittest.Warning("input-unused", "shop-launches-typo"))
	in.Policies[audittest.PolicyARN] = audittest.Scenario{MissingAction: "ssm:GetParameter"}.Policy()
	audittest.AssertFindings(t, in, audittest.Warning("input-unused", "shop-launches-typo"), audittest.Error("request-denied", "ssm:GetParameter"))

	audittest.AssertFindings(t, audit.Input{Files: []audit.File{s.Account()}, SCPs: []audit.File{s.SCP()}, ConstructsOnly: true}, audittest.Warning("input-unused", "service control policy"))
}

func TestCheckDoesNotMutateModel(t *testing.T) {
	in := audittest.Scenario{}.Input()
	in.NodeRoles = []string{audittest.OtherRole}
	model, err := audit.Load(in)
	if err != nil {
		t.Fatal(err)
	}
	answers := func() string {
		request := audit.Request{Action: "ec2:CreateFleet", Resource: "*"}
		return fmt.Sprintln(model.Decide("other", request)) + fmt.Sprintln(model.Decide("shop-karpenter", request))
	}
	before := answers()
	first, firstErr := model.Check()
	second, secondErr := model.Check()
	if err := errors.Join(firstErr, secondErr); err != nil || !reflect.DeepEqual(first, second) || answers() != before {
		t.Errorf("the answers were %s and are %s; error: %v", before, answers(), err)
	}
}

// mutateValues calls try once for each value of a document, with that value changed to one of another type.
func mutateValues(value any, try func()) {
	each := func(old any, set func(any)) {
		for _, other := range []any{nil, "${X}", []any{document.Object{}}} {
			set(other)
			try()
		}
		set(old)
		mutateValues(old, try)
	}
	if list, ok := value.([]any); ok {
		for i, item := range list {
			each(item, func(other any) { list[i] = other })
		}
	}
	object := document.GetObject(value)
	for _, key := range document.SortedKeys(object) {
		each(object[key], func(other any) { object[key] = other })
	}
}

func TestCheckRejectsOrReportsMutatedFile(t *testing.T) {
	var s audittest.Scenario
	flux := audittest.NewFile("flux.yaml", formatHelmRelease("{chart: {spec: {chart: karpenter}}, valuesFrom: [{kind: ConfigMap, name: v}]}"))
	for _, f := range []audit.File{s.Values(), s.Deployment(), s.Application(), s.Cluster(), s.Entry(), s.Eksctl(), audittest.Association, flux} {
		body := parseFile(t, f)
		mutateValues(body, func() {
			report, err := audit.Check(audittest.NewInput(s.Account(), audittest.NewFile(f.Name, document.EncodeJSON(body))))
			if coverage := fmt.Sprint(report, err); !strings.Contains(coverage, f.Name) {
				t.Errorf("%s is not mentioned when it is %s: %s", f.Name, document.EncodeJSON(body), coverage)
			}
		})
	}
}
