package e2e

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hardrace/internal/report"
)

var orderedRun = scenario{"plain", false}

func TestCrashLosesNothing(t *testing.T) {
	d := deployRecorder(t)
	s := scenario{"crashed", true}
	d.behave(s)
	found := d.detect()
	if d.wantRaces(d.shell, s, found); !found.Complete {
		t.Errorf("the trace is incomplete: %+v", found)
	}
}

// onSmallDisk runs the traced program with its folder on a file system of 2 MiB, and copies that out.
func (d deployment) onSmallDisk(s scenario, env ...string) outcome {
	d.Helper()
	must(d.T, os.MkdirAll(d.path("disk"), 0o700))
	must(d.T, os.RemoveAll(d.folder()))
	const mount = "mount -t tmpfs -o size=2m none disk"
	if probe := d.run("sh", "-c", "unshare -Urm "+mount); probe.status != 0 {
		d.Skipf("needs to mount a tmpfs in a namespace of its own: %s", probe)
	}
	script := mount + ` && HARDRACE_DIR=disk/traces "$0" "$@" && cp -r disk/traces hardrace-traces`
	return d.with(env...).run(append([]string{"unshare", "-Urm", "sh", "-c", script, d.traced}, s.args()...)...)
}

func TestFullDisk(t *testing.T) {
	d := deploy(t)
	for _, s := range []scenario{{"long", false}, {"long", true}} {
		result := d.onSmallDisk(s, "HARDRACE_MAX_SIZE=1G")
		wantOneLine(t, result.stderr, "cannot write")
		wantSame(t, result, outcome{"2\n", result.stderr, 0})
		d.wantLoss(s, d.detect())
	}
	s := scenario{"long", false}
	wantSame(t, d.onSmallDisk(s), outcome{stdout: "2\n"})
	if d.wantLoss(s, d.detect()); d.storedBytes() > 1<<20 {
		t.Errorf("by default a trace takes %d bytes of a disk of 2 MiB", d.storedBytes())
	}
}

func TestFolderDeletedWhileRunning(t *testing.T) {
	d := deployRecorder(t)
	// A follower gives the first loss only, so the ring must not wrap before the deletion.
	p := d.with("HARDRACE_MAX_SIZE=1G").start(d.traced, "endless", "ordered")
	f := d.follow(p)
	d.followUntil(f, "something is delivered", func() bool { return f.progress.Records > 0 })
	must(t, os.RemoveAll(d.folder()))
	d.followUntil(f, "recording has stopped", func() bool { return strings.Contains(f.progress.Loss, "recording stopped") })
	must(t, os.WriteFile(d.path("stop"), nil, 0o600))
	result := p.wait()
	wantOneLine(t, result.stderr, d.folder())
	wantSame(t, result, outcome{"done\n", result.stderr, 0})
	d.followUntil(f, "the trace has ended", func() bool { return f.progress.Ended })
	f.wantRaces(t, 0)
}

func TestTraceTruncatedWhileRunning(t *testing.T) {
	d := deployRecorder(t)
	p := d.with("HARDRACE_MAX_SIZE=8M").start(d.traced, "endless", "ordered")
	f := d.follow(p)
	d.followUntil(f, "something is delivered", func() bool { return f.progress.Records > 0 })
	must(t, os.Truncate(d.traceFiles()[0], 0))
	must(t, os.WriteFile(d.path("stop"), nil, 0o600))
	result := p.wait()
	wantSame(t, result, outcome{"done\n", result.stderr, 0})
	d.followUntil(f, "the trace has ended", func() bool { return f.progress.Ended })
	if f.wantRaces(t, 0); f.progress.Loss == "" {
		t.Error("no loss is stated")
	}
}

func TestProgramKeepsItsOwnBusErrors(t *testing.T) {
	t.Parallel()
	sh, p := newShell(t), compileProgram(t, "programs/bus.c")
	d := deployment{sh, p, sh.instrument(p.app)}
	for _, form := range []string{"default", "raised", "handled", "restored"} {
		d.behave(scenario{form, false})
	}
}

const traceChunk = 1 << 16

// recordOnce returns the path and content of the trace of one run.
func (d deployment) recordOnce(s scenario, env ...string) (path string, content []byte) {
	d.Helper()
	must(d.T, os.RemoveAll(d.folder()))
	d.behave(s, env...)
	path = d.traceFiles()[0]
	return path, readFile(d.T, path)
}

func TestTruncatedOrDamagedTraceIsALoss(t *testing.T) {
	d := deployRecorder(t)
	random := rand.New(rand.NewPCG(1, 2))
	for _, env := range []string{"HARDRACE_MAX_SIZE=", "HARDRACE_MAX_SIZE=3M"} {
		path, whole := d.recordOnce(orderedRun, env)
		for range 3 {
			start := (1 + random.IntN(len(whole)/traceChunk-1)) * traceChunk
			cut, blank, changed := whole[:start+random.IntN(traceChunk)], bytes.Clone(whole), bytes.Clone(whole)
			for at := 2 * traceChunk; at < len(whole); at += traceChunk {
				if at == 2*traceChunk && env == "HARDRACE_MAX_SIZE=" || at == start {
					clear(blank[at:][:traceChunk])
					changed[at+64+5] ^= 1 // the time in the first clock
				}
			}
			for _, content := range [][]byte{cut, blank, changed} {
				must(t, os.WriteFile(path, content, 0o600))
				d.wantLoss(orderedRun, d.detect())
			}
		}
	}
}

func TestWhatIsLeftOfATraceIsAnalysed(t *testing.T) {
	t.Run("before a cut", func(t *testing.T) {
		d, s := deploy(t), scenario{"long", true}
		path, whole := d.recordOnce(s)
		must(t, os.Truncate(path, int64(len(whole)/50+5)))
		d.wantLoss(s, d.detect())
	})
	t.Run("after damage", func(t *testing.T) {
		d := deployRecorder(t)
		path, content := d.recordOnce(racyRun, "HARDRACE_MAX_SIZE=32M")
		for at := 10 * traceChunk; at < 40*traceChunk; at += traceChunk {
			// Without a stream's last chunk, nothing is known of its thread for ever.
			if sequence := binary.LittleEndian.Uint32(content[at+16:]); sequence > 0 && sequence < 20 && content[at+24] != 0 {
				content[at+1000] ^= 0x10
			}
		}
		must(t, os.WriteFile(path, content, 0o600))
		d.wantLoss(racyRun, d.detect())
	})
}

func TestTraceHoldsNoData(t *testing.T) {
	t.Parallel()
	const secret = "Zq7#secret!Xk9@v"
	sh := newShell(t)
	d := deployment{sh, nil, sh.instrument(compileProgram(t, "programs/secret.c").app)}
	d.stdin = secret
	if echoed := d.with("SECRET="+secret).succeed(d.traced, secret); !strings.Contains(echoed, secret) {
		t.Fatalf("the program printed %q", echoed)
	}
	if found := d.detect(); found.Processes != 1 || found.Status() == report.StatusIncomplete {
		t.Fatalf("the run was not recorded: %+v", found)
	}
	for path := range files(t, d.folder()) {
		content := append([]byte(path), readFile(t, path)...)
		for i := range len(secret) - 3 {
			if bytes.Contains(content, []byte(secret[i:i+4])) {
				t.Errorf("%s holds %q", filepath.Base(path), secret[i:i+4])
			}
		}
	}
}

// The fixture is a run of examples/bank.c under the first release.
func TestVersion1IsReadWhole(t *testing.T) {
	t.Parallel()
	d := deployment{shell: newShell(t)}
	fixture, err := filepath.Abs("testdata/version1.tar.gz")
	must(t, err)
	d.succeed("tar", "xzf", fixture)
	found := d.detect()
	if !found.Complete || found.Processes != 1 || len(found.Races) != 2 || len(found.Races[0].Accesses[1].Stack) != 2 {
		t.Errorf("want two races with their stacks, in a whole trace: %+v", found)
	}
}
