package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"hardrace/decoder"
	"hardrace/detector"
	"hardrace/internal/report"
)

func deployRecorder(t *testing.T) deployment {
	t.Helper()
	t.Parallel()
	sh, p := newShell(t), compileProgram(t, "programs/recorder.c")
	return deployment{sh, p, sh.instrument(p.app)}
}

func (d deployment) folder() string { return d.path("hardrace-traces") }

func (d deployment) traceFiles() []string {
	d.Helper()
	paths, err := filepath.Glob(filepath.Join(d.folder(), "*", "trace"))
	must(d.T, err)
	return paths
}

func (d deployment) storedBytes() (size int64) {
	for _, path := range d.traceFiles() {
		var status syscall.Stat_t
		if syscall.Stat(path, &status) == nil {
			size += min(status.Size, status.Blocks*512)
		}
	}
	return size
}

// until fails if a condition does not come true.
func (d deployment) until(what string, condition func() bool) {
	d.Helper()
	for deadline := time.Now().Add(*patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.Fatalf("waited in vain until %s", what)
		}
	}
}

// wantLoss checks the verdict on a trace that is incomplete. Where a thread was created may be lost too.
func (d deployment) wantLoss(s scenario, found report.Report) {
	d.Helper()
	d.wantRaces(d.shell, s, found)
	if found.Complete || !s.racy && found.Status() != report.StatusIncomplete {
		d.Errorf("the trace passes for whole: %+v", found)
	}
}

func TestRecorderKeepsTheNewestData(t *testing.T) {
	d := deployRecorder(t)
	const limit = 3 << 20
	for _, s := range []scenario{{"plain", false}, {"plain", true}, {"killed", true}, {"crashed", true}, {"killed", false}} {
		must(t, os.RemoveAll(d.folder()))
		if said := d.behave(s, "HARDRACE_MAX_SIZE=3M"); said != "" {
			t.Errorf("it said %q", said)
		}
		info, err := os.Stat(d.traceFiles()[0])
		if must(t, err); info.Size() > limit || info.Size() < limit/2 {
			t.Errorf("the trace has %d bytes under a cap of %d", info.Size(), limit)
		}
		d.wantLoss(s, d.detect())
	}
}

func TestRecorderEvictsTheOldestOfEndedProcesses(t *testing.T) {
	d := deployRecorder(t)
	capped := d.with("HARDRACE_MAX_SIZE=3M")
	capped.start(d.traced, "brief_blocked", "ordered")
	d.until("a process has started", func() bool { return len(d.traceFiles()) == 1 })
	made := d.traceFiles()
	for i := range 20 {
		capped.succeed(d.traced, "brief", "ordered")
		made = append(made, slices.DeleteFunc(d.traceFiles(), func(path string) bool { return slices.Contains(made, path) })...)
		past := time.Now().Add(time.Duration(i-100) * time.Second)
		must(t, os.Chtimes(made[i+1], past, past))
	}
	kept := d.traceFiles()
	want := append(made[:1], made[len(made)-len(kept)+1:]...)
	if slices.Sort(want); !slices.Equal(kept, want) || len(kept) < 4 || len(kept) > 20 || d.storedBytes() > 3<<20 {
		t.Errorf("%d bytes are kept in %v, want the running process and the newest: %v", d.storedBytes(), kept, want)
	}
	d.wantLoss(scenario{"brief", false}, d.detect())
}

func TestRecorderIsSharedByRunningProcesses(t *testing.T) {
	d := deployRecorder(t)
	const limit = 12 << 20
	capped := d.with("HARDRACE_MAX_SIZE=12M")
	first := capped.start(d.traced, "endless", "racy")
	d.until("the folder is nearly full", func() bool { return d.storedBytes() > limit*7/8 })
	if found := d.detect(); found.Status() != report.StatusIncomplete {
		t.Errorf("a trace that is being written gives %+v", found)
	}
	// Once the newcomer has ended, the busy process may evict it at any moment.
	d.until("a newcomer's trace is saved", func() bool {
		if said := d.behave(racyRun, "HARDRACE_MAX_SIZE=12M"); said != "" || d.storedBytes() > limit {
			t.Fatalf("the folder holds %d bytes, and the newcomer said %q", d.storedBytes(), said)
		}
		must(t, os.MkdirAll(d.path("newcomer"), 0o700))
		return slices.ContainsFunc(d.traceFiles(), func(path string) bool {
			return filepath.Base(filepath.Dir(path)) != folderName(d, first) && os.Link(path, d.path("newcomer/trace")) == nil
		})
	})
	must(t, os.WriteFile(d.path("stop"), nil, 0o600))
	wantSame(t, first.wait(), outcome{stdout: "done\n"})
	d.wantLoss(racyRun, d.detect())
	result := d.hardrace("detect", "--format", "json", "newcomer")
	d.wantLoss(racyRun, d.parseReport([]byte(result.stdout), result))
}

func folderName(d deployment, p *process) string {
	return filepath.Base(d.traced) + "-" + strconv.Itoa(p.Process.Pid)
}

// follower analyses one process as a monitor does.
type follower struct {
	*detector.Detector
	tail     *decoder.Tail
	progress decoder.Progress
}

func (*follower) Finish(decoder.Outcome) {}

func (d deployment) follow(p *process) *follower {
	f := &follower{Detector: detector.New()}
	folder := filepath.Join(d.folder(), folderName(d, p))
	d.until("the process has a folder", func() bool {
		folders, err := decoder.ListTraces(d.folder())
		must(d.T, err)
		return slices.Contains(folders, folder)
	})
	f.tail = decoder.Follow(folder, func() decoder.Consumer { return f })
	d.Cleanup(func() {
		must(d.T, f.tail.Close())
		f.Close()
	})
	return f
}

func (d deployment) followUntil(f *follower, what string, condition func() bool) {
	d.Helper()
	d.until(what, func() bool {
		var err error
		f.progress, err = f.tail.Poll()
		must(d.T, errors.Join(err, f.tail.Release()))
		return condition()
	})
}

func (f *follower) wantRaces(t *testing.T, count int) {
	t.Helper()
	races := f.Findings().Races
	if len(races) != count || count > 0 && races[0].Accesses[0].Site.Location != races[0].Accesses[1].Site.Location {
		t.Errorf("want %d races of one instruction, got %+v", count, races)
	}
}

func TestFollowerHearsOfThreadsThatBlock(t *testing.T) {
	d := deployRecorder(t)
	p := d.start(d.traced, "blocked", "racy")
	f := d.follow(p)
	d.followUntil(f, "the race is found", func() bool { return len(f.Findings().Races) > 0 })
	if f.progress.Ended || f.progress.Loss != "" || f.progress.Records == 0 {
		t.Errorf("progress is %+v", f.progress)
	}
	must(t, p.Process.Kill())
	p.wait()
	d.followUntil(f, "the trace has ended", func() bool { return f.progress.Ended })
	if f.wantRaces(t, 1); f.progress.Loss != "" || f.progress.BacklogBytes != 0 || len(d.traceFiles()) > 0 {
		t.Errorf("progress is %+v, and %v is left", f.progress, d.traceFiles())
	}
}

func TestFollowerResumesAfterARestartAndWhenOvertaken(t *testing.T) {
	d := deployRecorder(t)
	p := d.with("HARDRACE_MAX_SIZE=8M").start(d.traced, "endless", "racy")
	first := d.follow(p)
	d.followUntil(first, "something is delivered", func() bool { return first.progress.Records > 100000 })
	first.wantRaces(t, 0)

	second := d.follow(p)
	d.followUntil(second, "the successor gets records", func() bool { return second.progress.Records > 100000 })
	lost := second.progress.LostBytes
	d.followUntil(second, "the follower has been overtaken", func() bool {
		time.Sleep(100 * time.Millisecond)
		return second.progress.LostBytes > lost
	})
	must(t, os.WriteFile(d.path("stop"), nil, 0o600))
	wantSame(t, p.wait(), outcome{stdout: "done\n"})
	d.followUntil(second, "the trace has ended", func() bool { return second.progress.Ended })
	second.wantRaces(t, 1)
	wantWords(t, second.progress.Loss, "overwritten")
}
