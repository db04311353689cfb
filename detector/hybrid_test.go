package detector

import (
	"math/rand/v2"
	"slices"
	"testing"

	"hardrace/internal/trace"
)

// looseTwin is the second detector of a Hybrid done plainly, for accesses of one
// byte. It compares the two as it goes.
type looseTwin struct {
	*twin
	t      *testing.T
	seed   uint64
	hybrid *Hybrid
	gates  map[*twinObject]bool
	seen   bool // by the detector, in this step
	// These show that the programs test each answer.
	potential, excluded, handed int
}

func (w *looseTwin) isGlobal(addr uint64) bool { return addr < dataStart+2 }

func (w *looseTwin) Event(e trace.Event) {
	id := e.Thread
	switch e.Site.Kind {
	case trace.Free, trace.AtomicBegin:
		return // these are accesses too
	case trace.Spawn, trace.CondSignal:
		for _, hold := range w.held[id] {
			w.gates[w.object(hold.addr)] = true
		}
	}
	w.hybrid.Event(e)
	if kind := e.Site.Kind; (kind == trace.Lock || kind == trace.ReadLock) && !w.gates[w.object(e.Addr)] {
		w.held[id] = append(w.held[id], twinHold{e.Addr, kind == trace.ReadLock})
	} else {
		w.event(e)
	}
}

func (w *looseTwin) Accesses(id trace.ThreadID, batch []trace.Access) {
	for _, a := range batch[:min(len(batch), 3)] {
		site := *a.Site
		site.Size, site.Via = 1, ""
		addr := dataStart + a.Addr%4
		w.seen = false
		w.hybrid.Accesses(id, []trace.Access{{Addr: addr, Size: 1, Site: &site}})
		if must, may := w.judge(id, &site, addr); must && !w.seen || w.seen && !may {
			w.t.Fatalf("seed %d: a pair on %#x was found: %t", w.seed, addr, w.seen)
		}
	}
}

// judge says whether an access must make a pair, which it does with the last
// write, and whether it may.
func (w *looseTwin) judge(id trace.ThreadID, site *trace.Site, addr uint64) (must, may bool) {
	clock, isLastWrite := w.clock(id), true
	for _, past := range slices.Backward(w.bytes[addr]) {
		wrote := past.site.Kind != trace.Read
		if past.time > clock[past.thread] && (wrote || site.Kind != trace.Read) {
			common := slices.DeleteFunc(slices.Clone(w.held[id]), func(ours twinHold) bool {
				return !slices.ContainsFunc(past.held, func(theirs twinHold) bool {
					return theirs.addr == ours.addr && (!ours.shared || !theirs.shared)
				})
			})
			counts := past.site.Kind == trace.Update && site.Kind == trace.Update && w.isGlobal(addr)
			switch {
			case len(common) == 0:
				must, may = must || wrote && isLastWrite, true
			case wrote && isLastWrite && site.Kind != trace.Write && !counts:
				w.handed++
				for _, hold := range common {
					if clock.join(w.object(hold.addr).clock); !hold.shared {
						clock.join(w.object(hold.addr).readers)
					}
				}
			default:
				w.excluded++
			}
		}
		isLastWrite = isLastWrite && !wrote
	}
	if must {
		w.potential++
	}
	w.bytes[addr] = append(w.bytes[addr], &twinAccess{thread: id, time: clock[id], site: site, held: slices.Clone(w.held[id])})
	return must, may
}

func TestHybridAgreesWithPlainLocksets(t *testing.T) {
	var potential, excluded, handed int
	for seed := range *seeds {
		w := &looseTwin{twin: newTwin(), t: t, seed: seed, hybrid: NewHybrid(), gates: map[*twinObject]bool{}}
		w.hybrid.Module(trace.Module{End: dataStart + 2})
		w.hybrid.loose.races.observe = func(_, _ uint64) { w.seen = true }
		p := &program{Rand: rand.New(rand.NewPCG(seed, 0)), sink: w}
		p.start()
		for range 200 {
			p.step()
			if a := pick(p, p.running...); !a.blocked && a.resume == nil { // dwell on locks
				lock := 0x3000 + p.Uint64N(2)
				p.emit(a, pick(p, trace.Lock, trace.Lock, trace.ReadLock), lock, 0)
				p.access(a)
				p.emit(a, trace.Unlock, lock, 0)
			}
			if p.one(100) {
				w.hybrid.loose.collect()
			}
		}
		potential, excluded, handed = potential+w.potential, excluded+w.excluded, handed+w.handed
	}
	t.Logf("%d potential, %d excluded, %d handed over", potential, excluded, handed)
	if min(potential, excluded, handed) < int(*seeds) {
		t.Error("the programs are too one-sided to test much")
	}
}

func TestLockThatAnotherThreadOpensOrders(t *testing.T) {
	h := NewHybrid()
	var s sites
	do := func(id trace.ThreadID, kind trace.Kind) {
		h.Event(trace.Event{Thread: id, Site: s.at(kind, 0, 0), Addr: 8})
	}
	write := []trace.Access{{Addr: dataStart, Size: 8, Site: s.at(trace.Write, 8, 0)}}
	do(1, trace.Lock)
	h.Accesses(2, write)
	do(2, trace.Unlock)
	do(1, trace.Lock)
	h.Accesses(1, write)
	if found := h.Findings(); len(found.Races)+len(found.Potential) != 0 {
		t.Errorf("found %+v", found)
	}
}
