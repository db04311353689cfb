package perfdata

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"golang.org/x/sys/unix"
)

var (
	testInfo  = PTInfo{PMUType: 8, TimeShift: 31, TimeMult: 1433950085, TimeZero: 18446744060838039588, PerCPU: 1}
	testEvent = Event{
		Attr: unix.PerfEventAttr{Type: 8, Size: writtenAttrSize, Sample_type: SampleType, Bits: unix.PerfBitSampleIDAll},
		IDs:  []uint64{7, 9},
	}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func written(t *testing.T, event Event, write func(*Writer) error) []byte {
	file, err := os.Create(filepath.Join(t.TempDir(), "perf.data"))
	must(t, err)
	w, err := NewWriter(file, []Event{event}, testInfo)
	must(t, err)
	must(t, errors.Join(write(w), file.Close()))
	content, err := os.ReadFile(file.Name())
	must(t, err)
	return content
}

// readAll returns the records after AUXTRACE_INFO, and the error that ended them.
func readAll(t *testing.T, content []byte) (*Reader, []Record, error) {
	r, err := NewReader(bytes.NewReader(content), int64(len(content)))
	must(t, err)
	var records []Record
	for {
		record, err := r.Next()
		if err != nil {
			return r, records[1:], err
		}
		records = append(records, record)
	}
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	id := SampleID{PID: 1, TID: 2, Time: 3, CPU: 4, ID: 9}
	want := []Record{
		{Type: unix.PERF_RECORD_COMM, Misc: unix.PERF_RECORD_MISC_COMM_EXEC, Sample: id, PID: 5, TID: 6, Comm: "8 letter"},
		{Type: unix.PERF_RECORD_FORK, Sample: id, PID: 5, TID: 6, ParentPID: 7, ParentTID: 8},
		{Type: unix.PERF_RECORD_SWITCH, Misc: unix.PERF_RECORD_MISC_SWITCH_OUT, Sample: id},
		{Type: unix.PERF_RECORD_ITRACE_START, Sample: id, PID: 5, TID: 6},
		{Type: unix.PERF_RECORD_AUX, Sample: id, AuxOffset: 5, AuxSize: 6, AuxFlags: 1},
		{Type: unix.PERF_RECORD_LOST, Sample: id, LostID: 5, Lost: 6},
	}
	trace := AuxTrace{Offset: 1, Reference: 2, Index: 3, TID: None, CPU: 4}
	for end, finish := range map[error]func(*Writer) error{io.EOF: (*Writer).Finish, ErrCutShort: func(*Writer) error { return nil }} {
		content := written(t, testEvent, func(w *Writer) error {
			var b []byte
			for _, record := range want {
				b = record.Append(b)
			}
			return errors.Join(w.Records(b[:13], b[13:]), w.Aux(trace, []byte("wra"), []byte("pped")), finish(w))
		})
		r, got, err := readAll(t, content)
		if !errors.Is(err, end) || len(got) != len(want)+1 || !reflect.DeepEqual(got[:len(want)], want) {
			t.Fatalf("got %+v and %v, want %+v and %v", got, err, want, end)
		}
		if aux := got[len(want)]; aux.Trace != trace || string(content[aux.Data.Offset:][:aux.Data.Size]) != "wrapped\x00" {
			t.Errorf("the AUX data is %+v", aux)
		}
		if *r.PT != testInfo || !reflect.DeepEqual(r.Events, []Event{testEvent}) {
			t.Errorf("got %+v and %+v", r.PT, r.Events)
		}
	}
}

func TestAuxIsFoundAfterFieldsOfVaryingSize(t *testing.T) {
	event := testEvent
	event.Attr.Sample_type |= unix.PERF_SAMPLE_PERIOD | unix.PERF_SAMPLE_READ | unix.PERF_SAMPLE_CALLCHAIN | unix.PERF_SAMPLE_RAW |
		unix.PERF_SAMPLE_BRANCH_STACK | unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER | unix.PERF_SAMPLE_WEIGHT | unix.PERF_SAMPLE_AUX
	event.Attr.Read_format, event.Attr.Sample_regs_user = unix.PERF_FORMAT_GROUP|unix.PERF_FORMAT_ID, 0b101
	const x = 1 << 60
	body := appendWords(nil, 7, x, 2<<32|1, 3, 4, x, // up to the period
		2, x, x, x, x, // two counters with ids
		1, x, // call chain
		12, x, // raw
		1, x, x, x, // one branch
		2, x, x, // the ABI and two registers
		8, x, 8, // stack
		x, 8) // weight, and the size of the AUX data
	record := append(append(appendHeader(nil, unix.PERF_RECORD_SAMPLE, 0, uint16(len(body)+16)), body...), "a window"...)
	content := written(t, event, func(w *Writer) error { return w.Records(record) })
	_, got, _ := readAll(t, content)
	if len(got) != 1 || got[0].Sample != (SampleID{1, 2, 3, 4, 7}) || string(content[got[0].Data.Offset:][:got[0].Data.Size]) != "a window" {
		t.Errorf("got %+v", got)
	}
}

func TestTimeConvertsBothWays(t *testing.T) {
	const tsc, nanoseconds = 3859661035184448, 2577218053914756 // from a real recording
	if got := testInfo.Nanoseconds(tsc); got != nanoseconds {
		t.Errorf("time = %d, want %d", got, nanoseconds)
	}
	if got := testInfo.TSC(nanoseconds); got < tsc-2 || got > tsc {
		t.Errorf("TSC = %d, want %d", got, tsc)
	}
}
