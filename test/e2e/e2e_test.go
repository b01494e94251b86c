// Package e2e runs the unmodified Karpenter controller, between a real API server
// and a fake AWS that enforces the IAM of our templates. Run it with `make e2e`.
package e2e

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/jsii-runtime-go"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

var version, source = os.Getenv("E2E_VERSION"), os.Getenv("E2E_SOURCE")

func TestMain(m *testing.M) {
	exposed := slices.ContainsFunc(must(net.Interfaces()), func(i net.Interface) bool { return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp })
	if exposed || version == "" {
		fmt.Fprintln(os.Stderr, "Run these tests with `make e2e`: they need its tools, and a network with only loopback.")
		os.Exit(1)
	}
	log.SetLogger(logr.Discard())
	code := m.Run()
	jsii.Close()
	os.Exit(code)
}

type (
	controllerProps = k.KarpenterControllerIdentityProps
	nodeProps       = k.KarpenterNodeIdentityProps
)

func newSimpleBlueprint(props controllerProps) func(*blueprint) {
	return func(b *blueprint) {
		b.install(props)
		b.addNodes("default", nodeProps{RoleName: new("nodes")}, nil, nil)
	}
}

func TestLifecycle(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		write func(*blueprint)
		edit  func(*deployment)
		// roles gives, for each pool, how the name of its nodes' role starts.
		roles          map[string]string
		spot           bool
		sends, forgoes []string
	}{
		"default identity": {
			write: func(b *blueprint) {
				b.install(controllerProps{})
				b.addNodes("default", nodeProps{}, nil, nil)
			},
			roles: tags{"default": "Stack-defaultRole"}, sends: []string{"iam:ListInstanceProfiles", "pricing:"}, forgoes: []string{"iam:Create"},
		},
		"brought profile, in Karpenter's Go types": {
			write: func(b *blueprint) {
				key := awskms.Key_FromKeyArn(b.stack, new("Key"), new("arn:aws:kms:"+region+":"+account+":key/1"))
				b.install(controllerProps{EBSKeys: []awskms.IKey{key}})
				b.addNodes("default", nodeProps{InstanceProfile: b.newCustomProfile()}, awsv1.EC2NodeClassSpec{
					AMISelectorTerms: []awsv1.AMISelectorTerm{{Alias: "al2023@latest"}}, Tags: tags{"team": "blue"},
					BlockDeviceMappings: []*awsv1.BlockDeviceMapping{{
						DeviceName: new("/dev/xvda"), EBS: &awsv1.BlockDevice{VolumeSize: new(resource.MustParse("50Gi")), Encrypted: new(true), KMSKeyID: key.KeyArn()},
					}},
				}, &karpv1.NodePoolSpec{Weight: new(int32(10))})
			},
			roles: tags{"default": "own"}, sends: []string{"kms:CreateGrant"},
		},
		"two classes with two roles": {
			write: func(b *blueprint) {
				newSimpleBlueprint(controllerProps{})(b)
				b.addNodes("second", nodeProps{RoleName: new("others")}, nil, nil)
			},
			roles: tags{"default": "nodes", "second": "others"},
		},
		"spec.role": {
			write: newSimpleBlueprint(controllerProps{ManageInstanceProfiles: true}), edit: func(d *deployment) { d.editClass("role", "nodes") },
			roles: tags{"default": "nodes"}, sends: []string{"iam:CreateInstanceProfile", "iam:DeleteInstanceProfile"},
		},
		"isolated VPC": {
			write: newSimpleBlueprint(controllerProps{IsolatedVPC: true}), roles: tags{"default": "nodes"}, forgoes: []string{"iam:List", "iam:Get", "pricing:"},
		},
		"spot with an interruption": {
			write: func(b *blueprint) {
				b.install(controllerProps{})
				b.addNodes("default", nodeProps{RoleName: new("nodes")}, nil, object{"template": object{"spec": object{
					"requirements": []any{
						object{"key": karpv1.CapacityTypeLabelKey, "operator": "In", "values": []any{"spot"}},
						object{"key": "kubernetes.io/arch", "operator": "In", "values": []any{"amd64"}},
					},
				}}})
			},
			roles: tags{"default": "nodes"}, spot: true, sends: []string{"sqs:DeleteMessage", "ec2:RunInstances ec2:spot-instances-request"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stack := deploy(t, c.write)
			if c.edit != nil {
				c.edit(stack)
			}
			if findings := must(audit.Check(stack.input)).Findings; len(findings) > 0 {
				t.Errorf("the audit raises a false alarm: %+v", findings)
			}
			w := startEnvironment(t, stack)
			w.applyManifests()
			var claims []client.Object
			for pool, role := range c.roles {
				claim, launched := w.launchNode(pool)
				if !strings.HasPrefix(launched.role, role) || launched.spot != c.spot {
					t.Errorf("pool %s launched %+v", pool, launched)
				}
				if c.spot {
					w.interruptInstance(claim, launched.id)
				} else {
					claims = append(claims, claim)
				}
			}
			w.deleteObjects(claims...)
			w.tearDown()
			w.assertExplainsNothing()

			if denials := w.aws.denials(); len(denials) > 0 {
				t.Errorf("denied: %+v", denials)
			}
			sent := w.listSentRequests()
			for _, prefix := range slices.Concat(c.sends, c.forgoes) {
				if did := slices.ContainsFunc(sent, func(kind string) bool { return strings.HasPrefix(kind, prefix) }); did != slices.Contains(c.sends, prefix) {
					t.Errorf("%s was sent: %v", prefix, did)
				}
			}
			t.Logf("%d kinds of request, none denied", len(sent))
		})
	}
}

func TestPredictedFailures(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		write  func(*blueprint)
		edit   func(*deployment)
		action string
		// fails drives the cluster until the user would see the failure.
		fails func(*testEnvironment)
	}{
		"a profile whose role is not passable": {
			write: func(b *blueprint) {
				newSimpleBlueprint(controllerProps{})(b)
				b.newCustomProfile()
			},
			edit: func(d *deployment) { d.editClass("instanceProfile", "own") }, action: "iam:PassRole",
			fails: func(w *testEnvironment) {
				w.waitUntil("validation fails", func() bool {
					return w.getNodeClass().StatusConditions().Get(awsv1.ConditionTypeValidationSucceeded).Reason == "RunInstancesAuthCheckFailed"
				})
			},
		},
		"a boundary without ssm:GetParameter": {
			write: func(b *blueprint) {
				newSimpleBlueprint(controllerProps{PermissionsBoundary: awsiam.NewManagedPolicy(b.stack, new("Boundary"), &awsiam.ManagedPolicyProps{
					Document: awsiam.PolicyDocument_FromJson(object{"Statement": []any{object{"Effect": "Allow", "NotAction": "ssm:*", "Resource": "*"}}}),
				})})(b)
				awscdk.Validations_Of(b.controller).Acknowledge(&awscdk.Acknowledgment{
					Id: new("KarpenterIdentity::request-denied[ssm:GetParameter]"), Reason: new("The test wants to see it fail."),
				})
			},
			action: "ssm:GetParameter",
			fails: func(w *testEnvironment) {
				w.waitUntil("the log blames the alias", func() bool { return strings.Contains(w.readLog(), "failed to discover any AMIs for alias") })
				if w.getNodeClass().StatusConditions().IsTrue(awsv1.ConditionTypeAMIsReady) {
					w.Error("the class has an AMI")
				}
			},
		},
		"a 1.6 policy": {
			write: newSimpleBlueprint(controllerProps{KarpenterVersion: "1.6.0"}), action: "iam:ListInstanceProfiles",
			fails: func(w *testEnvironment) {
				claim, _ := w.launchNode("default")
				w.deleteObjects(claim, w.stack.manifests[1].DeepCopy())
				class := w.getNodeClass()
				w.requireNoError(w.kube.Delete(w.Context(), class))
				w.waitUntil("the finalizer has been refused three times", func() bool {
					return len(slices.DeleteFunc(w.aws.denials(), func(c check) bool { return !strings.Contains(c.Resource, string(class.UID)) })) >= 3
				})
				if class = w.getNodeClass(); class.DeletionTimestamp == nil || len(class.Finalizers) == 0 {
					w.Error("the class is not stuck in Terminating")
				}
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stack := deploy(t, c.write)
			if c.edit != nil {
				c.edit(stack)
			}
			predicted := map[string]audit.Severity{}
			for _, finding := range slices.Backward(must(audit.Check(stack.input)).Findings) {
				predicted[finding.Action] = finding.Severity
			}
			if predicted[c.action] != audit.SeverityError {
				t.Errorf("the audit has no error about %s: %v", c.action, predicted)
			}
			w := startEnvironment(t, stack)
			w.applyManifests()
			c.fails(w)
			w.assertExplainsDenial(c.action)

			denials := w.aws.denials()
			if !slices.ContainsFunc(denials, func(d check) bool { return d.Action == c.action }) {
				t.Errorf("%s was not denied", c.action)
			}
			for _, denial := range denials {
				if predicted[denial.Action] == "" {
					t.Errorf("the audit did not predict %+v", denial)
				}
			}
			w.listSentRequests()
		})
	}
}
