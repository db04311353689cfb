package detector

import (
	"math/rand/v2"
	"slices"
	"testing"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// cutter gives a whole run to the twin, and to the detector only its windows.
type cutter struct {
	*program
	detector *Detector
	twin     *twin
	isOpen   bool
	keepLife bool // of threads, in gaps
	window   uint64
	resumed  map[trace.ThreadID]uint64
	// pending has the records of the open window, and late the accesses that a
	// straggler has yet to deliver.
	pending []record
	late    map[trace.ThreadID][]trace.Access
	// real has the races of the whole run.
	real map[[2]threadSite]bool
}

type record struct {
	trace.Event
	accesses []trace.Access
}

type threadSite struct {
	thread trace.ThreadID
	site   *trace.Site
}

func (c *cutter) Accesses(id trace.ThreadID, batch []trace.Access) {
	for i := range batch {
		batch[i].Site = new(*batch[i].Site) // so that a race names its very accesses
		c.twin.access(id, batch[i])
	}
	c.keep(record{trace.Event{Thread: id}, batch}, false)
}

func (c *cutter) Event(e trace.Event) {
	kind := e.Site.Kind
	e.Site = new(*e.Site)
	if kind == trace.AtomicBegin || kind == trace.AtomicEnd {
		e.Addr += regionSize << 8 // no trace can tell that a plain move is atomic, if only a gap shows it
	}
	if kind == trace.Free && e.Arg == 0 && c.twin.sizes[e.Addr][1] < heapAlignment {
		return // no program frees what is not a block
	}
	c.twin.event(e)
	c.keep(record{Event: e}, c.keepLife && (kind >= trace.Spawn && kind <= trace.Detach || kind == trace.BarrierInit))
}

func (c *cutter) keep(r record, evenInGap bool) {
	for pair := range c.twin.pairs {
		a, b := threadSite{pair[0].thread, pair[0].site}, threadSite{pair[1].thread, pair[1].site}
		c.real[[2]threadSite{a, b}], c.real[[2]threadSite{b, a}] = true, true
	}
	clear(c.twin.pairs)
	if c.isOpen && c.resumed[r.Thread] != c.window {
		c.resumed[r.Thread] = c.window
		c.pending = append(c.pending, record{Event: trace.Event{Thread: r.Thread, Site: c.at(trace.Resume, 0, 0), Arg: c.window}})
	}
	if c.isOpen || evenInGap {
		c.pending = append(c.pending, r)
	}
}

// deliver holds back some threads' last accesses until their next records.
func (c *cutter) deliver() {
	for i, r := range c.pending {
		if late := c.late[r.Thread]; late != nil {
			c.detector.Accesses(r.Thread, late)
			delete(c.late, r.Thread)
		}
		mustFollow := func(next record) bool {
			return next.Thread == r.Thread || next.Site != nil && next.Site.Kind >= trace.Alloc && next.Site.Kind <= trace.Stack
		}
		switch {
		case r.Site != nil:
			c.detector.Event(r.Event)
		case !slices.ContainsFunc(c.pending[i+1:], mustFollow):
			c.late[r.Thread] = r.accesses
		default:
			c.detector.Accesses(r.Thread, r.accesses)
		}
		if c.one(100) {
			c.detector.collect()
		}
	}
	c.pending = nil
}

func TestGapsInventNoRace(t *testing.T) {
	checked := 0
	for seed := range *seeds / 2 {
		p := &program{Rand: rand.New(rand.NewPCG(seed, 1))}
		c := &cutter{
			program: p, detector: New(), twin: newTwin(), isOpen: true, keepLife: p.one(2),
			resumed: map[trace.ThreadID]uint64{}, late: map[trace.ThreadID][]trace.Access{}, real: map[[2]threadSite]bool{},
		}
		// Forgetting the pairs of places makes the detector list every instance.
		c.detector.races.observe = func(uint64, uint64) {
			c.detector.races.seen, c.detector.races.recent = nil, [256][2]*trace.Site{}
		}
		p.sink = c
		p.start()
		p.window = min(p.window, 100)
		length := pick(p, 8, 40, 100)
		for range 300 {
			p.step()
			if c.isOpen && p.one(length) {
				c.isOpen = false
				c.deliver()
			} else if !c.isOpen && p.one(10) {
				c.isOpen = true
				c.window++
			}
		}
		c.deliver()
		for _, race := range c.detector.races.found {
			a, b := race.Accesses[0], race.Accesses[1]
			if checked++; !c.twin.may[race.Addr] || !c.real[[2]threadSite{{a.Thread.ID, a.Site}, {b.Thread.ID, b.Site}}] {
				t.Fatalf("seed %d: the whole run has no race on %#x of %+v and %+v", seed, race.Addr, a, b)
			}
		}
	}
	if checked < 5*int(*seeds) {
		t.Errorf("only %d races were left to check", checked)
	}
}

func (s *script) resume(window uint64, threads ...trace.ThreadID) {
	for _, id := range threads {
		s.do(id, trace.Resume, 0, window)
	}
}

func TestWindows(t *testing.T) {
	const x, object = heap + 64, 0x10
	write := func(s *script, id trace.ThreadID) { s.touch(id, trace.Write, x, 8) }
	for name, c := range map[string]struct {
		races, pruned int
		run           func(s *script)
	}{
		"one window": {1, 0, func(s *script) { write(s, 1); write(s, 2) }},
		"two":        {0, 0, func(s *script) { write(s, 1); s.resume(2, 2); write(s, 2) }},
		"stragglers": {1, 0, func(s *script) { write(s, 1); s.resume(2, 1); write(s, 2) }},
		"a straggler between two rivals": {1, 0, func(s *script) {
			s.resume(2, 1, 2)
			write(s, 1)
			write(s, 0)
			write(s, 2)
		}},
		"a thread that cannot be placed": {0, 0, func(s *script) { write(s, 8); write(s, 9); write(s, 1) }},
		"a join without a spawn": {0, 0, func(s *script) {
			s.resume(1, 8)
			write(s, 8)
			s.do(8, trace.End, 8, 0)
			s.do(1, trace.Join, 8, 0)
			write(s, 1)
		}},
		"a wake without a wait": {0, 0, func(s *script) {
			write(s, 1)
			s.do(1, trace.CondSignal, object, 0)
			s.do(2, trace.CondWake, object, 1)
			write(s, 2)
		}},
		"a barrier that was destroyed": {0, 0, func(s *script) {
			write(s, 1)
			s.do(1, trace.BarrierArrive, object, 0)
			s.do(1, trace.BarrierLeave, object, 0)
			s.do(1, trace.Forget, object, 0)
			s.do(2, trace.BarrierLeave, object, 0)
			write(s, 2)
		}},
		"a straggler's allocation under a lock": {0, 0, func(s *script) {
			s.resume(2, 1, 2)
			write(s, 1)
			s.do(1, trace.Unlock, object, 0)
			s.do(0, trace.Alloc, object, 40)
			s.do(2, trace.Lock, object, 0)
			write(s, 2)
		}},
		"a spinlock taken in the gap": {0, 0, func(s *script) {
			write(s, 1)
			s.touch(1, trace.Write, object, 4)
			s.Event(trace.Event{Thread: 2, Site: s.at(trace.AtomicBegin, 4, 0), Addr: object, Arg: 1})
			write(s, 2)
		}},
		"a free of a block that may have shrunk": {0, 0, func(s *script) {
			s.do(1, trace.Alloc, heap, 128)
			s.resume(2, 1, 2)
			s.do(2, trace.Free, heap, 0)
			write(s, 1)
		}},
		"a free without an allocation": {1, 0, func(s *script) { write(s, 1); s.do(2, trace.Free, x, 0) }},
		"a block handed over unseen":   {0, 1, func(s *script) { s.do(1, trace.Alloc, x-1000, 2000); write(s, 1); write(s, 2) }},
		"a block written after it was handed over": {1, 0, func(s *script) {
			s.do(1, trace.Alloc, heap, 128)
			s.do(1, trace.Release, object, 0)
			s.do(2, trace.Acquire, object, 0)
			write(s, 1)
			write(s, 2)
		}},
		"an offer that was loaded unseen": {0, 0, func(s *script) { write(s, 1); s.do(1, trace.Offer, object, x); write(s, 2) }},
		"a write after an offer":          {1, 0, func(s *script) { s.do(1, trace.Offer, object, x); write(s, 1); write(s, 2) }},
	} {
		s := newScript(2)
		s.resume(1, 0, 1, 2)
		c.run(s)
		if found := s.Findings(); len(found.Races) != c.races || len(found.Pruned) != c.pruned {
			t.Errorf("%s: %d races and %d pruned, want %d and %d", name, len(found.Races), len(found.Pruned), c.races, c.pruned)
		}
	}
}

func TestLockHeldSinceAGapIsNoPotentialRace(t *testing.T) {
	h, s := NewHybrid(), new(sites)
	do := func(id trace.ThreadID, kind trace.Kind, addr, arg uint64) {
		h.Event(trace.Event{Thread: id, Site: s.at(kind, 0, 0), Addr: addr, Arg: arg})
	}
	write := []trace.Access{{Addr: heap, Size: 8, Site: s.at(trace.Write, 8, 0)}}
	do(1, trace.Resume, 0, 1)
	h.Accesses(1, write)
	do(1, trace.Unlock, 0x10, 0)
	do(2, trace.Resume, 0, 1)
	do(2, trace.Lock, 0x10, 0)
	h.Accesses(2, write)
	do(1, trace.Account, uint64(trace.Bursts), 2)
	do(2, trace.Account, uint64(trace.Bursts), 3)
	do(2, trace.Account, 1000, 1)
	if found := h.Findings(); len(found.Potential) > 0 || found.Account != (finding.Account{trace.Bursts: 5}) {
		t.Errorf("found %+v", found)
	}
}
