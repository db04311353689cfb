package perfdata

import (
	"bytes"
	"math/bits"

	"golang.org/x/sys/unix"
)

// SampleID says whom and when a kernel record is about. CPU is None, and any
// other field 0, if the event did not ask for it.
type SampleID struct {
	PID, TID uint32
	Time     uint64
	CPU      uint32
	ID       uint64
}

// A Record is a decoded record. Which fields count depends on Type.
type Record struct {
	Type   uint32
	Misc   uint16 // PERF_RECORD_MISC_SWITCH_OUT, PERF_RECORD_MISC_COMM_EXEC
	Sample SampleID

	PID, TID             uint32 // COMM, FORK, EXIT, ITRACE_START; the other task of SWITCH_CPU_WIDE
	ParentPID, ParentTID uint32 // FORK, EXIT
	Comm                 string // COMM

	AuxOffset, AuxSize, AuxFlags uint64 // AUX
	LostID, Lost                 uint64 // LOST

	Trace AuxTrace // AUXTRACE
	Data  Extent   // AUXTRACE and SAMPLE: where the AUX bytes are in the file
}

// An Extent is a range of a file's bytes.
type Extent struct{ Offset, Size int64 }

// The LostID of a LOST record by which a collector says that it stopped before
// the program did. Its time is before all that was not saved, on any CPU.
// The kernel's own ids count up from 1.
const (
	StoppedAtSizeLimit = ^uint64(0)
	StoppedOnFullDisk  = ^uint64(1)
)

// Append encodes a COMM, FORK, EXIT, ITRACE_START, SWITCH, SWITCH_CPU_WIDE,
// AUX or LOST record as the kernel would for an event with SampleType.
func (r *Record) Append(b []byte) []byte {
	start := len(b)
	b = appendHeader(b, r.Type, r.Misc, 0)
	switch r.Type {
	case unix.PERF_RECORD_COMM:
		b = append(appendPair(b, r.PID, r.TID), r.Comm...)
		b = append(b, make([]byte, 8-len(r.Comm)%8)...)
	case unix.PERF_RECORD_FORK, unix.PERF_RECORD_EXIT:
		b = appendPair(appendPair(b, r.PID, r.ParentPID), r.TID, r.ParentTID)
		b = appendWords(b, r.Sample.Time)
	case unix.PERF_RECORD_ITRACE_START, unix.PERF_RECORD_SWITCH_CPU_WIDE:
		b = appendPair(b, r.PID, r.TID)
	case unix.PERF_RECORD_AUX:
		b = appendWords(b, r.AuxOffset, r.AuxSize, r.AuxFlags)
	case unix.PERF_RECORD_LOST:
		b = appendWords(b, r.LostID, r.Lost)
	}
	b = appendWords(appendPair(b, r.Sample.PID, r.Sample.TID), r.Sample.Time, uint64(r.Sample.CPU), r.Sample.ID)
	le.PutUint16(b[start+6:], uint16(len(b)-start))
	return b
}

func appendHeader(b []byte, kind uint32, misc, size uint16) []byte {
	return le.AppendUint16(le.AppendUint16(le.AppendUint32(b, kind), misc), size)
}

func appendPair(b []byte, low, high uint32) []byte {
	return le.AppendUint32(le.AppendUint32(b, low), high)
}

func appendWords(b []byte, words ...uint64) []byte {
	for _, word := range words {
		b = le.AppendUint64(b, word)
	}
	return b
}

// fields reads a record's body in order. Past the end it gives zeros and sets short.
type fields struct {
	rest  []byte
	short bool
}

func (f *fields) skip(count, size uint64) {
	if count > uint64(len(f.rest)) || count*size > uint64(len(f.rest)) {
		f.rest, f.short = nil, true
		return
	}
	f.rest = f.rest[count*size:]
}

func (f *fields) word() (word uint64) {
	if len(f.rest) >= 8 {
		word = le.Uint64(f.rest)
	}
	f.skip(1, 8)
	return word
}

func (f *fields) pair() (low, high uint32) {
	word := f.word()
	return uint32(word), uint32(word >> 32)
}

// wordIf reads a word that is there only if mask has the bit.
func (f *fields) wordIf(mask, bit uint64) uint64 {
	if mask&bit == 0 {
		return 0
	}
	return f.word()
}

func countBits(mask uint64) uint64 { return uint64(bits.OnesCount64(mask)) }

const sampleIDFields = unix.PERF_SAMPLE_TID | unix.PERF_SAMPLE_TIME | unix.PERF_SAMPLE_ID |
	unix.PERF_SAMPLE_STREAM_ID | unix.PERF_SAMPLE_CPU | unix.PERF_SAMPLE_IDENTIFIER

// sampleID reads the fields from TID to CPU, which samples and the trailers of
// other records have in the same order.
func (f *fields) sampleID(mask uint64) (id SampleID) {
	task := f.wordIf(mask, unix.PERF_SAMPLE_TID)
	id = SampleID{PID: uint32(task), TID: uint32(task >> 32), CPU: None}
	id.Time = f.wordIf(mask, unix.PERF_SAMPLE_TIME)
	f.wordIf(mask, unix.PERF_SAMPLE_ADDR)
	id.ID = f.wordIf(mask, unix.PERF_SAMPLE_ID)
	f.wordIf(mask, unix.PERF_SAMPLE_STREAM_ID)
	if mask&unix.PERF_SAMPLE_CPU != 0 {
		id.CPU = uint32(f.word())
	}
	return id
}

// decodeSideband reads a kernel record other than a sample, and reports whether it was whole.
func (r *Record) decodeSideband(body []byte, attr *unix.PerfEventAttr) bool {
	if attr.Bits&unix.PerfBitSampleIDAll != 0 {
		mask := attr.Sample_type & sampleIDFields
		end := len(body) - 8*int(countBits(mask))
		if end < 0 {
			return false
		}
		trailer := fields{rest: body[end:]}
		r.Sample = trailer.sampleID(mask)
		r.Sample.ID |= trailer.wordIf(mask, unix.PERF_SAMPLE_IDENTIFIER)
		body = body[:end]
	}
	f := fields{rest: body}
	switch r.Type {
	case unix.PERF_RECORD_COMM:
		r.PID, r.TID = f.pair()
		name, _, _ := bytes.Cut(f.rest, []byte{0})
		r.Comm = string(name)
	case unix.PERF_RECORD_FORK, unix.PERF_RECORD_EXIT:
		r.PID, r.ParentPID = f.pair()
		r.TID, r.ParentTID = f.pair()
	case unix.PERF_RECORD_ITRACE_START, unix.PERF_RECORD_SWITCH_CPU_WIDE:
		r.PID, r.TID = f.pair()
	case unix.PERF_RECORD_AUX:
		r.AuxOffset, r.AuxSize, r.AuxFlags = f.word(), f.word(), f.word()
	case unix.PERF_RECORD_LOST:
		r.LostID, r.Lost = f.word(), f.word()
	}
	return !f.short
}

// decodeSample reads a sample that ends at the file offset end, and reports whether it was whole.
func (r *Record) decodeSample(body []byte, attr *unix.PerfEventAttr, end int64) bool {
	f, mask := fields{rest: body}, attr.Sample_type
	identifier := f.wordIf(mask, unix.PERF_SAMPLE_IDENTIFIER)
	f.wordIf(mask, unix.PERF_SAMPLE_IP)
	r.Sample = f.sampleID(mask)
	r.Sample.ID |= identifier
	if mask&unix.PERF_SAMPLE_AUX != 0 {
		f.skipToAux(attr)
		size := f.word()
		r.Data = Extent{end - int64(len(f.rest)), int64(size)}
		f.skip(size, 1)
	}
	return !f.short
}

// skipToAux passes a sample's fields between CPU and AUX, in the order of perf_output_sample.
func (f *fields) skipToAux(attr *unix.PerfEventAttr) {
	mask := attr.Sample_type
	f.wordIf(mask, unix.PERF_SAMPLE_PERIOD)
	if format := attr.Read_format; mask&unix.PERF_SAMPLE_READ != 0 {
		counters := uint64(1)
		if format&unix.PERF_FORMAT_GROUP != 0 {
			counters = f.word()
		}
		f.skip(countBits(format&(unix.PERF_FORMAT_TOTAL_TIME_ENABLED|unix.PERF_FORMAT_TOTAL_TIME_RUNNING)), 8)
		f.skip(counters, 8+8*countBits(format&(unix.PERF_FORMAT_ID|unix.PERF_FORMAT_LOST)))
	}
	f.skip(f.wordIf(mask, unix.PERF_SAMPLE_CALLCHAIN), 8)
	if mask&unix.PERF_SAMPLE_RAW != 0 {
		size, _ := f.pair() // the word holds the first four bytes too
		f.skip(uint64(max(size, 4)-4), 1)
	}
	if mask&unix.PERF_SAMPLE_BRANCH_STACK != 0 {
		branches := f.word()
		f.wordIf(attr.Branch_sample_type, unix.PERF_SAMPLE_BRANCH_HW_INDEX)
		f.skip(branches, 24+8*countBits(attr.Branch_sample_type&unix.PERF_SAMPLE_BRANCH_COUNTERS))
	}
	if f.wordIf(mask, unix.PERF_SAMPLE_REGS_USER) != 0 {
		f.skip(countBits(attr.Sample_regs_user), 8)
	}
	if size := f.wordIf(mask, unix.PERF_SAMPLE_STACK_USER); size != 0 {
		f.skip(size, 1)
		f.word()
	}
	f.skip(countBits(mask&(unix.PERF_SAMPLE_WEIGHT|unix.PERF_SAMPLE_WEIGHT_STRUCT|
		unix.PERF_SAMPLE_DATA_SRC|unix.PERF_SAMPLE_TRANSACTION)), 8)
	if f.wordIf(mask, unix.PERF_SAMPLE_REGS_INTR) != 0 {
		f.skip(countBits(attr.Sample_regs_intr), 8)
	}
	f.skip(countBits(mask&(unix.PERF_SAMPLE_PHYS_ADDR|unix.PERF_SAMPLE_CGROUP|
		unix.PERF_SAMPLE_DATA_PAGE_SIZE|unix.PERF_SAMPLE_CODE_PAGE_SIZE)), 8)
}
