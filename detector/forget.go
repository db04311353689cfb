package detector

import (
	"time"
	"unsafe"
)

const (
	// ReasonForgot is that of the loss which LimitMemory causes.
	ReasonForgot = "the detector reached its memory limit and forgot all earlier accesses; races across that moment were not looked for"

	// These are about what each takes from Go's heap, with what it keeps alive.
	regionBytes     = 96
	objectBytes     = 320
	allocationBytes = 160
	entryBytes      = 64
	parcelBytes     = 256
	threadBytes     = 1536

	// maxIdleThreads is how many are kept that may have ended in a gap.
	maxIdleThreads = 256
)

// LimitMemory lets an analysis go on for ever in about so many bytes. Whenever it has
// more, it forgets the past and goes on as after a gap, with a loss that says so.
func (d *Detector) LimitMemory(bytes int) {
	d.limits.maxBytes = bytes
	d.limits.maxCells = bytes / int(unsafe.Sizeof(cell(0))) // ends even one vast access
}

// MemoryUsed estimates the bytes that forgetting would free.
func (d *Detector) MemoryUsed() int {
	s, h := &d.shadow, &d.history
	return d.memory.taken + len(s.regions)*regionBytes + s.partsMade*int(unsafe.Sizeof([regionBlocks]contents{})) +
		s.objects*objectBytes + s.allocations*allocationBytes + int(h.sources.length+h.locksets.length)*entryBytes +
		min(d.transfers.count, 2*maxParcels)*parcelBytes + max(len(d.threads.byID)+len(d.threads.slots.all)-d.limits.keptThreads, 0)*threadBytes
}

// keepToLimit also collects by the clock, since a slow process would take hours
// to pay for a collection, and grow all that time.
func (d *Detector) keepToLimit() {
	const worthCollecting, interval = 1 << 12, 15 * time.Second
	if d.stopped() || d.MemoryUsed() > d.limits.maxBytes {
		d.forget()
	} else if l := &d.limits; d.history.size-d.collector.survivors > worthCollecting && time.Since(l.collected) > interval {
		d.collect()
		l.collected = time.Now()
	}
}

// forget keeps the findings, the threads that are running, and which places are
// atomic, since plain moves of those would otherwise seem to race.
func (d *Detector) forget() {
	atomics, threads := d.shadow.allAtomics(), d.threads.byID
	d.memory.release()
	*d = Detector{
		races: d.races, pruned: d.pruned, modules: d.modules, limits: d.limits, account: d.account,
		transfers: transfers{used: d.transfers.used, anyoneReads: true},
		windows:   windows{partial: true, latest: d.windows.latest},
		stamps:    d.stamps, looseLocks: d.looseLocks, steps: d.steps,
	}
	d.init()
	idle := 0
	for _, old := range threads {
		if old.ended {
			continue
		}
		// Only its origin is lost with a thread of an old window: its next record is a Resume.
		if old.window < d.windows.latest {
			if idle++; idle > maxIdleThreads {
				continue
			}
		}
		t := d.newThread(*old.origin, old.detached)
		t.window, t.held = old.window, old.held
		forgetLocksets(t.held[:cap(t.held)])
	}
	d.limits.losses, d.limits.hasForgotten, d.limits.keptThreads = nil, true, 2*len(d.threads.byID)
	for _, old := range atomics {
		if d.MemoryUsed() > d.limits.maxBytes/2 {
			break
		}
		if o := d.shadow.atomicObject(old.addr); old.flag != nil {
			o.flag = new(polled)
		}
	}
}

func (s *shadow) allAtomics() (atomics []*syncObject) {
	for _, r := range s.regions {
		for i := 0; r.contents != nil && i < regionBlocks; i++ {
			if r.blocks[i].atomics == 0 {
				continue
			}
			for _, o := range r.contents[i].objects.items {
				if o.atomic {
					atomics = append(atomics, o)
				}
			}
		}
	}
	return atomics
}
