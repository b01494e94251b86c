package karpenternodeidentity_test

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"
	"github.com/aws/jsii-runtime-go"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

func TestMain(m *testing.M) {
	code := m.Run()
	jsii.Close()
	os.Exit(code)
}

// A policyFixture is the controller policies of a synthesized stack, with the scenario that they must allow.
type policyFixture struct {
	permissions.Scenario
	hasOptionalProps bool // Every optional prop is set; LaunchVpc and AMIOwners only with IsolatedVPC.
	// nameIsToken is set when the cluster name is a CloudFormation parameter.
	nameIsToken bool
	// policies are the controller role's policies in the synthesized template.
	policies []iam.Policy
}

func (t policyFixture) String() string {
	return fmt.Sprintf("%s in %s, role mode %v, optional props %v, isolated %v",
		t.Version, t.Partition, t.RoleMode, t.hasOptionalProps, t.IsolatedVPC)
}

// optionalFeatures are the features that hasOptionalProps enables.
var optionalFeatures = permissions.FilterFeatures(func(f *permissions.Feature) bool {
	return !f.RemovesPermissions() && f != permissions.ManageInstanceProfiles
})

func newPolicyFixture(t *testing.T, version, region string, roleMode, hasOptionalProps, isolated bool) policyFixture {
	parsed, err := karpenter.ParseVersion(version)
	if err != nil {
		t.Fatal(err)
	}
	environment := permissions.ClusterEnvironment{Partition: partition.ForRegion(region).Name, Region: region, Account: "111122223333", Cluster: "demo"}
	fixture := policyFixture{hasOptionalProps: hasOptionalProps, Scenario: permissions.Scenario{
		ClusterEnvironment: environment, Version: parsed, RoleMode: roleMode, IsolatedVPC: isolated, Class: "class", Pool: "pool", ID: "0123", Tags: map[string]string{"team": "blue"},
		NodeRoles: []string{environment.ExpandPattern("arn:{partition}:iam::{account}:role/team/nodes")},
	}}

	if roleMode {
		fixture.PreviousProfile = environment.ExpandPattern("arn:{partition}:iam::{account}:instance-profile/team/former")
	}

	app := awscdk.NewApp(&awscdk.AppProps{Outdir: new(t.TempDir()), BuiltinCloudFormationValidation: new(false)})
	stack := awscdk.NewStack(app, new("S"), &awscdk.StackProps{Env: &awscdk.Environment{Account: &environment.Account, Region: &region}})
	// For odd minor versions, the cluster name is known only at deployment.
	name := &environment.Cluster
	fixture.nameIsToken = parsed.Minor%2 == 1
	if fixture.nameIsToken {
		name = awscdk.NewCfnParameter(stack, new("Name"), &awscdk.CfnParameterProps{Default: name}).ValueAsString()
	}
	props := &k.KarpenterControllerIdentityProps{
		Cluster: awseks.CfnCluster_FromClusterName(stack, new("Cluster"), name), KarpenterVersion: version,
		ManageInstanceProfiles: roleMode, IsolatedVPC: isolated,
	}
	for _, feature := range optionalFeatures {
		reflect.ValueOf(props).Elem().FieldByName(feature.Prop).SetBool(hasOptionalProps && parsed.Minor >= feature.Since)
	}
	if hasOptionalProps {
		fixture.EBSKeys, fixture.QueueKey = []string{environment.ExpandPattern("arn:{partition}:kms:{region}:{account}:key/ebs")}, environment.ExpandPattern("arn:{partition}:kms:{region}:{account}:key/queue")
		props.EBSKeys = []awskms.IKey{awskms.Key_FromKeyArn(stack, new("EBS"), &fixture.EBSKeys[0])}
		props.InterruptionQueue = awssqs.NewQueue(stack, new("Queue"), &awssqs.QueueProps{EncryptionMasterKey: awskms.Key_FromKeyArn(stack, new("Key"), &fixture.QueueKey)})
		if parsed.Minor >= 4 {
			props.AMIParameters, fixture.AMIParameters = []string{"/amis/gold"}, []string{environment.ExpandPattern("arn:{partition}:ssm:{region}:{account}:parameter/amis/gold")}
		}
	}
	if hasOptionalProps && isolated {
		fixture.LaunchVPC, fixture.AMIOwners = "vpc-0123", []string{"amazon", "self"}
		props.AMIOwners = fixture.AMIOwners
		props.LaunchVpc = awsec2.Vpc_FromVpcAttributes(stack, new("Vpc"), &awsec2.VpcAttributes{
			VpcId: &fixture.LaunchVPC, AvailabilityZones: jsii.Strings(region + "a"),
		})
	}
	controller := k.NewKarpenterControllerIdentity(stack, "Controller", props)
	k.NewKarpenterNodeIdentity(stack, "Nodes", &k.KarpenterNodeIdentityProps{ControllerRole: controller.Role(), RoleName: new("nodes"), Path: new("/team/")})

	model, err := audit.Load(audit.Input{Paths: []string{*app.Synth(nil).Directory()}})
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range []string{"AWS::SQS::Queue", "AWS::IAM::ManagedPolicy", "AWS::IAM::Policy"} {
		resources, err := model.Resources(kind)
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range resources {
			if kind == "AWS::SQS::Queue" {
				fixture.Queue = r.ARN
				continue
			}
			policy, err := iam.Parse(r.LogicalID, cfn.ParseEmbeddedValue(r.Properties["PolicyDocument"]))
			if err != nil {
				t.Fatal(err)
			}
			fixture.policies = append(fixture.policies, policy)
		}
	}
	return fixture
}

func (t policyFixture) listRequiredRequests() []permissions.Request {
	return slices.DeleteFunc(t.Requests(), func(r permissions.Request) bool {
		if t.nameIsToken && r.Call == "tag-old-instance" { // Instances from before 1.0 lack the cluster name tag.
			return true
		}
		optional := optionalFeatures.FindByPurpose(r.Purpose) != nil
		return r.Purpose == permissions.RoleMode && !t.RoleMode || optional && !t.hasOptionalProps
	})
}

// filterNotAllowed returns the requests whose outcome under policies is not Allowed.
func filterNotAllowed(policies []iam.Policy, requests []permissions.Request) []permissions.Request {
	return slices.DeleteFunc(slices.Clone(requests), func(r permissions.Request) bool {
		return iam.Evaluate(iam.Permissions{Policies: policies}, r.Request).Outcome == iam.Allowed
	})
}

// listForbiddenRequests returns, by description, requests that the controller's policies must deny.
func (t policyFixture) listForbiddenRequests() map[string]iam.Request {
	buildTags := func(prefix, cluster string) map[string][]string {
		return map[string][]string{
			prefix + "kubernetes.io/cluster/" + cluster: {"owned"}, prefix + "eks:eks-cluster-name": {cluster}, prefix + "karpenter.sh/nodepool": {"pool"},
			prefix + "karpenter.k8s.aws/ec2nodeclass": {"class"}, prefix + "topology.kubernetes.io/region": {t.Region},
		}
	}
	buildContext := func(key, value string) map[string][]string { return map[string][]string{key: {t.ExpandPattern(value)}} }
	newRequest := func(action, resource string, contexts ...map[string][]string) iam.Request {
		values := buildContext("aws:RequestedRegion", t.Region)
		for _, context := range contexts {
			maps.Copy(values, context)
		}
		return iam.Request{Action: action, Resource: t.ExpandPattern(resource), Context: iam.Context{Values: values, IsAbsent: func(string) bool { return true }}}
	}
	const ec2, iamARN, kms = "arn:{partition}:ec2:{region}:{account}:", "arn:{partition}:iam::{account}:", "arn:{partition}:kms:{region}:{account}:key/"
	requestTags, owned := buildTags("aws:RequestTag/", "demo"), buildTags("aws:ResourceTag/", "demo")
	otherRequestTags, ownedByOther := buildTags("aws:RequestTag/", "other"), buildTags("aws:ResourceTag/", "other")
	viaEC2, toEC2 := buildContext("kms:ViaService", "ec2.{region}.amazonaws.com"), buildContext("iam:PassedToService", "ec2.amazonaws.com")
	requests := map[string]iam.Request{
		"pass another role":                             newRequest("iam:PassRole", iamARN+"role/admin", toEC2),
		"pass a role of the same name with path /":      newRequest("iam:PassRole", iamARN+"role/nodes", toEC2),
		"pass the role to Lambda":                       newRequest("iam:PassRole", t.NodeRoles[0], buildContext("iam:PassedToService", "lambda.amazonaws.com")),
		"describe another cluster":                      newRequest("eks:DescribeCluster", "arn:{partition}:eks:{region}:{account}:cluster/demo2"),
		"read another cluster's zonal shift":            newRequest("arc-zonal-shift:GetManagedResource", "*", buildContext("arc-zonal-shift:ResourceIdentifier", permissions.ClusterARN+"2")),
		"describe in another region":                    newRequest("ec2:DescribeInstances", "*", buildContext("aws:RequestedRegion", "ap-east-1")),
		"launch in another region":                      newRequest("ec2:RunInstances", "arn:{partition}:ec2:ap-east-1:{account}:instance/*", requestTags),
		"launch untagged":                               newRequest("ec2:RunInstances", ec2+"instance/*"),
		"create an untagged fleet":                      newRequest("ec2:CreateFleet", ec2+"fleet/*"),
		"create an untagged launch template":            newRequest("ec2:CreateLaunchTemplate", ec2+"launch-template/*"),
		"launch for another cluster":                    newRequest("ec2:RunInstances", ec2+"instance/*", otherRequestTags),
		"launch from another cluster's launch template": newRequest("ec2:RunInstances", ec2+"launch-template/lt-1", ownedByOther),
		"delete another cluster's launch template":      newRequest("ec2:DeleteLaunchTemplate", ec2+"launch-template/lt-1", ownedByOther),
		"terminate another cluster's instance":          newRequest("ec2:TerminateInstances", ec2+"instance/i-1", ownedByOther),
		"terminate an untagged instance":                newRequest("ec2:TerminateInstances", ec2+"instance/i-1"),
		"terminate a node group's node":                 newRequest("ec2:TerminateInstances", ec2+"instance/i-1", buildContext("aws:ResourceTag/kubernetes.io/cluster/demo", "owned")),
		"reboot another cluster's instance":             newRequest("ec2:RebootInstances", ec2+"instance/i-1", ownedByOther),
		"migrate another cluster's instance":            newRequest("ec2:ModifyInstanceCapacityReservationAttributes", ec2+"instance/i-1", ownedByOther),
		"replace another cluster's root volume":         newRequest("ec2:CreateReplaceRootVolumeTask", ec2+"instance/i-1", ownedByOther),
		"create an untagged task":                       newRequest("ec2:CreateReplaceRootVolumeTask", ec2+"replace-root-volume-task/*"),
		"tag an existing volume":                        newRequest("ec2:CreateTags", ec2+"volume/vol-1", requestTags),
		"add cluster tags to an instance":               newRequest("ec2:CreateTags", ec2+"instance/i-1", requestTags),
		"add cluster tags to a launch template":         newRequest("ec2:CreateTags", ec2+"launch-template/lt-1", requestTags),
		"set any tag on its own instance":               newRequest("ec2:CreateTags", ec2+"instance/i-1", owned, buildContext("aws:TagKeys", "cost-centre")),
		"change its instance's cluster tag":             newRequest("ec2:CreateTags", ec2+"instance/i-1", owned, buildContext("aws:RequestTag/eks:eks-cluster-name", "other")),
		"read another queue":                            newRequest("sqs:ReceiveMessage", "arn:{partition}:sqs:{region}:{account}:other"),
		"write to its queue":                            newRequest("sqs:SendMessage", t.Queue),
		"use another key":                               newRequest("kms:Decrypt", kms+"other", viaEC2),
		"use the EBS key directly":                      newRequest("kms:Decrypt", kms+"ebs"),
		"grant the EBS key to anyone":                   newRequest("kms:CreateGrant", kms+"ebs", viaEC2),
		"read another parameter":                        newRequest("ssm:GetParameter", "arn:{partition}:ssm:{region}:{account}:parameter/db/password"),
		"create another service-linked role":            newRequest("iam:CreateServiceLinkedRole", iamARN+"role/aws-service-role/eks.amazonaws.com/X", buildContext("iam:AWSServiceName", "eks.amazonaws.com")),
		"create an untagged instance profile":           newRequest("iam:CreateInstanceProfile", iamARN+"instance-profile/demo_1"),
		"add cluster tags to an instance profile":       newRequest("iam:TagInstanceProfile", iamARN+"instance-profile/demo_1", requestTags),
		"add a role to another cluster's profile":       newRequest("iam:AddRoleToInstanceProfile", iamARN+"instance-profile/demo_1", ownedByOther),
		"delete another cluster's profile":              newRequest("iam:DeleteInstanceProfile", iamARN+"instance-profile/other_1", ownedByOther),
	}
	if t.LaunchVPC != "" {
		const accountlessARN = "arn:{partition}:ec2:{region}::"
		otherVPC, otherOwner := buildContext("ec2:Vpc", ec2+"vpc/vpc-01234"), buildContext("ec2:Owner", "444455556666")
		requests["replace a root volume from another owner's image"] = newRequest("ec2:CreateReplaceRootVolumeTask", accountlessARN+"image/ami-1", otherOwner)
		for _, action := range []string{"ec2:CreateFleet", "ec2:RunInstances"} {
			requests[action+" in another VPC's subnet"] = newRequest(action, ec2+"subnet/subnet-1", otherVPC)
			requests[action+" in another VPC's group"] = newRequest(action, ec2+"security-group/sg-1", otherVPC)
			requests[action+" from another owner's image"] = newRequest(action, accountlessARN+"image/ami-1", otherOwner)
			requests[action+" from the Marketplace"] = newRequest(action, accountlessARN+"image/ami-1", buildContext("ec2:Owner", "aws-marketplace"))
			requests[action+" with another owner's snapshot"] = newRequest(action, accountlessARN+"snapshot/snap-1", otherOwner)
		}
	}
	if !t.RoleMode || !t.Version.ChangesClassRole() {
		requests["read an unrelated instance profile"] = newRequest("iam:GetInstanceProfile", iamARN+"instance-profile/bastion")
	}
	if !t.RoleMode {
		for _, action := range []string{"Create", "Tag", "AddRoleTo", "RemoveRoleFrom", "Delete"} {
			requests[action+" its own profile"] = newRequest("iam:"+action+"InstanceProfile", iamARN+"instance-profile/demo_1", requestTags, owned)
		}
	}
	return requests
}

func (t policyFixture) assertLeastPrivilege(test *testing.T) {
	required := t.listRequiredRequests()
	for _, r := range filterNotAllowed(t.policies, required) {
		test.Errorf("%s: %s on %s is not allowed", t, r.Action, r.Resource)
	}
	for name, r := range t.listForbiddenRequests() {
		if outcome := iam.Evaluate(iam.Permissions{Policies: t.policies}, r).Outcome; outcome != iam.Denied {
			test.Errorf("%s: request %q is %s, expected it to be denied", t, name, outcome)
		}
	}
	for i, policy := range t.policies {
		for j, statement := range policy.Statements {
			reduced := slices.Clone(t.policies)
			reduced[i].Statements = slices.Delete(slices.Clone(policy.Statements), j, j+1)
			if len(filterNotAllowed(reduced, required)) == 0 {
				test.Errorf("%s: no request requires statement %s", t, statement.Label)
			}
			for _, action := range statement.Actions.Values {
				if !slices.ContainsFunc(required, func(r permissions.Request) bool { return strings.EqualFold(r.Action, action) }) {
					test.Errorf("%s: %s is granted, but never called", t, action)
				}
			}
		}
	}
}

func TestControllerPolicyIsLeastPrivilege(t *testing.T) {
	for minor := range karpenter.NewestMinor + 1 {
		version := fmt.Sprintf("1.%d.0", minor)
		for _, roleMode := range []bool{false, true} {
			for _, region := range []string{"us-west-2", "cn-north-1", "us-gov-west-1"} {
				newPolicyFixture(t, version, region, roleMode, false, false).assertLeastPrivilege(t)
			}
			newPolicyFixture(t, version, "cn-north-1", roleMode, true, false).assertLeastPrivilege(t)
			launchVPCVersion := strings.Replace(version, "1.3.0", "1.3.1", 1)
			newPolicyFixture(t, launchVPCVersion, "us-west-2", roleMode, true, true).assertLeastPrivilege(t)
		}
	}
	fixture := newPolicyFixture(t, "1.14.1", "us-west-2", false, false, false)
	t.Logf("%s: %d required and %d forbidden requests", fixture, len(fixture.listRequiredRequests()), len(fixture.listForbiddenRequests()))
}

// The reference requests were derived from Karpenter's source independently of karpenter.Scenario.Requests.
func TestControllerPolicyAllowsReferenceRequests(t *testing.T) {
	data, err := os.ReadFile("../../shared/facts/karpenter-requests.json")
	if err != nil {
		t.Skip("the reference requests are not available:", err)
	}
	for minor := range karpenter.NewestMinor + 1 {
		for _, roleMode := range []bool{false, true} {
			fixture := newPolicyFixture(t, fmt.Sprintf("1.%d", minor), "cn-north-1", roleMode, true, false)
			rows, err := document.ParseOne([]byte(strings.NewReplacer(
				"${partition}", fixture.Partition, "${region}", fixture.Region, "${account}", fixture.Account, "${cluster}", fixture.Cluster,
				"${nodeRoleArn}", fixture.NodeRoles[0], "${queueArn}", fixture.Queue, "my-ami-parameter", "amis/gold",
			).Replace(string(data))))
			if err != nil || len(document.GetList(rows)) < 100 {
				t.Fatal("unexpected format of the reference requests:", err)
			}
			for _, row := range document.GetList(rows) {
				since, _ := karpenter.ParseVersion(document.GetString(row, "since"))
				until, err := karpenter.ParseVersion(document.GetString(row, "until"))
				if since.Minor > minor || err == nil && until.Minor < minor || document.GetString(row, "when") == "role-mode" && !roleMode {
					continue
				}
				if fixture.nameIsToken && document.GetString(row, "id") == "tag-registered-instance-backfill" { // See listRequiredRequests.
					continue
				}
				request := iam.Request{Action: document.GetString(row, "action"), Resource: document.GetString(row, "resource")}
				if key, isKey := map[string]string{"feature:ebs-kms-key": fixture.EBSKeys[0], "feature:queue-kms-key": fixture.QueueKey}[document.GetString(row, "when")]; isKey {
					request.Resource = key
				}
				request.Context = iam.Context{Values: map[string][]string{}, IsAbsent: func(string) bool { return true }}
				for key, value := range document.GetObject(row, "context") {
					request.Context.Values[key] = document.GetStrings(value)
				}
				if len(filterNotAllowed(fixture.policies, []permissions.Request{{Request: request}})) > 0 {
					t.Errorf("%s: %s is not allowed", fixture, document.GetString(row, "id"))
				}
			}
		}
	}
}
