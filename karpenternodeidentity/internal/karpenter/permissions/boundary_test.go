package permissions

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
)

func TestBoundaryAllowsEveryRequestWithinSizeLimit(t *testing.T) {
	longest := ClusterEnvironment{Partition: "aws-us-gov", Region: "us-gov-west-1", Account: testEnvironment.Account, Cluster: strings.Repeat("c", 100)}
	for _, v := range listTestVersions(t) {
		s := newFullSettings(longest, v)
		s.LaunchVPC, s.AMIOwners = "vpc-0123456789abcdef0", []string{launch.OwnerAmazon, launch.OwnerSelf}
		nodes := NodePermissions{Roles: []string{longest.ExpandPattern("arn:{partition}:iam::{account}:role/nodes")}, IPv4: true, IPv6: true}
		statements := s.BuildBoundary(nodes)
		if size := MeasurePolicySize(statements); size > iam.MaxManagedPolicySize {
			t.Errorf("%s: the boundary has %d characters", v, size)
		}
		requests := listRequiredRequests(s, v)
		for _, task := range tasks {
			requests = append(requests, task.Requests(longest, "1")...)
		}
		if ids := findDeniedCalls(parsePolicies(t, statements), requests); (len(ids) > 0) != (s.CheckLaunchVPC() != nil) {
			t.Errorf("%s: the boundary denies %q, and CheckLaunchVPC returns %v", v, ids, s.CheckLaunchVPC())
		}
		for _, statement := range statements {
			for _, action := range statement.Actions {
				called := slices.ContainsFunc(requests, func(r Request) bool { return r.Action == action })
				if !called && action != "iam:PassRole" && !slices.Contains(slices.Concat(cniReadActions, IPv6Actions), action) {
					t.Errorf("%s: the boundary allows %s, which no request uses", v, action)
				}
			}
		}
	}
}

func TestAWSManagedPoliciesAllowTheirTasks(t *testing.T) {
	for _, task := range tasks {
		policy := ApproximateManagedPolicy("arn:aws:iam::aws:policy/" + task.Policy)
		if task.Policy != "" && len(findDeniedCalls([]iam.Policy{policy}, task.Requests(testEnvironment, "1"))) > 0 {
			t.Errorf("%s does not allow the %s task", task.Policy, task.Name)
		}
	}
}

func TestSplitPoliciesAllowEveryRequestWithinSizeLimit(t *testing.T) {
	s := newFullSettings(testEnvironment, parseVersion(t, "1.14"))
	for i := range 200 {
		s.EBSKeys = append(s.EBSKeys, fmt.Sprintf("arn:aws:kms:eu-west-1:111122223333:key/%036d", i))
	}
	var policies []iam.Policy
	for _, statements := range SplitIntoPolicies(s.SelectStatements()) {
		if size := MeasurePolicySize(statements); size > iam.MaxManagedPolicySize {
			t.Errorf("a split policy has %d characters", size)
		}
		policies = append(policies, parsePolicies(t, statements)...)
	}
	if ids := findDeniedCalls(policies, listRequiredRequests(s, s.Version)); len(ids) > 0 {
		t.Errorf("the split policies deny %q", ids)
	}
}
