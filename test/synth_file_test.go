package test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/constructs-go/constructs/v10"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// checkAssembly returns the report of the command on the app's assembly.
func (f *fixture) checkAssembly() *audit.Report {
	return must(audit.Check(audit.Input{Paths: stringSlice(*f.app.Outdir())}))
}

func dropInfoFindings(findings []audit.Finding) []audit.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f audit.Finding) bool { return f.Severity == audit.SeverityInfo })
}

func newDenyImagesSCP() []byte {
	return []byte("Statement:\n- {Effect: Deny, Action: s3:*, Resource: '*'}\n- {Effect: Deny, Action: ec2:DescribeImages, " +
		"Resource: '*'}")
}

func TestCheckAppliesSynthAcknowledgements(t *testing.T) {
	const one, all = "KarpenterIdentity::request-denied[ec2:DescribeImages]", "KarpenterIdentity::request-denied"
	for name, c := range map[string]struct {
		id, on   string
		accepted bool
	}{
		"on the construct":      {one, "controller", true},
		"on the stack":          {all, "stack", true},
		"on the stage":          {one, "stage", true},
		"on the app":            {all, "app", true},
		"on another construct":  {all, "other", false},
		"for another action":    {"KarpenterIdentity::request-denied[ec2:DescribeSubnets]", "app", false},
		"for another tool's id": {"Other::request-denied", "app", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			stage := awscdk.NewStage(f.app, new("Prod"), nil)
			f.stack = newStack(stage, "Cluster", region)
			scopes := map[string]constructs.IConstruct{
				"controller": f.newControllerIdentity(controllerProps{}), "other": newPodIdentityRole(f.stack, "Other"), "stack": f.stack,
				"stage": stage, "app": f.app,
			}
			k.AuditOf(f.app).AddSCP("images", newDenyImagesSCP())
			awscdk.Validations_Of(scopes[c.on]).Acknowledge(&awscdk.Acknowledgment{Id: &c.id, Reason: new("We bring our own.")})
			synthFailed := func() (synthFailed bool) {
				defer func() { synthFailed = recover() != nil }()
				f.app.Synth(nil)
				return false
			}()

			report := f.checkAssembly()
			assertEqualJSON(t, synthFailed, !c.accepted)
			assertEqualJSON(t, report.Count(audit.SeverityError) > 0, synthFailed)
			finding := report.Findings[0]
			assertEqualJSON(t, strings.Contains(finding.Accepted, "We bring our own."), c.accepted)
			assertEqualJSON(t, fmt.Sprint(finding.RelatedFile, ":", finding.RelatedLine), "images:3")
			assertContains(t, finding.ConstructPath, "Prod/Cluster/")
		})
	}
}

func TestCheckReadsAuditOfInputs(t *testing.T) {
	f := newFixture(t)
	boundary := awsiam.ManagedPolicy_FromManagedPolicyName(f.stack, new("Boundary"), new("Boundary"))
	f.newControllerIdentity(controllerProps{PermissionsBoundary: boundary})
	audited := k.AuditOf(f.app)
	audited.AddPolicy(*boundary.ManagedPolicyArn(), []byte("Statement: {Effect: Allow, NotAction: 'pricing:*', Resource: '*'}"))
	assertEqualJSON(t, len(dropInfoFindings(audited.Findings())), 1)
	assertEqualJSON(t, dropInfoFindings(f.checkAssembly().Findings), dropInfoFindings(audited.Findings()))
	assertContains(t, strings.Join(f.checkAssembly().Checked, "\n"), "that the app passed to AuditOf")

	// A second synthesis into the same directory replaces the synth file, which CDK must not report as tampering.
	audited.AddSCPTo(f.stack, "images", newDenyImagesSCP())
	assertEqualJSON(t, len(dropInfoFindings(audited.Findings())), 2)
	assertEqualJSON(t, dropInfoFindings(f.checkAssembly().Findings), dropInfoFindings(audited.Findings()))

	// After a synthesis without the audit, the synth file no longer belongs to the manifest.
	manifest := filepath.Join(*f.app.Outdir(), "manifest.json")
	if err := os.WriteFile(manifest, append(must(os.ReadFile(manifest)), '\n'), 0o600); err != nil {
		t.Fatal(err)
	}
	report := f.checkAssembly()
	assertEqualJSON(t, report.Count(audit.SeverityError), 0)
	assertContains(t, strings.Join(report.NotChecked, "\n"), "is from an earlier synthesis")
}

func TestFindingsIncludeGoSourceLocation(t *testing.T) {
	f := newFixture(t)
	i := f.installDefaultAddOn()
	spec := object{"amiFamily": "AL2023", "amiSelectorTerms": []any{object{"ssmParameter": "/own/ami"}}}
	_, file, line, _ := runtime.Caller(0)
	i.AddNodeClass("default", &k.NodeClassProps{Identity: i.identity, Spec: spec})
	k.AuditOf(f.app).AddSCP("parameters", []byte("Statement: {Effect: Deny, Action: 'ssm:*', Resource: '*'}"))
	k.AuditOf(f.app).Findings()

	findings := f.checkAssembly().Findings
	index := slices.IndexFunc(findings, func(f audit.Finding) bool { return f.Rule == "ami-parameter-unreachable" })
	if index < 0 {
		t.Fatal(findings)
	}
	assertEqualJSON(t, fmt.Sprint(findings[index].SourceFile, ":", findings[index].SourceLine), fmt.Sprint(filepath.Base(file), ":", line+1))
}
