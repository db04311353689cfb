package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"hardrace/internal/report"
)

var (
	full     = flag.Bool("full", false, "run each case in every build, both ways")
	only     = flag.String("builds", "", "run each case under hardrace run, in just the builds that this `pattern` matches whole")
	backend  = flag.String("backend", "soft", "how the cases record: soft, ptwrite, emulate, or budget=PCT")
	runs     = flag.Int("runs", 1, "repeat each traced run this many `times`")
	streak   = flag.Int("streak", 50, "how many `runs` in a row must report the smallest race")
	prebuilt = flag.String("hardrace", "", "test the command at this absolute `path` instead of building it")
	patience = flag.Duration("patience", time.Minute, "how long one command may take before it counts as hung")
)

const statusBadInput = 2

// scratch holds the command and its cache, which all tests share.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "hardrace-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	status := m.Run()
	if err := os.RemoveAll(scratch); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

var buildTool = sync.OnceValues(func() (string, error) {
	if *prebuilt != "" {
		return *prebuilt, nil
	}
	// go test reuses a result unless a folder that the test has read changes.
	err := filepath.WalkDir("..", func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() && entry.Name() == ".git" {
			return filepath.SkipDir
		}
		return nil
	})
	path := filepath.Join(scratch, "hardrace")
	output, buildErr := exec.Command("go", "build", "-o", path, "hardrace/cmd/hardrace").CombinedOutput()
	if err := errors.Join(err, buildErr); err != nil {
		return "", fmt.Errorf("building hardrace: %w\n%s", err, output)
	}
	return path, nil
})

func tool(t *testing.T) string {
	t.Helper()
	path, err := buildTool()
	must(t, err)
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	contents, err := os.ReadFile(path)
	must(t, err)
	return contents
}

// outcome is what a command can be seen to do.
type outcome struct {
	stdout, stderr string
	status         int // 128 and the signal's number after a signal, as in a shell
}

func (o outcome) String() string {
	return fmt.Sprintf("status %d, stdout %.600q, stderr %.1500q", o.status, o.stdout, o.stderr)
}

// shell is the surroundings in which commands run.
type shell struct {
	*testing.T
	dir   string
	env   []string
	stdin string
	// backend is as the flag, but emulate may be followed by =FAULTS.
	backend string
}

func newShell(t *testing.T) shell { return shell{T: t, dir: t.TempDir()} }

// recordingBy is for the commands that instrument, and for what they write.
func (s shell) recordingBy(backend string) shell {
	s.backend = backend
	if faults, emulates := strings.CutPrefix(backend, "emulate"); emulates {
		return s.with("HARDRACE_EMULATE=" + cmp.Or(strings.TrimPrefix(faults, "="), "none"))
	}
	return s
}

func (s shell) samples() bool { return strings.HasPrefix(s.backend, "budget=") }

func (s shell) backendFlags() []string {
	if s.samples() {
		return []string{"--" + s.backend}
	}
	if s.backend == "" || s.backend == "soft" {
		return nil
	}
	return []string{"--backend", "ptwrite"}
}

func (s shell) path(name string) string { return filepath.Join(s.dir, name) }

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

// process is a command that leads a process group of its own.
type process struct {
	*exec.Cmd
	shell          shell
	ctx            context.Context
	stop           context.CancelFunc
	stdout, stderr bytes.Buffer
}

func (s shell) start(argv ...string) *process {
	s.Helper()
	p := &process{shell: s}
	p.ctx, p.stop = context.WithTimeout(context.Background(), *patience)
	p.Cmd = exec.CommandContext(p.ctx, argv[0], argv[1:]...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "HARDRACE") })
	p.Env = slices.Concat(inherited, []string{"LC_ALL=C", "HARDRACE_CACHE=" + filepath.Join(scratch, "cache")}, s.env)
	p.Dir, p.Stdin, p.Stdout, p.Stderr = s.dir, strings.NewReader(s.stdin), &p.stdout, &p.stderr
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.Cancel = func() error { return syscall.Kill(-p.Process.Pid, syscall.SIGKILL) }
	p.WaitDelay = 5 * time.Second
	must(s.T, p.Start())
	s.Cleanup(func() {
		p.stop()
		if p.ProcessState == nil {
			s.Logf("%s was still running (%v): %.1500s", argv[0], p.Wait(), &p.stderr)
		}
	})
	return p
}

func (p *process) wait() outcome {
	p.shell.Helper()
	defer p.stop()
	if err := p.Wait(); p.ProcessState == nil {
		p.shell.Fatal(err)
	}
	result := outcome{p.stdout.String(), p.stderr.String(), p.ProcessState.ExitCode()}
	if status := p.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		result.status = 128 + int(status.Signal())
	}
	if p.ctx.Err() != nil {
		p.shell.Fatalf("%q hung: %s", p.Args, result)
	}
	return result
}

func (s shell) run(argv ...string) outcome {
	s.Helper()
	return s.start(argv...).wait()
}

// succeed returns the stdout of a command that must exit with 0.
func (s shell) succeed(argv ...string) string {
	s.Helper()
	result := s.run(argv...)
	if result.status != 0 {
		s.Fatalf("%q: status %d\n%.4000s%.4000s", argv, result.status, result.stdout, result.stderr)
	}
	return result.stdout
}

func (s shell) hardrace(args ...string) outcome {
	s.Helper()
	return s.run(append([]string{tool(s.T)}, args...)...)
}

// instrument writes the traced program into the shell's folder.
func (s shell) instrument(app string, flags ...string) string {
	s.Helper()
	traced := s.path(filepath.Base(app) + ".traced")
	s.succeed(slices.Concat([]string{tool(s.T), "instrument", app, "-o", traced}, s.backendFlags(), flags)...)
	return traced
}

// detect reads the traces in the default folder.
func (s shell) detect() report.Report {
	s.Helper()
	result := s.hardrace("detect", "--format", "json", "hardrace-traces")
	return s.parseReport([]byte(result.stdout), result)
}

// runArgs begins a `hardrace run` command whose report finishRun reads.
func (s shell) runArgs(flags ...string) []string {
	if strings.HasPrefix(s.backend, "emulate") {
		flags = append(flags, "--"+s.backend)
	}
	return slices.Concat([]string{tool(s.T), "run", "--format", "json", "-o", s.path("report.json")}, s.backendFlags(), flags, []string{"--"})
}

// finishRun returns the outcome of the program itself, and its report.
func (s shell) finishRun(p *process) (outcome, report.Report) {
	s.Helper()
	result := p.wait()
	text, err := os.ReadFile(s.path("report.json"))
	if err := errors.Join(err, os.Remove(s.path("report.json"))); err != nil {
		s.Fatalf("run wrote no report: %s", result)
	}
	found := s.parseReport(text, result)
	if found.ExitStatus == nil {
		s.Fatalf("the report of a run lacks exit_status: %s", result)
	}
	result.status = *found.ExitStatus
	return result, found
}

func (s shell) underRun(argv ...string) (outcome, report.Report) {
	s.Helper()
	return s.finishRun(s.start(append(s.runArgs(), argv...)...))
}

// parseReport also checks the exit status of the command that wrote the report.
func (s shell) parseReport(text []byte, command outcome) report.Report {
	s.Helper()
	var found report.Report
	if err := json.Unmarshal(text, &found); err != nil {
		s.Fatalf("no JSON report (%v): %s", err, command)
	}
	if command.status != found.Status() {
		s.Errorf("the report calls for status %d: %s", found.Status(), command)
	}
	return found
}

func wantSame(t *testing.T, traced, original outcome) {
	t.Helper()
	if traced != original {
		t.Fatalf("the traced program differs\n  traced: %s\noriginal: %s", traced, original)
	}
}
