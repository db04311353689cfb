// Package perfdata reads and writes as much of Linux perf's perf.data format
// as an Intel PT recording needs. Record types, sample fields and flags that
// the kernel defines go by their names in package unix.
package perfdata

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

var le = binary.LittleEndian

const magic = "PERFILE2"

// HasMagic reports whether head is the start of a perf.data file.
func HasMagic(head []byte) bool {
	return len(head) >= len(magic) && string(head[:len(magic)]) == magic
}

// The record types that perf adds to the kernel's.
const (
	RecordFinishedRound = 68
	RecordIDIndex       = 69
	RecordAuxTraceInfo  = 70
	RecordAuxTrace      = 71
	RecordCompressed    = 81
	RecordCompressed2   = 83

	firstUserRecord = 64
)

type section struct{ Offset, Size uint64 }

type fileHeader struct {
	Magic            [8]byte
	Size, AttrSize   uint64
	Attrs, Data, Old section // Data.Size stays 0 until the writer has finished
	Features         [4]uint64
}

const (
	fileHeaderSize   = 104
	pipeHeaderSize   = 16
	recordHeaderSize = 8
	sectionSize      = 16
	auxTraceSize     = 48

	// perf refuses an attribute longer than the one it was built with.
	writtenAttrSize = 128

	featureCompressed = 27
	auxTraceIntelPT   = 1
)

// An Event is one perf_event_attr and the ids (PERF_EVENT_IOC_ID) of the
// descriptors opened with it.
type Event struct {
	Attr unix.PerfEventAttr
	IDs  []uint64
}

// SampleType is what a recording of ours asks of every event, together with
// sample_id_all. The identifier lets a reader tell the events' records apart.
const SampleType = unix.PERF_SAMPLE_IP | unix.PERF_SAMPLE_TID | unix.PERF_SAMPLE_TIME |
	unix.PERF_SAMPLE_CPU | unix.PERF_SAMPLE_IDENTIFIER

// The values of PTInfo.SwitchMode that stand for context switch records.
const (
	SwitchPerTask = 2
	SwitchCPUWide = 3
)

// PTInfo is the AUXTRACE_INFO record of Intel PT, in the file's order. A field
// named Bit or Bits is a mask over the config of the event whose type is PMUType.
type PTInfo struct {
	PMUType                       uint64
	TimeShift, TimeMult, TimeZero uint64
	CapUserTimeZero               uint64 // 1 if the three above are valid
	TSCBit, NoRetCompBit          uint64
	SwitchMode                    uint64
	Snapshot                      uint64
	PerCPU                        uint64 // 1 for a buffer per CPU, 0 for one per thread
	MTCBit, MTCPeriodBits         uint64
	RatioNumerator                uint64 // TSC ticks to crystal ticks
	RatioDenominator              uint64
	CYCBit                        uint64
	MaxNonTurboRatio              uint64
	FilterLength                  uint64
}

// Nanoseconds converts a TSC value to perf's time.
func (p *PTInfo) Nanoseconds(tsc uint64) uint64 {
	shift := p.TimeShift & 63
	return p.TimeZero + (tsc>>shift)*p.TimeMult + (tsc&(1<<shift-1))*p.TimeMult>>shift
}

// TSC converts perf's time to a TSC value. TimeMult must not be 0.
func (p *PTInfo) TSC(nanoseconds uint64) uint64 {
	t, shift := nanoseconds-p.TimeZero, p.TimeShift&63
	return (t/p.TimeMult)<<shift + (t%p.TimeMult)<<shift/p.TimeMult
}

// None is the CPU of a per-thread buffer, and the thread of a per-CPU one.
const None = ^uint32(0)

// AuxTrace describes a piece of one AUX buffer's byte stream.
type AuxTrace struct {
	Offset    uint64 // in the stream: aux_tail before the piece was taken
	Reference uint64 // a TSC value from about when it was taken
	Index     uint32 // of the buffer, counting from 0
	TID, CPU  uint32
}
