package main

import (
	"context"
	"errors"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report/render"
)

const explainDescription = `PATH is a file, or - for standard input: a log of the controller, the kubelet, nodeadm or
the authenticator; the output of kubectl get or describe; CloudTrail events; or a decoded
authorization message. Add the input of "check" to identify the root cause, including the policy statement.
The exit code is 1 for any failure, including warnings and unrecognized errors.

Examples:
  kubectl logs -n kube-system -l app.kubernetes.io/name=karpenter --tail -1 | karpenter-identity explain -
  kubectl get ec2nodeclasses,nodepools,nodeclaims -o yaml | karpenter-identity explain cdk.out controller.log -
  aws sts decode-authorization-message --encoded-message MESSAGE | karpenter-identity explain -`

type explainCommand struct {
	inputOptions
	reportOptions
}

func newExplainCommand(terminal render.Terminal) *cli.Command {
	c := &explainCommand{terminal: terminal}
	return &cli.Command{
		Name:        "explain",
		Usage:       "Report why Karpenter failed, from logs, conditions or CloudTrail events.",
		ArgsUsage:   "PATH...",
		Description: explainDescription,
		Flags:       slices.Concat(c.inputOptions.newFlags(), c.reportOptions.newFlags()),
		Action:      c.run,
	}
}

func (c *explainCommand) run(_ context.Context, command *cli.Command) error {
	paths := command.Args().Slice()
	if len(paths) == 0 {
		return newUsageError(errors.New("explain needs a PATH: a log, conditions or events, or - for standard input"))
	}
	var streams []audit.Stream
	if slices.Contains(paths, stdinPath) { // It may be a log of any length, so it is streamed.
		streams = append(streams, audit.Stream{Name: stdinName, Reader: command.Reader})
	}
	input, err := c.readInput(slices.DeleteFunc(paths, func(path string) bool { return path == stdinPath }), command.Reader)
	if err != nil {
		return err
	}
	report, err := audit.Explain(input, streams...)
	if err != nil {
		return err
	}
	c.strict = true
	return c.writeReport(command.Writer, report)
}
