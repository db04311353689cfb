package predict

import (
	"path/filepath"
	"strings"

	"hardrace/internal/trace"
	"hardrace/internal/witness"
)

// defaultWindow is how many records the journal holds. When it is full, the older half goes.
const defaultWindow = 1 << 20

// action is what a record means to the search.
type action uint8

const (
	plain action = iota
	// Their arg is an object's number. Above its 32 bits is a semaphore's object.count just before.
	locks
	readLocks
	unlocks
	posts
	takes
	awaitsSignal
	signals
	// Their arg is an address.
	reads
	writes
	// These are no events, but edges to the latest event from the position in arg.
	after
	afterSignal
	afterWrite // from the event that follows it in its thread
)

// step names an event within its thread. Place 0 is none.
type step struct{ place, occurrence uint32 }

// record has no pointer, to be out of the way of Go's collector.
type record struct {
	arg uint64
	step
	thread uint32
	action action
}

// journal is the latest window of the events that the search may reorder.
type journal struct {
	records []record
	window  int
	// start is the state before the first record, and middle that before the second half.
	start, middle *cut
	lastStep      record
}

type cut struct {
	next     position
	lastStep record
	threads  []threadAtCut
}

type threadAtCut struct {
	goal
	held *hold
}

func (j *journal) init(window int) { j.window, j.start = window, &cut{next: 1} }

func (j *journal) next() position { return j.start.next + position(len(j.records)) }

func (j *journal) add(t *thread, r record) {
	t.last, r.thread = j.next(), t.index
	j.records = append(j.records, r)
}

func (j *journal) edge(kind action, from position) {
	j.records = append(j.records, record{arg: uint64(from), action: kind})
}

// step records an event that ends a segment, and that a witness can name.
func (p *Predictor) step(t *thread, site *trace.Site, does action, arg uint64) {
	place := p.places.of(site).place
	if missing := int(place) + 1 - len(t.counts); missing > 0 {
		t.counts = append(t.counts, make([]uint32, missing)...)
	}
	t.counts[place]++
	t.step, t.segment = step{place, t.counts[place]}, nil
	r := record{arg, t.step, t.index, does}
	p.journal.lastStep = r
	p.journal.add(t, r)
}

// slideWindow comes between events.
func (p *Predictor) slideWindow() {
	j := &p.journal
	switch {
	case len(j.records) < j.window/2:
	case j.middle == nil:
		j.middle = &cut{next: j.next(), lastStep: j.lastStep}
		for _, t := range p.threads.all {
			if !t.hasEnded {
				j.middle.threads = append(j.middle.threads, threadAtCut{t.here(), t.held})
			}
		}
	case len(j.records) >= j.window:
		p.settle(false)
		j.records = append(j.records[:0], j.records[j.middle.next-j.start.next:]...)
		j.start, j.middle = j.middle, nil
	}
}

// place is a witness.Place whose module may not be known yet.
type place struct {
	call trace.Location
	kind trace.Kind
}

type places struct {
	all     []place
	numbers map[place]uint32
	recent  [1024]siteFacts
}

type siteFacts struct {
	site  *trace.Site
	stack uint64 // a hash of its kind and callers
	place uint32
	// mayBlock says that the call waits, for as long as it takes.
	mayBlock bool
	// isRelock says that a condition wait takes its mutex back here.
	isRelock bool
}

func (ps *places) init() { ps.all, ps.numbers = []place{{}}, map[place]uint32{} }

// of returns facts that hold until the next call.
func (ps *places) of(site *trace.Site) *siteFacts {
	facts := &ps.recent[site.Serial%uint32(len(ps.recent))]
	if facts.site != site {
		*facts = ps.learn(site)
	}
	return facts
}

func (ps *places) learn(site *trace.Site) siteFacts {
	const deepest = 64
	at := place{kind: site.Kind}
	if site.Caller != nil && site.Kind != trace.Begin && site.Kind != trace.End {
		at.call = site.Caller.Location
	}
	if ps.numbers[at] == 0 {
		ps.numbers[at], ps.all = uint32(len(ps.all)), append(ps.all, at)
	}
	facts := siteFacts{site: site, place: ps.numbers[at], stack: uint64(site.Kind)}
	for caller, depth := site.Caller, 0; caller != nil && depth < deepest; caller, depth = caller.Caller, depth+1 {
		facts.stack = mix(facts.stack, keyOf(caller.Location))
	}
	has := func(part string) bool { return strings.Contains(site.Via, part) }
	facts.isRelock = site.Kind == trace.Lock && has("wait")
	facts.mayBlock = facts.isRelock || !has("try") && !has("timed") && !has("_clock")
	return facts
}

func keyOf(at trace.Location) uint64 { return at.Offset ^ uint64(at.Module)<<48 }

// name needs all modules.
func (p *Predictor) name(r record) witness.Step {
	at := p.places.all[r.place]
	named := witness.Step{Thread: p.threads.all[r.thread].name, Occurrence: int(r.occurrence)}
	named.Kind, named.Offset = at.kind, at.call.Offset
	for _, module := range p.modules {
		if module.ID == at.call.Module {
			named.Module = filepath.Base(module.Path)
		}
	}
	return named
}
