package main

import (
	"os"

	"github.com/spf13/cobra"

	"hardrace/runtime/collect"
	"hardrace/runtime/emulate"
)

// newCollect is the command that a traced program starts for itself.
func newCollect() *cobra.Command {
	var (
		to     collect.Destination
		faults string
	)
	command := &cobra.Command{
		Use:    "collect --pid PID --dir DIR --name NAME",
		Short:  "Record a waiting process's PTWRITE packets",
		Hidden: true,
		Args:   expectArgs(cobra.NoArgs, "only options"),
		RunE: func(command *cobra.Command, _ []string) error {
			if to.PID <= 0 || to.Dir == "" || to.Name == "" {
				return usageError(command, "collect needs --pid, --dir and --name")
			}
			if command.Flags().Changed("emulate") {
				return emulate.Serve(faults, to, os.Stdout)
			}
			return collect.Serve(func() (collect.Source, error) {
				size, err := collect.ParseRingSize(os.Getenv(collect.RingSizeVariable))
				if err != nil {
					return nil, err
				}
				return collect.Open(to.PID, size)
			}, to, os.Stdout)
		},
	}
	flags := command.Flags()
	flags.IntVar(&to.PID, "pid", 0, "the process, which has one thread")
	flags.StringVar(&to.Dir, "dir", "", "the `folder` of traces")
	flags.StringVar(&to.Name, "name", "", "the program's name")
	flags.Uint64Var(&to.MaxSize, "max-size", 4<<30, "the most `bytes` that the folder may hold")
	flags.StringVar(&faults, "emulate", "", "trap PTWRITE instead of using Intel PT, adding these `faults`")
	flags.Lookup("emulate").NoOptDefVal = "none"
	return command
}
