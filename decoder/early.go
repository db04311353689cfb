package decoder

import (
	"slices"

	"hardrace/internal/trace"
)

// A spinlock is taken by a locked instruction but released by a plain store,
// which has no ticket: it lies somewhere in its holder's current stretch. So
// before a locked instruction ends, the stretches of the other streams that
// lately ran one on the same address are delivered early, as far as their last
// store to it. The same goes for the first poll of a flag, and all streams.

// maxContenders is how many streams a stripe remembers.
const maxContenders = 16

// openRun is a record that was delivered while its writer could still extend it.
type openRun struct {
	index int // of its size word
	seen  trace.Access
}

// contender is a stream, with the last addresses in a stripe at which it may have taken a lock.
type contender struct {
	stream *stream
	addrs  [4]uint64
}

// deliverArithmetic delivers a locked instruction that has one ticket. A contender's store may as well
// have followed it, having seen its result, so it releases before those stores and acquires again after.
func (p *process) deliverArithmetic(st *stripe, s *stream, begin *trace.Site, addr uint64) {
	p.deliver(s, begin, addr, 1)
	if p.deliverContenders(st, s, addr) {
		end := *begin
		end.Kind = trace.AtomicEnd
		p.deliver(s, &end, addr, 0)
	}
}

// deliverContenders reports whether it found a store.
func (p *process) deliverContenders(st *stripe, s *stream, addr uint64) (found bool) {
	if len(st.contenders) == 0 || st.contenders[0].stream != s {
		at := slices.IndexFunc(st.contenders, func(c contender) bool { return c.stream == s })
		if at < 0 {
			st.contenders = append(st.contenders[:min(len(st.contenders), maxContenders-1)], contender{stream: s})
			at = len(st.contenders) - 1
		}
		latest := st.contenders[at]
		copy(st.contenders[1:], st.contenders[:at])
		st.contenders[0] = latest
	}
	if own := &st.contenders[0].addrs; own[0] != addr {
		copy(own[1:], own[:])
		own[0] = addr
	}
	for _, other := range st.contenders[1:] {
		if slices.Contains(other.addrs[:], addr) {
			limit := other.stream.afterStores(addr)
			found = found || limit > other.stream.at
			p.deliverEarly(other.stream, limit)
		}
	}
	return found
}

// deliverStorers comes before a poll that may have seen an unordered store.
func (p *process) deliverStorers(s *stream, poll trace.Event) {
	storer, raisedOnce := poll.Arg>>trace.MoveStorerShift, poll.Arg&trace.MoveSawOne != 0
	if raisedOnce { // no repeat is hidden, so the store can release where it stands
		p.deliver(s, poll.Site, poll.Addr, poll.Arg&^trace.MoveLearns)
	}
	for _, other := range p.streams {
		if other == s {
			continue
		}
		limit := other.afterStores(poll.Addr)
		if !raisedOnce && (limit > other.at || uint64(other.stream)+1 == storer) {
			limit = chunkWords
		}
		p.deliverEarly(other, limit)
	}
}

// search remembers how far a chunk has been searched for stores to an address.
type search struct {
	addr     uint64
	sequence uint32
	at       int
}

// isOpen reports whether the current stretch lies past the commit mark.
func (s *stream) isOpen() bool { return s.at >= len(s.words) && !s.final && cap(s.words) >= chunkWords }

// uncommittedDate returns the clock of an open stretch that has been ended, or 0.
func (s *stream) uncommittedDate() uint64 {
	at := s.at
	if s.peeked != 0 {
		at = s.clockAt
	}
	if !s.isOpen() || at >= chunkWords {
		return 0
	}
	if clock := s.words[:chunkWords][at]; isClock(clock) && clock != clockPoint {
		return clock
	}
	return 0
}

// afterStores returns the index after the last record of the current stretch that
// may be a store to addr and that has not been found before, or 0.
func (s *stream) afterStores(addr uint64) (limit int) {
	words, at := s.words, s.at
	if s.isOpen() {
		words = words[:chunkWords]
		if at < len(words) && isClock(words[at]) {
			at++
		}
	}
	known := &s.searches[addr*0x9e3779b97f4a7c15>>61]
	if known.addr == addr && known.sequence == s.sequence {
		at = max(at, known.at)
	}
	for at < len(words) && words[at] != 0 && !isTicketed(words[at]) && !isClock(words[at]) {
		first, next := words[at], at+recordWords(words[at])
		if next > len(words) {
			break
		}
		distance := addr - first>>addressShift
		if first&pointMask == notePoint {
			s.foresee(words[at:next])
		} else if (distance < wordSize || first&hasSize != 0 && distance < extentOf(words[at+1])) && s.mayStore(first&pointMask) {
			limit = next
		}
		at = next
	}
	*known = search{addr, s.sequence, at}
	return limit
}

// foresee keeps the kind of a point whose definition has yet to be read.
func (s *stream) foresee(note []uint64) {
	if noteType(note[0]) == noteDefine && len(note) > defineWords {
		if s.foreseen == nil {
			s.foreseen = map[uint16]trace.Kind{}
		}
		point, _, site := splitDefinition(note[1:])
		s.foreseen[uint16(point)] = site.Kind
	}
}

func (s *stream) mayStore(point uint64) bool {
	if kind, known := s.foreseen[uint16(point)]; known {
		return kind != trace.Read
	}
	site := s.site(point)
	return site == nil || site.Kind != trace.Read
}

func extentOf(sizeWord uint64) uint64 {
	size, _, _ := splitSize(sizeWord, wordSize)
	return size
}

// deliverEarly delivers the current stretch up to the index limit.
func (p *process) deliverEarly(s *stream, limit int) {
	switch {
	case s.broken:
	case s.isOpen():
		p.peek(s, limit)
	case s.at < min(limit, len(s.words)):
		whole := s.words
		s.words = whole[:min(limit, len(whole))]
		p.makeRoom()
		_ = p.deliverStretch(s) // it meets any error again in its turn
		s.words = whole
	}
}

// peek delivers the open stretch of a live stream as far as it has got.
func (p *process) peek(s *stream, limit int) {
	if limit <= s.at {
		return
	}
	p.deliverGrowth(s)
	s.words = s.words[:chunkWords]
	for s.at < limit && s.words[s.at] != 0 && !isTicketed(s.words[s.at]) && p.peekRecord(s) {
	}
	s.words, s.peeked = s.words[:s.at], s.at
}

func (p *process) peekRecord(s *stream) bool {
	first := s.words[s.at]
	if isClock(first) {
		s.clockAt = s.at
		s.at++
		return true
	}
	if first&pointMask == notePoint || s.passedOver {
		return p.readNote(s) == nil
	}
	whole := s.words
	s.words = whole[:min(s.at+recordWords(first), chunkWords)]
	var access [1]trace.Access
	count := s.scanAccesses(access[:])
	s.words = whole
	if count == 0 {
		return false
	}
	if first&hasSize != 0 {
		s.openRuns = append(s.openRuns, openRun{s.at - 1, access[0]})
	}
	p.deliverAccess(s, access[0])
	return true
}

// deliverGrowth delivers what has been added to runs since they were peeked at.
func (p *process) deliverGrowth(s *stream) {
	for i := range s.openRuns {
		run := &s.openRuns[i]
		seen := &run.seen
		size, stride, ok := splitSize(s.words[run.index], uint64(seen.Site.Size))
		if ok && stride == 0 && size > seen.Size {
			p.deliverAccess(s, trace.Access{Addr: seen.Addr + seen.Size, Size: size - seen.Size, Site: seen.Site})
			seen.Size = size
		}
	}
}

// settlePeek follows a load. Once the stretch that was peeked at has ended, it
// catches up with what has changed there.
func (p *process) settlePeek(s *stream) {
	if s.peeked == 0 || len(s.words) == s.peeked && !s.final {
		return
	}
	p.deliverGrowth(s)
	if clock := s.words[s.clockAt]; isClock(clock) && clock != clockPoint {
		s.time = clock
	}
	s.openRuns, s.peeked, s.clockAt = s.openRuns[:0], 0, 0
}
