package detector

import (
	"hardrace/internal/trace"
)

// A trace with gaps comes in windows, and accesses race only within one. Whatever
// orders two accesses lies between them, and so in their window too. Only what
// began earlier, such as a wait or a heap block, needs care.

// window is twice the number that a Resume gives.
type window uint64

// noWindow is that of a thread which cannot be placed. Its accesses race with none.
const noWindow window = 1

func (w window) hash() uint32 { return uint32(uint64(w) * hashFactor >> 32) }

type windows struct {
	// partial is set once the trace is known to have gaps.
	partial bool
	latest  window
	// arrivals has those at every barrier.
	arrivals vectorClock
}

// resume forgets what t held or waited for, which it may have left in the gap.
func (d *Detector) resume(t *thread, number uint64) {
	d.windows.partial, d.transfers.anyoneReads = true, true
	if t.origin.Created == nil { // its Begin may have come just before, and its Spawn lie in the gap
		t.detached = false
	}
	next := window(number * 2)
	if next == t.window {
		return
	}
	d.windows.latest = max(d.windows.latest, next)
	forgetLocksets(t.held[:cap(t.held)])
	t.window, t.held, t.bare, t.round = next, t.held[:0], 0, nil
	d.tick(t)
}

// windowOfStranger places a thread that nobody spawned by its first record.
func (w *windows) windowOfStranger(first *trace.Site) window {
	if !w.partial || first != nil && first.Kind == trace.Begin {
		return w.latest
	}
	return noWindow
}

func (h *history) windowOf(s *span) window { return h.lockset(s.locks).window }

// inWindowOf reports whether an earlier access can race with one of t at all.
func (h *history) inWindowOf(t *thread, earlier labelID) bool {
	return h.windowOf(h.spanOf(earlier)) == t.window && t.window != noWindow
}

// isAheadOf reports whether a past is of a later window than that of t, a
// straggler, which then leaves it alone.
func (h *history) isAheadOf(t *thread, past cell) bool {
	newest, _ := h.split(past.reads())
	isAhead := func(id labelID) bool { return id != 0 && h.windowOf(h.spanOf(id)) > t.window }
	return isAhead(past.write()) || isAhead(newest)
}

// isHandedOverUnseen reports whether t can have got the address of the heap block at
// addr only by a way that the trace leaves out.
func (d *Detector) isHandedOverUnseen(t *thread, earlier labelID, addr uint64) bool {
	h := &d.history
	a := d.shadow.heapBlockAt(addr)
	if a == nil || a.thread == t.id || a.time <= t.clock.at(a.slot) || h.sourceOf(earlier).site.Kind == trace.Free {
		return false
	}
	// An older block may have been passed on under a lock, or be gone.
	return a.isOfWindow(t.window) || a.thread == h.threadOf(h.spanOf(earlier)).ID
}
