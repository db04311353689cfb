package detector

import (
	"time"

	"hardrace/internal/trace"
)

// Checking an access takes too many instructions for the processor to overlap
// the cache misses of several. So while shadow memory misses the cache, tight
// loops first load the cells of many records. This changes nothing that is found.

const (
	loadedAtOnce = 256
	// trialInterval is how many accesses pass between trials of whether looking
	// ahead pays.
	trialInterval = 1 << 14
)

type lookahead struct {
	on         bool
	untilTrial int

	cells  [loadedAtOnce]*cell
	loaded cell // keeps the loads from being optimised away
}

// Accesses implements trace.Sink.
func (d *Detector) Accesses(id trace.ThreadID, batch []trace.Access) {
	d.Play(&trace.Tape{Steps: []trace.Event{{Thread: id, Arg: uint64(len(batch))}}, Accesses: batch})
}

// Event implements trace.Sink.
func (d *Detector) Event(e trace.Event) { d.Play(&trace.Tape{Steps: []trace.Event{e}}) }

// Play implements trace.Player.
func (d *Detector) Play(tape *trace.Tape) {
	accesses, loaded := tape.Accesses, 0
	for i := range tape.Steps {
		if d.stopped() {
			if d.limits.maxBytes == 0 {
				return
			}
			d.forget()
		}
		step := &tape.Steps[i]
		t := *d.threads.cached(step.Thread)
		if t == nil || t.id != step.Thread {
			t = d.findThread(step.Thread, step.Site)
		}
		if t.records++; step.Site != nil {
			d.handleEvent(t, step)
			continue
		}
		d.prepare(t)
		for left := int(step.Arg); left > 0; {
			if loaded == 0 {
				loaded = min(len(accesses), loadedAtOnce)
				d.lookAhead(accesses[:loaded])
			}
			count := min(left, loaded)
			d.accessAll(t, accesses[:count])
			accesses, loaded, left = accesses[count:], loaded-count, left-count
		}
	}
	if d.limits.maxBytes > 0 {
		d.keepToLimit()
	}
}

func (d *Detector) lookAhead(batch []trace.Access) {
	l := &d.lookahead
	if l.untilTrial -= len(batch); l.untilTrial < 0 {
		start := time.Now()
		d.load(batch)
		cold := time.Since(start)
		d.load(batch)
		l.on, l.untilTrial = 2*cold > 3*(time.Since(start)-cold), trialInterval
	} else if l.on {
		d.load(batch)
	}
}

// load reads the blocks of a batch, and then the last cell of each access.
func (d *Detector) load(batch []trace.Access) {
	cells, found := &d.lookahead.cells, uint(0)
	for i := range batch {
		addr := batch[i].Addr + batch[i].Size - 1
		if b := d.shadow.cachedBlock(addr); b != nil && b.isFine() {
			cells[found%loadedAtOnce] = b.cellAt(addr % blockSize)
			found++
		}
	}
	var loaded cell
	for _, p := range cells[:found] {
		loaded |= *p
	}
	d.lookahead.loaded = loaded
}
