package pt

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"hardrace/internal/perfdata"
)

const precise = plainTrace | withCYC

func started(time uint64) *encoder { return (&encoder{config: precise}).sync(time) }

// story tells the calls briefly: a write is its thread and its payload.
func (s *transcript) story() []string {
	var story []string
	for _, c := range s.calls {
		story = append(story, map[stepKind]string{
			stepWrites: fmt.Sprint(c.task.TID, ":", c.Payload), stepGap: c.reason,
			stepFork: fmt.Sprint(c.task.TID, " forks ", c.child.TID), stepExec: fmt.Sprint(c.task.TID, " execs"),
		}[c.kind])
	}
	return story
}

func (r *recorder) announce(from, size int, flags uint64) {
	r.record(0, 9000, alice, perfdata.Record{Type: unix.PERF_RECORD_AUX, AuxOffset: uint64(from), AuxSize: uint64(size), AuxFlags: flags})
}

// In each story, alice is on CPU 0 from time 1000.
var stories = map[string]struct {
	record func(r *recorder)
	want   []string
}{
	"an overflow drops a write without its FUP": {func(r *recorder) {
		e := started(1000).write(1100, 1, 8).until(2000).put(0x02, 0x92, 2, 0, 0, 0, 0x02, 0xf3)
		r.aux(0, e.write(3000, 3, 1<<40).bytes)
	}, []string{"100:1", reasonOverflow, "100:3"}},
	"a full ring ends within a packet": {func(r *recorder) {
		first := started(1000).write(1100, 1, 8).write(2000, 2, 8).bytes
		first = first[:len(first)-5]
		r.announce(0, len(first), unix.PERF_AUX_FLAG_TRUNCATED)
		r.aux(0, append(first, started(5000).write(5100, 3, 8).bytes...))
	}, []string{"100:1", reasonRingFull, "100:3"}},
	"a gap comes before other CPUs' later writes": {func(r *recorder) {
		first := started(1000).write(1100, 1, 8).until(2000).bytes
		r.announce(0, len(first), unix.PERF_AUX_FLAG_TRUNCATED)
		r.aux(0, first)
		r.switchIn(1, 1000, bob)
		r.aux(1, started(1000).write(1200, 2, 8).write(2001, 3, 8).bytes)
	}, []string{"100:1", "101:2", reasonRingFull, "101:3"}},
	"a partial record": {func(r *recorder) {
		first := started(1000).write(1100, 1, 8).until(2000).bytes
		r.announce(len(first), 0, unix.PERF_AUX_FLAG_PARTIAL)
		r.aux(0, append(first, started(5000).write(5100, 3, 8).bytes...))
	}, []string{"100:1", reasonPartial, "100:3"}},
	"bytes missing in the middle": {func(r *recorder) {
		r.aux(0, started(1000).write(1100, 1, 8).until(2000).bytes)
		r.position[0] += 64
		r.aux(0, (&encoder{}).write(0, 2, 8).sync(5000).write(5000, 3, 8).bytes)
	}, []string{"100:1", reasonMissingBytes, "100:3"}},
	"bytes missing at the end": {func(r *recorder) {
		r.aux(0, started(1000).write(1100, 1, 8).until(2000).bytes)
		r.announce(0, 4096, 0)
	}, []string{"100:1", reasonMissingBytes}},
	"no PSB at the start": {func(r *recorder) {
		r.aux(0, (&encoder{}).write(0, 2, 0x8202).sync(5000).write(5000, 3, 8).bytes)
	}, []string{reasonNoStart, "100:3"}},
	"undecodable bytes": {func(r *recorder) {
		r.aux(0, started(1000).write(1100, 1, 8).until(2000).put(0x02, 0xff).write(2100, 2, 8).sync(3000).write(3100, 3, 8).bytes)
	}, []string{"100:1", reasonUndecodable, "100:3"}},
	"the clock goes back": {func(r *recorder) {
		r.aux(0, started(5000).write(5100, 1, 8).until(6000).sync(2000).write(2100, 2, 8).bytes)
	}, []string{"100:1", reasonClockWentBack, "100:2"}},
	"a TSC just behind the last MTC": {func(r *recorder) {
		r.aux(0, started(1000).write(1285, 1, 8).sync(1275).write(1300, 2, 8).bytes)
	}, []string{"100:1", "100:2"}},
	"a PEBS block, events and a trigger": {func(r *recorder) {
		e := started(1000).put(0x02, 0x63, 0x01, 0x0c).putLow(0x3202, 8).put(0x02, 0x63, 0x81, 0x14, 0x02, 0xff, 0, 0, 0x02, 0x33)
		e.put(0x0c, 0x02, 0x53, 1).putLow(0xff02, 8).put(0x02, 0x13, 0x02, 0xff, 0xd9, 0x02, 0xff)
		r.aux(0, e.write(1100, 1, 8).bytes)
	}, []string{"100:1"}},
	"an MTC between a write and its FUP": {func(r *recorder) {
		r.aux(0, started(1000).put(0x02, 0x92, 1, 0, 0, 0).until(1400).put(0x3d, 8, 0).write(2200, 2, 8).bytes)
		r.switchOut(0, 2000, alice)
		r.switchIn(0, 2100, bob)
	}, []string{"100:1", "101:2"}},
	"lost switch records": {func(r *recorder) {
		r.record(0, 3000, bob, perfdata.Record{Type: unix.PERF_RECORD_LOST, LostID: 2, Lost: 2})
		r.switchOut(0, 5000, bob)
		r.aux(0, started(1000).write(1100, 1, 8).write(2500, 2, 8).write(4000, 3, 8).bytes)
	}, []string{reasonLostSideband, reasonUnknownThread, "101:3"}},
	"another thread leaves than came": {func(r *recorder) {
		r.switchOut(0, 5000, bob)
		r.aux(0, started(1000).write(1100, 1, 8).bytes)
	}, []string{reasonUnknownThread}},
	"a write while nobody runs": {func(r *recorder) {
		r.switchOut(0, 2000, alice)
		r.aux(0, started(1000).write(1100, 1, 8).write(3000, 2, 8).bytes)
	}, []string{"100:1", reasonUnknownThread}},
	"a move to a CPU whose clock is behind": {func(r *recorder) {
		r.switchOut(0, 5000, alice)
		r.aux(0, started(1000).write(4900, 1, 8).bytes)
		r.switchIn(1, 4000, alice)
		r.aux(1, started(4000).write(4100, 2, 8).bytes)
	}, []string{"100:1", "100:2"}},
	"a run within the skew": {func(r *recorder) {
		r.switchOut(0, 5000, alice)
		r.switchIn(1, 1500, alice)
		r.switchOut(1, 2000, alice)
	}, []string{reasonSkew}},
	"a child seems to run before its fork": {func(r *recorder) {
		r.fork(0, 5000, alice, bob)
		r.aux(0, started(1000).write(4900, 1, 8).bytes)
		r.switchIn(1, 500, bob)
		r.aux(1, started(500).write(600, 2, 8).bytes)
	}, []string{"100:1", "100 forks 101", "101:2"}},
	"a thread execs and takes its process's number": {func(r *recorder) {
		r.record(0, 1500, alice, perfdata.Record{Type: unix.PERF_RECORD_EXIT, PID: 100, TID: 100})
		r.record(1, 1000, bob, perfdata.Record{Type: unix.PERF_RECORD_ITRACE_START, PID: 100, TID: 101})
		r.record(1, 3000, alice, perfdata.Record{Type: unix.PERF_RECORD_COMM, Misc: unix.PERF_RECORD_MISC_COMM_EXEC, PID: 100, TID: 100, Comm: "next"})
		r.aux(1, started(1000).write(1100, 1, 8).write(4000, 2, 8).bytes)
	}, []string{"101:1", "100 execs", "100:2"}},
	"a damaged record ends the file": {func(r *recorder) {
		r.aux(0, started(1000).write(1100, 1, 8).until(2000).bytes)
		r.announce(0, 0, 0)
		must(r.t, errors.Join(r.writer.EndRound(), r.writer.EndRound(), r.writer.Records(make([]byte, 16))))
	}, []string{"100:1", reasonDamagedFile}},
	"the collector stops": {func(r *recorder) {
		r.aux(0, started(1000).write(1100, 1, 8).until(2000).bytes)
		r.record(0, 1500, alice, perfdata.Record{Type: unix.PERF_RECORD_LOST, LostID: perfdata.StoppedAtSizeLimit})
	}, []string{"100:1", reasonSizeLimit}},
}

func storyFile(t testing.TB, name string) []byte {
	r := newRecorder(t, precise, testInfo)
	r.switchIn(0, 1000, alice)
	stories[name].record(r)
	return r.finish()
}

func TestStories(t *testing.T) {
	for name, c := range stories {
		if got := read(t, storyFile(t, name)).story(); !slices.Equal(got, c.want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, c.want)
		}
	}
}

func TestPerThreadBuffersNeedNoSwitchRecords(t *testing.T) {
	info := testInfo
	info.PerCPU, info.SwitchMode = 0, 0
	r := newRecorder(t, precise, info)
	r.record(0, 0, alice, perfdata.Record{Type: unix.PERF_RECORD_COMM, PID: 100, TID: 100})
	r.fork(0, 2000, alice, bob)
	r.aux(101, started(1900).write(1950, 2, 8).write(4000, 4, 8).bytes)
	r.aux(100, started(1000).write(1990, 1, 8).write(3000, 3, 8).bytes)
	want := []string{"100:1", "100 forks 101", "101:2", "100:3", "101:4"}
	if got := read(t, r.finish()).story(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTimeSurvivesTheWrapOf56Bits(t *testing.T) {
	const wrap = 3 << 56 / ticksPerNanosecond
	r := newRecorder(t, plainTrace, testInfo)
	r.switchIn(0, wrap-5000, alice)
	r.aux(0, (&encoder{}).sync(wrap-4000).write(wrap-4000, 1, 8).sync(wrap+4000).write(wrap+4000, 2, 8).bytes)
	if got := read(t, r.finish()).calls; len(got) != 2 || got[0].Time != wrap-4000 || got[1].Time != wrap+4000 {
		t.Errorf("got %+v, want writes 4000 ns on each side of %d", got, wrap)
	}
}

func TestUnsuitableFilesSayHowToRecord(t *testing.T) {
	edited := func(at int, value byte) []byte {
		file := alone(t, precise, testInfo, nil)
		file[at] = value
		return file
	}
	noClock, noSwitches := testInfo, testInfo
	noClock.CapUserTimeZero, noSwitches.SwitchMode = 0, 0
	const headerSizeAt, compressedFeatureAt = 8, 72 + 27/8
	traceTypeAt := len(newRecorder(t, precise, testInfo).file.bytes) - 18*8
	for cause, file := range map[string][]byte{
		"pipe":             edited(headerSizeAt, 16),
		"compressed":       edited(compressedFeatureAt, 1<<(27%8)),
		"no Intel PT":      edited(traceTypeAt, 3),
		"without PTWRITE":  alone(t, precise&^configPTW, testInfo, nil),
		"timestamps":       alone(t, precise&^withTSC, testInfo, nil),
		"kernel's clock":   alone(t, precise, noClock, nil),
		"context switches": alone(t, precise, noSwitches, nil),
	} {
		got, err := tryRead(t, file)
		if !errors.Is(err, ErrUnsuitable) || !strings.Contains(err.Error(), cause) || got.started {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}

// failingFile cannot be read in large blocks past a point, so only the AUX data fails.
type failingFile struct{ *bytes.Reader }

func (f failingFile) ReadAt(b []byte, at int64) (int, error) {
	if len(b) == blockSize && at > f.Size()/2 {
		return 0, io.ErrNoProgress
	}
	return f.Reader.ReadAt(b, at)
}

func longFile(t *testing.T, writes uint64) []byte {
	r := newRecorder(t, precise, testInfo)
	for cpu, task := range []Task{alice, bob} {
		e := started(1000)
		for i := range writes {
			e.write(1000+10*i, i, 8)
		}
		r.switchIn(uint32(cpu), 1000, task)
		r.aux(uint32(cpu), e.bytes)
	}
	return r.finish()
}

func TestAReadErrorIsReturned(t *testing.T) {
	file := longFile(t, 100_000)
	if err := Read(failingFile{bytes.NewReader(file)}, int64(len(file)), &transcript{t: t}); !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("got %v", err)
	}
}

func TestMemoryDoesNotFollowTheLengthOfTheTrace(t *testing.T) {
	const writes, limit = 1 << 21, 12 << 20 // the writes alone would take 96 MB
	file, sink := longFile(t, writes), &counter{transcript: transcript{t: t}}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(t, Read(bytes.NewReader(file), int64(len(file)), sink))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > limit || sink.writes != 2*writes {
		t.Errorf("%d bytes were allocated for %d writes", used, sink.writes)
	}
}
