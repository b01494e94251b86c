package partition

import (
	"slices"
	"testing"
)

func TestOfMatchesRegionPrefix(t *testing.T) {
	for region, expected := range map[string]string{
		"eu-west-1": "aws", "": "aws", "cn-north-1": "aws-cn", "us-gov-west-1": "aws-us-gov", "us-iso-east-1": "aws-iso",
		"us-isob-east-1": "aws-iso-b", "eu-isoe-west-1": "aws-iso-e", "us-isof-south-1": "aws-iso-f", "eusc-de-east-1": "aws-eusc",
	} {
		if actual := ForRegion(region).Name; actual != expected {
			t.Errorf("the partition of %q is %s, expected %s", region, actual, expected)
		}
	}
}

func TestEC2ServicePrincipalsOfPartition(t *testing.T) {
	china := []string{"ec2.amazonaws.com", "ec2.amazonaws.com.cn"}
	for name, expected := range map[string][]string{"aws": {"ec2.amazonaws.com"}, "aws-cn": china, "unknown": china} {
		if actual := ListEC2PrincipalsInPartition(name); !slices.Equal(actual, expected) {
			t.Errorf("%s: got %q, expected %q", name, actual, expected)
		}
	}
}

func TestEnvAppliesOverrides(t *testing.T) {
	for _, c := range []struct {
		name, region, account string
		overrides             Overrides
		expected              Env
	}{
		{name: "unknown environment", expected: UnknownEnv},
		{
			name: "override replaces input", region: "eu-west-1", account: "1", overrides: Overrides{Region: "cn-north-1"},
			expected: Env{Partition: "aws-cn", Region: "cn-north-1", Account: "1", URLSuffix: "amazonaws.com.cn"},
		},
		{
			name: "bindings set only unknown fields", account: "1",
			overrides: Overrides{Bindings: map[string]string{UnknownEnv.Partition: "aws-us-gov", UnknownEnv.Account: "2"}},
			expected:  Env{Partition: "aws-us-gov", Region: UnknownEnv.Region, Account: "1", URLSuffix: "amazonaws.com"},
		},
	} {
		if actual := c.overrides.ResolveEnv(c.region, c.account); actual != c.expected {
			t.Errorf("%s: got %q, expected %q", c.name, actual, c.expected)
		}
	}
}
