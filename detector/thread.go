package detector

import (
	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

type thread struct {
	id trace.ThreadID
	// slot is taken at the first access, when the thread knows the most.
	slot slot
	bit  slotSet // of slot
	// labels is the lane of slot, and laneStart the first number in it.
	labels     *table[label]
	laneStart  labelID
	cursorBase uint32 // of slot
	time       uint64 // in its own slot; clock may be behind there
	// stamp changes whenever the thread needs new labels. No two threads ever
	// have the same.
	stamp uint64
	span  spanID // of this stamp, or 0 if none has been needed
	// sinceTick is where the labels of the present time start in its own lane.
	sinceTick labelID
	clock     vectorClock
	// learnt counts the changes to clock and slot.
	learnt uint64
	// serial tells this thread from all others, whatever their ids.
	serial uint64
	origin *finding.Thread
	window window
	held   []heldLock
	bare   locksetID     // its set with no lock, or 0 if no label has needed that
	round  *barrierRound // the one it waits in
	// records counts its events and batches of accesses.
	records uint64
	wait    wait

	// blocks has the latest heap blocks that it has allocated since it last released, as a ring.
	blocks    [maxParts]extent
	allocated uint64

	detached, ended bool

	view view // valid while the thread has a slot
}

func (t *thread) learn(clock *vectorClock) {
	t.clock.join(clock)
	t.learnt++
}

// tell adds all that t has done and knows to clock. A tick must follow.
func (t *thread) tell(clock *vectorClock) {
	clock.join(&t.clock)
	t.tellTime(clock)
}

func (t *thread) tellTime(clock *vectorClock) {
	if t.slot != noSlot {
		clock.raise(t.slot, t.time)
	}
}

// tick sets t's later accesses apart from those that it has told of.
func (d *Detector) tick(t *thread) {
	t.time++
	t.sinceTick, t.allocated = noLabelYet, 0
	d.restamp(t)
}

func (d *Detector) restamp(t *thread) {
	d.stamps++
	t.stamp, t.span = d.stamps, 0
}

// threads holds those that are running, yet to begin or yet to be joined.
type threads struct {
	byID   map[trace.ThreadID]*thread
	recent [1024]*thread // in front of byID
	slots  slots
	made   int // so far
}

func (ts *threads) init() { ts.byID = map[trace.ThreadID]*thread{} }

func (ts *threads) cached(id trace.ThreadID) **thread { return &ts.recent[int(id)%len(ts.recent)] }

// findThread takes a thread that nobody spawned to know nothing. It is detached,
// unless its creation may lie in a gap.
func (d *Detector) findThread(id trace.ThreadID, next *trace.Site) *thread {
	t := d.threads.byID[id]
	if t == nil {
		t = d.newThread(finding.Thread{ID: id}, id != trace.MainThread && !d.windows.partial)
		t.window = d.windows.windowOfStranger(next)
	}
	*d.threads.cached(id) = t
	return t
}

func (d *Detector) newThread(origin finding.Thread, detached bool) *thread {
	t := &thread{id: origin.ID, slot: noSlot, origin: &origin, detached: detached}
	d.restamp(t)
	t.serial = t.stamp
	d.threads.made++
	d.threads.byID[t.id] = t
	return t
}

func (d *Detector) spawn(parent *thread, id trace.ThreadID, site *trace.Site, detached bool) {
	if d.threads.byID[id] != nil {
		return // only a damaged trace uses a number twice
	}
	child := d.newThread(finding.Thread{ID: id, Creator: parent.id, Created: site}, detached)
	child.window = parent.window
	parent.tell(&child.clock)
	d.markGates(parent)
	d.tick(parent)
}

func (d *Detector) join(t *thread, id trace.ThreadID) {
	if joined := d.threads.byID[id]; joined != nil && joined != t {
		d.threads.drop(joined)
		t.learn(&joined.clock)
	}
}

func (d *Detector) end(t *thread) {
	t.ended = true
	d.threads.slots.vacate(t)
	d.restamp(t)
	if t.detached {
		d.threads.drop(t)
	}
}

func (ts *threads) detach(id trace.ThreadID) {
	if t := ts.byID[id]; t != nil {
		t.detached = true
		if t.ended {
			ts.drop(t)
		}
	}
}

func (ts *threads) drop(t *thread) {
	ts.slots.vacate(t)
	delete(ts.byID, t.id)
	*ts.cached(t.id) = nil
}

// maxSlotDebt is how many labels' worth of collecting a new thread pays for.
const maxSlotDebt = 256

// assignSlot prefers a collection, which shows what slots no label names, to
// wider clocks, once enough threads have started to pay for one.
func (d *Detector) assignSlot(t *thread) {
	slots := &d.threads.slots
	d.collector.slotDebt += min(len(slots.all), maxSlotDebt)
	taken, ok := slots.reuse(t)
	if !ok && d.collector.slotDebt > d.collectionBudget() {
		d.collect()
		taken, ok = slots.reuse(t)
	}
	if !ok {
		taken = slots.add()
	}
	slots.occupy(t, taken)
	lane := min(uint32(taken), commonLane)
	t.labels, t.laneStart = &d.history.lanes[lane], makeLabelID(lane, 0)
}
