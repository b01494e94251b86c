package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report/render"
)

const diffDescription = `OLD and NEW are each a cdk.out directory, a template, the output of
"aws cloudformation get-template", a directory of such files, or - for standard input.
If one is a cdk.out and the other contains only some of its stacks, the remaining stacks
are assumed to be unchanged. Flags apply to both, but --karpenter-version applies to NEW only.
To analyze a migration between apps, use a directory as OLD, with the templates of both apps
and the output of "kubectl get ec2nodeclasses,nodepools,nodeclaims -o yaml".
PLAN is the output of "terraform show -json" for a plan, which contains both states.

Examples:
  karpenter-identity diff deployed.json cdk.out
  aws cloudformation get-template --template-stage Original --stack-name Cluster | karpenter-identity diff - cdk.out
  karpenter-identity diff --strict --ignore nodes-replaced main/cdk.out cdk.out
  terraform show -json plan.out | karpenter-identity diff -`

type diffCommand struct {
	inputOptions
	reportOptions
	oldVersion string
}

func newDiffCommand(terminal render.Terminal) *cli.Command {
	c := &diffCommand{terminal: terminal}
	oldVersionFlag := &cli.StringFlag{
		Name: "old-version", Destination: &c.oldVersion, Usage: "the deployed Karpenter `VERSION`, if OLD does not specify it",
	}
	return &cli.Command{
		Name:        "diff",
		Usage:       "Report what deploying NEW over OLD would do to Karpenter and its nodes.",
		ArgsUsage:   "OLD NEW | PLAN",
		Description: diffDescription,
		Flags:       slices.Concat([]cli.Flag{oldVersionFlag}, c.inputOptions.newFlags(), c.reportOptions.newFlags()),
		Action:      c.run,
	}
}

func (c *diffCommand) run(_ context.Context, command *cli.Command) (err error) {
	var report *audit.Report
	switch paths := command.Args().Slice(); len(paths) {
	case 1:
		report, err = c.diffPlan(paths[0], command.Reader)
	case 2:
		report, err = c.diffTemplates(paths[0], paths[1], command.Reader)
	default:
		err = newUsageError(fmt.Errorf("diff needs two paths, OLD and NEW, or one PLAN; got %d paths", len(paths)))
	}
	if err != nil {
		return err
	}
	return c.writeReport(command.Writer, report)
}

func (c *diffCommand) diffTemplates(oldPath, newPath string, stdin io.Reader) (*audit.Report, error) {
	if oldPath == stdinPath && newPath == stdinPath {
		return nil, newUsageError(errors.New("only one of OLD and NEW can be standard input"))
	}
	if _, err := karpenter.ParseVersion(c.oldVersion); c.oldVersion != "" && err != nil {
		return nil, fmt.Errorf("--old-version %q: %w", c.oldVersion, err)
	}
	after, err := c.readInput([]string{newPath}, stdin)
	if err != nil {
		return nil, err
	}
	// The files of --policy and --scp are read only once, because one of them may be a pipe.
	oldFiles, err := new(inputOptions).readInput([]string{oldPath}, stdin)
	if err != nil {
		return nil, err
	}
	before := after
	before.Paths, before.Files, before.KarpenterVersion = oldFiles.Paths, oldFiles.Files, c.oldVersion
	return audit.Diff(before, after)
}

func (c *diffCommand) diffPlan(path string, stdin io.Reader) (*audit.Report, error) {
	input, err := c.readInput([]string{path}, stdin)
	if err != nil {
		return nil, err
	}
	return audit.DiffPlan(input)
}
