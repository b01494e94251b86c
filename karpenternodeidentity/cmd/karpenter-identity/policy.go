package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/pipeline"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/policygen"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

const policyDescription = `Prints the policy that the constructs deploy, as one JSON document. Set the version and the
resource names with flags, or pass the input of "check" as PATH: the features and names are
then read from it, and each flag adds to them or overrides them.
Warnings, such as that the document exceeds a size limit, go to standard error.

Examples:
  karpenter-identity policy --karpenter-version 1.14 --cluster demo --region eu-west-1 --account 111122223333 --node-role nodes
  karpenter-identity policy --karpenter-version 1.14 --split account.json values.yaml nodeclasses.yaml
  karpenter-identity policy --boundary cdk.out
  karpenter-identity policy --karpenter-version 1.14 --since 1.6`

type policyCommand struct {
	inputOptions
	options policygen.Options
}

func newPolicyCommand() *cli.Command {
	c := &policyCommand{}
	return &cli.Command{
		Name:        "policy",
		Usage:       "Print the IAM policy that Karpenter needs.",
		ArgsUsage:   "[PATH...]",
		Description: policyDescription,
		Flags:       slices.Concat(c.newInstallationFlags(), c.newStackFlags(), newPolicyFlags(&c.options), newFeatureFlags(&c.options)),
		Action:      c.run,
	}
}

func (c *policyCommand) run(_ context.Context, command *cli.Command) error {
	input, err := c.readInput(command.Args().Slice(), command.Reader)
	if err != nil {
		return err
	}
	if err := validatePolicyFlags(c.options, input); err != nil {
		return newUsageError(err)
	}
	output, warnings, err := policygen.Generate(pipeline.Input(input), c.options)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		printDiagnostic(command.ErrWriter, textfmt.Sanitize(warning))
	}
	_, err = io.WriteString(command.Writer, output)
	return err
}

func newPolicyFlags(o *policygen.Options) []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "boundary", Destination: &o.Boundary, Usage: "print a permissions boundary for the controller and its nodes"},
		&cli.BoolFlag{Name: "ipv6", Destination: &o.IPv6, Usage: "with --boundary: the VPC CNI assigns IPv6 addresses"},
		&cli.BoolFlag{Name: "omit-cni", Destination: &o.OmitCNI, Usage: "with --boundary: the VPC CNI's role does not use this boundary"},
		&cli.BoolFlag{Name: "ssm", Destination: &o.SSM, Usage: "with --boundary: nodes run the SSM agent"},
		&cli.BoolFlag{Name: "split", Destination: &o.Split, Usage: "print a list of documents, each within the managed policy size limit"},
		&cli.StringFlag{Name: "since", Destination: &o.Since, Usage: "list the statements added and removed since Karpenter `VERSION`"},
		&cli.StringSliceFlag{Name: "also-version", Destination: &o.OtherVersions, Usage: "another `VERSION` that may run, as in a downgrade"},
		&cli.StringFlag{Name: "queue", Destination: &o.Queue, Usage: "the interruption `QUEUE`: name or ARN"},
		&cli.StringFlag{Name: "queue-key", Destination: &o.QueueKey, Usage: "the queue's customer managed `KEY`: id or ARN"},
		&cli.BoolFlag{Name: "no-queue", Destination: &o.NoQueue, Usage: "there is no interruption queue"},
		&cli.StringSliceFlag{Name: "ebs-key", Destination: &o.EBSKeys, Usage: "a customer managed `KEY` of volumes or AMIs: id or ARN"},
		&cli.StringSliceFlag{Name: "ami-parameter", Destination: &o.AMIParameters, Usage: "an SSM parameter with an AMI id: `NAME` or ARN"},
		&cli.StringFlag{Name: "launch-vpc", Destination: &o.LaunchVPC, Usage: "launch only into the VPC with this `ID`"},
		&cli.StringSliceFlag{
			Name: "ami-owner", Destination: &o.AMIOwners,
			Usage: "launch only images of this `OWNER`: an account id, amazon, aws-marketplace or self",
		},
	}
}

// newFeatureFlags returns a boolean flag for each Karpenter feature, which adds it to o.Features.
func newFeatureFlags(o *policygen.Options) []cli.Flag {
	var flags []cli.Flag
	for _, feature := range permissions.AllFeatures {
		addFeature := func(_ context.Context, _ *cli.Command, enabled bool) error {
			if enabled {
				o.Features = o.Features.With(feature)
			}
			return nil
		}
		flags = append(flags, &cli.BoolFlag{Name: feature.Flag, Usage: feature.Usage, Action: addFeature})
	}
	return flags
}

func validatePolicyFlags(o policygen.Options, input audit.Input) error {
	switch hasPath := len(input.Paths)+len(input.Files) > 0; {
	case o.Boundary && o.Split:
		return errors.New("--split cannot be combined with --boundary: a role has only one boundary")
	case o.Since != "" && (o.Boundary || o.Split):
		return errors.New("--since prints a text summary, and cannot be combined with --boundary or --split")
	case !o.Boundary && (o.IPv6 || o.OmitCNI || o.SSM):
		return errors.New("--ipv6, --omit-cni and --ssm apply to node permissions, and require --boundary")
	case o.NoQueue && (o.Queue != "" || o.QueueKey != ""):
		return errors.New("--no-queue contradicts --queue and --queue-key")
	case !hasPath && strings.TrimSpace(input.KarpenterVersion) == "":
		return errors.New("policy needs --karpenter-version, or a PATH that specifies the version")
	case !hasPath && (input.ControllerRole != "" || len(input.Parameters) > 0):
		return errors.New("--controller-role and --parameter require a PATH")
	}
	return nil
}
