package input

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

const (
	fixUseSnapshot    = "pass the output of `aws iam get-account-authorization-details`, which has every role with its policies"
	fixUseLiveAccount = "deploy it, and pass the output of `aws iam get-account-authorization-details` with the cluster's manifests, " +
		"or pass the controller's policy document alone"
	fixUsePlan    = "pass a plan: run `terraform plan -out plan.out`, and add the output of `terraform show -json plan.out`"
	fixUseExplain = "pass it to `karpenter-identity explain`"
)

// unsupportedDocuments lists documents that users pass by mistake, each identified by a key path.
var unsupportedDocuments = []struct{ keyPath, description, fix string }{
	{"Role.Arn", "the output of `aws iam get-role`, which lacks the role's policies", fixUseSnapshot},
	{"Roles", "the output of `aws iam list-roles`, which lacks the roles' policies", fixUseSnapshot},
	{"AttachedPolicies", "the output of `aws iam list-attached-role-policies`, which lacks the documents", fixUseSnapshot},
	{"PolicyNames", "the output of `aws iam list-role-policies`, which lacks the documents", fixUseSnapshot},
	{"InstanceProfile.Arn", "the output of `aws iam get-instance-profile`, which lacks the role's policies", fixUseSnapshot},
	{"InstanceProfiles", "the output of `aws iam list-instance-profiles`, which lacks the roles' policies", fixUseSnapshot},
	{"Policy.DefaultVersionId", "the output of `aws iam get-policy`, which lacks the document",
		"pass the output of `aws iam get-policy-version`"},
	{
		"Policies", "a list of policies without their documents",
		fixUseSnapshot + " or, for an SCP, the output of `aws organizations describe-policy`",
	},
	{
		"associations", "the output of `aws eks list-pod-identity-associations`, which lacks the roles",
		"pass the output of `aws eks describe-pod-identity-association`",
	},
	{"clusters", "the output of `aws eks list-clusters`", "pass the output of `aws eks describe-cluster`"},
	{"Stacks", "the output of `aws cloudformation describe-stacks`", "pass the output of `aws cloudformation get-template --template-stage Original`"},
	{"StackResources", "a list of a stack's resources", "pass the output of `aws cloudformation get-template --template-stage Original`"},
	{"planned_values", "a part of a Terraform plan", fixUsePlan},
	{"resource_changes", "a part of a Terraform plan", fixUsePlan},
	{"format_version", "an empty Terraform state", fixUsePlan},
	{"deployment.resources", "a Pulumi state", fixUseLiveAccount},
	{"changeSummary", "a Pulumi preview", fixUseLiveAccount},
	{"artifacts", "the manifest of a cloud assembly", "pass its directory, cdk.out"},
	{"tree.children", "the construct tree of a cloud assembly", "pass its directory, cdk.out"},
	{"dockerImages", "an asset manifest of a cloud assembly", "pass its directory, cdk.out"},
	{"app", "the cdk.json of an app", "run `cdk synth`, and pass cdk.out"},

	{"resources", "a kustomization", "pass its directory, or the output of `kubectl kustomize`"},
	{"Records", "CloudTrail events", fixUseExplain},
	{"Events", "CloudTrail events", fixUseExplain},
	{"eventSource", "a CloudTrail event", fixUseExplain},
	{"level", "a log", fixUseExplain},
}

var errUnknownFormat = errors.New(`is not a CloudFormation template (no "Resources"), an account snapshot (no "RoleDetailList"), ` +
	"a manifest (no \"kind\"), Karpenter's Helm values, a policy document, Terraform's JSON or the output of `aws eks describe-...`")

// describeUnsupportedDocument returns an error that names the apparent format of body, and the input to pass instead.
func describeUnsupportedDocument(body any) error {
	for _, format := range unsupportedDocuments {
		if document.Get(body, strings.Split(format.keyPath, ".")...) != nil {
			return fmt.Errorf("seems to be %s; %s", format.description, format.fix)
		}
	}
	return errUnknownFormat
}

// unsupportedFiles lists files that users pass by mistake, and that are neither JSON nor YAML.
var unsupportedFiles = []struct {
	pattern          *regexp.Regexp
	description, fix string
}{
	{regexp.MustCompile(`(?m)^(resource|module|data|provider|variable) "`), "Terraform code", fixUsePlan},
	{regexp.MustCompile(`Terraform (will perform|used the selected)|^PK\x03\x04[\s\S]*tfplan`), "a Terraform plan that is not JSON", fixUsePlan},
	{regexp.MustCompile(`^\s*NAME(SPACE)? {2,}[A-Z]`), "a table from kubectl or Helm", "run the command again with -o yaml"},
	{regexp.MustCompile(`^\s*Name: {2,}\S`), "the output of `kubectl describe`", "pass the output of `kubectl get -o yaml`"},
	{regexp.MustCompile(`^(-{20,}\s*\n\||[A-Z]{6,}\t)`), "the AWS CLI's text or table output",
		"run the command again with --output json"},
	{regexp.MustCompile(`\{\{-? *(if|range|with|include|define) `), "a Helm template", "render it first, with `helm template`"},
	{regexp.MustCompile(`^\s*An error occurred \(`), "an error from the AWS CLI", "fix that error, and run the command again"},
}

// describeUnsupportedFile is [describeUnsupportedDocument] for a file that does not parse. It returns nil if no pattern
// matches.
func describeUnsupportedFile(data []byte) error {
	for _, format := range unsupportedFiles {
		if format.pattern.Match(data[:min(len(data), 1<<16)]) {
			return fmt.Errorf("seems to be %s; %s", format.description, format.fix)
		}
	}
	return nil
}
