package detector

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"hardrace/internal/trace"
)

func TestEndlessTraceKeepsToTheLimit(t *testing.T) {
	const limit = 8 << 20
	inUse := func(s *script) int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc) + max(s.memory.taken-smallSlab*smallSlabs, 0)
	}
	for name, step := range map[string]func(s *script, i uint64){
		"memory":  func(s *script, i uint64) { s.touch(1, trace.Write, heap+i*blockSize, 1) },
		"objects": func(s *script, i uint64) { s.do(1, trace.Release, heap+i*8, 0) },
		"blocks":  func(s *script, i uint64) { s.do(1, trace.Alloc, heap+i*blockSize, blockSize) },
		"offers":  func(s *script, i uint64) { s.do(1, trace.Offer, 0x10, heap+i*looseExtent) },
		"threads that nobody joins": func(s *script, i uint64) {
			s.do(1, trace.Spawn, i+3, 0)
			s.do(trace.ThreadID(i+3), trace.End, i+3, 0)
		},
		"threads that end in gaps": func(s *script, i uint64) {
			s.resume(i+1, 1, 2, trace.ThreadID(i+3))
			s.do(trace.ThreadID(i+3), trace.Acquire, 0x10, 0)
		},
	} {
		s := newScript(2)
		s.LimitMemory(limit)
		before := inUse(s)
		for i := range uint64(100_000) {
			step(s, i)
			if i%25_000 == 24_999 && inUse(s)-before > limit*3/2 {
				t.Fatalf("%s: %d bytes are in use after %d steps", name, inUse(s)-before, i)
			}
		}
		revision := s.Revision()
		s.touch(1, trace.Write, 0x100, 8)
		s.touch(2, trace.Write, 0x100, 8)
		s.wantRaces(t, 1)
		if losses := s.Findings().Losses; !slices.Equal(losses, []trace.Loss{{Reason: ReasonForgot}}) || s.Revision() <= revision {
			t.Errorf("%s: losses %v; revision %d after %d", name, losses, s.Revision(), revision)
		}
		s.Close()
	}
}

func TestRepeatedOffersDoNotPileUp(t *testing.T) {
	s := newScript(2)
	s.resume(1, 1, 2)
	for range 1000 {
		s.touch(1, trace.Write, heap, 8)
		s.do(1, trace.Offer, 0x10, heap)
	}
	s.touch(2, trace.Read, heap, 8)
	if s.wantRaces(t, 0); s.transfers.count != maxRepeats {
		t.Errorf("%d parcels are kept", s.transfers.count)
	}
}

// forgetful compares a detector that forgets now and then with a twin that does not.
type forgetful struct{ *comparison }

func (f forgetful) Accesses(id trace.ThreadID, batch []trace.Access) {
	f.detector.Accesses(id, batch)
	for _, a := range batch {
		f.twin.access(id, a)
	}
	clear(f.twin.must)
	f.compare()
}

func (f forgetful) Event(e trace.Event) {
	if e.Site.Kind == trace.Free && e.Arg == 0 {
		return // of a forgotten block, it would have another size than the twin's
	}
	f.detector.Event(e)
	f.twin.event(e)
	clear(f.twin.must)
	f.compare()
}

func TestForgettingInventsNoRace(t *testing.T) {
	raced := 0
	for seed := range *seeds / 6 {
		c := newComparison(t, seed)
		c.detector.LimitMemory(1 << 30)
		p := &program{Rand: rand.New(rand.NewPCG(seed, 2)), sink: forgetful{c}}
		p.start()
		for range 300 {
			if p.step(); p.one(50) {
				c.detector.forget()
			}
		}
		raced += c.firstRaces
	}
	if raced < int(*seeds) {
		t.Errorf("only %d bytes raced", raced)
	}
}
