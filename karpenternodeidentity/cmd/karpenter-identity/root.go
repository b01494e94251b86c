package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report/render"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

const exitCodesHelp = `

Exit codes:
  0  no error (with --strict, no warning either)
  1  findings
  2  invalid arguments or input, or the input contains no Karpenter configuration`

func newRootCommand(terminal render.Terminal) *cli.Command {
	root := &cli.Command{
		Name:  programName,
		Usage: "Check and explain Karpenter's IAM, offline. Nothing is sent to AWS.",
		Description: `Examples:
  karpenter-identity check cdk.out
  karpenter-identity diff deployed.json cdk.out
  karpenter-identity explain cdk.out controller.log
  karpenter-identity policy --boundary cdk.out
  karpenter-identity export --to gitops/karpenter cdk.out` + exitCodesHelp,
		Commands: []*cli.Command{
			newCheckCommand(terminal),
			newDiffCommand(terminal),
			newExplainCommand(terminal),
			newPolicyCommand(),
			newExportCommand(),
		},
		// The library's own version flag is not accepted after a command name.
		Flags:           []cli.Flag{&cli.BoolFlag{Name: "version", Usage: "print the version of " + programName}},
		Action:          withVersionFlag(rejectUnknownCommand),
		StopOnNthArg:    new(1), // Report a mistyped command, not the flags that follow it.
		OnUsageError:    addFlagSuggestion,
		CommandNotFound: printRootHelp,
		// By default the library calls os.Exit for some errors. The function run selects the exit code instead.
		ExitErrHandler: func(context.Context, *cli.Command, error) {},
		ConfigureShellCompletionCommand: func(completion *cli.Command) {
			completion.Hidden, completion.Action = false, rejectUnknownCommand
		},
	}
	for _, command := range root.Commands {
		command.Description += exitCodesHelp
		command.Action = withVersionFlag(command.Action)
		command.DisableSliceFlagSeparator = true // A role name, a parameter value or a file name may contain commas.
		command.HideHelpCommand = true           // After a command name, "help" is a file name.
	}
	return root
}

// moveCommandFirst reorders args so that the flags of check may precede the command name.
// The library accepts a command's flags only after its name.
func moveCommandFirst(root *cli.Command, args []string) []string {
	flags := root.Command("check").Flags
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			return slices.Concat(args[i:i+1], args[:i], args[i+1:])
		}
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		index := slices.IndexFunc(flags, func(flag cli.Flag) bool { return slices.Contains(flag.Names(), name) })
		if index < 0 {
			break
		}
		if _, isBool := flags[index].(*cli.BoolFlag); !isBool && !hasValue {
			i++ // Skip the flag's value.
		}
	}
	return args
}

// withVersionFlag returns an action that prints the version if --version is set, and otherwise calls action.
func withVersionFlag(action cli.ActionFunc) cli.ActionFunc {
	return func(ctx context.Context, command *cli.Command) error {
		if !command.Bool("version") {
			return action(ctx, command)
		}
		_, err := fmt.Fprintln(command.Writer, programName, readBuildVersion())
		return err
	}
}

func readBuildVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "(unknown)"
	}
	return cmp.Or(info.Main.Version, "(devel)")
}

// printRootHelp handles "help TOPIC" for a TOPIC that is not a command.
func printRootHelp(_ context.Context, command *cli.Command, _ string) {
	_ = cli.ShowRootCommandHelp(command.Root()) // It always returns nil.
}

// rejectUnknownCommand is the action of a parent command. It runs only if no subcommand matches the first argument.
func rejectUnknownCommand(_ context.Context, parent *cli.Command) error {
	var names []string
	for _, command := range parent.VisibleCommands() {
		names = append(names, strconv.Quote(command.Name))
	}
	expected, name := textfmt.Join(names, "or"), parent.Args().First()
	if name == "" {
		return newUsageError(errors.New("missing the command " + expected))
	}
	suggestion := cli.SuggestCommand(parent.VisibleCommands(), name)
	return newUsageError(fmt.Errorf("unknown command %q%s; expected %s", name, formatSuggestion(suggestion), expected))
}

// addFlagSuggestion turns a flag parsing error into a usage error, with the most similar flag if the flag is undefined.
func addFlagSuggestion(_ context.Context, command *cli.Command, err error, _ bool) error {
	// The library has no error type for an undefined flag.
	if name, isUndefined := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); isUndefined {
		flags := slices.Concat(command.Flags, command.VisiblePersistentFlags())
		err = fmt.Errorf("%w%s", err, formatSuggestion(cli.SuggestFlag(flags, name, false)))
	}
	return newUsageError(err)
}

func formatSuggestion(suggestion string) string {
	if suggestion == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", suggestion)
}

// newUsageError appends a reference to --help to err.
func newUsageError(err error) error {
	return fmt.Errorf("%w; see %s --help", err, programName)
}
