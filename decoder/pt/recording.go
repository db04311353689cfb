package pt

import (
	"errors"
	"fmt"
	"io"
	"math/bits"

	"golang.org/x/sys/unix"

	"hardrace/internal/perfdata"
)

// maxBuffers is the most CPUs that Linux supports.
const maxBuffers = 8192

// A recording is all of a perf.data but its AUX data, which stays in the file.
type recording struct {
	timing
	file    io.ReaderAt
	reader  *perfdata.Reader
	buffers []*buffer
	byOwner map[uint32]*buffer // a CPU or, with per-thread buffers, a thread
	pids    map[uint32]uint32  // by thread
	marks   []step

	earliest, latest uint64 // of the records' times
	roundEnd         uint64 // latest, at the end of the last round
	complete         uint64 // no record up to this time can have been left in a ring
	stopped          string // why the recording ends before the program did
}

func scan(file io.ReaderAt, size int64) (*recording, error) {
	reader, err := perfdata.NewReader(file, size)
	r := &recording{file: file, reader: reader, byOwner: map[uint32]*buffer{}, pids: map[uint32]uint32{}, earliest: never}
	for err == nil {
		var record perfdata.Record
		if record, err = reader.Next(); err == nil && reader.PT != nil {
			r.add(&record)
		}
		if len(r.buffers) > maxBuffers {
			return nil, fmt.Errorf("the perf.data has trace buffers for more than %d CPUs or threads", maxBuffers)
		}
	}
	started := reader != nil && reader.PT != nil
	switch {
	case errors.Is(err, perfdata.ErrPipeMode), errors.Is(err, perfdata.ErrCompressed):
		return nil, unsuitable(err.Error())
	case err == io.EOF && !started:
		return nil, unsuitable("the perf.data holds no Intel PT trace")
	case started && errors.Is(err, perfdata.ErrCutShort):
		r.stop(reasonCutShort, r.complete)
	case started && errors.Is(err, perfdata.ErrDamaged):
		r.stop(reasonDamagedFile, r.complete)
	case err != io.EOF:
		return nil, err
	}
	return r, nil
}

// stop notes an early end. From the given time on, even a CPU that the file says nothing of may have been used.
func (r *recording) stop(reason string, time uint64) {
	if r.stopped == "" {
		r.stopped = reason
		r.marks = append(r.marks, step{kind: stepGap, time: time, reason: reason})
	}
}

func (r *recording) perCPU() bool { return r.reader.PT.PerCPU != 0 }

func (r *recording) buffer(cpu, tid uint32) *buffer {
	owner := tid
	if r.perCPU() {
		owner = cpu
	}
	b := r.byOwner[owner]
	if b == nil {
		b = &buffer{owner: owner}
		r.byOwner[owner] = b
		r.buffers = append(r.buffers, b)
	}
	return b
}

func (r *recording) add(record *perfdata.Record) {
	id := &record.Sample
	id.Time = min(id.Time, never)
	r.noteTime(id.Time)
	switch record.Type {
	case perfdata.RecordFinishedRound:
		r.complete, r.roundEnd = r.roundEnd, r.latest
	case perfdata.RecordAuxTrace:
		r.reference = record.Trace.Reference
		b := r.buffer(record.Trace.CPU, record.Trace.TID)
		b.pieces = append(b.pieces, piece{record.Data, record.Trace.Offset, r.reader.PT.Snapshot != 0})
	case unix.PERF_RECORD_SAMPLE:
		if record.Data.Size > 0 {
			b := r.buffer(id.CPU, id.TID)
			b.pieces = append(b.pieces, piece{Extent: record.Data, snapshot: true})
		}
	case unix.PERF_RECORD_AUX:
		r.buffer(id.CPU, id.TID).noteAux(record)
	case unix.PERF_RECORD_LOST:
		r.addLoss(record)
	default:
		r.addTaskRecord(record)
	}
}

func (r *recording) noteTime(time uint64) {
	if time != 0 {
		r.earliest, r.latest = min(r.earliest, time), max(r.latest, time)
	}
}

func (r *recording) addLoss(record *perfdata.Record) {
	switch {
	case record.LostID == perfdata.StoppedAtSizeLimit:
		r.stop(reasonSizeLimit, record.Sample.Time)
	case record.LostID == perfdata.StoppedOnFullDisk:
		r.stop(reasonFullDisk, record.Sample.Time)
	case r.perCPU():
		r.addSwitch(record, unix.PERF_RECORD_LOST, Task{record.Sample.PID, record.Sample.TID})
	default:
		r.marks = append(r.marks, step{kind: stepGap, time: r.complete, reason: reasonLostSideband})
	}
}

func (r *recording) addTaskRecord(record *perfdata.Record) {
	named, time := Task{record.PID, record.TID}, record.Sample.Time
	if named.isThread() && !r.perCPU() {
		r.pids[named.TID] = named.PID
	}
	if time == 0 {
		return // made up by perf, for a task that was there before the recording
	}
	switch record.Type {
	case unix.PERF_RECORD_SWITCH, unix.PERF_RECORD_SWITCH_CPU_WIDE:
		kind := uint32(unix.PERF_RECORD_SWITCH)
		if record.Misc&unix.PERF_RECORD_MISC_SWITCH_OUT != 0 {
			kind = unix.PERF_RECORD_EXIT
		}
		r.addSwitch(record, kind, Task{record.Sample.PID, record.Sample.TID})
	case unix.PERF_RECORD_ITRACE_START:
		r.addSwitch(record, unix.PERF_RECORD_SWITCH, named)
	case unix.PERF_RECORD_EXIT:
		r.addSwitch(record, unix.PERF_RECORD_EXIT, named)
	case unix.PERF_RECORD_FORK:
		r.marks = append(r.marks, step{kind: stepFork, time: time, task: Task{record.ParentPID, record.ParentTID}, child: named})
	case unix.PERF_RECORD_COMM:
		if record.Misc&unix.PERF_RECORD_MISC_COMM_EXEC != 0 {
			r.marks = append(r.marks, step{kind: stepExec, time: time, task: named})
			// A thread that execs takes the number of its process.
			r.addSwitch(record, unix.PERF_RECORD_SWITCH, named)
		}
	}
}

func (r *recording) addSwitch(record *perfdata.Record, kind uint32, task Task) {
	if r.perCPU() {
		b := r.buffer(record.Sample.CPU, task.TID)
		b.switches = append(b.switches, switchRecord{record.Sample.Time, task, kind})
	}
}

// The fields of an Intel PT event's config that AUXTRACE_INFO does not locate.
// The config has the layout of the processor's IA32_RTIT_CTL.
const (
	configPTW          = 1 << 12
	configCYCThreshold = 0xf << 19
)

func configField(config, mask uint64) uint64 { return config & mask >> bits.TrailingZeros64(mask) }

// configure finds how the trace was recorded, and refuses one whose writes could have no thread or time.
func (r *recording) configure() error {
	r.info = *r.reader.PT
	info := &r.info
	var config uint64
	for _, event := range r.reader.Events {
		if uint64(event.Attr.Type) == info.PMUType {
			config |= event.Attr.Config
		}
	}
	switch {
	case config&configPTW == 0:
		return unsuitable("the trace was recorded without PTWRITE packets")
	case config&info.TSCBit == 0:
		return unsuitable("the trace was recorded without timestamps")
	case info.CapUserTimeZero == 0 || info.TimeMult == 0:
		return unsuitable("the trace's timestamps cannot be related to the kernel's clock, which needs a stable TSC and no --clockid")
	case r.perCPU() && info.SwitchMode != perfdata.SwitchPerTask && info.SwitchMode != perfdata.SwitchCPUWide:
		return unsuitable("the trace was recorded without context switches")
	}
	if r.latest != 0 {
		r.reference = info.TSC(r.latest)
	}
	if config&info.MTCBit != 0 && info.RatioDenominator != 0 {
		r.mtcShift = uint(configField(config, info.MTCPeriodBits) & 15)
		r.mtcPeriod = min(r.duration(r.crystalToTSC(1<<r.mtcShift)), never/4)
	}
	r.hasCYC = config&info.CYCBit != 0
	r.cycStep = 1 << configField(config, configCYCThreshold) / 2
	return nil
}

// schedule gives every buffer its runs.
func (r *recording) schedule() *schedule {
	for _, b := range r.buffers {
		r.marks = append(r.marks, b.findRuns()...)
	}
	s := newSchedule(r.buffers, r.marks)
	for _, b := range r.buffers {
		if pid, known := r.pids[b.owner]; known && !r.perCPU() {
			b.runs = []*run{{task: Task{pid, b.owner}, to: never, aloneUntil: forever}}
			b.notBefore = s.born[b.owner]
		}
	}
	return s
}

// resolution is how far a write's time may be from the truth, given that no MTC is skipped twice running.
func (r *recording) resolution() uint64 {
	switch {
	case r.mtcPeriod == 0:
		return max(r.latest, r.earliest) - r.earliest
	case r.hasCYC:
		return r.mtcPeriod
	}
	return 2 * r.mtcPeriod
}
