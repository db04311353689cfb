package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"hardrace/rewrite"
	"hardrace/rewrite/bundle"
	"hardrace/runtime/emulate"
	"hardrace/runtime/launch"
)

func newRun() *cobra.Command {
	var (
		tracing   tracingFlags
		output    reportFlags
		emulation string
	)
	command := &cobra.Command{
		Use:                   "run [flags] -- APP [ARGS]",
		Short:                 "Instrument a program, run it and report its races and deadlocks",
		DisableFlagsInUseLine: true,
		Args:                  expectArgs(cobra.MinimumNArgs(1), "a program and its arguments"),
		RunE:                  func(_ *cobra.Command, args []string) error { return run(args, &tracing, &output, emulation) },
	}
	// Whatever follows the program's name is its own.
	command.Flags().SetInterspersed(false)
	tracing.addTo(command)
	output.addTo(command)
	command.Flags().StringVar(&emulation, "emulate", "", "run PTWRITE on a processor that lacks it, with a list of `FAULTS` if given")
	command.Flags().Lookup("emulate").NoOptDefVal = "none"
	return command
}

func run(args []string, tracing *tracingFlags, output *reportFlags, emulation string) error {
	if emulation != "" && tracing.options.Backend != rewrite.PTWrite {
		return errors.New("--emulate needs --backend ptwrite")
	}
	if _, err := emulate.ParseFaults(emulation); err != nil {
		return fmt.Errorf("--emulate: %w", err)
	}
	path, err := launch.Find(args[0])
	if err != nil {
		return err
	}
	if err := output.prepare(path); err != nil {
		return err
	}
	// Accesses that one lock always guards cannot race, but they show what it hands over.
	tracing.options.NoPrune = tracing.options.NoPrune || output.collector.Lockset
	staged, err := withProgress(tracing, func(options bundle.Options) (*bundle.Staged, error) { return bundle.Stage(path, options) })
	if err != nil {
		return err
	}
	defer staged.Close()

	output.collector.EndsDeadlocks = true
	var status int
	if tracing.options.Backend == rewrite.PTWrite {
		status, err = launch.RunWithPackets(staged.Path, args, emulation, output.collector.Open)
	} else {
		status, err = launch.Run(staged.Path, args, nil, output.collector.Open)
	}
	if err != nil {
		return err
	}
	found := output.build(output.collector.OfRun())
	found.ExitStatus = &status
	output.sayNotes(args[0], staged.Notes)
	return output.emitReport(os.Stderr, found)
}
