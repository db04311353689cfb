// Command hardrace finds data races in x86-64 Linux binaries. docs/usage.md is
// its manual.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"hardrace/internal/terminal"
)

const statusBadInput = 2

// version is set by the Makefile.
var version string

// exitStatus ends a command that has said all it has to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	err := newRoot().Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		say(err.Error())
		os.Exit(statusBadInput)
	}
}

// say prints one line, whatever the message holds.
func say(message string) { fmt.Fprintln(os.Stderr, "hardrace:", terminal.Escape(message)) }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "hardrace",
		Short: "Find data races in x86-64 Linux binaries, without source or recompiling",
		Example: "  hardrace run -- ./app args\n" +
			"  hardrace instrument app -o app.traced && ./app.traced && hardrace detect hardrace-traces",
		Version:                    buildVersion(),
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
		Args:                       cobra.ArbitraryArgs,
		RunE:                       rejectCommand,
	}
	root.SetVersionTemplate("hardrace {{.Version}}\n")
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error { return usageError(command, err.Error()) })
	root.AddCommand(newRun(), newInstrument(), newDetect(), newMonitor(), newMerge(), newPredict(), newReplay(), newBench(), newDoctor(), newCollect())
	return root
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "unknown"
}

func rejectCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usageError(root, "name a command")
	}
	problem := fmt.Sprintf("unknown command %q", args[0])
	if near := root.SuggestionsFor(args[0]); len(near) > 0 {
		problem += fmt.Sprintf(" (did you mean %s?)", strings.Join(near, " or "))
	}
	return usageError(root, problem)
}

func usageError(command *cobra.Command, problem string) error {
	return fmt.Errorf("%s; see `%s --help`", problem, command.CommandPath())
}

// expectArgs checks how many arguments there are, and names what is wanted.
func expectArgs(count cobra.PositionalArgs, wanted string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if count(command, args) != nil {
			return usageError(command, command.Name()+" takes "+wanted)
		}
		return nil
	}
}
