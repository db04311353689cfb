package main

import (
	"os"

	"github.com/spf13/cobra"

	"hardrace/internal/report"
)

func newMerge() *cobra.Command {
	var output reportFlags
	command := &cobra.Command{
		Use:   "merge REPORT.json...",
		Short: "Join the JSON reports of many hosts or runs into one",
		Args:  expectArgs(cobra.MinimumNArgs(1), "one or more reports that were written with --format json"),
		RunE: func(_ *cobra.Command, paths []string) error {
			if err := output.prepare(paths...); err != nil {
				return err
			}
			merger := report.NewMerger(output.options)
			for _, path := range paths {
				found, err := report.ReadFile(path)
				if err != nil {
					return err
				}
				merger.Add(found)
			}
			return output.emitReport(os.Stdout, merger.Report())
		},
	}
	output.addOutputTo(command)
	return command
}
