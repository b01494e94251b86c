package templates

import (
	"cmp"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

var updateFiles = flag.Bool("update", false, "rewrite create_only.txt")

// CFN_SCHEMAS is a directory of CloudFormation resource schemas, in the layout of AWS or of cfn-lint.
func TestReplacementsFollowThePublishedSchemas(t *testing.T) {
	dir := os.Getenv("CFN_SCHEMAS")
	if dir == "" {
		t.Skip("CFN_SCHEMAS is not set")
	}
	files, err := filepath.Glob(filepath.Join(dir, "*.json"))
	if err != nil {
		t.Fatal(err)
	}
	service := regexp.MustCompile(`^AWS::(EC2|EKS|Events|IAM|KMS|SQS|SSM)::|^AWS::Lambda::Function$`)
	byType := map[string][]string{}
	for _, file := range files {
		var published struct {
			TypeName             string
			CreateOnlyProperties []string
		}
		data, err := os.ReadFile(file)
		if err := cmp.Or(err, json.Unmarshal(data, &published)); err != nil {
			t.Fatal(err)
		}
		var properties []string
		for _, pointer := range published.CreateOnlyProperties {
			properties = append(properties, strings.ReplaceAll(strings.TrimPrefix(pointer, "/properties/"), "/", "."))
		}
		// Regions differ, and only properties that are create-only in every region are kept.
		if others, seen := byType[published.TypeName]; seen {
			properties = slices.DeleteFunc(properties, func(property string) bool { return !slices.Contains(others, property) })
		}
		byType[published.TypeName] = slices.Sorted(slices.Values(properties))
	}
	text := "# The createOnlyProperties of CloudFormation's resource schemas. TestReplacementsFollowThePublishedSchemas writes this file.\n"
	for _, name := range document.SortedKeys(byType) {
		if service.MatchString(name) && len(byType[name]) > 0 {
			text += name + " " + strings.Join(byType[name], " ") + "\n"
		}
	}
	if *updateFiles {
		if err := os.WriteFile("create_only.txt", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if text != createOnlyText {
		t.Error("create_only.txt differs from the schemas; run this test with -update")
	}
}

func TestEveryGeneratedTypeHasASchema(t *testing.T) {
	withoutReplacements := []string{"AWS::IAM::Policy", "AWS::KMS::Key", "AWS::SQS::QueuePolicy", "AWS::EC2::InternetGateway"}
	for name := range types {
		if strings.HasPrefix(name, "AWS::") && createOnly()[name] == nil && !slices.Contains(withoutReplacements, name) {
			t.Errorf("%s is misspelt, or create_only.txt lacks it", name)
		}
	}
}
