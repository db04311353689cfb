package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"hardrace/bench"
	"hardrace/bench/present"
	"hardrace/internal/report"
)

const (
	statusInterrupted = 130
	// The built-in workloads take no more.
	maxBenchThreads, maxBenchScale = 64, 1000
)

var benchFormats = map[string]func(io.Writer, *bench.Result) error{
	"text": present.Text,
	"json": func(w io.Writer, result *bench.Result) error { return jsonEncoder(w).Encode(result) },
	"html": present.Page,
	"svg":  present.Image,
}

type benchFlags struct {
	config                    bench.Config
	output, saved             outputFlags
	format, from, sanitized   string
	suites, ignored           []string
	workloads, variants, slow []string
	budgets                   []string
	noCount                   bool
}

func newBench() *cobra.Command {
	var f benchFlags
	command := &cobra.Command{
		Use:   "bench [flags] [-- APP [ARGS]]",
		Short: "Measure what hardrace costs, on a program or on a suite",
		Long: "Measure what hardrace costs, beside other detectors, on APP or else on the built-in suite.\n" +
			"APP is run many times. {threads}, {scale} and {scale*N} in ARGS stand for the size of the run.",
		Example: "  hardrace bench -o report.html -- ./app -j {threads}\n" +
			"  hardrace bench --workloads lu,pigz --variants pruned,run --save result.json\n" +
			"  hardrace bench --variants budget --budgets 1% --scale 1 --rounds 100\n" +
			"  hardrace bench --from result.json -o overhead.svg",
		DisableFlagsInUseLine: true,
		RunE:                  f.run,
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	f.output.addTo(command)
	flags.StringVar(&f.format, "format", "", "`text|json|html|svg` (default: by the output's extension, or else html for a file and text without one)")
	flags.StringVar(&f.saved.name, "save", "", "also write the result as JSON to `FILE`")
	flags.StringVar(&f.from, "from", "", "measure nothing, but show the JSON result in `FILE`")
	flags.StringArrayVar(&f.suites, "suite", nil, "add the workloads that `FILE` describes")
	flags.StringSliceVar(&f.workloads, "workloads", nil, "measure only these `NAMES`, of workloads or of groups: built-in, bugs, or a suite file's name")
	flags.StringSliceVar(&f.variants, "variants", nil, "`NAMES` from no-prune, pruned, ptwrite, budget, run, tsan, helgrind, drd (default all)")
	flags.StringSliceVar(&f.budgets, "budgets", []string{"0.5%", "1%", "2%", "5%"}, "`SHARES` of run time at which the variant budget is measured")
	flags.IntVar(&f.config.Rounds, "rounds", 5, "how often each variant is timed, or is run on a planted race")
	flags.IntVar(&f.config.Threads, "threads", 2, "threads in each workload")
	flags.Float64Var(&f.config.Scale, "scale", 0.25, "amount of work; at 1, a built-in workload takes about 0.3 s")
	flags.StringSliceVar(&f.slow, "slow", []string{"helgrind", "drd"}, "`NAMES` of the variants that run at --slow-scale")
	flags.Float64Var(&f.config.SlowScale, "slow-scale", 0.02, "scale for slow variants, and for counting executions")
	flags.IntSliceVar(&f.config.Scaling, "scaling", []int{1, 4}, "other `NUMBERS` of threads to try; give that of --threads for none")
	flags.IntVar(&f.config.ExtraRounds, "extra-rounds", 2, "rounds for slow variants and for scaling, at most --rounds")
	flags.BoolVar(&f.noCount, "no-count", false, "do not count executed accesses, which takes one run under Callgrind")
	flags.DurationVar(&f.config.Timeout, "timeout", 10*time.Minute, "give up on a run that takes longer; 0 for never")
	flags.StringVar(&f.sanitized, "tsan", "", "`FILE` is APP built with -fsanitize=thread")
	flags.StringArrayVar(&f.ignored, "ignore", nil, "do not compare lines of output that match `REGEXP`")
	return command
}

func (f *benchFlags) run(command *cobra.Command, args []string) error {
	format, write := f.chooseFormat()
	if write == nil {
		return usageError(command, "the formats are text, json, html, svg")
	}
	workloads, err := f.prepare(command.Flags(), args)
	if err != nil {
		return err
	}
	var result *bench.Result
	if f.from != "" {
		result, err = bench.ReadResult(f.from)
	} else {
		result, err = f.measure(workloads)
	}
	if err != nil {
		return err
	}
	emit := func(to *outputFlags, write func(io.Writer, *bench.Result) error) error {
		return to.emit(os.Stdout, func(w io.Writer, _ bool) error { return write(w, result) })
	}
	if f.saved.target != nil {
		err = emit(&f.saved, benchFormats["json"])
	}
	err = errors.Join(err, emit(&f.output, write))
	if f.from == "" && format != "text" && f.output.target != nil && !f.output.target.IsStream {
		err = errors.Join(err, present.Text(os.Stdout, result))
	}
	if err == nil && f.from == "" && !result.IsSound() {
		say("some of what was asked for could not be measured; see the report's remarks")
		return exitStatus(report.StatusIncomplete)
	}
	return err
}

func (f *benchFlags) chooseFormat() (string, func(io.Writer, *bench.Result) error) {
	format := "text"
	if f.output.name != "" {
		byExtension := map[string]string{".txt": "text", ".json": "json", ".svg": "svg"}
		format = cmp.Or(byExtension[strings.ToLower(filepath.Ext(f.output.name))], "html")
	}
	format = cmp.Or(f.format, format)
	return format, benchFormats[format]
}

// prepare refuses bad input before the work, rather than after it.
func (f *benchFlags) prepare(flags *pflag.FlagSet, args []string) (workloads []bench.Workload, err error) {
	inputs := append([]string{f.from}, f.suites...)
	if f.from != "" {
		measuring := len(args) > 0
		flags.Visit(func(flag *pflag.Flag) {
			measuring = measuring || !slices.Contains([]string{"from", "format", "output", "save"}, flag.Name)
		})
		if measuring {
			return nil, errors.New("--from measures nothing, so it goes only with --format, --output and --save")
		}
	} else if flags.Changed("budgets") && len(f.variants) > 0 && !slices.Contains(f.variants, string(bench.Budget)) {
		return nil, errors.New("--budgets goes with the variant budget, which --variants leaves out")
	} else if err = f.configure(); err == nil {
		workloads, err = f.chooseWorkloads(args)
	}
	if err != nil {
		return nil, err
	}
	for _, w := range workloads {
		inputs = append(append(inputs, w.Sanitized, w.Stdin), w.Command...)
	}
	if err := cmp.Or(f.output.check(inputs...), f.saved.check(inputs...)); err != nil {
		return nil, err
	}
	if f.output.target != nil && f.saved.target != nil && *f.output.target == *f.saved.target {
		return nil, errors.New("--output and --save name the same file")
	}
	return workloads, nil
}

func (f *benchFlags) configure() (err error) {
	c := &f.config
	c.Scaling = slices.Compact(slices.Sorted(slices.Values(c.Scaling)))
	threads := append([]int{c.Threads}, c.Scaling...)
	switch {
	case c.Rounds < 1 || c.Rounds > bench.MaxRounds || c.ExtraRounds < 1:
		return fmt.Errorf("--rounds and --extra-rounds take a number from 1 to %d", bench.MaxRounds)
	case slices.Min(threads) < 1 || slices.Max(threads) > maxBenchThreads:
		return fmt.Errorf("--threads and --scaling take numbers from 1 to %d", maxBenchThreads)
	case !(c.Scale > 0 && c.Scale <= maxBenchScale && c.SlowScale > 0):
		return fmt.Errorf("--scale and --slow-scale take a number above 0, up to %d", maxBenchScale)
	}
	c.ExtraRounds, c.Count, c.Progress, c.Variants = min(c.ExtraRounds, c.Rounds), !f.noCount, say, bench.AllVariants
	if len(f.variants) > 0 {
		if c.Variants, err = bench.Variants(f.variants); err != nil {
			return err
		}
	}
	if c.Budgets, err = bench.Budgets(f.budgets); err != nil {
		return fmt.Errorf("--budgets: %w", err)
	}
	if c.Slow, err = bench.Variants(f.slow); err != nil {
		return err
	}
	c.Hardrace, err = os.Executable()
	return err
}

func (f *benchFlags) chooseWorkloads(args []string) (workloads []bench.Workload, err error) {
	switch {
	case len(args) > 0 && len(f.suites)+len(f.workloads) > 0:
		return nil, errors.New("a program is measured alone; to measure it with others, put it in a suite file")
	case len(args) > 0:
		workloads = []bench.Workload{{Name: filepath.Base(args[0]), Command: args, Sanitized: f.sanitized}}
		if !term.IsTerminal(int(os.Stdin.Fd())) {
			f.config.Stdin = os.Stdin
		}
	case f.sanitized != "":
		return nil, errors.New("--tsan goes with a program; in a suite file, write `tsan = FILE`")
	default:
		if workloads, err = bench.BuiltIn(); err != nil {
			return nil, err
		}
	}
	for _, path := range f.suites {
		if workloads, err = bench.AddSuite(workloads, path); err != nil {
			return nil, err
		}
	}
	for _, text := range f.ignored {
		pattern, err := regexp.Compile(text)
		if err != nil {
			return nil, fmt.Errorf("--ignore: %w", err)
		}
		for i := range workloads {
			workloads[i].Ignore = append(workloads[i].Ignore, pattern)
		}
	}
	return bench.Choose(workloads, f.workloads)
}

func (f *benchFlags) measure(workloads []bench.Workload) (*bench.Result, error) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	result, err := f.config.Measure(ctx, workloads)
	if ctx.Err() != nil {
		say("interrupted")
		return nil, exitStatus(statusInterrupted)
	}
	if err == nil {
		result.Hardrace = buildVersion()
	}
	return result, err
}
