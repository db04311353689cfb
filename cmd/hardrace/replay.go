package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"hardrace/internal/replay"
	"hardrace/internal/replay/gdb"
	"hardrace/internal/report"
)

type replayFlags struct {
	output   reportFlags
	wantsGDB bool
	gdbArgs  []string
}

func newReplay() *cobra.Command {
	var f replayFlags
	command := &cobra.Command{
		Use:   "replay [flags] WITNESS [-- APP [ARGS]]",
		Short: "Run a program again in the order of a witness",
		Long: "Run a program again in the order of a witness, and exit with 66 if its race or deadlock happens.\n\n" +
			"It runs the command that the witness holds, so read one that someone else wrote first. APP stands in\n" +
			"for that command: for a program that has moved, or a witness from a stored trace.",
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			if dash := command.ArgsLenAtDash(); (dash >= 0 || len(args) != 1) && (dash != 1 || len(args) == 1) {
				return usageError(command, "replay takes one witness, and then perhaps -- and a program")
			}
			return f.reproduce(args[0], args[1:])
		},
	}
	f.output.addTo(command)
	command.Flags().BoolVar(&f.wantsGDB, "gdb", false, "run it a second time, and stop in gdb at the racing access or the deadlock")
	command.Flags().StringArrayVar(&f.gdbArgs, "gdb-arg", nil, "pass `ARG` to gdb, such as -batch; implies --gdb")
	return command
}

func (f *replayFlags) reproduce(path string, args []string) error {
	reproduction, err := replay.Prepare(path, args)
	if err != nil {
		return err
	}
	if err := f.output.prepare(path, reproduction.Run.Program); err != nil {
		return err
	}
	var debugger gdb.Debugger
	if f.wantsGDB = f.wantsGDB || len(f.gdbArgs) > 0; f.wantsGDB {
		if debugger, err = gdb.Find(f.gdbArgs); err != nil {
			return err
		}
	}
	subject, err := withProgress(&tracingFlags{}, reproduction.Stage)
	if err != nil {
		return err
	}
	defer subject.Close()
	subject.Lockset = f.output.collector.Lockset
	replayed, err := f.replay(reproduction, subject)
	if err != nil {
		return err
	}
	if f.wantsGDB && replayed.Status == report.StatusFound {
		// Ctrl-C is gdb's from here on.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGINT)
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		if err := reproduction.Debug(ctx, subject, replayed, debugger); err != nil {
			return err
		}
	}
	return exitStatus(replayed.Status)
}

func (f *replayFlags) replay(reproduction *replay.Reproduction, subject *replay.Subject) (replay.Replayed, error) {
	ctx, stop := untilInterrupted()
	defer stop()
	run := reproduction.Replay
	if f.wantsGDB {
		run = reproduction.Locate
	}
	replayed, err := run(ctx, subject, f.output.options)
	if err != nil {
		return replayed, err
	}
	f.output.sayNotes(subject.Args[0], subject.Notes())
	if err := f.output.write(os.Stderr, replayed.Report); err != nil {
		return replayed, err
	}
	// A report for a machine has the stream to itself.
	if f.output.format == report.Text || f.output.target != nil {
		say(replayed.Verdict)
	}
	return replayed, nil
}
