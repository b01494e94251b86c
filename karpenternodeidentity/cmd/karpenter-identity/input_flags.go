package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

const (
	// stdinPath is the path argument that selects standard input.
	stdinPath = "-"
	// stdinName is the file name of standard input in reports.
	stdinName = "standard input"
)

// inputOptions contains the values of the flags that populate an [audit.Input]. A command uses the flag groups that it needs.
type inputOptions struct {
	settings                   audit.Input
	parameters, policies, scps []string
}

// newFlags returns the flags of every group.
func (o *inputOptions) newFlags() []cli.Flag {
	return slices.Concat(o.newInstallationFlags(), o.newStackFlags(), []cli.Flag{
		&cli.StringSliceFlag{Name: "policy", Destination: &o.policies, Usage: "a managed policy or permissions boundary, as `ARN=FILE`"},
		&cli.StringSliceFlag{Name: "scp", Destination: &o.scps, Usage: "a `FILE` with a service control policy, or a directory of such files"},
	})
}

// newInstallationFlags returns the flags for the Karpenter version, the cluster and the IAM roles.
func (o *inputOptions) newInstallationFlags() []cli.Flag {
	const roleFormats = "name, ARN, logical id or construct path"
	return []cli.Flag{
		&cli.StringFlag{Name: "karpenter-version", Destination: &o.settings.KarpenterVersion, Usage: "the Karpenter `VERSION`, such as 1.14.6"},
		&cli.StringFlag{Name: "cluster", Destination: &o.settings.Cluster, Usage: "the `NAME` of the EKS cluster"},
		&cli.StringFlag{Name: "controller-role", Destination: &o.settings.ControllerRole, Usage: "the controller's `ROLE`: " + roleFormats},
		&cli.StringSliceFlag{Name: "node-role", Destination: &o.settings.NodeRoles, Usage: "a node `ROLE`: " + roleFormats},
	}
}

// newStackFlags returns the flags for the environment and the parameters of the stacks.
func (o *inputOptions) newStackFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "region", Destination: &o.settings.Region, Usage: "the AWS `REGION` of the stacks"},
		&cli.StringFlag{Name: "account", Destination: &o.settings.Account, Usage: "the AWS account `ID` of the stacks"},
		&cli.StringSliceFlag{Name: "parameter", Destination: &o.parameters, Usage: "a template parameter or a placeholder, as `KEY=VALUE`"},
	}
}

// readInput builds an [audit.Input] from paths and the flags. It reads stdin and the files of --policy and --scp.
func (o *inputOptions) readInput(paths []string, stdin io.Reader) (audit.Input, error) {
	input := o.settings
	input.Parameters, input.Policies = map[string]string{}, map[string]audit.File{}
	readFile := func(path string) (file audit.File, err error) {
		if path == stdinPath {
			file.Name = stdinName
			file.Data, err = document.Read(file.Name, stdin)
		} else {
			file.Name = path
			file.Data, err = document.ReadFile(path)
		}
		return file, err
	}
	for _, path := range paths {
		if path != stdinPath {
			input.Paths = append(input.Paths, path)
			continue
		}
		file, err := readFile(path)
		if err != nil {
			return input, err
		}
		input.Files = append(input.Files, file)
	}
	for _, parameter := range o.parameters {
		key, value, ok := strings.Cut(parameter, "=")
		if !ok {
			return input, fmt.Errorf("--parameter %q: expected KEY=VALUE", parameter)
		}
		input.Parameters[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	for _, policy := range o.policies {
		arn, path, ok := strings.CutLast(policy, "=") // A policy name may also contain "=".
		if !ok {
			return input, fmt.Errorf("--policy %q: expected ARN=FILE", policy)
		}
		file, err := readFile(strings.TrimSpace(path))
		if err != nil {
			return input, fmt.Errorf("--policy: %w", err)
		}
		input.Policies[arn] = file
	}
	for _, path := range o.scps {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			input.SCPFolders = append(input.SCPFolders, path)
			continue
		}
		file, err := readFile(path)
		if err != nil {
			return input, fmt.Errorf("--scp: %w", err)
		}
		input.SCPs = append(input.SCPs, file)
	}
	return input, nil
}
