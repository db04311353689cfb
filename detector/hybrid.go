package detector

import (
	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// Hybrid is a Detector that also finds the pairs which only the order of
// critical sections kept apart. It gives the trace to a second detector, in which
// a lock excludes, but orders only where something is handed over through it.
type Hybrid struct{ exact, loose *Detector }

var _ trace.Sink = (*Hybrid)(nil)

// NewHybrid returns a hybrid detector that has seen nothing.
func NewHybrid() *Hybrid {
	h := &Hybrid{New(), New()}
	h.loose.looseLocks, h.loose.steps = true, map[trace.Location]bool{}
	h.ShareMemory(2)
	return h
}

// Play implements trace.Player.
func (h *Hybrid) Play(tape *trace.Tape) {
	// The embedding hides this method, since steps are noted batch by batch.
	tape.Flush(struct{ trace.Sink }{h})
}

// Accesses implements trace.Sink.
func (h *Hybrid) Accesses(id trace.ThreadID, batch []trace.Access) {
	h.exact.Accesses(id, batch)
	h.loose.noteSteps(batch)
	h.loose.Accesses(id, batch)
}

// Event implements trace.Sink.
func (h *Hybrid) Event(e trace.Event) {
	h.exact.Event(e)
	h.loose.Event(e)
}

// Module implements trace.Sink.
func (h *Hybrid) Module(module trace.Module) {
	h.exact.Module(module)
	h.loose.Module(module)
}

// Findings is that of a Detector, with Potential filled in.
func (h *Hybrid) Findings() finding.Process {
	found, loose := h.exact.Findings(), h.loose.Findings()
	found.Potential, found.Losses = loose.Races, append(found.Losses, loose.Losses...)
	return found
}

// Waits is that of a Detector.
func (h *Hybrid) Waits() []finding.Wait { return h.exact.Waits() }

// Deadlocks is that of a Detector.
func (h *Hybrid) Deadlocks() []finding.Deadlock { return h.exact.Deadlocks() }

// ShareMemory is that of a Detector.
func (h *Hybrid) ShareMemory(ways int) {
	h.exact.ShareMemory(ways)
	h.loose.ShareMemory(ways)
}

// LimitMemory is that of a Detector.
func (h *Hybrid) LimitMemory(bytes int) {
	h.exact.LimitMemory(bytes / 2)
	h.loose.LimitMemory(bytes / 2)
}

// MemoryUsed is that of a Detector.
func (h *Hybrid) MemoryUsed() int { return h.exact.MemoryUsed() + h.loose.MemoryUsed() }

// Revision is that of a Detector.
func (h *Hybrid) Revision() int { return h.exact.Revision() + h.loose.Revision() }

// Account is that of a Detector.
func (h *Hybrid) Account() finding.Account { return h.exact.Account() }

// Close is that of a Detector.
func (h *Hybrid) Close() {
	h.exact.Close()
	h.loose.Close()
}

// excludes reports whether t holds a lock that keeps its access at addr apart
// from an earlier one. If something is handed over, that lock orders after all.
func (d *Detector) excludes(t *thread, earlier labelID, c *cursor, addr uint64) (excluded bool) {
	h := &d.history
	for id := h.spanOf(earlier).locks; h.lockset(id).site != nil; id = h.lockset(id).earlier {
		theirs := h.lockset(id)
		for _, ours := range t.held {
			if ours.addr == theirs.addr && (ours.site.Kind == trace.Lock || theirs.site.Kind == trace.Lock) {
				excluded = true
				if d.handsOver(h.sourceOf(earlier).site, c.site, addr) {
					t.followHolders(d.shadow.object(ours.addr), ours.site)
				}
			}
		}
	}
	return excluded
}

// handsOver reports whether the later of two rivals reads what the earlier wrote,
// and so may get an address or leave to go on. Two steps of a global counter
// tell nothing; a counter elsewhere may count the references to its object.
func (d *Detector) handsOver(earlier, later *trace.Site, addr uint64) bool {
	isStep := func(site *trace.Site) bool { return site.Kind == trace.Update || d.steps[site.Location] }
	return earlier.Kind != trace.Read && (later.Kind == trace.Read || later.Kind == trace.Update) &&
		(!isStep(earlier) || !isStep(later) || !d.isGlobal(addr))
}

// maxStep is the length in bytes of a load of a global and a small addition.
const maxStep = 11

// noteSteps finds the loads and stores that are x++ as unoptimised code has it.
func (d *Detector) noteSteps(batch []trace.Access) {
	for i := 1; i < len(batch); i++ {
		load, store := &batch[i-1], &batch[i]
		if load.Addr == store.Addr && load.Site.Kind == trace.Read && store.Site.Kind == trace.Write &&
			store.Site.Offset-load.Site.Offset-1 < maxStep && d.isGlobal(load.Addr) {
			d.steps[load.Site.Location], d.steps[store.Site.Location] = true, true
		}
	}
}

func (d *Detector) isGlobal(addr uint64) bool {
	for i := range d.modules {
		if d.modules[i].Start <= addr && addr < d.modules[i].End {
			return true
		}
	}
	return false
}

// markGates marks the locks under which t creates or signals a thread. Threads
// wait at those for their turn, so their order is no luck.
func (d *Detector) markGates(t *thread) {
	if d.looseLocks {
		for _, held := range t.held {
			d.shadow.object(held.addr).gate = true
		}
	}
}
