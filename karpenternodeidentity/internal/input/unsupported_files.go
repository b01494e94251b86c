package input

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// reportUnsupportedFile reports a file under root that may be relevant to Karpenter, but is in an unsupported format.
func (p *Parsed) reportUnsupportedFile(root, name string) {
	switch extension := strings.ToLower(filepath.Ext(name)); {
	case slices.Contains([]string{".tf", ".tofu", ".tftpl", ".hcl"}, extension) || isTerraformJSON(name):
		if containsKarpenter(name) {
			p.terraformSourceFiles[filepath.Dir(name)] = append(p.terraformSourceFiles[filepath.Dir(name)], name)
		}
	case extension == ".gotmpl" && containsKarpenter(name):
		p.reportSkipped(name, errors.New("is a Helmfile template")).Fix = "Add the output of `helmfile template`."
	case isDirectory(name) && !isLinkIntoDirectory(name, root):
		p.reportSkipped(name, errors.New("is a symbolic link to a directory, which is not followed")).Fix = "Pass it as a separate PATH."
	}
}

func containsKarpenter(name string) bool {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return false
	}
	data, _ := document.ReadFile(name) // If the read fails, only the file name is checked.
	return strings.Contains(strings.ToLower(filepath.Base(name)+string(data)), karpenter.ChartName) || chartSettingsPattern.Match(data)
}

// chartSettingsPattern matches settings.clusterName in Helm values.
var chartSettingsPattern = regexp.MustCompile(`(?m)^settings:[\s\S]*\bclusterName:`)

// isTerraformJSON reports whether a file is Terraform code in its JSON syntax.
func isTerraformJSON(name string) bool { return strings.HasSuffix(strings.ToLower(name), ".tf.json") }

// isLinkIntoDirectory reports whether the target of link is under dir, where it is read under its real path.
func isLinkIntoDirectory(link, dir string) bool {
	target, _ := filepath.EvalSymlinks(format.AbsolutePath(link)) // On error target is empty, and the result is false.
	dir, _ = filepath.EvalSymlinks(format.AbsolutePath(dir))
	relativePath, err := filepath.Rel(dir, target)
	return err == nil && filepath.IsLocal(relativePath)
}

// reportTerraformSource reports one problem for each directory with Terraform source files.
func (p *Parsed) reportTerraformSource(Request) error {
	for _, dir := range document.SortedKeys(p.terraformSourceFiles) {
		files := p.terraformSourceFiles[dir]
		err := errors.New("is Terraform code, which only Terraform can evaluate")
		if len(files) > 1 {
			err = fmt.Errorf("%w, like %s", err, textfmt.FormatList(files[1:]))
		}
		problem := p.reportSkipped(files[0], err)
		problem.Fix, problem.MayAffectKarpenter = textfmt.Capitalize(fixUsePlan)+".", len(p.TerraformFiles()) == 0
	}
	return nil
}
