package decoder

import (
	"errors"
	"fmt"
	"time"

	"hardrace/internal/trace"
)

// store is where chunks are kept: a file or shared memory.
type store interface {
	// load returns the header and words of a cursor's chunk, which last until its
	// buffer is used again.
	load(c *cursor) (chunkHeader, []uint64, error)
	// release says that a chunk will not be loaded again.
	release(number uint32)
}

var (
	errMissingChunk = errors.New("a chunk is missing")
	errBadCommit    = errors.New("a chunk's length is impossible")
	errBadRecord    = errors.New("a record is malformed")
)

// cursor is a position in a chain of chunks.
type cursor struct {
	process, stream, sequence uint32 // what the chunk's header must say
	chunk, next               uint32
	words                     []uint64 // the chunk's records, as far as they may be read
	at                        int      // index of the first unread word
	peeked                    int      // words that were read before they were committed
	final                     bool     // words will not grow
	settled                   bool     // the chunk was finished before this poll
	isCut                     bool     // the file ends in it
	ending                    ending
	buffer                    []uint64
}

func (c *cursor) name() streamKey { return streamKey{c.process, c.stream} }

// load looks at the current chunk again. Records past the commit mark are
// taken only once the writer has gone, since until then they may change.
func (c *cursor) load(from store, writerGone bool) error {
	c.words, c.next = nil, 0
	if c.isCut && c.at == 0 {
		return errMissingChunk
	}
	header, words, err := from.load(c)
	if err != nil {
		return err
	}
	if header.serial == 0 || header.process != c.process || header.stream != c.stream || header.sequence != c.sequence {
		return errMissingChunk
	}
	end := int(header.commit / wordSize)
	if header.commit%wordSize != 0 || end > chunkWords {
		return errBadCommit
	}
	end = max(end, c.peeked)
	if header.next == 0 && writerGone {
		end = recordsEnd(words, end)
	}
	if end < c.at {
		return errBadCommit
	}
	c.words, c.next = words[:min(end, len(words))], header.next
	c.ending = header.ending
	c.final = writerGone || header.next != 0
	return nil
}

// step moves to the start of the next chunk, which has yet to be loaded.
func (c *cursor) step() {
	c.chunk, c.next = c.next, 0
	c.sequence++
	c.words, c.at, c.final = nil, 0, false
}

// record returns the words of the record or note at the cursor.
func (c *cursor) record() ([]uint64, error) {
	first := c.words[c.at]
	end := c.at + recordWords(first)
	if first == 0 || end > len(c.words) {
		return nil, errBadRecord
	}
	return c.words[c.at:end], nil
}

// isAtStretch reports whether the cursor is at an access or a note.
func (c *cursor) isAtStretch() bool {
	if uint(c.at) >= uint(len(c.words)) {
		return false
	}
	first := c.words[c.at]
	return !isTicketed(first) && !isClock(first)
}

func (c *cursor) describe(err error) string {
	return fmt.Sprintf("the trace is damaged in stream %d, chunk %d: %v", c.stream, c.chunk, err)
}

// stream is one chain of chunks and what its records have established so far.
type stream struct {
	cursor
	points []*trace.Site // by point number; nil where undefined
	thread trace.ThreadID
	// time is the clock word of the current stretch.
	time           uint64
	loadedIn       uint64 // which of its process's polls
	parked, broken bool
	heldAt         uint64 // the latest horizon that it set
	heldSince      time.Time

	// In a ring.
	passedOver bool   // its points are not known
	gaps       uint32 // those that it has been told of
	window     uint64 // the runtime's
	shown      uint64 // a checksum of the open stretch when it was last delivered

	// What a look past the commit mark has left to settle.
	clockAt  int
	openRuns []openRun
	searches [8]search
	foreseen map[uint16]trace.Kind // by point

	// While the stream is in a queue.
	key         uint64
	left, right *stream
}

func (s *stream) site(point uint64) *trace.Site {
	if point < uint64(len(s.points)) {
		return s.points[point]
	}
	return nil
}

func (s *stream) isAtAccess() bool { return s.isAtStretch() && s.words[s.at]&pointMask != notePoint }

// scanAccesses decodes the plain accesses at the cursor into batch, and counts them.
// It stops at anything else. Most of decoding happens here.
func (s *stream) scanAccesses(batch []trace.Access) int {
	words, points := s.words, s.points
	at, count := uint(s.at), uint(0)
	for at < uint(len(words)) && count < uint(len(batch)) {
		first := words[at]
		point := first & (pointMask | hasTicket) // a ticket puts it out of range
		if point >= uint64(len(points)) {
			break
		}
		site := points[point]
		if site == nil || !site.Kind.IsAccess() {
			break
		}
		size, stride := uint64(site.Size), uint64(0)
		if first&hasSize != 0 {
			if at+1 >= uint(len(words)) {
				break
			}
			var ok bool
			if size, stride, ok = splitSize(words[at+1], size); !ok {
				break
			}
			at++
		}
		at++
		a := &batch[count]
		a.Addr, a.Size, a.Site, a.Stride = first>>addressShift, size, site, stride
		count++
	}
	s.at = int(at)
	return int(count)
}
