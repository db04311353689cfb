package pt

import (
	"cmp"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"hardrace/internal/perfdata"
)

// A buffer is the trace of one CPU or, if it was recorded so, of one thread.
type buffer struct {
	owner     uint32
	pieces    []piece
	losses    []loss
	announced uint64 // how far the kernel said that the stream goes

	switches  []switchRecord
	runs      []*run
	lastDated *run
	notBefore uint64 // a thread's own buffer starts after its fork
}

// A piece is a part of a buffer's stream, in the file.
type piece struct {
	perfdata.Extent
	position uint64 // in the stream
	snapshot bool   // it has no position, and may repeat the piece before
}

// A loss is a position in the stream at which bytes are missing.
type loss struct {
	position uint64
	reason   string
}

func (b *buffer) noteAux(record *perfdata.Record) {
	if record.AuxFlags&unix.PERF_AUX_FLAG_OVERWRITE != 0 {
		return
	}
	end := record.AuxOffset + record.AuxSize
	b.announced = max(b.announced, end)
	if record.AuxFlags&unix.PERF_AUX_FLAG_PARTIAL != 0 {
		b.losses = append(b.losses, loss{record.AuxOffset, reasonPartial}, loss{end, reasonPartial})
	}
	if record.AuxFlags&unix.PERF_AUX_FLAG_TRUNCATED != 0 {
		b.losses = append(b.losses, loss{end, reasonRingFull})
	}
}

// blockSize is how much is read and decoded at a time: with its writes, it fits a core's cache.
const blockSize = 64 << 10

// A stream decodes a buffer block by block.
type stream struct {
	decoder
	recording *recording
	buffer    *buffer
	pieces    []piece
	losses    []loss
	position  uint64
	block     []byte // between blocks, the start of a packet
}

func newStream(r *recording, b *buffer) *stream {
	slices.SortStableFunc(b.losses, func(x, y loss) int { return cmp.Compare(x.position, y.position) })
	s := &stream{recording: r, buffer: b, pieces: slices.Clone(b.pieces), losses: b.losses}
	s.clock.timing, s.out.runs, s.out.last = &r.timing, b.runs, b.notBefore
	// A piece is padded to a multiple of 8, which shows in where the next one starts.
	for i := 1; i < len(s.pieces); i++ {
		p := &s.pieces[i-1]
		if size := s.pieces[i].position - p.position; !p.snapshot && size < uint64(p.Size) && uint64(p.Size)-size < 8 {
			p.Size = int64(size)
		}
	}
	return s
}

// advance decodes the next block, and reports whether there is more.
func (s *stream) advance() (more bool, err error) {
	if len(s.pieces) == 0 {
		s.finish()
		return false, nil
	}
	p := &s.pieces[0]
	s.passLosses()
	switch {
	case p.snapshot:
		s.cut(reasonSampled)
		s.out.seen, p.snapshot = s.out.latest, false
	case p.position != s.position:
		s.cut(reasonMissingBytes)
	}
	s.position = p.position
	s.passLosses()
	size := min(p.Size, blockSize)
	if len(s.losses) > 0 {
		size = int64(min(uint64(size), s.losses[0].position-s.position))
	}
	if err := s.decodeBlock(p.Offset, int(size)); err != nil {
		return false, err
	}
	s.position += uint64(size)
	p.Offset, p.Size, p.position = p.Offset+size, p.Size-size, s.position
	if p.Size == 0 {
		s.pieces = s.pieces[1:]
	}
	return true, nil
}

func (s *stream) decodeBlock(offset int64, size int) error {
	kept := len(s.block)
	s.block = slices.Grow(s.block, size)[:kept+size]
	if n, err := s.recording.file.ReadAt(s.block[kept:], offset); n < size {
		return fmt.Errorf("reading the perf.data at byte %d: %w", offset, err)
	}
	s.block = s.block[:copy(s.block, s.block[s.decode(s.block):])]
	return nil
}

func (s *stream) passLosses() {
	for ; len(s.losses) > 0 && s.losses[0].position <= s.position; s.losses = s.losses[1:] {
		s.cut(s.losses[0].reason)
	}
}

func (s *stream) cut(reason string) {
	s.lose(reason)
	s.block = s.block[:0]
}

func (s *stream) finish() {
	s.passLosses()
	unfinished := s.awaitingFUP || slices.ContainsFunc(s.block, func(b byte) bool { return b != 0 })
	switch stopped := s.recording.stopped; {
	case len(s.buffer.pieces) > 0 && s.buffer.pieces[0].snapshot:
		s.cut(reasonSampled)
	case unfinished || s.position < s.buffer.announced:
		s.cut(cmp.Or(stopped, reasonMissingBytes))
	case stopped != "":
		// What a thread did here after the last timing packet may have been left in the ring.
		now := s.now()
		if i := slices.IndexFunc(s.buffer.runs, func(r *run) bool { return r.to > now+s.clock.mtcPeriod }); i >= 0 {
			if from := s.buffer.runs[i].from; from > now {
				s.flush()
				now = from
			}
			s.out.gap(now, stopped)
		}
	}
	s.flush()
}
