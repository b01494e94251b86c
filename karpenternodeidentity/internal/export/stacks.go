package export

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
)

func readDeployment(options Options) (*cfn.Deployment, error) {
	templates, err := readTemplates(options.Path)
	if err != nil {
		return nil, err
	}
	for _, template := range templates {
		stackMetadata, _ := cloudformation.ReadMetadata(template) // findSources reports the error.
		template.Region, template.Account = cmp.Or(template.Region, stackMetadata.Region), cmp.Or(template.Account, stackMetadata.Account)
		// A deployment may override a default or keep the previous value, so the default does not determine the value.
		for _, parameter := range document.GetObject(template.Body, "Parameters") {
			delete(document.GetObject(parameter), "Default")
		}
	}
	return cfn.NewDeployment(templates, cfn.Options{
		Region: options.Region, Account: options.Account, Parameters: options.Parameters, Attribute: cloudformation.ResolveAttribute,
	}), nil
}

func readTemplates(path string) ([]*cfn.Template, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		templates, err := cfn.ReadAssembly(path)
		if err != nil {
			return nil, err
		}
		return templates, validateNoPendingLookups(path)
	}
	body, err := document.ParseFile(path)
	if err != nil {
		return nil, err
	}
	template, err := cfn.NewTemplate(path, body)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if template == nil {
		return nil, fmt.Errorf("%s is not a CloudFormation template; pass the app's cdk.out directory", path)
	}
	return []*cfn.Template{template}, nil
}

// validateNoPendingLookups returns an error if the assembly in dir has a missing context lookup, for which CDK uses dummy values.
func validateNoPendingLookups(dir string) error {
	manifest, err := document.ParseFile(filepath.Join(dir, "manifest.json"))
	if err != nil {
		return err
	}
	if pending := document.GetList(manifest, "missing"); len(pending) > 0 {
		return fmt.Errorf("%s contains dummy values, because the context lookup %s is unresolved; run `cdk synth` with access to the account first",
			dir, document.GetString(pending[0], "key"))
	}
	return nil
}
