package detector

import (
	"time"

	"hardrace/internal/trace"
)

// Checking an access takes too many instructions for the processor to overlap
// the cache misses of several. So while shadow memory misses the cache, tight
// loops first load the cells of many records. Short batches, and the events
// between them, wait in a backlog until there are enough. None of this changes
// what is found.

const (
	longBatch       = 48
	backlogAccesses = 256
	backlogSteps    = 128

	// trialInterval is how many accesses pass between trials of whether looking
	// ahead pays.
	trialInterval = 1 << 13
)

type lookahead struct {
	on         bool
	untilTrial int

	accesses [backlogAccesses]trace.Access
	// steps has events, and with no site, batches of Arg accesses.
	steps         [backlogSteps]trace.Event
	used, stepped int

	cells  [backlogAccesses]*cell
	loaded cell // keeps the loads from being optimised away
}

// Accesses implements trace.Sink.
func (d *Detector) Accesses(id trace.ThreadID, batch []trace.Access) {
	l := &d.lookahead
	l.untilTrial -= len(batch)
	switch {
	case !l.on && l.untilTrial >= 0:
		d.handleAccesses(id, batch)
	case len(batch) >= longBatch:
		l.on = true
		d.catchUp()
		d.loadCells(batch)
		d.handleAccesses(id, batch)
	default:
		l.on = true
		l.used += copy(l.accesses[l.used:], batch)
		d.postpone(trace.Event{Thread: id, Arg: uint64(len(batch))})
	}
}

// Event implements trace.Sink.
func (d *Detector) Event(e trace.Event) {
	if d.lookahead.stepped == 0 {
		d.handleEvent(e)
	} else {
		d.postpone(e)
	}
}

func (d *Detector) postpone(step trace.Event) {
	l := &d.lookahead
	s := &l.steps[l.stepped]
	s.Addr, s.Arg, s.Site, s.Thread = step.Addr, step.Arg, step.Site, step.Thread
	if l.stepped++; l.stepped == backlogSteps || l.used > backlogAccesses-longBatch {
		d.catchUp()
	}
}

// catchUp empties the backlog.
func (d *Detector) catchUp() {
	l := &d.lookahead
	if l.stepped == 0 {
		return
	}
	accesses := l.accesses[:l.used]
	d.loadCells(accesses)
	for i := range l.steps[:l.stepped] {
		if step := &l.steps[i]; step.Site != nil {
			d.handleEvent(*step)
		} else {
			d.handleAccesses(step.Thread, accesses[:step.Arg])
			accesses = accesses[step.Arg:]
		}
	}
	l.used, l.stepped = 0, 0
}

func (d *Detector) loadCells(batch []trace.Access) {
	l := &d.lookahead
	if l.untilTrial >= 0 {
		d.load(batch)
		return
	}
	start := time.Now()
	d.load(batch)
	cold := time.Since(start)
	d.load(batch)
	l.on, l.untilTrial = cold > 2*(time.Since(start)-cold), trialInterval
}

// load reads the blocks of a batch, and then the last cell of each access.
func (d *Detector) load(batch []trace.Access) {
	cells, found := &d.lookahead.cells, uint(0)
	for i := range batch[:min(len(batch), len(cells))] {
		addr := batch[i].Addr + batch[i].Size - 1
		if b := d.shadow.cachedBlock(addr); b != nil && b.isFine() {
			cells[found%backlogAccesses] = b.cellAt(addr % blockSize)
			found++
		}
	}
	var loaded cell
	for _, p := range cells[:found] {
		loaded |= *p
	}
	d.lookahead.loaded = loaded
}
