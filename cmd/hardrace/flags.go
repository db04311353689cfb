package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"hardrace/internal/outfile"
	"hardrace/internal/progress"
	"hardrace/internal/terminal"
	"hardrace/rewrite"
	"hardrace/rewrite/bundle"
)

// tracingFlags are those of every command that instruments.
type tracingFlags struct {
	options bundle.Options
}

func (f *tracingFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.Var(&f.options.Backend, "backend", "record with software probes, or with Intel PT where the host has it")
	flags.Var(&f.options.Budget, "budget", "sample, at a cost of so much of the program's time, such as 1%")
	f.addLibrariesTo(command)
	flags.BoolVar(&f.options.NoPrune, "no-prune", false, "give every access a probe of its own")
}

func (f *tracingFlags) addLibrariesTo(command *cobra.Command) {
	command.Flags().Var(&f.options.Libraries, "libs", "libraries to trace; all,NAME adds a plugin to the default")
}

// withProgress calls instrument with the options, and shows how it goes.
func withProgress[T any](f *tracingFlags, instrument func(bundle.Options) (T, error)) (T, error) {
	options := f.options
	if options.Budget > 0 && options.Backend != rewrite.Soft {
		var nothing T
		return nothing, errors.New("--budget works with software probes only; leave out --backend")
	}
	if terminal.IsInteractive(os.Stderr) {
		bars := progress.New(os.Stderr)
		defer bars.Close()
		options.Progress = bars.Begin
	}
	return instrument(options)
}

// outputFlags are those of every command that reports.
type outputFlags struct {
	name   string
	target *outfile.Target // nil for the command's own stream
}

func (f *outputFlags) addTo(command *cobra.Command) {
	command.Flags().StringVarP(&f.name, "output", "o", "", "write the report to `FILE`")
}

// check fails before the work, rather than after it.
func (f *outputFlags) check(inputs ...string) error {
	if f.name == "" {
		return nil
	}
	target, err := outfile.Check(f.name, inputs...)
	f.target = &target
	return err
}

// emit sends what write produces to the output file or else to stream, which
// also gets it if the file fails: the run may be hard to repeat.
func (f *outputFlags) emit(stream *os.File, write func(w io.Writer, colour bool) error) error {
	if f.target == nil {
		return write(stream, terminal.HasColour(stream))
	}
	var text bytes.Buffer
	if err := write(&text, false); err != nil {
		return err
	}
	err := f.target.Write(text.Bytes())
	if err != nil {
		_, _ = stream.Write(text.Bytes())
	}
	return err
}

// summaryFormat is the --format of a command that reports no races.
type summaryFormat struct{ isJSON bool }

func (f summaryFormat) String() string {
	if f.isJSON {
		return "json"
	}
	return "text"
}

func (f *summaryFormat) Set(name string) error {
	if name != "text" && name != "json" {
		return errors.New("the formats are text, json")
	}
	f.isJSON = name == "json"
	return nil
}

func (summaryFormat) Type() string { return "text|json" }

func jsonEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder
}
