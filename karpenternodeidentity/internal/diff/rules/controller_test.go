package rules_test

import (
	"slices"
	"testing"
)

func TestDiffReportsDrift(t *testing.T) {
	d := loadDeployedTemplate(t)
	const class, pool = `"tags": {"team": "a"}`, `"template": {"spec": {`
	const every, some = "warning nodes-replaced: every node of pools batch and web; ", "warning nodes-replaced: no longer match; "
	byRole := d.replace(`"instanceProfile": "${Profile}"`, `"role": "${Worker}"`, `"iam:GetInstanceProfile"`,
		`"iam:*InstanceProfile"`)
	byProfile := byRole.replace(`"role": "${Worker}"`, `"instanceProfile": "${Profile}"`)
	requiring := func(requirement string) template {
		return d.replace(`"values": ["4"]}`, `"values": ["4"]}, `+requirement)
	}
	runDiffCases(t, map[string]diffCase{
		"tags":                      {d, d.replace(`"team": "a"`, `"team": "b"`), listFindings(every + "spec.tags")},
		"a tag with an empty value": {d, d.replace(`"team": "a"`, `"team": "a", "spare": ""`), listFindings(every + "spec.tags")},
		"user data":                 {d, d.replace(class, class+`, "userData": "x"`), listFindings(every + "spec.userData")},
		"another profile":           {d, d.renameResource("Profile"), listFindings(every+"spec.instanceProfile", "error access-lost: profile")},
		"a replaced profile":        {d, d.replace("{Roles:", "{Path: /p/, Roles:"), listFindings(every+"spec.instanceProfile", "error access-lost: profile")},
		"an AMI":                    {d, d.replace("al2023@latest", "al2023@v20260101"), listFindings(some + "spec.amiSelectorTerms")},
		"an AMI family":             {d, d.replace("al2023@latest", "bottlerocket@latest"), listFindings(every + "spec.amiFamily")},
		"a subnet is removed":       {d, d.replace(`, {"id": "subnet-2"}`, ""), listFindings(some + "spec.subnetSelectorTerms")},
		"a security group is added": {d, d.replace(`{"id": "sg-1"}`, `{"id": "sg-1"}, {"id": "sg-2"}`),
			listFindings(some + "spec.securityGroupSelectorTerms")},
		"Kubernetes": {d, d.replace(`"1.33"`, `"1.34"`), listFindings(every + "1.33 to 1.34")},
		"a taint": {d, d.replace(`"weight": 1, `+pool, `"weight": 1, `+pool+`"taints": [{"key": "a", "effect": "NoSchedule"}], `),
			listFindings("warning nodes-replaced: every node of pool web; spec.template.spec.taints")},
		"a higher bound": {d, d.replace(`["4"]`, `["5"]`), listFindings(some + "pool web; instance-generation")},
		"one architecture": {d, requiring(`{"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]}`),
			listFindings(some + "arch")},
		"a custom label": {d, requiring(`{"key": "example.com/tier", "operator": "Exists"}`), listFindings(some + "tier")},

		"a subnet is added and the terms are reordered": {d, d.replace(`{"id": "subnet-1"}, {"id": "subnet-2"}`,
			`{"id": "subnet-3"}, {"id": "subnet-2"}, {"id": "subnet-1"}`), nil},
		"defaults are explicit": {d, d.replace(
			class, class+`, "amiFamily": "AL2023", "metadataOptions": {"httpPutResponseHopLimit": 1}`,
			pool, pool+`"expireAfter": "43200m", "taints": [], `), nil},
		"weight and limits":  {d, d.replace(`"weight": 1`, `"weight": 2, "limits": {"cpu": "8"}`), nil},
		"a lower bound":      {d, d.replace(`["4"]`, `["3"]`), nil},
		"both architectures": {d, requiring(`{"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64", "amd64"]}`), nil},

		"from a role to a profile": {byRole, byProfile, listFindings(every + "spec.instanceProfile and spec.role")},
		"from a role to a profile before 1.7": {byRole.replace("1.14.1", "1.6.2"), byProfile.replace("1.14.1", "1.6.2"),
			listFindings("error update-refused: spec.role; before 1.7")},
	})
}

func TestDiffReportsPermissionGaps(t *testing.T) {
	d := loadDeployedTemplate(t)
	const listing = `, "iam:ListInstanceProfiles"`
	const drifts = "warning version-changed: 1.12 marks existing nodes as drifted; pools batch and web"
	older := d.replace("1.14.1", "1.6.2", listing, "")
	separate := older.appendYAML(`  Listing:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: listing
      Roles: [!Ref Operator]
      PolicyDocument: {Statement: {Effect: Allow, Action: iam:ListInstanceProfiles, Resource: "*"}}
`).replace("1.6.2", "1.14.1")
	policyLast := func(text template) template {
		return text.replace("    DependsOn: [Grants]\n", "").addAttribute("DependsOn: Main", "Grants")
	}
	runDiffCases(t, map[string]diffCase{
		"a downgrade": {d, older,
			listFindings("warning permission-gap: iam:ListInstanceProfiles; 1.14.1", "info version-changed: nodeoverlays; capacitybuffers")},
		"a downgrade, step 1 of the fix":        {d, d.replace("1.14.1", "1.6.2"), nil},
		"a downgrade, step 2 of the fix":        {d.replace("1.14.1", "1.6.2"), older, nil},
		"a policy that exists until cleanup":    {separate, older, nil},
		"a policy that waits for the chart":     {policyLast(d), policyLast(older), nil},
		"an upgrade":                            {older, d, listFindings(drifts)},
		"an upgrade that does not wait":         {older, separate, listFindings("warning permission-gap: Main does not wait for Listing", drifts)},
		"an upgrade that depends on its policy": {older, separate.replace("[Grants]", "[Grants, Listing]"), listFindings(drifts)},
		"an upgrade without its permission":     {older, d.replace(listing, ""), listFindings("error request-denied: iam:ListInstanceProfiles", drifts)},
		"a replaced queue": {d, d.replace("{MessageRetentionPeriod", "{QueueName: other, MessageRetentionPeriod"),
			listFindings("warning permission-gap: sqs:ReceiveMessage")},
	})
}

func TestDiffReportsStaleCredentials(t *testing.T) {
	d := loadDeployedTemplate(t)
	const account = `"serviceAccount": {}`
	irsa := d.removeResources("Association").replace(
		"Action: [sts:AssumeRole, sts:TagSession], Principal: {Service: pods.eks.amazonaws.com}}",
		`Action: sts:AssumeRoleWithWebIdentity, Principal: {Federated: !Ref Provider}}`,
		account, `"serviceAccount": {"annotations": {"eks.amazonaws.com/role-arn": "${Operator.Arn}"}}`)
	adding := func(text template, value string) template {
		return text.replace(`{"settings"`, `{`+value+`, "settings"`)
	}
	const restart = `"podAnnotations": {"role": "new"}`
	const variable = `"controller": {"env": [{"name": "AWS_WEB_IDENTITY_TOKEN_FILE", "value": "/token"}]}`
	const moved = "warning permission-gap: move to another role"
	const federated = "          - {Effect: Allow, Action: sts:AssumeRoleWith"
	const pods = "          - {Effect: Allow, Action: [sts:AssumeRole, sts:TagSession], Principal: {Service: pods.eks.amazonaws.com}}\n"
	trustsBoth := irsa.appendYAML(d.getResource("Association")).replace(federated, pods+federated)
	replaced := irsa.replace("/operators/", "/others/")
	runDiffCases(t, map[string]diffCase{
		"IRSA to Pod Identity":                    {irsa, d, listFindings("error credentials-stale: nothing restarts; expire; podAnnotations")},
		"more replicas restart no pod":            {irsa, adding(d, `"replicas": 3`), listFindings("error credentials-stale: nothing restarts")},
		"with a restart":                          {irsa, adding(d, restart), nil},
		"Pod Identity to IRSA":                    {d, adding(irsa, restart), listFindings("error credentials-stale: prefers the association")},
		"with the variables of IRSA":              {d, adding(irsa, variable), nil},
		"an IRSA role is replaced":                {irsa, replaced, listFindings("error credentials-stale: role Operator is replaced", moved)},
		"an IRSA role is replaced with a restart": {irsa, adding(replaced, restart), listFindings(moved)},
		"a Pod Identity role is replaced": {d, d.replace("/operators/", "/others/"),
			listFindings("warning credentials-stale: six hours", moved)},
		"the old role is still trusted": {irsa, trustsBoth, listFindings("warning credentials-stale: keep using")},
	})
}

func TestDiffReportsOnlyNewCheckFindings(t *testing.T) {
	d := loadDeployedTemplate(t)
	broken, unversioned := d.replace(`"ec2:CreateFleet", `, ""), d.replace("Version: 1.14.1 #", "#")
	runDiffCases(t, map[string]diffCase{
		"a new finding":                        {d, broken, listFindings("error request-denied: ec2:CreateFleet")},
		"an existing finding after an upgrade": {broken, broken.replace("1.14.1", "1.14.2"), nil},
		"a second finding":                     {broken, broken.replace(`"ec2:RunInstances", `, ""), listFindings("error request-denied: ec2:RunInstances")},
		"a version-specific action with an unknown version": {unversioned, unversioned.replace(`, "iam:ListInstanceProfiles"`, ""),
			listFindings("warning request-denied: iam:ListInstanceProfiles")},
		"an action that every version needs": {unversioned, unversioned.replace(`"ec2:CreateFleet", `, ""),
			listFindings("error request-denied: ec2:CreateFleet")},
		"a fixed finding": {broken, d, nil},
	})
}

func TestDiffListsPermissionChanges(t *testing.T) {
	d := loadDeployedTemplate(t)
	const first = `"Statement": [`
	adding := func(statement string) template { return d.replace(first, first+statement+",") }
	for name, c := range map[string]struct {
		next     template
		expected []string
	}{
		"in a string": {adding(`{"Effect": "Allow", "Action": ["iam:*", "s3:GetObject"], "Resource": "*"}`),
			listFindings("Controller role Operator gains iam:* and s3:GetObject on *.")},
		"a wider resource": {d.replace(`"${Events.Arn}"`, `"*"`),
			listFindings("Controller role Operator gains sqs:GetQueueUrl, sqs:ReceiveMessage and sqs:DeleteMessage on *.")},
		"a condition is removed": {d.replace(`"iam:PassRole",`, `"iam:PassRole"}]}`,
			`"Condition": {"StringEquals": {"iam:PassedToService": "ec2.amazonaws.com"}}}]}`, ""),
			listFindings("Controller role Operator gains iam:PassRole on arn:<partition>:iam::<account>:role/workers/<Worker>.")},
		"another condition": {d.replace(`"ec2.amazonaws.com"}}`, `"lambda.amazonaws.com"}}`),
			listFindings("Controller role Operator gets other conditions: for iam:PassRole, StringEquals iam:PassedToService = " +
				"lambda.amazonaws.com in place of StringEquals iam:PassedToService = ec2.amazonaws.com.")},
		"a condition is added": {d.replace(`"${Events.Arn}", `, `"${Events.Arn}", "Condition": {"Bool": {"aws:SecureTransport": "true"}}, `),
			listFindings("Controller role Operator gets other conditions: for sqs:GetQueueUrl, sqs:ReceiveMessage and sqs:DeleteMessage, " +
				"also Bool aws:SecureTransport = true.")},
		"NotAction": {adding(`{"Effect": "Allow", "NotAction": "iam:*", "Resource": "*"}`),
			listFindings("Controller role Operator gains every action but iam:* on *.")},
		"a Deny": {adding(`{"Effect": "Deny", "Action": "s3:*", "Resource": "*"}`),
			listFindings("Controller role Operator gains a Deny of s3:* on *.")},
		"a managed policy": {d.replace("PullOnly", "ReadOnly"), listFindings(
			"Node role Worker gains the AWS managed policy AmazonEC2ContainerRegistryReadOnly.",
			"Node role Worker loses the AWS managed policy AmazonEC2ContainerRegistryPullOnly.")},
		"an already granted permission": {adding(`{"Effect": "Allow", "Action": "EC2:describeVpcs", "Resource": "*"}`), nil},
		"a renamed policy":              {d.replace("PolicyName: grants", "PolicyName: other"), nil},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, f := range runDiff(t, d.input("old.yaml"), c.next.input("new.yaml")).Findings {
				if f.Rule == "permissions-changed" {
					got = append(got, f.Message)
				}
			}
			if !slices.Equal(got, c.expected) {
				t.Errorf("got %q, want %q", got, c.expected)
			}
		})
	}
}
