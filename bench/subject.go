package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"hardrace/internal/report"
	"hardrace/rewrite/bundle"
	"hardrace/runtime/collect"
	"hardrace/runtime/launch"
)

// traceCap is no limit in practice: a capped trace would make recording look cheap.
const traceCap = "1024G"

// subject is a workload that is being measured.
type subject struct {
	Workload
	config   Config
	scratch  string
	program  string // the native one
	prepared map[Variant]*prepared
	// inputSize is the size for which the file "input" was last written.
	inputSize Size
	// isUnwatched gives up peak memory, since looking at it takes time from the program.
	isUnwatched bool
	lastReport  report.Report
}

// prepared is a variant that is ready to run, or the reason why it is not.
type prepared struct {
	path             string
	args             []string // those before the program's own
	env              []string
	missing, problem string
	seconds          float64 // that instrumenting took
	probes           int
}

func (s *subject) file(name string) string { return filepath.Join(s.scratch, name) }

func (s *subject) smallSize() Size {
	return Size{s.config.Threads, min(s.config.SlowScale, s.config.Scale)}
}

// find returns the workload's program, or the compiler for one that has to be built.
func (w Workload) find() (string, error) {
	if w.source != "" {
		return w.compiler()
	}
	return findProgram(w.Command[0])
}

func findProgram(name string) (string, error) {
	path, err := launch.Find(name)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err == nil {
		_, err = exec.LookPath(path)
	}
	if failure, ok := errors.AsType[*exec.Error](err); ok {
		err = fmt.Errorf("%s cannot be run: %w", name, failure.Err)
	}
	return path, err
}

func (s *subject) prepareNative(ctx context.Context) (err error) {
	if s.source != "" {
		s.program, err = s.Build(ctx, s.scratch, "")
	} else {
		s.program, err = s.find()
	}
	s.prepared[Native] = &prepared{path: s.program, args: []string{s.program}}
	return err
}

// prepare builds what a variant needs, once.
func (s *subject) prepare(ctx context.Context, variant Variant) *prepared {
	if ready := s.prepared[variant]; ready != nil {
		return ready
	}
	// Each variant sees the native argv[0], in case the program prints it.
	ready := &prepared{args: []string{s.program}}
	s.prepared[variant] = ready
	if variant.Share() != "" {
		*ready = s.withBudget(ctx, variant)
		return ready
	}
	var missing, problem error
	switch variant {
	case ThreadSanitizer:
		ready.path, missing = s.sanitized(ctx)
	case Helgrind, DRD:
		*ready, missing = s.underValgrind("--tool=" + string(variant))
	case Run:
		ready.path = s.config.Hardrace
		ready.args = []string{ready.path, "run", "--format", "json", "--output", s.file(reportFile), "--", s.program}
		_, _, problem = s.runOnce(ctx, &Cell{Variant: Run}, s.smallSize()) // fills the cache
	case PTWrite:
		if missing = collect.Check(); missing == nil {
			problem = s.deploy(ctx, variant, ready)
		}
	default:
		problem = s.deploy(ctx, variant, ready)
	}
	if missing != nil {
		ready.missing = missing.Error()
	}
	if problem != nil {
		ready.problem = problem.Error()
	}
	return ready
}

func (s *subject) sanitized(ctx context.Context) (string, error) {
	switch {
	case s.source != "":
		return s.Build(ctx, s.scratch, "thread")
	case s.Sanitized != "":
		return findProgram(s.Sanitized)
	case s.Group == builtInGroup:
		return "", errors.New("it needs the program's source, and this is the system's binary")
	}
	return "", errors.New("it needs a build with -fsanitize=thread: name one with --tsan, or with `tsan =` in a suite file")
}

func (s *subject) underValgrind(flags ...string) (prepared, error) {
	path, err := exec.LookPath("valgrind")
	if err != nil {
		return prepared{}, errors.New("valgrind is not installed")
	}
	// Without fair scheduling, a thread that spins can hold up the rest for minutes.
	args := slices.Concat([]string{path, "--vgdb=no", "--fair-sched=try"}, flags, []string{s.program})
	if s.isMemcached {
		// It insists on setting this limit, and Valgrind lets no program change the one that it has.
		args = append([]string{"/bin/sh", "-c", `ulimit -S -n 1024 && exec "$@"`, "sh"}, args...)
	}
	return prepared{path: args[0], args: args}, nil
}

func (s *subject) deploy(ctx context.Context, variant Variant, ready *prepared) error {
	ready.path = s.file(string(variant) + ".traced")
	summary, end, err := s.instrument(ctx, ready.path, deployFlags[variant]...)
	ready.seconds, ready.probes = end.Seconds, summary.Probes
	return err
}

func (s *subject) instrument(ctx context.Context, output string, flags ...string) (summary bundle.Summary, end ending, err error) {
	end, err = s.hardrace(slices.Concat([]string{"instrument", "--format", "json", "-o", output}, flags, []string{s.program})...).succeed(ctx)
	if err == nil {
		err = readJSON(stdoutIn(s.scratch), &summary)
	}
	return summary, end, err
}

func (s *subject) hardrace(args ...string) process {
	return s.process(s.config.Hardrace, append([]string{s.config.Hardrace}, args...))
}

// process gives every variant the same environment.
func (s *subject) process(path string, args []string) process {
	return process{path: path, args: args, dir: s.Dir, scratch: s.scratch, limit: s.config.Timeout, env: []string{
		"HARDRACE_DIR=" + s.file(traceFolder), "HARDRACE_MAX_SIZE=" + traceCap, "HARDRACE_CACHE=" + s.file("cache"),
		// This status leaves the program's own alone.
		"TSAN_OPTIONS=" + os.Getenv("TSAN_OPTIONS") + " exitcode=0",
	}}
}

// start runs the workload in one of its forms, and waits for it.
func (s *subject) start(ctx context.Context, form *prepared, size Size) (ending, error) {
	p := s.process(form.path, slices.Clone(form.args))
	p.env, p.isUnwatched = append(p.env, form.env...), s.isUnwatched
	for _, argument := range s.Command[1:] {
		p.args = append(p.args, size.expand(argument))
	}
	if s.isMemcached {
		load := memcachedLoad{s.file("port"), size.times(batches)}
		_ = os.Remove(load.portFile) // one that a failed run left names a port that is no longer ours
		p.env, p.client = append(p.env, "MEMCACHED_PORT_FILENAME="+load.portFile), load.run
	}
	var err error
	if p.stdin, err = s.openInput(size); err != nil {
		return ending{}, err
	}
	defer func() { _ = p.stdin.Close() }()
	return p.run(ctx)
}

func (s *subject) openInput(size Size) (*os.File, error) {
	if s.Stdin != "" {
		return os.Open(size.expand(s.Stdin))
	}
	input := s.file("input")
	if s.config.Stdin != nil {
		if s.inputSize != (Size{}) {
			return os.Open(input)
		}
		s.inputSize = size
		return keepInput(s.config.Stdin, input)
	}
	if s.inputSize != size {
		text := []byte(size.expand(s.Input))
		if s.prose > 0 {
			text = inventProse(size.times(float64(s.prose)))
		}
		if err := os.WriteFile(input, text, 0o600); err != nil {
			return nil, err
		}
		s.inputSize = size
	}
	return os.Open(input)
}

// keepInput returns source, and leaves at path all that is read of it. A pipe is
// copied only as fast as it is read, since it may never end.
func keepInput(source *os.File, path string) (*os.File, error) {
	kept, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if info, err := source.Stat(); err == nil && info.Mode().IsRegular() {
		_, err := io.Copy(kept, source)
		if err := errors.Join(err, kept.Close()); err != nil {
			return nil, err
		}
		return os.Open(path)
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, kept.Close())
	}
	go func() {
		_, _ = io.Copy(io.MultiWriter(kept, writer), source) // fails once the program has gone
		_, _ = kept.Close(), writer.Close()
	}()
	return reader, nil
}
