package pt

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"hardrace/internal/perfdata"
)

// The CPU of these tests, and of the oracle's timed streams.
const (
	ticksPerNanosecond = 2
	ticksPerCrystal    = 80
	nonTurboRatio      = 20

	noBranches = 1 << 0 // the pt bit, without the branch bit
	withCYC    = 1 << 1
	withMTC    = 1 << 9
	withTSC    = 1 << 10
	plainTrace = noBranches | configPTW | withTSC | withMTC | 3<<14
)

var testInfo = perfdata.PTInfo{
	PMUType: 8, TimeShift: 31, TimeMult: 1 << 31 / ticksPerNanosecond, CapUserTimeZero: 1,
	TSCBit: withTSC, NoRetCompBit: 1 << 11, MTCBit: withMTC, MTCPeriodBits: 15 << 14, CYCBit: withCYC,
	SwitchMode: perfdata.SwitchPerTask, PerCPU: 1,
	RatioNumerator: ticksPerCrystal, RatioDenominator: 1, MaxNonTurboRatio: nonTurboRatio,
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type memoryFile struct{ bytes []byte }

func (m *memoryFile) WriteAt(b []byte, at int64) (int, error) {
	n := copy(m.bytes[at:], b)
	m.bytes = append(m.bytes, b[n:]...)
	return len(b), nil
}

// A recorder makes a perf.data.
type recorder struct {
	t        testing.TB
	file     memoryFile
	writer   *perfdata.Writer
	position map[uint32]uint64
	perCPU   bool
}

func newRecorder(t testing.TB, config uint64, info perfdata.PTInfo) *recorder {
	r := &recorder{t: t, position: map[uint32]uint64{}, perCPU: info.PerCPU != 0}
	trace := unix.PerfEventAttr{
		Type: uint32(info.PMUType), Config: config, Sample: 1, Sample_type: perfdata.SampleType,
		Bits: unix.PerfBitSampleIDAll | unix.PerfBitExcludeKernel,
	}
	sideband := trace
	sideband.Type, sideband.Config = unix.PERF_TYPE_SOFTWARE, unix.PERF_COUNT_SW_DUMMY
	sideband.Bits |= unix.PerfBitContextSwitch
	var err error
	r.writer, err = perfdata.NewWriter(&r.file, []perfdata.Event{{Attr: trace, IDs: []uint64{1}}, {Attr: sideband, IDs: []uint64{2}}}, info)
	must(t, err)
	return r
}

// record writes a kernel record from the given task.
func (r *recorder) record(cpu uint32, time uint64, task Task, record perfdata.Record) {
	record.Sample = perfdata.SampleID{PID: task.PID, TID: task.TID, Time: time, CPU: cpu, ID: 2}
	must(r.t, r.writer.Records(record.Append(nil)))
}

func (r *recorder) switchIn(cpu uint32, time uint64, task Task) {
	r.record(cpu, time, task, perfdata.Record{Type: unix.PERF_RECORD_SWITCH})
}

func (r *recorder) switchOut(cpu uint32, time uint64, task Task) {
	r.record(cpu, time, task, perfdata.Record{Type: unix.PERF_RECORD_SWITCH, Misc: unix.PERF_RECORD_MISC_SWITCH_OUT})
}

func (r *recorder) fork(cpu uint32, time uint64, parent, child Task) {
	r.record(cpu, time, parent, perfdata.Record{
		Type: unix.PERF_RECORD_FORK, PID: child.PID, TID: child.TID, ParentPID: parent.PID, ParentTID: parent.TID,
	})
}

// aux writes the next bytes of the buffer of a CPU or a thread.
func (r *recorder) aux(owner uint32, data []byte) {
	trace := perfdata.AuxTrace{Offset: r.position[owner], Reference: 1, Index: owner, CPU: owner, TID: perfdata.None}
	if !r.perCPU {
		trace.CPU, trace.TID = perfdata.None, owner
	}
	must(r.t, r.writer.Aux(trace, data))
	r.position[owner] += uint64(len(data))
}

func (r *recorder) finish() []byte {
	must(r.t, r.writer.EndRound())
	must(r.t, r.writer.Finish())
	return r.file.bytes
}

var alice, bob = Task{100, 100}, Task{100, 101}

// alone makes a recording of one thread, which has CPU 0 throughout.
func alone(t testing.TB, config uint64, info perfdata.PTInfo, stream []byte) []byte {
	r := newRecorder(t, config, info)
	r.switchIn(0, 1, alice)
	r.aux(0, stream)
	return r.finish()
}

// An encoder makes the packets of a CPU whose core runs at half as much again as its TSC.
type encoder struct {
	bytes       []byte
	config      uint64
	tsc, lastIP uint64
}

func (e *encoder) put(b ...byte) *encoder {
	e.bytes = append(e.bytes, b...)
	return e
}

func (e *encoder) putLow(value uint64, size int) *encoder {
	e.bytes = binary.LittleEndian.AppendUint64(e.bytes, value)[:len(e.bytes)+size]
	return e
}

// enable is what the CPU says when tracing starts at a time.
func (e *encoder) enable(time uint64) *encoder {
	e.tsc = time * ticksPerNanosecond
	e.put(0x19).putLow(e.tsc, 7)
	if e.config&withMTC != 0 {
		e.put(0x02, 0x73).putLow(e.tsc/ticksPerCrystal&0xffff|e.tsc%ticksPerCrystal<<24, 5)
	}
	return e.put(0x02, 0x03, nonTurboRatio*3/2, 0)
}

func (e *encoder) sync(time uint64) *encoder {
	e.lastIP = 0
	return e.put(psbBytes...).enable(time).put(0x02, 0x23)
}

func (e *encoder) cycles(tsc uint64) {
	count := tsc*3/2 - e.tsc*3/2
	if e.tsc = tsc; e.config&withCYC == 0 || count == 0 {
		return
	}
	next, more := byte(count<<3|3), byte(4)
	for count >>= 5; count != 0; count >>= 7 {
		e.put(next | more)
		next, more = byte(count<<1), 1
	}
	e.put(next)
}

func (e *encoder) until(time uint64) *encoder {
	period := uint64(ticksPerCrystal) << (e.config >> 14 & 15)
	for n := e.tsc/period + 1; e.config&withMTC != 0 && n*period <= time*ticksPerNanosecond; n++ {
		e.cycles(n * period)
		e.put(0x59, byte(n))
	}
	e.cycles(time * ticksPerNanosecond)
	return e
}

func (e *encoder) write(time, payload, ip uint64) *encoder {
	e.until(time).put(0x02, 0xb2).putLow(payload, 8)
	switch changed := ip ^ e.lastIP; {
	case changed>>16 == 0:
		e.put(0x3d).putLow(ip, 2)
	case changed>>32 == 0:
		e.put(0x5d).putLow(ip, 4)
	default:
		e.put(0x7d).putLow(ip, 6)
	}
	e.lastIP = ip
	return e
}

// A call is what a Sink was told, with one for each write.
type call struct {
	kind stepKind
	Write
	task, child Task
	reason      string
}

// A transcript is a Sink that checks the order of times.
type transcript struct {
	t          testing.TB
	started    bool
	resolution uint64
	calls      []call
	now        uint64
}

func (s *transcript) add(c call) {
	if timed := c.kind == stepWrites || c.kind == stepGap; !s.started || timed && c.Time < s.now {
		s.t.Fatalf("%+v comes after time %d (started: %v)", c, s.now, s.started)
	}
	s.now, s.calls = max(s.now, c.Time), append(s.calls, c)
}

func (s *transcript) Start(resolution uint64) { s.started, s.resolution = true, resolution }
func (s *transcript) Fork(parent, child Task) {
	s.add(call{kind: stepFork, task: parent, child: child})
}
func (s *transcript) Exec(task Task) { s.add(call{kind: stepExec, task: task}) }

func (s *transcript) Gap(time uint64, reason string) {
	s.add(call{kind: stepGap, Write: Write{Time: time}, reason: reason})
}

func (s *transcript) Writes(task Task, batch []Write) {
	for _, write := range batch {
		s.add(call{kind: stepWrites, Write: write, task: task})
	}
}

func (s *transcript) only(kind stepKind) []call {
	return slices.DeleteFunc(slices.Clone(s.calls), func(c call) bool { return c.kind != kind })
}

func tryRead(t testing.TB, file []byte) (*transcript, error) {
	s := &transcript{t: t}
	return s, Read(bytes.NewReader(file), int64(len(file)), s)
}

func read(t testing.TB, file []byte) *transcript {
	t.Helper()
	s, err := tryRead(t, file)
	must(t, err)
	return s
}

func distance(a, b uint64) uint64 { return max(a, b) - min(a, b) }
