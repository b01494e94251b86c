package permissions

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/sliceutil"
)

var testEnvironment = ClusterEnvironment{Partition: "aws", Region: "eu-west-1", Account: "111122223333", Cluster: "demo"}

func parseVersion(t *testing.T, input string) karpenter.Version {
	t.Helper()
	v, err := karpenter.ParseVersion(input)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// listTestVersions returns every minor release, and the patch releases at which behavior changes.
func listTestVersions(t *testing.T) []karpenter.Version {
	t.Helper()
	versions := []karpenter.Version{parseVersion(t, "1.6.4"), parseVersion(t, "1.8.3")}
	for minor := range karpenter.NewestMinor + 1 {
		versions = append(versions, parseVersion(t, fmt.Sprintf("1.%d.0", minor)))
	}
	return versions
}

func newFullSettings(environment ClusterEnvironment, v karpenter.Version) Settings {
	return Settings{
		ClusterEnvironment: environment, Version: v, Features: AllFeatures.MergePermissions(nil),
		Queue:         environment.ExpandPattern("arn:{partition}:sqs:{region}:{account}:queue"),
		QueueKey:      environment.ExpandPattern("arn:{partition}:kms:{region}:{account}:key/queue"),
		EBSKeys:       []string{environment.ExpandPattern("arn:{partition}:kms:{region}:{account}:key/ebs")},
		AMIParameters: []string{environment.ParameterARN("/amis/gold")},
	}
}

func parsePolicies(t *testing.T, statements []Statement) []iam.Policy {
	t.Helper()
	policy, err := iam.Parse("policy", BuildDocument(statements))
	if err != nil {
		t.Fatal(err)
	}
	return []iam.Policy{policy}
}

// listRequiredRequests returns the requests of release v when it runs with the settings.
func listRequiredRequests(s Settings, v karpenter.Version) []Request {
	scenario := Scenario{
		ClusterEnvironment: s.ClusterEnvironment, Version: v, IsolatedVPC: s.Has(IsolatedVPC),
		RoleMode: s.Has(ManageInstanceProfiles), Class: "class", Pool: "pool", ID: "1",
		Queue: s.Queue, QueueKey: s.QueueKey, EBSKeys: s.EBSKeys, AMIParameters: s.AMIParameters,
		LaunchVPC: s.LaunchVPC, AMIOwners: s.AMIOwners,
	}
	return slices.DeleteFunc(scenario.Requests(), func(r Request) bool { return r.Purpose == RoleMode && !s.Has(ManageInstanceProfiles) })
}

// findDeniedCalls returns the call IDs of the requests that the policies do not certainly allow.
func findDeniedCalls(policies []iam.Policy, requests []Request) []CallID {
	var ids []CallID
	for _, r := range requests {
		if iam.Evaluate(iam.Permissions{Policies: policies}, r.Request).Outcome != iam.Allowed {
			ids = append(ids, r.Call)
		}
	}
	return slices.Compact(ids)
}

func listSids(s Settings) []string {
	var names []string
	for _, statement := range s.SelectStatements() {
		names = append(names, statement.Policy+"/"+statement.Sid)
	}
	slices.Sort(names)
	return names
}

func TestOtherVersionsSelectUnionOfStatements(t *testing.T) {
	for _, first := range listTestVersions(t) {
		for _, second := range listTestVersions(t) {
			for _, isolated := range []bool{false, true} {
				firstSettings := newFullSettings(testEnvironment, first)
				if isolated {
					firstSettings.Features = FilterFeatures(func(f *Feature) bool { return f != ManageInstanceProfiles })
				}
				secondSettings, combined := firstSettings, firstSettings
				secondSettings.Version, combined.OtherVersions = second, []karpenter.Version{second}
				union := sliceutil.SortedUnique(slices.Concat(listSids(firstSettings), listSids(secondSettings)))
				if actual := listSids(combined); !slices.Equal(actual, union) {
					t.Errorf("%s with %s, isolated %v: got %v, expected %v", first, second, isolated, actual, union)
				}
				if !isolated { // The union check suffices: a later release requires less only in an isolated VPC.
					continue
				}
				if ids := findDeniedCalls(parsePolicies(t, combined.SelectStatements()), listRequiredRequests(firstSettings, second)); len(ids) > 0 {
					t.Errorf("%s with %s, isolated %v: the second is denied %v", first, second, isolated, ids)
				}
				if newest := combined.NewestVersion(); newest.Minor != max(first.Minor, second.Minor) {
					t.Errorf("the newest of %s and %s is not %s", first, second, newest)
				}
			}
		}
	}
}

func TestScopeByNameTagDeniesOnlyPreV1Instances(t *testing.T) {
	otherCluster := testEnvironment
	otherCluster.Cluster = "other"
	for _, v := range listTestVersions(t) {
		s := newFullSettings(testEnvironment, v)
		s.ScopeByNameTag = true
		for _, statement := range s.SelectStatements() {
			for _, c := range statement.Conditions {
				if strings.Contains(c.Key, testEnvironment.Cluster) {
					t.Errorf("%s: the key %s of %s contains the cluster name", v, c.Key, statement.Sid)
				}
			}
		}
		policies := parsePolicies(t, s.SelectStatements())
		if ids := findDeniedCalls(policies, listRequiredRequests(s, v)); !slices.Equal(ids, []CallID{"tag-old-instance"}) {
			t.Errorf("%s: denied %v", v, ids)
		}
		// Both policies make the same decision on each request of another cluster's controller.
		defaultPolicies := parsePolicies(t, newFullSettings(testEnvironment, v).SelectStatements())
		for _, r := range listRequiredRequests(newFullSettings(otherCluster, v), v) {
			if len(findDeniedCalls(defaultPolicies, []Request{r})) != len(findDeniedCalls(policies, []Request{r})) {
				t.Errorf("%s: the two policies differ on %s of another cluster", v, r.Call)
			}
		}
	}
}

func TestImageStatementsAllowOnlyKeysAndParameters(t *testing.T) {
	s := newFullSettings(testEnvironment, parseVersion(t, "1.14"))
	var statements []any
	for _, statement := range testEnvironment.BuildImageStatements(s.EBSKeys, s.AMIParameters) {
		statements = append(statements, statement)
	}
	policy, err := iam.Parse("inline", document.Object{"Statement": statements})
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range listRequiredRequests(s, s.Version) {
		allowed := len(findDeniedCalls([]iam.Policy{policy}, []Request{r})) == 0
		if allowed != (r.Purpose == EBSKey || r.Purpose == CustomParameter) {
			t.Errorf("%s: allowed is %v", r.Call, allowed)
		}
	}
	if actual := testEnvironment.BuildImageStatements(nil, nil); actual != nil {
		t.Errorf("got %v without keys and parameters, expected nil", actual)
	}
}

func TestLargestSettingsAreWithinPolicySizeLimit(t *testing.T) {
	longest := ClusterEnvironment{Partition: "aws-us-gov", Region: strings.Repeat("r", 20), Account: testEnvironment.Account, Cluster: strings.Repeat("c", 100)}
	for _, byName := range []bool{false, true} {
		s := newFullSettings(longest, parseVersion(t, "1.7"))
		s.OtherVersions, s.ScopeByNameTag = []karpenter.Version{{Minor: karpenter.NewestMinor}}, byName
		s.Queue, s.LaunchVPC = s.Queue+strings.Repeat("q", 75), "vpc-0123456789abcdef0"
		for i := range 20 {
			s.AMIOwners = append(s.AMIOwners, fmt.Sprintf("%012d", i))
		}
		for _, name := range Policies {
			size := iam.MeasurePolicySize(document.EncodeJSON(s.BuildDocument(name)))
			t.Logf("%s: %d characters", name, size)
			if size > iam.MaxManagedPolicySize {
				t.Errorf("the %s policy has %d characters", name, size)
			}
		}
	}
}
