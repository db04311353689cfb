package decoder

import "time"

// A thread that blocks or spins commits nothing, so its open stretch is delivered as far as it had
// got at some time, once all that other threads had committed by then has been delivered.

// stillFor is how long a stretch must have been open.
const stillFor = 500 * time.Millisecond

// openMark is how far an open stretch had got.
type openMark struct {
	stream  *stream
	from    streamPosition
	end     int
	content uint64
}

type target struct {
	stream   *stream
	sequence uint32
	at       int
}

type stillness struct {
	marks    []openMark
	targets  []target // empty until a scan has followed the marks
	markedAt time.Time
	hurried  bool // this is the last chance
}

// markOpenStretches reports whether it has made marks, which a scan must follow.
func (p *ringProcess) markOpenStretches(now time.Time) bool {
	if len(p.marks) > 0 && !p.hurried {
		return false
	}
	p.marks, p.targets, p.markedAt = p.marks[:0], p.targets[:0], now
	for _, s := range p.dry {
		if !s.isOpen() {
			continue
		}
		words, start := s.words[:chunkWords], s.at
		if s.peeked != 0 {
			start = s.clockAt
		}
		end := recordsEnd(words, s.at)
		// Runs grow in place.
		if content := checksumOf(s.sequence, words[start:end]); end > start+1 && content != s.shown {
			p.marks = append(p.marks, openMark{s, streamPosition{s.stream, s.sequence, s.at}, end, content})
		}
	}
	return len(p.marks) > 0
}

func (p *ringProcess) setTargets() {
	if len(p.marks) == 0 || len(p.targets) > 0 {
		return
	}
	for _, s := range p.streams {
		if slots := p.ring.slots[s.name()]; len(slots) > 0 {
			last := slots[len(slots)-1]
			p.targets = append(p.targets, target{s, last.sequence, int(last.commit / wordSize)})
		}
	}
}

func (p *ringProcess) deliverMarked(now time.Time) {
	if p.halted || now.Sub(p.markedAt) < stillFor && !p.hurried {
		return
	}
	for _, t := range p.targets {
		if s := t.stream; s.sequence < t.sequence || s.sequence == t.sequence && s.at < t.at {
			return
		}
	}
	for _, mark := range p.marks {
		if s := mark.stream; s.isOpen() && !s.broken && mark.from == (streamPosition{s.stream, s.sequence, s.at}) {
			p.deliverGrowth(s)
			p.peek(s, mark.end)
			s.shown = mark.content
		}
	}
	p.flush()
	p.marks, p.targets = p.marks[:0], p.targets[:0]
}
