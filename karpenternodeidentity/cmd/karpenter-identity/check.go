package main

import (
	"context"
	"errors"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report/render"
)

const checkDescription = `PATH is a cdk.out, another directory, a file, or - for standard input. Files may be
CloudFormation templates, the output of "aws iam get-account-authorization-details"
and of "aws eks describe-...", eksctl's ClusterConfig, Kubernetes manifests (node
classes and pools, the Deployment, Argo CD, Flux), Helm values or policy documents.
Each flag overrides the corresponding value in the input.

Examples:
  karpenter-identity check cdk.out
  karpenter-identity check --karpenter-version 1.14 template.yaml nodeclasses.yaml
  karpenter-identity check --scp scp.json --policy arn:aws:iam::111122223333:policy/Boundary=boundary.json cdk.out
  aws iam get-account-authorization-details > account.json
  kubectl get ec2nodeclasses,nodepools -o yaml | karpenter-identity check --karpenter-version 1.14 account.json -`

type checkCommand struct {
	inputOptions
	reportOptions
}

func newCheckCommand(terminal render.Terminal) *cli.Command {
	c := &checkCommand{terminal: terminal}
	return &cli.Command{
		Name:        "check",
		Usage:       "Report why Karpenter's IAM will fail, before it is deployed.",
		ArgsUsage:   "PATH...",
		Description: checkDescription,
		Flags:       slices.Concat(c.inputOptions.newFlags(), c.reportOptions.newFlags()),
		Action:      c.run,
	}
}

func (c *checkCommand) run(_ context.Context, command *cli.Command) error {
	if !command.Args().Present() {
		return newUsageError(errors.New("check needs a PATH: a cdk.out directory, a file, or - for standard input"))
	}
	input, err := c.readInput(command.Args().Slice(), command.Reader)
	if err != nil {
		return err
	}
	report, err := audit.Check(input)
	if err != nil {
		return err
	}
	return c.writeReport(command.Writer, report)
}
