package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"hardrace/decoder"
	"hardrace/internal/analysis"
	"hardrace/internal/progress"
	"hardrace/internal/replay"
	"hardrace/internal/terminal"
	"hardrace/internal/witness"
	"hardrace/rewrite/bundle"
)

type predictFlags struct {
	tracing   tracingFlags
	output    reportFlags
	limits    replay.Limits
	witnesses string
}

func newPredict() *cobra.Command {
	var f predictFlags
	command := &cobra.Command{
		Use:   "predict [flags] DIR|FILE\n  hardrace predict [flags] -- APP [ARGS]",
		Short: "Find the races and deadlocks that a run just missed",
		Long: "Find the races and deadlocks that a run just missed, each with a witness for `hardrace replay`.\n\n" +
			"Given a program, it records one run, predicts, and reports what replays confirm. It runs the program\n" +
			"many times, several at once, so whatever that does to files or services is done many times.\n" +
			"Given a stored trace, it runs nothing, and marks what it predicts as unconfirmed.",
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			switch dash := command.ArgsLenAtDash(); {
			case f.limits.Replays < 0 || f.limits.Time < 0:
				return usageError(command, "a limit cannot be negative")
			case f.witnesses == "":
				return usageError(command, "--witnesses needs the name of a folder")
			case dash == 0 && len(args) > 0:
				return f.predictProgram(args)
			case dash < 0 && len(args) == 1:
				return f.predictStored(args[0])
			}
			return usageError(command, "predict takes one trace folder or file, or -- and then a program and its arguments")
		},
	}
	f.output.addTo(command)
	f.tracing.addLibrariesTo(command)
	flags := command.Flags()
	flags.StringVar(&f.witnesses, "witnesses", string(witness.DefaultFolder), "write witnesses in `DIR`")
	flags.IntVar(&f.limits.Replays, "max-replays", replay.DefaultLimits.Replays, "replay at most `N` orders; 0 for no limit")
	flags.DurationVar(&f.limits.Time, "max-time", replay.DefaultLimits.Time, "stop replaying after this `TIME`; 0 for no limit")
	return command
}

// untilInterrupted lets a second signal end the command at once.
func untilInterrupted() (context.Context, context.CancelFunc) {
	signals := []os.Signal{syscall.SIGTERM}
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if !signal.Ignored(s) {
			signals = append(signals, s)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func (f *predictFlags) prepare(inputs ...string) error {
	return cmp.Or(f.output.prepare(inputs...), witness.Folder(f.witnesses).Check())
}

func (f *predictFlags) predictStored(path string) error {
	if err := f.prepare(analysis.Inputs(path)...); err != nil {
		return err
	}
	results, err := replay.PredictStored(path, f.output.collector.Lockset)
	if errors.Is(err, decoder.ErrNotTrace) {
		return fmt.Errorf("%w; to run a program, put -- before it", err)
	}
	if err != nil {
		return err
	}
	return f.report(os.Stdout, results)
}

func (f *predictFlags) predictProgram(args []string) error {
	command, err := replay.CommandOf(args)
	if err != nil {
		return err
	}
	if err := f.prepare(command.Program); err != nil {
		return err
	}
	subject, err := withProgress(&f.tracing, func(options bundle.Options) (*replay.Subject, error) { return replay.Stage(command, options) })
	if err != nil {
		return err
	}
	defer subject.Close()
	subject.Lockset = f.output.collector.Lockset
	results, err := search(&replay.Search{Subject: subject, Limits: f.limits})
	if err != nil {
		return err
	}
	f.output.sayNotes(args[0], subject.Notes())
	return f.report(os.Stderr, results)
}

func search(s *replay.Search) (*replay.Results, error) {
	if terminal.IsInteractive(os.Stderr) {
		bars := progress.New(os.Stderr)
		defer bars.Close()
		s.Progress = bars.Begin
	}
	ctx, stop := untilInterrupted()
	defer stop()
	return s.Run(ctx)
}

// report never passes on the program's own status.
func (f *predictFlags) report(stream *os.File, results *replay.Results) error {
	found, unsaved := results.Report(f.output.options, witness.Folder(f.witnesses))
	if err := cmp.Or(f.output.write(stream, found), unsaved); err != nil {
		return err
	}
	found.ExitStatus = nil
	return exitStatus(found.Status())
}
