package decoder

import (
	"sync/atomic"
	"time"
	"unsafe"

	"hardrace/internal/futex"
	"hardrace/internal/trace"
)

// arenaWriter writes an arena as the runtime does.
type arenaWriter struct {
	memory []byte
	// room is how many words a chunk is given, so that short traces have many.
	room    int
	serials atomic.Uint32
	now     atomic.Uint64
}

func newArenaWriter(capacity uint32, room int) *arenaWriter {
	w := &arenaWriter{memory: make([]byte, chunkOffset(capacity+1)), room: room}
	*w.header() = arenaHeader{magic: magic, version: chainVersion, capacity: capacity}
	return w
}

func (w *arenaWriter) header() *arenaHeader { return (*arenaHeader)(unsafe.Pointer(&w.memory[0])) }

func (w *arenaWriter) chunk(number uint32) *chunk {
	return (*chunk)(unsafe.Pointer(&w.memory[chunkOffset(number)]))
}

// file returns what a trace file would hold.
func (w *arenaWriter) file() []byte { return w.memory[:chunkOffset(w.header().chunks+1)] }

func (w *arenaWriter) takeChunk() uint32 {
	for {
		free := atomic.LoadUint64(&w.header().free)
		if uint32(free) == 0 {
			return atomic.AddUint32(&w.header().chunks, 1)
		}
		rest := (free>>32+1)<<32 | uint64(atomic.LoadUint32(&w.chunk(uint32(free)).link))
		if atomic.CompareAndSwapUint64(&w.header().free, free, rest) {
			return uint32(free)
		}
	}
}

type processWriter struct {
	*arenaWriter
	number, pid uint32
	streams     atomic.Uint32
	tickets     [stripeCount]atomic.Uint32
}

const ringChunks = 4

type streamWriter struct {
	*processWriter
	stream, sequence uint32
	current          *chunk
	used             int
	clock            int // index of the open stretch's clock
	ring             [ringChunks]struct {
		chunk  *chunk
		serial uint32
	}
	points map[*trace.Site]uint64
}

func (p *processWriter) newStream() *streamWriter {
	return &streamWriter{processWriter: p, points: map[*trace.Site]uint64{}}
}

func (s *streamWriter) commit() { atomic.StoreUint32(&s.current.commit, uint32(s.used*wordSize)) }

func (s *streamWriter) openStretch() {
	s.clock = s.used
	s.current.words[s.used], s.current.words[s.used+1] = clockPoint, 0
	s.used++
}

func (s *streamWriter) closeStretch() {
	s.current.words[s.clock] |= (s.now.Add(2) - 201) << addressShift // it soon wraps, and is never 0
}

func (s *streamWriter) keepPace() {
	old := &s.ring[s.sequence%ringChunks]
	for s.header().reader != 0 && old.chunk != nil && atomic.LoadUint32(&old.chunk.serial) == old.serial &&
		atomic.LoadUint32(&s.header().stopped) == recording {
		atomic.AddUint32(&s.header().doorbell, 1)
		futex.Wake(&s.header().doorbell, 1)
		atomic.StoreUint32(&old.chunk.waiting, 1)
		time.Sleep(20 * time.Microsecond)
	}
}

func (s *streamWriter) reserve(words int) {
	full := s.current
	if full != nil && s.used+words < s.room {
		return
	}
	if full == nil {
		s.stream = s.streams.Add(1) - 1
	} else {
		s.closeStretch()
		s.commit()
	}
	s.keepPace()
	number, serial := s.takeChunk(), s.serials.Add(1)
	c := s.chunk(number)
	c.chunkHeader = chunkHeader{process: s.number, pid: s.pid, stream: s.stream, sequence: s.sequence}
	c.words[0] = 0
	atomic.StoreUint32(&c.serial, serial)
	s.ring[s.sequence%ringChunks].chunk, s.ring[s.sequence%ringChunks].serial = c, serial
	s.current, s.used, s.sequence = c, 0, s.sequence+1
	s.openStretch()
	if full != nil {
		atomic.StoreUint32(&full.next, number)
		return
	}
	for announced := false; !announced; {
		c.link = atomic.LoadUint32(&s.header().announced)
		announced = atomic.CompareAndSwapUint32(&s.header().announced, c.link, number)
	}
}

func (s *streamWriter) write(words ...uint64) {
	s.reserve(len(words))
	s.used += copy(s.current.words[s.used:], words)
	s.current.words[s.used] = 0
}

func (s *streamWriter) note(kind uint64, head []uint64, text string) {
	tail := make([]uint64, (len(text)+wordSize-1)/wordSize)
	copy(wordBytes(tail), text)
	words := append([]uint64{kind<<addressShift | uint64(len(head)+len(tail))<<32}, head...)
	s.write(append(words, tail...)...)
}

func (s *streamWriter) module(m trace.Module, manifest string) {
	sizes := uint64(m.ID) | uint64(len(m.Path))<<16 | uint64(len(manifest))<<32
	s.note(noteModule, []uint64{m.Base, m.Start, m.End, sizes}, m.Path+manifest)
}

func (s *streamWriter) point(site *trace.Site) uint64 {
	if site == nil {
		return rootPoint
	}
	if s.points[site] == 0 {
		caller := s.point(site.Caller)
		point := uint64(rootPoint + 1 + len(s.points))
		s.points[site] = point
		head := point | caller<<16 | uint64(site.Kind)<<32 | uint64(site.Size)<<40 | uint64(site.Module)<<48
		s.note(noteDefine, []uint64{head, site.Offset}, site.Via)
	}
	return s.points[site]
}

func (s *streamWriter) access(a trace.Access) {
	first, unit := a.Addr<<addressShift|s.point(a.Site), uint64(a.Site.Size)
	switch {
	case a.Stride != 0:
		s.write(first|hasSize, a.Stride<<strideShift|((a.Size-unit)/a.Stride+1))
	case a.Size != unit:
		s.write(first|hasSize, a.Size)
	default:
		s.write(first)
	}
}

func (s *streamWriter) event(e trace.Event, stripe uint64) {
	first := e.Addr<<addressShift | hasTicket | s.point(e.Site)
	s.reserve(4)
	if s.used > s.clock+1 || e.Site.Kind >= trace.Alloc || e.Site.Kind == trace.AtomicEnd {
		s.closeStretch()
	}
	ticket := uint64(s.tickets[stripe].Add(1)-1) | stripe<<32
	if e.Arg <= 0xffff {
		s.write(first, ticket|e.Arg<<48)
	} else {
		s.write(first|hasSize, ticket, e.Arg)
	}
	s.commit()
	s.openStretch()
}
