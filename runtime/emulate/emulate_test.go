package emulate

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"hardrace/decoder/pt"
	"hardrace/runtime/collect"
)

var subject string

// TestMain is also the collector that the subject starts.
func TestMain(m *testing.M) {
	if pid, err := strconv.Atoi(os.Getenv("SUBJECT")); err == nil {
		limit, _ := strconv.ParseUint(os.Args[3], 10, 64)
		if Serve(os.Args[2], collect.Destination{Dir: os.Args[1], Name: "subject", PID: pid, MaxSize: limit}, os.Stdout) != nil {
			os.Exit(1)
		}
		return
	}
	dir, err := os.MkdirTemp("", "hardrace-emulate-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	subject = filepath.Join(dir, "subject")
	if output, err := exec.Command("cc", "-O2", "-pthread", "testdata/subject.c", "-o", subject).CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, output))
	}
	m.Run()
}

// payloads holds what each thread wrote, in order.
type payloads map[uint32][]uint64

func parsePayloads(pattern string, text []byte) payloads {
	found := payloads{}
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		tid, _ := strconv.ParseUint(string(match[1]), 10, 32)
		payload, _ := strconv.ParseUint(string(match[2]), 16, 64)
		found[uint32(tid)] = append(found[uint32(tid)], payload)
	}
	return found
}

func (p payloads) mustEqual(t *testing.T, want payloads) {
	t.Helper()
	if !maps.EqualFunc(p, want, slices.Equal) {
		t.Fatalf("payloads = %.900s\nwant %.900s", fmt.Sprintf("%x", p), fmt.Sprintf("%x", want))
	}
}

func command(t *testing.T, args ...string) *exec.Cmd {
	if collect.HasPTWrite() {
		t.Skip("this CPU does not trap PTWRITE")
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, subject, args...)
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// play returns what the scenario wrote, and its complete recording.
func play(t *testing.T, scenario, faults string, limit int) (payloads, *os.File) {
	t.Helper()
	dir := t.TempDir()
	var stderr bytes.Buffer
	cmd := command(t, scenario, os.Args[0], dir, faults, strconv.Itoa(limit))
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	file, err := os.Open(filepath.Join(dir, fmt.Sprintf("subject-%d", cmd.Process.Pid), collect.FileName))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	if err := unix.Flock(int(file.Fd()), unix.LOCK_SH); err != nil {
		t.Fatal(err)
	}
	return parsePayloads(`(?m)^(\d+) (\w+)$`, output), file
}

type decoded struct {
	all, beforeGap payloads
	gaps           []string
	forks, execs   int
	size           int64
}

func (d *decoded) Start(uint64)                {}
func (d *decoded) Fork(_, _ pt.Task)           { d.forks++ }
func (d *decoded) Exec(pt.Task)                { d.execs++ }
func (d *decoded) Gap(_ uint64, reason string) { d.gaps = append(d.gaps, reason) }

func (d *decoded) Writes(task pt.Task, batch []pt.Write) {
	for _, write := range batch {
		d.all[task.TID] = append(d.all[task.TID], write.Payload)
		if len(d.gaps) == 0 {
			d.beforeGap[task.TID] = append(d.beforeGap[task.TID], write.Payload)
		}
	}
}

func read(t *testing.T, file *os.File) *decoded {
	t.Helper()
	info, err := file.Stat()
	if err != nil {
		t.Fatal(err)
	}
	d := &decoded{all: payloads{}, beforeGap: payloads{}, size: info.Size()}
	if err := pt.Read(file, d.size, d); err != nil {
		t.Fatal(err)
	}
	return d
}

func perfScript(t *testing.T, file *os.File) payloads {
	t.Helper()
	if _, err := exec.LookPath("perf"); err != nil {
		t.Skip("needs perf")
	}
	output, err := exec.Command("perf", "script", "-i", file.Name(), "--itrace=we", "-F", "tid,synth").CombinedOutput()
	if err != nil || bytes.Contains(output, []byte("trace error")) {
		t.Fatalf("perf script: %v\n%.2000s", err, output)
	}
	return parsePayloads(`(?m)^ *(\d+) +IP: 1 payload: (?:0x)?([0-9a-f]+)`, output)
}

func TestProgramsBehaveAndLoseNothing(t *testing.T) {
	for _, test := range []struct {
		scenario, faults string
		forks, execs     int
	}{
		{"forms", "", 0, 0},
		{"signals", "", 2, 0},
		{"processes", "", 7, 2},
		{"thousand", "", 1000, 0},
		{"threads", "", 6, 0},
		{"threads", "migrate,seed=1", 6, 0},
		{"threads", "migrate,coarse", 6, 0},
		{"threads", "migrate,skew", 6, 0},
		{"threads", "migrate,skew=700,coarse,seed=2", 6, 0},
	} {
		t.Run(test.scenario+" "+test.faults, func(t *testing.T) {
			if output, err := command(t, test.scenario).CombinedOutput(); err != nil {
				t.Fatalf("without the emulator: %v\n%.2000s", err, output)
			}
			want, file := play(t, test.scenario, test.faults, 1<<30)
			got := read(t, file)
			if len(want) == 0 || len(got.gaps) > 0 || got.forks != test.forks || got.execs != test.execs {
				t.Errorf("%d threads, %d forks, %d execs, gaps %.3q", len(want), got.forks, got.execs, got.gaps[:min(3, len(got.gaps))])
			}
			got.all.mustEqual(t, want)
			if faults, _ := ParseFaults(test.faults); faults.Skew == 0 && !faults.Coarse { // perf trusts every time
				perfScript(t, file).mustEqual(t, want)
			}
		})
	}
}

func TestSpinningThreadsStarveNone(t *testing.T) {
	_, file := play(t, "spinners", "", 1<<30)
	if got := read(t, file); got.forks != 16 || len(got.gaps) > 0 {
		t.Errorf("%d forks, gaps %q", got.forks, got.gaps)
	}
}

func isSubsequence(part, whole []uint64) bool {
	for _, value := range whole {
		if len(part) > 0 && part[0] == value {
			part = part[1:]
		}
	}
	return len(part) == 0
}

func TestLossIsAGap(t *testing.T) {
	for _, test := range []struct {
		faults string
		limit  int
	}{
		{"overflow", 1 << 30},
		{"full=1500", 1 << 30},
		{"migrate,skew,coarse,overflow=700,full=1100,seed=3", 1 << 30},
		{"migrate", 200_000},
		{"", 2000},
	} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			want, file := play(t, "threads", test.faults, test.limit)
			got := read(t, file)
			if len(got.gaps) == 0 || got.size > int64(test.limit) {
				t.Fatalf("%d gaps in %d bytes", len(got.gaps), got.size)
			}
			resumed := false
			for tid, all := range got.all {
				if !isSubsequence(all, want[tid]) {
					t.Fatalf("thread %d never wrote %.900s", tid, fmt.Sprintf("%x", all))
				}
				if early := got.beforeGap[tid]; !slices.Equal(early, want[tid][:len(early)]) {
					t.Errorf("thread %d lost a write before the first gap", tid)
				}
				resumed = resumed || len(all) > len(got.beforeGap[tid])
			}
			if test.limit == 1<<30 && !resumed {
				t.Error("nothing was decoded after the gap")
			}
		})
	}
}

func TestRefusalLeavesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "traces")
	output, _ := command(t, "forms", os.Args[0], dir, "gremlins", "9999").CombinedOutput()
	if _, err := os.Stat(dir); err == nil || !bytes.HasPrefix(output, []byte(`unknown fault "gremlins"`)) {
		t.Errorf("said %q; the folder: %v", output, err)
	}
}

func TestParseFaults(t *testing.T) {
	got, err := ParseFaults("migrate,skew=9,coarse,overflow,full=3,seed=0")
	if want := (Faults{Migrate: true, Coarse: true, Skew: 9, Overflow: defaultAfter, Full: 3}); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, list := range []string{",", "seed", "skew=", "skew=-1", "skew=1000001", "full=0", "migrate=1", "coarse,", "none,coarse"} {
		if _, err := ParseFaults(list); err == nil {
			t.Errorf("%q was accepted", list)
		}
	}
}

func TestOtherInstructionsAreNotPTWrite(t *testing.T) {
	for _, code := range []string{
		"\x0f\x0b", "\x0f\xae\x20", "\xf3\x0f\xae\xe8", "\x66\xf3\x0f\xae\xe0", "\xf0\xf3\x0f\xae\x20",
		"\xf3\x0f\xae\xa0\x00", strings.Repeat("\xf3", 13) + "\x0f\xae\xe0", strings.Repeat("\xf3", 24),
	} {
		if _, ok := decode([]byte(code), &unix.PtraceRegs{}); ok {
			t.Errorf("% x was taken for PTWRITE", code)
		}
	}
}
