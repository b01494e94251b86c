package karpenternodeidentity_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/pipeline"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/policygen"
)

func TestAllFeaturesCoversEveryBooleanProp(t *testing.T) {
	var props []string
	for field := range reflect.TypeFor[k.KarpenterControllerIdentityProps]().Fields() {
		if field.Type.Kind() == reflect.Bool && field.Name != "OmitInterruptionQueue" {
			props = append(props, field.Name)
		}
	}
	for _, feature := range permissions.AllFeatures {
		props = slices.DeleteFunc(props, func(prop string) bool { return prop == feature.Prop })
		// Deployed templates contain these keys, so they must not change.
		if expected := strings.ToLower(feature.Prop[:1]) + feature.Prop[1:]; feature.MetadataKey != expected {
			t.Errorf("metadata key of %s: got %s, expected %s", feature.Prop, feature.MetadataKey, expected)
		}
		if feature.RemovesPermissions() != (len(feature.Sids()) == 0) {
			t.Errorf("%s: Narrows() is inconsistent with Sids() %v", feature.Prop, feature.Sids())
		}
	}
	if len(props) > 0 {
		t.Errorf("props %v are missing from karpenter.AllFeatures", props)
	}
}

// The policy command must print the statements that the constructs attach or, for an immutable role, list in a warning.
func TestPolicyCommandMatchesConstructGrants(t *testing.T) {
	regions := []string{
		"eu-west-1", "cn-north-1", "us-gov-west-1", "us-iso-east-1", "us-isob-east-1", "eu-isoe-west-1", "us-isof-south-1", "eusc-de-east-1",
	}
	for _, region := range regions {
		for _, feature := range permissions.AllFeatures {
			for _, mutable := range []bool{true, false} {
				outputDirectory, granted := synthesizeFeature(t, region, feature, mutable)
				printed, _, err := policygen.Generate(pipeline.Input{Paths: []string{outputDirectory}}, policygen.Options{})
				if err != nil {
					t.Fatal(err)
				}
				if got := extractStatements(t, printed); !slices.Equal(got, granted) {
					t.Errorf("%s in %s, mutable %v: policy prints\n%s\nbut the constructs grant\n%s",
						feature.Prop, region, mutable, strings.Join(got, "\n"), strings.Join(granted, "\n"))
				}
			}
		}
	}
}

// synthesizeFeature returns the cloud assembly directory, and the statements in the stack's policies and warnings.
func synthesizeFeature(t *testing.T, region string, feature *permissions.Feature, mutable bool) (outputDirectory string, statements []string) {
	environment := permissions.ClusterEnvironment{Partition: partition.ForRegion(region).Name, Region: region, Account: "111122223333"}
	app := awscdk.NewApp(&awscdk.AppProps{
		Outdir: new(t.TempDir()), BuiltinCloudFormationValidation: new(false),
		Context: &document.Object{"@aws-cdk/core:enablePartitionLiterals": true},
	})
	stack := awscdk.NewStack(app, new("S"), &awscdk.StackProps{Env: &awscdk.Environment{Account: &environment.Account, Region: &region}})
	props := &k.KarpenterControllerIdentityProps{
		Cluster:          awseks.CfnCluster_FromClusterName(stack, new("Cluster"), new("demo")),
		KarpenterVersion: fmt.Sprint("1.", karpenter.NewestMinor), OmitInterruptionQueue: true,
		Role: awsiam.Role_FromRoleArn(stack, new("Role"), new(environment.RoleARN("controller")), &awsiam.FromRoleArnOptions{Mutable: &mutable}),
	}
	reflect.ValueOf(props).Elem().FieldByName(feature.Prop).SetBool(true)
	controller := k.NewKarpenterControllerIdentity(stack, "Controller", props)
	nodes := k.NewKarpenterNodeIdentity(stack, "Nodes", &k.KarpenterNodeIdentityProps{
		ControllerRole: controller.Role(), Role: awsiam.Role_FromRoleArn(stack, new("NodeRole"), new(environment.RoleARN("nodes")), nil),
	})
	outputDirectory = *app.Synth(nil).Directory()

	var policyJSON string
	for _, entry := range slices.Concat(*controller.Node().Metadata(), *nodes.Node().Metadata()) {
		policyJSON += fmt.Sprint(entry.Data)
	}
	model, err := audit.Load(audit.Input{Paths: []string{outputDirectory}})
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range []string{"AWS::IAM::ManagedPolicy", "AWS::IAM::Policy"} {
		resources, err := model.Resources(kind)
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range resources {
			policyJSON += document.EncodeJSON(r.Properties["PolicyDocument"])
		}
	}
	return outputDirectory, extractStatements(t, strings.ReplaceAll(policyJSON, "<AWS::Partition>", environment.Partition))
}

// extractStatements returns the policy statements of all JSON objects in text, sorted and without Sids.
func extractStatements(t *testing.T, text string) (statements []string) {
	for strings.Contains(text, "{") {
		text = strings.TrimLeftFunc(text, func(r rune) bool { return r != '{' })
		decoder := json.NewDecoder(strings.NewReader(text))
		var value document.Object
		if err := decoder.Decode(&value); err != nil {
			t.Fatal(err)
		}
		text = text[decoder.InputOffset():]
		if value["Statement"] == nil {
			value = document.Object{"Statement": value}
		}
		for _, statement := range document.GetList(value, "Statement") {
			delete(document.GetObject(statement), "Sid")
			statements = append(statements, document.EncodeJSON(statement))
		}
	}
	if len(statements) == 0 {
		t.Fatal("found no statement")
	}
	slices.Sort(statements)
	return statements
}
