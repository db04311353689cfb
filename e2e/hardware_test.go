package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"hardrace/bench"
	"hardrace/decoder/pt"
	"hardrace/runtime/collect"
)

var withHardware = flag.Bool("hardware", false, "check and measure the PTWRITE backend on this host's Intel PT")

func hardwareShell(t *testing.T) shell {
	t.Helper()
	if !*withHardware {
		t.Skip("needs Intel PT: see make test-hardware")
	}
	must(t, collect.Check())
	return newShell(t).with("PATH=" + filepath.Dir(tool(t)) + ":" + os.Getenv("PATH"))
}

func TestHardwareIsThere(t *testing.T) { hardwareShell(t) }

// tally counts what a recording holds.
type tally struct {
	bytes, writes uint64
	gaps          map[string]int
}

func (*tally) Start(uint64)                         {}
func (*tally) Fork(_, _ pt.Task)                    {}
func (*tally) Exec(pt.Task)                         {}
func (c *tally) Writes(_ pt.Task, batch []pt.Write) { c.writes += uint64(len(batch)) }
func (c *tally) Gap(_ uint64, reason string)        { c.gaps[reason]++ }

// tallyRecording fails unless the program really used PTWRITE.
func tallyRecording(sh shell, pattern string) tally {
	sh.Helper()
	paths, _ := filepath.Glob(sh.path(pattern))
	if len(paths) != 1 {
		sh.Fatalf("want one recording, found %q", paths)
	}
	file, err := os.Open(paths[0])
	must(sh.T, err)
	defer func() { _ = file.Close() }()
	must(sh.T, unix.Flock(int(file.Fd()), unix.LOCK_SH))
	info, err := file.Stat()
	must(sh.T, err)
	found := tally{bytes: uint64(info.Size()), gaps: map[string]int{}}
	must(sh.T, pt.Read(file, info.Size(), &found))
	if found.writes == 0 {
		sh.Fatal("the recording holds no PTWRITE")
	}
	return found
}

func TestHardwareUnderPerfRecord(t *testing.T) {
	sh := hardwareShell(t)
	source, err := filepath.Abs("../examples/bank.c")
	must(t, err)
	sh.succeed("cc", "-O2", "-g", "-pthread", source, "-o", "bank")
	traced := sh.instrument(sh.path("bank"), "--backend", "ptwrite")
	pmu, err := collect.HostPMU()
	must(t, err)
	sh.with("HARDRACE=perf").succeed(append(pmu.PerfCommand(), traced)...)
	t.Logf("%+v", tallyRecording(sh, collect.FileName))
	result := sh.hardrace("detect", "--format", "json", collect.FileName)
	if found := sh.parseReport([]byte(result.stdout), result); len(found.Races) == 0 {
		t.Errorf("the example's race was missed: %s", result)
	}
}

// Loss is measured, not judged: only a changed output or a false report fails.
func TestHardwareOverheadAndLoss(t *testing.T) {
	const rounds = 3
	hardwareShell(t)
	workloads, err := bench.Workloads()
	must(t, err)
	threads := strconv.Itoa(min(runtime.NumCPU(), 4))
	for _, workload := range workloads {
		t.Run(workload.Name, func(t *testing.T) {
			sh := hardwareShell(t).with("HARDRACE_MAX_SIZE=64G")
			native, err := workload.Build(t.Context(), sh.dir, "")
			must(t, err)
			programs := []string{native, sh.instrument(native, "--backend", "ptwrite")}
			var times [2][]time.Duration
			var recorded tally
			for range rounds {
				must(t, os.RemoveAll(sh.path("hardrace-traces")))
				var outcomes [2]outcome
				for i, program := range programs {
					start := time.Now()
					outcomes[i] = sh.run(program, threads, "1")
					times[i] = append(times[i], time.Since(start))
				}
				wantSame(t, outcomes[1], outcomes[0])
				recorded = tallyRecording(sh, "hardrace-traces/*/"+collect.FileName)
			}
			before, after := slices.Sorted(slices.Values(times[0]))[rounds/2], slices.Sorted(slices.Values(times[1]))[rounds/2]
			t.Logf("native %v, traced %v (%.2fx); the last round has %d writes in %s, and gaps %v", before.Round(time.Millisecond),
				after.Round(time.Millisecond), after.Seconds()/before.Seconds(), recorded.writes, humanize.IBytes(recorded.bytes), recorded.gaps)
			if found := sh.detect(); len(found.Races) > 0 {
				t.Errorf("%d false reports", len(found.Races))
			}
		})
	}
}
