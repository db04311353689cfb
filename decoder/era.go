package decoder

import (
	"cmp"
	"errors"
	"slices"

	"hardrace/internal/trace"
)

// Where a ring has lost chunks, its process halts, and resumes with an era that began after
// they were finished. Each stream is passed over until it restates its points in that era.
// Tickets that it took meanwhile keep their order, and since nobody knows what they
// stood for, each ends the window in which accesses may race.

const (
	reasonOverwritten = "the oldest part of the trace was overwritten or released; raise HARDRACE_MAX_SIZE to keep more"
	reasonNoStream    = "the trace is damaged: a stream is missing"

	eraWords     = 1 + stripeCount/2 // struct hr_era_note
	restateWords = 2                 // struct hr_restate_note
	// furthestTicket tells the tickets that follow an era's start from old ones that have wrapped.
	furthestTicket = 1 << 20
	// gapShift puts the count of gaps above the runtime's own window numbers.
	gapShift = 32
)

// eras is where a process is among those of a ring.
type eras struct {
	ring    *ringFile // nil for other stores
	number  uint32    // of the process in the ring
	halted  bool
	resumed uint32 // the era that it last resumed in
	reached uint32 // the latest that has been read of
	// opened is the serial at the start of the latest era whose note has been read, or 0.
	opened   uint32
	gaps     uint32
	inWindow bool // something has been delivered since the last gap
	// spawnsLeft counts down to the Spawn that may start a stream that is missing, if it is above 0.
	spawnsLeft, spawns uint32
	known              map[trace.ModuleID]bool
	gapLoss            string
	lostChunks         uint64
}

// enterWindow comes before a stream's first record after a gap.
func (p *process) enterWindow(s *stream) {
	s.gaps, p.inWindow = p.gaps, true
	p.deliver(s, resumeSite, 0, uint64(p.gaps)<<gapShift+s.window)
}

var resumeSite = &trace.Site{Kind: trace.Resume}

func (p *process) endWindow() {
	if p.inWindow || p.gaps == 0 {
		p.gaps++
	}
	p.inWindow = false
}

func (p *process) readEraNote(s *stream, kind uint32, payload []uint64) error {
	if p.ring == nil || len(payload) < restateWords {
		return errBadRecord
	}
	era := uint32(payload[0])
	p.reached = max(p.reached, era)
	if kind == noteEra {
		p.opened = uint32(payload[0] >> 32)
	} else if s.passedOver && era >= p.resumed {
		s.passedOver, s.thread, s.window = false, trace.ThreadID(payload[0]>>32), payload[1]
		clear(s.foreseen)
	}
	return nil
}

// passOverTicket is passTicket for a stream that has not restated its points.
func (p *process) passOverTicket(s *stream) bool {
	record, err := s.record()
	if err != nil || uint16(record[1]>>32) >= stripeCount {
		p.breakOff(s, errBadRecord)
		return false
	}
	ticket, index, _ := splitTicket(record[1])
	st := &p.stripes[index]
	if ticket == st.next {
		p.endWindow()
		st.next++
		if p.skipHole(index); st.due() {
			p.unpark(st)
		}
	} else if ticket-st.next < furthestTicket {
		st.park(s, ticket)
		return false
	}
	s.at += len(record)
	return true
}

// miss deals with a stream of which nothing more can be read. Its thread may have ordered
// others by means that leave them no ticket to wait for, so all stop where it does.
func (p *process) miss(stream, sequence uint32) {
	if sequence > 0 || stream == 0 || p.gaps > 0 {
		p.halted = true
		return
	}
	// Stream n starts after n threads have been spawned, at the earliest.
	left := max(int64(stream)-int64(p.spawns), 0)
	if p.halted = p.halted || left == 0; p.spawnsLeft == 0 || left < int64(p.spawnsLeft) {
		p.spawnsLeft = uint32(left)
	}
}

func (p *process) countSpawn() {
	p.spawns++
	if p.spawnsLeft > 0 {
		p.spawnsLeft--
		p.halted = p.halted || p.spawnsLeft == 0
	}
}

// breakOffInRing tells a chunk that was reused from one that is damaged.
func (p *process) breakOffInRing(s *stream, err error) {
	slots := p.ring.slots[s.name()]
	isOldest := len(slots) > 0 && slots[0].sequence > s.sequence
	if errors.Is(err, errMissingChunk) && (isOldest || !p.ring.writerGone) && (p.ring.header.dropped != 0 || p.ring.header.consumed != 0) {
		p.gapLoss, p.halted = reasonOverwritten, true
		return
	}
	p.ring.condemn(&s.cursor, err)
	p.lose(s.describe(err))
	p.miss(s.stream, s.sequence)
}

// entry returns the chunk of a stream that was open when an era began, or its first if it is younger.
func (r *ringFile) entry(key streamKey, era uint32) (sequence uint32, ok bool) {
	slots := r.slots[key]
	after, _ := slices.BinarySearchFunc(slots, era, func(s slot, era uint32) int { return cmp.Compare(s.era, era) })
	if after == 0 {
		return 0, r.has(key, 0)
	}
	last := slots[after-1]
	return last.sequence, last.next == 0 && after == len(slots) || r.has(key, last.sequence+1)
}

// resume goes on in the first era to come that is whole at its start, or in the last.
func (p *process) resume(latest bool) bool {
	if p.ring.lacksStreams() {
		return false
	}
	var openings []slot
	for _, s := range p.streams {
		for _, found := range p.ring.slots[s.name()] {
			if found.opens > p.reached {
				openings = append(openings, found)
			}
		}
	}
	slices.SortFunc(openings, func(a, b slot) int { return cmp.Compare(a.opens, b.opens) })
	if latest {
		slices.Reverse(openings)
	}
	return slices.ContainsFunc(openings, p.resumeAt)
}

func (p *process) resumeAt(opening slot) bool {
	entries := make([]uint32, len(p.streams))
	for i, s := range p.streams {
		var ok bool
		if entries[i], ok = p.ring.entry(s.name(), opening.opens); !ok {
			return false
		}
	}
	note := p.ring.eraNote(opening)
	if note == nil {
		return false
	}
	for i := range p.stripes {
		p.stripes[i] = stripe{next: uint32(note[1+i/2] >> (i % 2 * 32))}
	}
	isStart := p.reached == 0 && len(p.known) == 0
	p.ready, p.dry, p.holes = queue{}, p.dry[:0], nil
	for i, s := range p.streams {
		if !isStart {
			p.lostChunks += uint64(max(entries[i], s.sequence) - s.sequence)
		}
		*s = stream{cursor: cursor{process: s.process, stream: s.stream, sequence: entries[i], buffer: s.buffer}, passedOver: true}
		p.dry = append(p.dry, s)
	}
	p.halted, p.spawnsLeft, p.resumed, p.reached = false, 0, opening.opens, opening.opens
	p.endWindow()
	return true
}

// eraNote returns the payload of the note that a chunk's header speaks of, or nil.
func (r *ringFile) eraNote(opening slot) []uint64 {
	c := cursor{process: opening.process, stream: opening.stream, sequence: opening.sequence}
	if c.load(r, true) != nil {
		return nil
	}
	for c.at < len(c.words) {
		record, err := c.record()
		if err != nil {
			break
		}
		if record[0] == noteEra<<addressShift|eraWords<<32 && uint32(record[1]) == opening.opens {
			return record[1:]
		}
		c.at += len(record)
	}
	return nil
}
