package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/urfave/cli/v3"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/export"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

const exportDescription = `PATH is a cdk.out directory. The command writes values.yaml, a file for each node class and pool,
and kustomization.yaml to DIR. With several KarpenterGitOps constructs, each gets a subdirectory.
Names that the app sets need no deployment; other values come from --outputs.
If a value is missing, nothing is written. The files of node classes and pools that were
removed from the app are deleted. Files that export did not write are not modified.

Examples:
  karpenter-identity export --to gitops/karpenter cdk.out
  cdk deploy --all --outputs-file outputs.json
  karpenter-identity export --to clusters/prod --only Prod --outputs outputs.json cdk.out`

type exportCommand struct {
	inputOptions
	options   export.Options
	outputDir string
}

func newExportCommand() *cli.Command {
	c := &exportCommand{}
	return &cli.Command{
		Name:        "export",
		Usage:       "Write the Helm values and manifests of a KarpenterGitOps, for Argo CD or Flux.",
		ArgsUsage:   "--to DIR PATH",
		Description: exportDescription,
		Flags: append(c.newStackFlags(),
			&cli.StringFlag{Name: "to", Destination: &c.outputDir, Usage: "the output directory `DIR` (required)"},
			&cli.StringFlag{Name: "only", Destination: &c.options.Only, Usage: "export only at or below a `CONSTRUCT` path, such as a stage"},
			&cli.StringSliceFlag{Name: "outputs", Destination: &c.options.Outputs, Usage: "a `FILE` from cdk deploy --outputs-file"},
		),
		Action: c.run,
	}
}

func (c *exportCommand) run(_ context.Context, command *cli.Command) error {
	if c.outputDir == "" {
		return newUsageError(errors.New("export needs --to DIR, the output directory"))
	}
	if command.NArg() != 1 {
		return newUsageError(errors.New("export needs one PATH: the app's cdk.out directory"))
	}
	input, err := c.readInput(nil, command.Reader)
	if err != nil {
		return err
	}
	c.options.Path, c.options.Parameters = command.Args().First(), input.Parameters
	c.options.Region, c.options.Account = input.Region, input.Account

	bundles, err := export.BuildBundles(c.options)
	if err != nil {
		return err
	}
	changes, err := export.Write(c.outputDir, bundles)
	if err != nil {
		return err
	}
	for _, change := range changes {
		if _, err := fmt.Fprintf(command.Writer, "%-9s %s\n", change.Action, textfmt.Sanitize(filepath.Join(c.outputDir, change.File))); err != nil {
			return err
		}
	}
	return nil
}
