package e2e

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"hardrace/internal/report"
)

// deployment is programs/subject.c, instrumented in a folder of its own.
type deployment struct {
	shell
	*program
	traced string
}

func deploy(t *testing.T) deployment {
	t.Helper()
	t.Parallel()
	sh, p := newShell(t), compileProgram(t, "programs/subject.c")
	return deployment{sh, p, sh.instrument(p.app)}
}

// behave runs the traced program, which must do as the original does but for
// its stderr, which is returned.
func (d deployment) behave(s scenario, env ...string) string {
	d.Helper()
	sh := d.with(env...)
	original, traced := sh.run(append([]string{d.app}, s.args()...)...), sh.run(append([]string{d.traced}, s.args()...)...)
	original.stderr = traced.stderr
	wantSame(d.T, traced, original)
	return traced.stderr
}

// files returns the regular files below a folder, which need not exist.
func files(t *testing.T, dir string) map[string]fs.FileInfo {
	t.Helper()
	found := map[string]fs.FileInfo{}
	if _, err := os.Stat(dir); os.IsNotExist(err) {
		return found
	}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			found[path] = info
		}
		return err
	}))
	return found
}

func wantOneLine(t *testing.T, text string, words ...string) {
	t.Helper()
	if strings.Count(text, "\n") != 1 || !strings.HasSuffix(text, "\n") {
		t.Errorf("want one line, got %q", text)
	}
	wantWords(t, text, words...)
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not in:\n%s", word, text)
		}
	}
}

var racyRun = scenario{"plain", true}

func TestTracesArePrivate(t *testing.T) {
	d := deploy(t)
	d.succeed("sh", "-c", `umask 0 && exec "$0"`, d.traced)
	traces := files(t, d.path("hardrace-traces"))
	if len(traces) == 0 {
		t.Error("no trace was written")
	}
	for path, info := range traces {
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

func TestProcessesShareAChosenFolder(t *testing.T) {
	d := deploy(t)
	for _, racy := range []bool{true, false, true} {
		d.behave(scenario{"plain", racy}, "HARDRACE_DIR=a folder/below")
	}
	must(t, os.Rename(d.path("a folder/below"), d.path("hardrace-traces")))
	if found := d.detect(); found.Processes != 3 || len(found.Races) != 1 || found.Races[0].Processes != 2 {
		t.Errorf("want one race, in two of three processes: %+v", found)
	}
}

func TestSwitchedOff(t *testing.T) {
	d := deploy(t)
	if said := d.behave(racyRun, "HARDRACE=off"); said != "" {
		t.Errorf("it said %q", said)
	}
	if _, err := os.Stat(d.path("hardrace-traces")); !os.IsNotExist(err) {
		t.Errorf("a trace folder was made (%v)", err)
	}
}

func TestRunIgnoresTheCap(t *testing.T) {
	d := deploy(t)
	s := scenario{"long", true}
	_, found := d.with("HARDRACE_MAX_SIZE=1M").underRun(append([]string{d.traced}, s.args()...)...)
	d.wantCoverage(t, found)
	d.wantRaces(d.shell, s, found)
}

func TestUnwritableFolder(t *testing.T) {
	d := deploy(t)
	// Not even root can make a folder below a file.
	folder := filepath.Join(d.traced, "traces")
	wantOneLine(t, d.behave(racyRun, "HARDRACE_DIR="+folder), folder)
}

func TestLimitOnFileSize(t *testing.T) {
	d := deploy(t)
	result := d.run("sh", "-c", `ulimit -f 4096 && exec "$0" long ordered`, d.traced)
	wantOneLine(t, result.stderr, "hardrace")
	if found := d.detect(); result.status != 0 || result.stdout != "2\n" || found.Status() != report.StatusIncomplete {
		t.Errorf("want the program's own result and an incomplete trace: %s", result)
	}
}

func TestKilledProgramLosesNothing(t *testing.T) {
	d := deploy(t)
	s := scenario{"killed", true}
	d.behave(s)
	d.wantRaces(d.shell, s, d.detect())

	result, found := d.underRun(append([]string{d.app}, s.args()...)...)
	d.wantRaces(d.shell, s, found)
	if result.status != 128+int(syscall.SIGKILL) {
		t.Errorf("under run: %s", result)
	}
}

func TestOutputIsOneFileThatStandsAlone(t *testing.T) {
	d := deploy(t)
	if made := files(t, d.dir); len(made) != 1 {
		t.Errorf("instrument made %v", made)
	}
	moved := newShell(t)
	must(t, os.Rename(d.traced, moved.path("renamed")))
	must(t, os.Remove(d.app))
	moved.succeed("env", "-i", moved.path("renamed"), "plain", "racy")
	d.wantRaces(moved, racyRun, moved.detect())
}

func TestOutputSurvivesStrip(t *testing.T) {
	for _, strip := range []string{"strip", "eu-strip"} {
		t.Run(strip, func(t *testing.T) {
			d := deploy(t)
			d.succeed(strip, d.traced)
			d.behave(racyRun)
			d.wantRaces(d.shell, racyRun, d.detect())
		})
	}
}

func TestOutputIsReproducible(t *testing.T) {
	d := deploy(t)
	first, input := readFile(t, d.traced), readFile(t, d.app)
	d.with("HARDRACE_CACHE="+t.TempDir(), "GOMAXPROCS=1").instrument(d.app)
	if !bytes.Equal(first, readFile(t, d.traced)) || !bytes.Equal(input, readFile(t, d.app)) {
		t.Error("instrumenting again gave other bytes, or changed the input")
	}
}

func TestSetuidProgramIgnoresVariables(t *testing.T) {
	d := deploy(t)
	var mount syscall.Statfs_t
	must(t, syscall.Statfs(d.dir, &mount))
	if os.Getuid() != 0 || mount.Flags&syscall.MS_NOSUID != 0 {
		t.Skip("needs root, and a temporary folder that honours setuid")
	}
	const nobody = 65534
	must(t, os.Chown(d.traced, nobody, nobody))
	must(t, os.Chmod(d.traced, 0o755|fs.ModeSetuid))
	// The new user may write in the working folder, so only the rule stops it.
	for _, dir := range []string{d.dir, filepath.Dir(d.dir)} {
		must(t, os.Chown(dir, nobody, nobody))
	}
	d.behave(racyRun, "HARDRACE_DIR=chosen")
	if _, err := os.Stat(d.path("chosen")); !os.IsNotExist(err) {
		t.Errorf("HARDRACE_DIR was obeyed (%v)", err)
	}
}

func TestDebuggerShowsNamedFrames(t *testing.T) {
	d := deploy(t)
	session := d.succeed("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
		"-ex", "run", "-ex", "backtrace", "--args", d.traced, "trap", "ordered")
	_, stack, _ := strings.Cut(session, "\n#0")
	wantWords(t, stack, "deposit", "teller", "run_step")
	// glibc's own frames have names only if its debug files are installed.
	const unnamedInGlibc = `\?\? \(\) from \S+/libc\.so\.6`
	if !regexp.MustCompile(`start_thread|` + unnamedInGlibc).MatchString(stack) {
		t.Errorf("the stack does not reach glibc:\n%s", stack)
	}
	if strings.Contains(regexp.MustCompile(unnamedInGlibc).ReplaceAllString(stack, ""), "??") {
		t.Errorf("a frame has no name:\n%s", stack)
	}
}
