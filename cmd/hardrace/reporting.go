package main

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"hardrace/internal/analysis"
	"hardrace/internal/finding"
	"hardrace/internal/report"
)

// reportFlags are those of every command that reports races.
type reportFlags struct {
	outputFlags
	format                  report.Format
	suppressions, baselines []string
	options                 report.Options
	collector               analysis.Collector
}

func (f *reportFlags) addTo(command *cobra.Command) {
	f.addOutputTo(command)
	command.Flags().BoolVar(&f.collector.Lockset, "lockset", false, "also list potential races: pairs ordered only by the luck of lock order")
}

// addOutputTo leaves out the flags that need a trace.
func (f *reportFlags) addOutputTo(command *cobra.Command) {
	f.outputFlags.addTo(command)
	flags := command.Flags()
	flags.Var(&f.format, "format", "how to write the report")
	flags.StringArrayVar(&f.suppressions, "suppressions", nil, "set aside the races that `FILE` names, in ThreadSanitizer's format")
	flags.StringArrayVar(&f.baselines, "baseline", nil, "fail only on races that are not in `REPORT.json`")
	flags.BoolVar(&f.options.ShowPruned, "show-pruned", false, "also list the pairs that were pruned or suppressed, and why")
	flags.StringArrayVar(&f.options.DebugDirs, "debug-dir", nil, "also look for separate debug files in `DIR`")
}

// prepare refuses bad input before the work, rather than after it.
func (f *reportFlags) prepare(inputs ...string) error {
	for _, path := range f.suppressions {
		if err := f.options.Suppressions.Read(path); err != nil {
			return err
		}
	}
	for _, path := range f.baselines {
		if err := f.options.Baseline.Read(path); err != nil {
			return err
		}
	}
	for _, dir := range f.options.DebugDirs {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return fmt.Errorf("--debug-dir %s: not a folder; name the one that holds the debug files", dir)
		}
	}
	return f.check(slices.Concat(inputs, f.suppressions, f.baselines)...)
}

func (f *reportFlags) build(processes []finding.Process) *report.Report {
	return report.Build(processes, f.options)
}

// emitReport returns the report's exitStatus, unless it fails.
func (f *reportFlags) emitReport(stream *os.File, found *report.Report) error {
	if err := f.write(stream, found); err != nil {
		return err
	}
	return exitStatus(found.Status())
}

func (f *reportFlags) write(stream *os.File, found *report.Report) error {
	return f.emit(stream, func(w io.Writer, colour bool) error { return found.Write(w, f.format, colour) })
}

// sayNotes keeps out of a stream that a machine may read.
func (f *reportFlags) sayNotes(program string, notes []string) {
	if f.format == report.Text && f.target == nil {
		for _, note := range notes {
			say(program + ": " + note)
		}
	}
}
