package collect

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"hardrace/internal/perfdata"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// record runs a collector to its end, and returns the file and its records.
func record(t *testing.T, source Source, limit uint64) ([]byte, []perfdata.Record) {
	t.Helper()
	collector, err := New(source, Destination{Dir: t.TempDir(), Name: "app", PID: 7, MaxSize: limit})
	must(t, err)
	must(t, collector.Run(context.Background()))
	file, err := os.ReadFile(collector.file.Name())
	must(t, err)
	reader, err := perfdata.NewReader(bytes.NewReader(file), int64(len(file)))
	must(t, err)
	var records []perfdata.Record
	for {
		next, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return file, records
		}
		must(t, err)
		records = append(records, next)
	}
}

func matching(records []perfdata.Record, kind uint32) []perfdata.Record {
	return slices.DeleteFunc(slices.Clone(records), func(r perfdata.Record) bool { return r.Type != kind })
}

// A dummy event stands in for Intel PT. The shell leaves a subshell behind,
// which ends by calling exec on a program that does not end.
func TestKernelGivesSidebandAndHangsUp(t *testing.T) {
	shell := exec.Command("sh", "-c", "echo; read go; exec 3<&0; (sleep 0.3; exec cat <&3) & exit")
	input, toShell, err := os.Pipe()
	must(t, err)
	defer func() { _, _ = input.Close(), toShell.Close() }()
	shell.Stdin = input
	ready, err := shell.StdoutPipe()
	must(t, err)
	must(t, shell.Start())
	_, err = ready.Read(make([]byte, 1))
	must(t, err)

	cpus, err := thisHost.cpus()
	must(t, err)
	events := PMU{}.Events()
	events[0].Attr.Type, events[0].Attr.Config = unix.PERF_TYPE_SOFTWARE, unix.PERF_COUNT_SW_DUMMY
	kernel, err := openEvents(events, shell.Process.Pid, cpus, minRingSize, 0)
	if errors.Is(err, os.ErrPermission) || errors.Is(err, unix.ENOSYS) {
		t.Skipf("needs perf_event_open: %v", err)
	}
	must(t, err)
	defer kernel.Close()
	kernel.info.TimeMult = 1
	for _, ring := range kernel.rings {
		ring.Aux = make([]byte, pageSize)
	}
	_, err = toShell.WriteString("\n")
	must(t, err)
	_, records := record(t, kernel, 1<<30)
	must(t, shell.Wait())

	forks := matching(records, unix.PERF_RECORD_FORK)
	if len(forks) != 2 || len(matching(records, unix.PERF_RECORD_EXIT)) != 2 || len(matching(records, unix.PERF_RECORD_LOST)) != 0 {
		t.Fatalf("want 2 forks, 2 exits and no loss: %+v", records)
	}
	for _, fork := range forks {
		if !slices.ContainsFunc(matching(records, unix.PERF_RECORD_SWITCH), func(r perfdata.Record) bool { return r.Sample.TID == fork.TID }) {
			t.Errorf("no switch record of task %d", fork.TID)
		}
	}
	if !slices.ContainsFunc(matching(records, unix.PERF_RECORD_COMM), func(r perfdata.Record) bool {
		return r.Comm == "sleep" && r.Misc&unix.PERF_RECORD_MISC_COMM_EXEC != 0
	}) {
		t.Error("no record of exec")
	}
}

// script is a source with one ring, that takes a step for each Wait.
type script struct {
	Ring
	steps []func(*script)
}

func newScript(steps ...func(*script)) *script {
	return &script{Ring{Page: &unix.PerfEventMmapPage{Time_mult: 1}, Data: make([]byte, 1024), Aux: make([]byte, 4096)}, steps}
}

func (s *script) Describe() ([]perfdata.Event, perfdata.PTInfo) {
	events := PMU{Type: 8}.Events()
	events[0].IDs, events[1].IDs = []uint64{1}, []uint64{2}
	return events, PMU{Type: 8}.Info(s.Page)
}

func (s *script) Rings() []*Ring { return []*Ring{&s.Ring} }
func (s *script) Enable() error  { return nil }
func (s *script) Disable() error { return nil }

func (s *script) Wait() bool {
	s.steps[0](s)
	s.steps = s.steps[1:]
	return len(s.steps) > 0
}

// trace adds packets, each byte of which tells its offset, between records of these times.
func trace(size int, from, to uint64) func(*script) {
	return func(s *script) {
		for range size {
			s.Aux[s.Page.Aux_head%uint64(len(s.Aux))] = byte(s.Page.Aux_head % 251)
			s.Page.Aux_head++
		}
		for _, r := range []perfdata.Record{
			{Type: unix.PERF_RECORD_SWITCH, Sample: perfdata.SampleID{Time: from, ID: 2}},
			{Type: unix.PERF_RECORD_AUX, Sample: perfdata.SampleID{Time: to, ID: 1}},
		} {
			for _, b := range r.Append(nil) {
				s.Data[s.Page.Data_head%uint64(len(s.Data))] = b
				s.Page.Data_head++
			}
		}
	}
}

func TestRingsWrapWithoutLoss(t *testing.T) {
	file, records := record(t, newScript(slices.Repeat([]func(*script){trace(1501, 1, 2)}, 30)...), 1<<30)
	var stream []byte
	for _, r := range matching(records, perfdata.RecordAuxTrace) {
		stream = append(stream, file[r.Data.Offset:][:r.Data.Size]...)
	}
	for i := range 30 * 1501 {
		if stream[i] != byte(i%251) {
			t.Fatalf("byte %d of the stream is wrong", i)
		}
	}
	if got := len(matching(records, unix.PERF_RECORD_AUX)); got != 30 {
		t.Errorf("%d AUX records, want 30", got)
	}
}

func TestSilentLossesAreMarked(t *testing.T) {
	_, records := record(t, newScript(trace(4095, 1, 2)), 1<<30)
	if aux := matching(records, unix.PERF_RECORD_AUX); aux[len(aux)-1].AuxFlags != unix.PERF_AUX_FLAG_TRUNCATED {
		t.Errorf("a full AUX ring went unmarked: %+v", aux)
	}
	_, records = record(t, newScript(func(s *script) {
		for range 9 {
			trace(8, 1, 2)(s)
		}
	}), 1<<30)
	if len(matching(records, unix.PERF_RECORD_LOST)) != 1 {
		t.Errorf("a full data ring went unmarked: %+v", records)
	}
}

func TestSizeLimitDatesTheLoss(t *testing.T) {
	const limit = 5000
	file, records := record(t, newScript(trace(2400, 10, 20), trace(2400, 30, 40), trace(8, 50, 60)), limit)
	if last := records[len(records)-1]; len(file) > limit || last.LostID != perfdata.StoppedAtSizeLimit || last.Sample.Time != 20 {
		t.Errorf("%d bytes, ending with %+v", len(file), last)
	}
}

func TestFilesAreApartLockedAndShareTheLimit(t *testing.T) {
	to := Destination{Dir: filepath.Join(t.TempDir(), "new", "traces"), Name: "app", PID: 7, MaxSize: 10_000}
	first, err := createTraceFile(to)
	must(t, err)
	defer first.discard()
	_, err = first.Write(make([]byte, 6000))
	must(t, err)
	second, err := createTraceFile(to)
	must(t, err)
	defer second.discard()
	reader, err := os.Open(filepath.Join(to.Dir, "app-7-2", FileName))
	must(t, err)
	defer func() { _ = reader.Close() }()
	if err := unix.Flock(int(reader.Fd()), unix.LOCK_SH|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
		t.Errorf("locking the file: %v", err)
	}
	if second.reserve(4000) != 0 || second.reserve(4001) != perfdata.StoppedAtSizeLimit {
		t.Error("the second file should have room for just 4000 bytes")
	}
}
