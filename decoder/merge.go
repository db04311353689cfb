package decoder

import (
	"slices"
	"time"

	"hardrace/internal/trace"
)

// Tickets say which orders of the streams are right. Among those, the merge
// goes by the time at which each stretch of accesses ended. So an access comes
// after the allocation of its memory, even if nothing orders the two.

const (
	// tapeAccesses keeps a tape in the first-level cache.
	tapeAccesses = 512
	// wholeStretch is the count of accesses up to which a stretch is one batch.
	wholeStretch = 256
)

const reasonDisorder = "the trace is damaged: its streams cannot be put in order"

// workspace is what the processes of one arena share.
type workspace struct {
	store  store
	open   func() Consumer
	sites  siteCache
	origin Origin
	// tape has room for a step, and is empty unless a process is being merged.
	tape trace.Tape
	// records have been delivered, if they are counted.
	records uint64
	counts  bool
}

// process merges the streams of one process. A stream is at any time ready,
// parked on a stripe, dry (it has read all that there is for now) or broken.
type process struct {
	*workspace
	eras
	consumer Consumer
	pid      int
	streams  []*stream
	ready    queue // by time
	dry      []*stream
	stripes  [stripeCount]stripe
	// holes maps a ticket that was never written to the next one that was.
	holes      map[stripeTicket]uint32
	polls      uint64 // so far
	latest     uint64 // time that was read last
	writerGone bool
	// horizon is the time after which streams wait, or 0.
	horizon uint64
	// loss is the first reason why records may be missing.
	loss string
}

func (w *workspace) newProcess(pid uint32) *process {
	if w.tape.Steps == nil {
		w.tape = trace.NewTape(tapeAccesses)
	}
	return &process{workspace: w, consumer: w.open(), pid: int(pid)}
}

// addStream takes the first chunk of a stream.
func (p *process) addStream(number uint32, header chunkHeader) {
	s := &stream{
		cursor: cursor{process: header.process, stream: header.stream, chunk: number},
		thread: trace.MainThread,
	}
	p.streams = append(p.streams, s)
	p.dry = append(p.dry, s)
}

func (p *process) lose(reason string) {
	if p.loss == "" {
		p.loss = reason
	}
}

func (p *process) breakOff(s *stream, err error) {
	s.broken = true
	if p.ring != nil {
		p.breakOffInRing(s, err)
	} else {
		p.lose(s.describe(err))
	}
}

// poll looks for new records in the dry streams, and delivers what it can.
func (p *process) poll() {
	p.polls++
	p.horizon = 0
	polled := p.dry
	p.dry = p.dry[:0] // each stream adds at most itself, after it has been read
	for _, s := range polled {
		if !p.halted && p.reachRecord(s) {
			p.ready.push(s, s.time)
		}
	}
	p.runReady()
}

// longestHold bounds the wait for a writer that may never go on.
const longestHold = time.Second

// lowerHorizon checks whether the writer of a dry stream has dated a stretch but
// not committed the ticket that ends it. Streams may be parked behind that ticket,
// and a later plain load that saw what they stored must not overtake them.
func (p *process) lowerHorizon(s *stream) {
	date := s.uncommittedDate()
	if date == 0 {
		return
	}
	if date != s.heldAt {
		s.heldAt, s.heldSince = date, time.Now()
	}
	if (p.horizon == 0 || precedes(date, p.horizon)) && time.Since(s.heldSince) < longestHold {
		p.horizon = date
	}
}

// isTooFresh reports whether another stream may have written earlier records
// since it was last looked at. The next poll will have seen those.
func (p *process) isTooFresh(s *stream) bool {
	return p.halted || !p.writerGone && (s.loadedIn == p.polls || p.horizon != 0 && precedes(p.horizon, s.time))
}

func (p *process) runReady() {
	for p.ready.first != nil && !p.isTooFresh(p.ready.first) {
		s := p.ready.pop()
		for p.deliverNext(s) && (p.passClock(s) || p.reachRecord(s)) {
			other := p.ready.first
			isLater := other != nil && precedes(other.time, s.time)
			if isLater && other.isAlone() && !p.isTooFresh(other) { // two streams mostly take turns
				s = p.ready.exchange(s, s.time)
			} else if isLater || p.isTooFresh(s) {
				p.ready.push(s, s.time)
				break
			}
		}
	}
	p.flush()
}

// passClock is reachRecord for the usual case: a dated stretch that is there.
func (p *process) passClock(s *stream) bool {
	if s.at+1 >= len(s.words) {
		return false
	}
	word := s.words[s.at]
	if !isClock(word) || word == clockPoint || isClock(s.words[s.at+1]) {
		return false
	}
	s.at++
	s.time, p.latest = word, word
	return true
}

// reachRecord moves past clocks and chunks to something to deliver. If there is
// nothing for now, it leaves the stream dry or broken and returns false.
func (p *process) reachRecord(s *stream) bool {
	for s.at < len(s.words) || p.refill(s) {
		word := s.words[s.at]
		if !isClock(word) {
			return true
		}
		s.at++
		if word != clockPoint {
			s.time, p.latest = word, word
		} else if s.at < len(s.words) && !isTicketed(s.words[s.at]) {
			s.time = p.latest + 1<<62 // the stretch never ended
		}
	}
	return false
}

// refill finds more words, or leaves the stream dry or broken and returns false.
func (p *process) refill(s *stream) bool {
	for s.at >= len(s.words) {
		if s.next != 0 {
			p.store.release(s.chunk)
			s.step()
		} else if s.final || s.loadedIn == p.polls {
			p.dry = append(p.dry, s)
			p.lowerHorizon(s)
			return false
		}
		s.loadedIn = p.polls
		if err := s.load(p.store, p.writerGone); err != nil {
			p.breakOff(s, err)
			return false
		}
		if s.settled {
			s.loadedIn = 0
		}
		p.settlePeek(s)
	}
	return true
}

// deliverNext delivers the stretch at the cursor, and the event that ends it. If it
// cannot, it leaves the stream parked or broken and returns false.
func (p *process) deliverNext(s *stream) bool {
	if s.isAtStretch() {
		p.makeRoom()
		p.deliverAccesses(s)
		if s.isAtStretch() {
			if err := p.deliverStretch(s); err != nil {
				p.breakOff(s, err)
				return false
			}
		}
	}
	return s.at >= len(s.words) || isClock(s.words[s.at]) || p.passTicket(s)
}

// deliverStretch delivers accesses and notes, up to a ticket, a clock or the
// end of the chunk. An error leaves the cursor at its cause.
func (p *process) deliverStretch(s *stream) error {
	for s.isAtStretch() {
		if p.deliverAccesses(s) || !s.isAtStretch() {
			continue
		}
		if err := p.readNote(s); err != nil {
			return err
		}
	}
	return nil
}

func (p *process) passTicket(s *stream) bool {
	record := s.words[s.at:]
	first := record[0]
	length, site := 2+int(first/hasSize&1), s.site(first&pointMask)
	if len(record) < length || site == nil || site.Kind == trace.Call || uint16(record[1]>>32) >= stripeCount {
		if s.passedOver {
			return p.passOverTicket(s)
		}
		p.breakOff(s, errBadRecord)
		return false
	}
	ticket, index, argument := splitTicket(record[1])
	st := &p.stripes[index]
	if ticket != st.next {
		st.park(s, ticket)
		return false
	}
	st.next++
	if p.holes != nil {
		p.skipHole(index)
	}
	if st.due() {
		p.unpark(st)
	}
	s.at += length
	if length > 2 {
		argument = record[2]
	}
	addr := first >> addressShift
	if s.gaps != p.gaps && (site.Kind != trace.Begin || !p.inWindow) && site.Kind != trace.Resume && site.Kind != trace.Order {
		p.enterWindow(s)
	}
	switch site.Kind {
	case trace.Order:
		return true
	case trace.Spawn:
		p.countSpawn()
	case trace.Begin:
		s.thread, s.gaps, s.window = trace.ThreadID(addr), 0, 0
	case trace.Resume:
		s.gaps, s.window, p.inWindow = p.gaps, argument, true
		argument += uint64(p.gaps) << gapShift
	case trace.AtomicBegin:
		if argument == 1 {
			p.deliverArithmetic(st, s, site, addr)
			return true
		}
	case trace.AtomicEnd:
		p.deliverContenders(st, s, addr)
	case trace.Read:
		if argument&trace.MoveLearns != 0 {
			p.deliverStorers(s, trace.Event{Addr: addr, Arg: argument, Site: site, Thread: s.thread})
		}
	}
	if p.tape.Add(s.thread, site, addr, argument); p.tape.IsFull() {
		p.flush()
	}
	return true
}

// drain delivers all that is ordered, now that nothing more will be written.
func (p *process) drain() {
	p.writerGone = true
	p.poll()
}

func (p *process) stuck() bool {
	return slices.ContainsFunc(p.streams, func(s *stream) bool { return s.parked })
}

// finish follows drain and ends the process.
func (p *process) finish() {
	// After a loss, a missing ticket may stand for much that is missing too.
	if p.loss == "" && p.stuck() {
		p.skipHoles()
	}
	if p.stuck() {
		p.lose(reasonDisorder)
	}
	exited := slices.ContainsFunc(p.streams, func(s *stream) bool { return s.ending.hasExited != 0 })
	if slices.ContainsFunc(p.streams, func(s *stream) bool { return s.ending.loopsLeft != 0 || s.ending.inLoop != 0 && !exited }) {
		p.lose("a signal cut a loop short, and the accesses of that run of the loop are missing")
	}
	p.lose(p.gapLoss)
	outcome := Outcome{PID: p.pid, Origin: p.origin}
	if p.loss != "" {
		outcome.Losses = []trace.Loss{{Reason: p.loss}}
	}
	p.consumer.Finish(outcome)
}
