package main

import (
	"os"

	"github.com/spf13/cobra"

	"hardrace/internal/analysis"
)

func newDetect() *cobra.Command {
	var output reportFlags
	command := &cobra.Command{
		Use:   "detect DIR|FILE",
		Short: "Find the races in traces that an instrumented program wrote, or in an STD trace",
		Args:  expectArgs(cobra.ExactArgs(1), "one trace folder or file"),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := output.prepare(analysis.Inputs(args[0])...); err != nil {
				return err
			}
			if err := output.collector.Read(args[0]); err != nil {
				return err
			}
			return output.emitReport(os.Stdout, output.build(output.collector.Processes))
		},
	}
	output.addTo(command)
	return command
}
