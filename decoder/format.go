package decoder

import (
	"fmt"
	"unsafe"
)

// The layout of runtime/inject/src/format.h. Traces are little-endian, as is
// every host that hardrace runs on.
const (
	chainVersion    = 1
	ringVersion     = 2
	evictionMark    = "evicted"
	magic           = 0x6563617264726168
	headerSize      = 65536
	commandOffset   = 4096
	chunkSize       = 65536
	chunkHeaderSize = 64
	wordSize        = 8
	chunkWords      = (chunkSize - chunkHeaderSize) / wordSize

	addressShift = 17
	pointMask    = 0x7fff
	hasTicket    = 0x8000
	hasSize      = 0x10000
	stripeCount  = 4096

	strideShift     = 40
	maxStridedCount = 65536

	notePoint   = 0
	rootPoint   = 1
	clockPoint  = rootPoint
	noteDefine  = 1
	noteModule  = 2
	noteEra     = 32
	noteRestate = 33
)

// maxAccessSize tells a damaged size word from a large contiguous access.
const maxAccessSize = 1 << 38

// arenaHeader is struct hr_arena.
type arenaHeader struct {
	magic     uint64
	version   uint32
	capacity  uint32
	chunks    uint32
	stopped   uint32
	_         uint32 // processes
	serials   uint32
	reader    uint32
	doorbell  uint32
	announced uint32
	streams   uint32
	free      uint64
	consumed  uint32
	dropped   uint32
	started   uint64
	host      [64]byte
}

// chunkHeader is struct hr_chunk.
type chunkHeader struct {
	serial   uint32
	process  uint32
	pid      uint32
	stream   uint32
	sequence uint32
	commit   uint32
	next     uint32
	link     uint32
	waiting  uint32
	ending   ending
	era      uint32
	opens    uint32
	tag      uint32
	_        uint32
	checksum uint64
}

// ending is struct hr_ending.
type ending struct {
	inLoop, hasExited uint8
	loopsLeft         uint16
}

type chunk struct {
	chunkHeader
	words [chunkWords]uint64
}

// The values of enum hr_stop.
const (
	recording = iota
	stopCap
	stopStorage
	stopReader
	stopMemory
)

func stopReason(stopped uint32) string {
	switch stopped {
	case stopCap:
		return "recording stopped at the size cap; raise HARDRACE_MAX_SIZE to record more"
	case stopStorage:
		return "recording stopped because the trace file could not grow"
	case stopReader:
		return "recording stopped because the trace was no longer being read"
	case stopMemory:
		return "recording stopped because the recorder ran out of memory"
	}
	return fmt.Sprintf("recording stopped for an unknown reason (%d)", stopped)
}

// chunkOffset locates a chunk, numbered from 1, in its arena.
func chunkOffset(number uint32) int64 { return headerSize + (int64(number)-1)*chunkSize }

// recordWords is the length of the record or note that starts with first.
func recordWords(first uint64) int {
	if first&pointMask == notePoint {
		return 1 + int(first>>32)
	}
	return 1 + int(first/hasTicket&1) + int(first/hasSize&1)
}

func noteType(first uint64) uint32 { return uint32(first) >> addressShift }

func isTicketed(first uint64) bool { return first&pointMask != notePoint && first&hasTicket != 0 }

func isClock(first uint64) bool { return first&(1<<addressShift-1) == clockPoint }

func splitTicket(word uint64) (ticket uint32, stripe uint16, argument uint64) {
	return uint32(word), uint16(word >> 32), word >> 48
}

// splitSize reads the size word of an access by a site that touches unit bytes
// at a time. Accesses that leave no gaps come back as one range.
func splitSize(word, unit uint64) (size, stride uint64, ok bool) {
	stride, count := word>>strideShift, word&(1<<strideShift-1)
	if stride == 0 {
		return word, 0, word <= maxAccessSize
	}
	size, ok = (count-1)*stride+unit, count-1 < maxStridedCount && unit != 0
	if stride <= unit || count == 1 {
		stride = 0
	}
	return size, stride, ok
}

// recordsEnd returns the index of the zero word that ends a chunk, given the
// index of any record.
func recordsEnd(words []uint64, from int) int {
	for from < len(words) && words[from] != 0 {
		from += recordWords(words[from])
	}
	return min(from, len(words))
}

func bytesOf[T arenaHeader | chunkHeader | chunk](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func wordBytes(words []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), len(words)*wordSize)
}
