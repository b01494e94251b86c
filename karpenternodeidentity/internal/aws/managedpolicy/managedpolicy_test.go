package managedpolicy

import "testing"

func TestMayAllow(t *testing.T) {
	for _, c := range []struct {
		policy, action string
		expected       bool
	}{
		{policy: "AmazonEKSBlockStoragePolicyV2", action: "ec2:runinstances"},
		{policy: "AmazonEKSBlockStoragePolicyV2", action: "ec2:createtags", expected: true},
		{policy: "AmazonS3ReadOnlyAccess", action: "iam:passrole"},
		{policy: "AmazonEC2FullAccess", action: "ec2:createfleet", expected: true},
		{policy: "PowerUserAccess", action: "ec2:createfleet", expected: true},
		{policy: "PowerUserAccess", action: "iam:passrole"},
		{policy: "AWSDenyAll", action: "ec2:createfleet", expected: true},
		{policy: "AmazonS3ReadOnlyAccess", action: "unindexed:action", expected: true},
		{policy: "AmazonFuturePolicy", action: "ec2:createfleet", expected: true},
	} {
		if actual := MayAllow(c.policy, c.action); actual != c.expected {
			t.Errorf("MayAllow(%s, %s) is %t, expected %t", c.policy, c.action, actual, c.expected)
		}
	}
}

func TestNearest(t *testing.T) {
	for name, expected := range map[string]string{
		"AmazonS3ReadOnly":             "AmazonS3ReadOnlyAccess",
		"CloudwatchAgentServer":        "CloudWatchAgentServerPolicy",
		"AmazonEKSWorkerNode":          "AmazonEKSWorkerNodePolicy",
		"amazonssmmanagedinstancecore": "AmazonSSMManagedInstanceCore",
		"my-team-policy":               "",
		"AWS-team-extras":              "",
		"KarpenterNodePolicy":          "",
	} {
		if actual := FindNearest(name); actual != expected {
			t.Errorf("%s is nearest to %q, expected %q", name, actual, expected)
		}
	}
}
