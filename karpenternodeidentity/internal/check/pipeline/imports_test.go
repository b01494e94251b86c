package pipeline_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const libraryPath = "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"

// stages lists the audit's packages in their order. Each may import those before it, and none after it.
var stages = []string{
	"internal/model", "internal/input", "internal/report", "internal/check/discovery", "internal/check/authz", "internal/check/rules", "internal/check/pipeline",
	"internal/diff/changeset", "internal/diff/rules", "internal/explain", "internal/policygen", "audit", "internal/report/render", "cmd",
}

// formatPackages are the packages that depend on a file format, which the stages after input must not import.
var formatPackages = []string{"internal/input", "internal/input/cloudformation/cfn"}

func isWithin(dir string, parents ...string) bool {
	return slices.ContainsFunc(parents, func(parent string) bool { return dir == parent || strings.HasPrefix(dir, parent+"/") })
}

func findStageIndex(dir string) int {
	if index := slices.Index(stages, dir); index >= 0 {
		return index
	}
	return slices.IndexFunc(stages, func(stage string) bool { return isWithin(dir, stage) })
}

// findImportViolation returns why the package in dir must not import imported, or "".
func findImportViolation(dir, imported string) string {
	usesCDK := dir == "." || isWithin(dir, "internal/cdkutil")
	target, isInLibrary := strings.CutPrefix(imported, libraryPath+"/")
	isCDK := imported == libraryPath || isWithin(target, "internal/cdkutil") ||
		isWithin(imported, "github.com/aws/aws-cdk-go", "github.com/aws/constructs-go", "github.com/aws/jsii-runtime-go")
	isLeafPackage := isWithin(dir, "internal/aws/iam", "internal/input/cloudformation/cfn", "internal/document", "internal/symbolic", "internal/karpenter",
		"internal/metadata", "internal/aws/partition", "internal/textfmt")
	dependsOnFormat := isWithin(target, formatPackages...) || strings.HasPrefix(target, "internal/diff/changeset/")
	switch {
	case isCDK && !usesCDK:
		return "only the top package and internal/cdkutil may import CDK"
	case !isInLibrary:
		return ""
	case isWithin(dir, "internal/model", "internal/check/discovery", "internal/check/authz", "internal/check/rules", "internal/diff/rules") && dependsOnFormat,
		dir == "internal/diff/changeset" && dependsOnFormat:
		return "it must not depend on a file format"
	case (isLeafPackage || findStageIndex(dir) >= 0) && findStageIndex(target) > findStageIndex(dir):
		return "that is a later stage"
	}
	return ""
}

func TestImportsFollowStageOrder(t *testing.T) {
	const root = "../../.."
	seen := map[int]bool{}
	err := filepath.WalkDir(root, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		dir := path.Dir(strings.TrimPrefix(filepath.ToSlash(name), root+"/"))
		seen[findStageIndex(dir)] = true
		for _, spec := range file.Imports {
			if violation := findImportViolation(dir, strings.Trim(spec.Path.Value, `"`)); violation != "" {
				t.Errorf("%s imports %s: %s", name, spec.Path.Value, violation)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for i, stage := range stages {
		if !seen[i] {
			t.Errorf("found no code in %s", stage)
		}
	}
}

func TestFindImportViolationRejectsInvalidImports(t *testing.T) {
	for dir, imported := range map[string]string{
		"internal/model":                 libraryPath + "/internal/input/cloudformation/cfn",
		"internal/input/helm":            libraryPath + "/internal/check/discovery",
		"internal/check/rules":           libraryPath + "/internal/input/helm",
		"internal/diff/rules":            libraryPath + "/internal/diff/changeset/templates",
		"internal/aws/iam":               libraryPath + "/internal/model",
		"internal/karpenter/permissions": libraryPath + "/internal/model",
		"audit":                          "github.com/aws/aws-cdk-go/awscdk/v2",
		"spec":                           libraryPath,
	} {
		if findImportViolation(dir, imported) == "" {
			t.Errorf("found no violation for %s importing %s", dir, imported)
		}
	}
}
