package predict

import (
	"slices"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
	"hardrace/internal/witness"
)

// maxSlots bounds the width of clocks.
const maxSlots = 4096

type thread struct {
	slot    int
	index   uint32   // in threads.all
	last    position // of its latest event
	step    step     // its latest
	counts  []uint32 // of its steps, by place
	knows   *knowledge
	seen    clock // happens-before as the run had it
	held    *hold
	segment *segment // nil until an access needs it
	// releases counts the times that it may have given something away.
	releases uint64

	section      section
	round        *round // of the barrier that it waits at
	hasSignalled bool

	origin   finding.Thread
	name     witness.Thread
	children int
	hasEnded bool
}

// segment is what a thread does between two synchronisations.
type segment struct {
	thread   *thread
	last     position // its thread's latest event by its latest access
	held     *hold
	step     step
	knows    *knowledge
	releases uint64
	noted    int // accesses in the journal
	accesses int
}

func (t *thread) currentSegment() *segment {
	if t.segment == nil {
		t.segment = &segment{thread: t, held: t.held, step: t.step, knows: t.knows, releases: t.releases}
	}
	t.segment.last = t.last
	return t.segment
}

// goal is a thread that has got as far as one of its events, and no further.
type goal struct {
	thread *thread
	at     position
	step   step // the latest by then
}

func (t *thread) here() goal { return goal{t, t.last, t.step} }

type threads struct {
	all       []*thread
	byID      map[trace.ThreadID]*thread
	recent    [64]*thread // in front of byID
	joined    []*thread   // whose slots are free
	slots     int
	strangers int
}

func (p *Predictor) threadOf(id trace.ThreadID) *thread {
	ts := &p.threads
	recent := &ts.recent[int(id)%len(ts.recent)]
	if *recent == nil || (*recent).origin.ID != id {
		if *recent = ts.byID[id]; *recent == nil && !p.hasStopped {
			name := witness.MainThread
			if id != trace.MainThread {
				ts.strangers++
				name = witness.Stranger(ts.strangers)
			}
			*recent = p.newThread(finding.Thread{ID: id}, name, nil)
		}
	}
	return *recent
}

// newThread reuses the slot of a thread whose end is known: to know of the later thread is then to know all of the earlier.
func (p *Predictor) newThread(origin finding.Thread, name witness.Thread, known clock) *thread {
	ts := &p.threads
	t := &thread{slot: ts.slots, index: uint32(len(ts.all)), knows: new(knowledge), origin: origin, name: name}
	if i := slices.IndexFunc(ts.joined, func(old *thread) bool { return known.at(old.slot) >= old.last }); i >= 0 {
		t.slot = ts.joined[i].slot
		ts.joined = slices.Delete(ts.joined, i, i+1)
	} else if ts.slots++; ts.slots > maxSlots {
		p.stop(reasonThreads)
	}
	ts.all, ts.byID[origin.ID] = append(ts.all, t), t
	p.journal.add(t, record{})
	return t
}

func (p *Predictor) spawn(parent *thread, id trace.ThreadID, site *trace.Site) {
	p.step(parent, site, plain, 0)
	parent.children++
	if p.threads.byID[id] != nil {
		return // only a damaged trace uses a number twice
	}
	var n news
	parent.tell(&n, firm)
	child := p.newThread(finding.Thread{ID: id, Creator: parent.origin.ID, Created: site}, parent.name.Child(parent.children), n[firm])
	p.journal.edge(after, parent.last)
	child.learn(&n, firm)
}

func (p *Predictor) join(t *thread, id trace.ThreadID, site *trace.Site) {
	wait := p.request(t, site, uint64(id))
	p.step(t, site, plain, 0)
	joined := p.threads.byID[id]
	if joined == nil || joined == t || !joined.hasEnded {
		return
	}
	p.journal.edge(after, joined.last)
	var n news
	joined.tell(&n, firm)
	t.learn(&n, firm)
	p.endWait(&wait, nil)

	delete(p.threads.byID, id)
	p.threads.recent[int(id)%len(p.threads.recent)] = nil
	p.threads.joined = append(p.threads.joined, joined)
	joined.seen, joined.counts, joined.knows = nil, nil, nil
}
