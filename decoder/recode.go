package decoder

import (
	"io"

	"hardrace/internal/trace"
)

// toleratedSkew is by how many nanoseconds the clocks of two processors may differ.
const toleratedSkew = 2000

// scratchArena is a trace file that the decoder writes for itself.
type scratchArena struct {
	file   io.WriterAt
	chunks uint32
	// margin is how much later than its packet an acquire is dated. Only its date
	// puts it after a plain store that it has seen.
	margin      uint64
	generations uint32
	err         error
}

func (a *scratchArena) write(data []byte, offset int64) {
	if a.err == nil {
		_, a.err = a.file.WriteAt(data, offset)
	}
}

func (a *scratchArena) finish() error {
	a.write(bytesOf(&arenaHeader{magic: magic, version: chainVersion, chunks: a.chunks}), 0)
	a.write([]byte{0}, chunkOffset(a.chunks+1))
	return a.err
}

// place is a point without its stack.
type place struct {
	name   []uint64 // of a library function
	offset uint64
	module trace.ModuleID
	kind   trace.Kind
	size   uint8
}

const knownPointBits = 10

// recoder writes one stream, as the runtime would.
type recoder struct {
	arena  *scratchArena
	header chunkHeader
	number uint32 // of the open chunk
	words  []uint64
	clock  int    // the index of the open stretch's
	time   uint64 // at which the last stretch ended

	// known is a cache: a point that loses its slot is defined again.
	known      [1 << knownPointBits]knownPoint
	nextPoint  uint16
	generation uint32
}

type knownPoint struct {
	place         *place
	caller, point uint16
}

func (a *scratchArena) newRecoder(header chunkHeader) *recoder {
	a.chunks++
	header.serial = 1
	r := &recoder{arena: a, header: header, number: a.chunks, words: []uint64{clockPoint}}
	r.forgetPoints()
	return r
}

func (r *recoder) forgetPoints() {
	clear(r.known[:])
	r.arena.generations++
	r.nextPoint, r.generation = rootPoint+1, r.arena.generations
}

// pointOf gives a place, and the newest frames of its stack, their points.
func (r *recoder) pointOf(at *place, stack []frame, time uint64) uint16 {
	const mostNewFrames = 8192
	pending := 0
	for pending < min(len(stack), mostNewFrames) && stack[len(stack)-1-pending].generation != r.generation {
		pending++
	}
	if int(r.nextPoint)+pending >= pointMask {
		r.forgetPoints()
		pending = min(len(stack), mostNewFrames)
	}
	caller := uint16(rootPoint)
	if i := len(stack) - 1 - pending; i >= 0 && stack[i].generation == r.generation {
		caller = stack[i].point
	}
	for i := len(stack) - pending; i < len(stack); i++ {
		caller = r.pointAt(stack[i].place, caller, time)
		stack[i].point, stack[i].generation = caller, r.generation
	}
	return r.pointAt(at, caller, time)
}

func (r *recoder) pointAt(at *place, caller uint16, time uint64) uint16 {
	key := at.offset<<24 + uint64(at.kind)<<16 + uint64(caller)
	for _, word := range at.name {
		key += word
	}
	slot := &r.known[key*0x9e3779b97f4a7c15>>(64-knownPointBits)]
	if slot.place != at || slot.caller != caller {
		*slot = knownPoint{at, caller, r.nextPoint}
		r.nextPoint++
		head := uint64(slot.point) | uint64(caller)<<16 | uint64(at.kind)<<32 | uint64(at.size)<<40 | uint64(at.module)<<48
		r.put(time, noteDefine<<addressShift|uint64(defineWords+len(at.name))<<32, append([]uint64{head, at.offset}, at.name...))
	}
	return slot.point
}

func (r *recoder) put(time, first uint64, rest []uint64) {
	r.makeRoom(time, len(rest))
	r.words = append(append(r.words, first), rest...)
}

// makeRoom leaves some for a clock and the zero word too.
func (r *recoder) makeRoom(time uint64, words int) {
	if len(r.words)+words+3 <= chunkWords {
		return
	}
	r.endStretch(time)
	r.arena.chunks++
	r.header.next = r.arena.chunks
	r.finish()
	r.number, r.header.next, r.words, r.clock = r.arena.chunks, 0, append(r.words[:0], clockPoint), 0
	r.header.sequence++
}

func (r *recoder) endStretch(time uint64) {
	r.time = max(r.time, time)
	r.words[r.clock] = r.time<<addressShift | clockPoint
}

func (r *recoder) putTicket(time, first uint64, rest []uint64, acquires bool) {
	r.makeRoom(time, len(rest))
	if acquires {
		time += r.arena.margin
	}
	r.endStretch(time)
	r.words = append(append(append(r.words, first), rest...), clockPoint)
	r.clock = len(r.words) - 1
}

// cutAt drops the acquires that may have seen something lost after a time, and all that follows them.
func (r *recoder) cutAt(time uint64) {
	isLate := false
	for at := 0; at < len(r.words); at += recordWords(r.words[at]) {
		if word := r.words[at]; isClock(word) {
			isLate = word != clockPoint && precedes(time<<addressShift|clockPoint, word)
		} else if isLate && isTicketed(word) {
			r.words = r.words[:at]
		}
	}
}

// finish writes the open chunk.
func (r *recoder) finish() {
	r.header.commit = uint32(len(r.words) * wordSize)
	r.arena.write(bytesOf(&r.header), chunkOffset(r.number))
	r.arena.write(wordBytes(r.words), chunkOffset(r.number)+chunkHeaderSize)
}
