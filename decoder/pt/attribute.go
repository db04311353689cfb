package pt

import "sort"

// A window is the time within which some writes happened.
type window struct {
	from, to uint64
	precise  bool // CYC packets narrow it for each write
}

type stepKind uint8

// At equal times, steps go in this order.
const (
	stepGap stepKind = iota
	stepWrites
	stepFork
	stepExec
)

// A step is a call to the Sink or, for writes, a series of them.
type step struct {
	kind   stepKind
	task   Task
	child  Task   // stepFork
	count  int    // stepWrites: how many of the chunk's writes
	time   uint64 // all others
	reason string // stepGap
}

// A chunk is a part of one buffer's output. Times never go back within a buffer.
type chunk struct {
	steps  []step
	writes []Write
}

// attribution gives a buffer's writes to the threads that ran at their times.
type attribution struct {
	chunk
	settled int // the writes after these are open

	runs    []*run
	cursor  int    // the first run that did not end before the last window
	last    uint64 // the latest time handed on
	rawLast uint64 // the start of the latest window with writes
	seen    uint64 // snapshots overlap: writes up to this time have been handled
	latest  uint64 // the time of the latest write, as decoded
	doubted int    // 1 + the cursor at the last gap, if no write has been kept since
}

func (a *attribution) openWrites() int { return len(a.writes) - a.settled }

func (a *attribution) gap(time uint64, reason string) {
	if len(a.runs) > 0 {
		time = max(time, a.runs[0].from)
	}
	a.last = max(a.last, time)
	a.steps = append(a.steps, step{kind: stepGap, time: a.last, reason: reason})
}

// maxSlip is how far a TSC packet may be behind an MTC that came before it:
// the processor does not keep the two in strict order.
const maxSlip = 1000

// settle keeps or drops every open write.
func (a *attribution) settle(w window, c *clock) {
	open := a.writes[a.settled:]
	for len(open) > 0 && a.seen != 0 && open[0].Time <= a.seen {
		open = open[1:]
	}
	if len(open) > 0 {
		if w.to+maxSlip < w.from || w.from+maxSlip < a.rawLast {
			a.gap(min(w.from, w.to), reasonClockWentBack)
		}
		w.from, w.to = min(w.from, w.to), max(w.from, w.to)
		a.rawLast, a.latest = w.from, open[len(open)-1].Time
		a.place(open, w, c)
	}
	a.writes = a.writes[:a.settled]
}

func (a *attribution) place(open []Write, w window, c *clock) {
	owner, doubt := a.ownerOf(w.from, w.to)
	if owner != nil && (w.to <= owner.to || !w.precise) {
		a.keep(open, owner, w.to)
		return
	}
	if !w.precise {
		a.drop(w.from, doubt)
		return
	}
	for i, write := range open {
		from, to := w.from, w.to
		if slack := c.cycleError(write.Time - w.from); write.Time >= w.from && write.Time <= w.to+slack {
			from, to = max(from+slack, write.Time)-slack, min(to, write.Time+slack)
		}
		if owner, doubt := a.ownerOf(from, to); owner != nil {
			a.keep(open[i:i+1], owner, w.to)
		} else {
			a.drop(from, doubt)
		}
	}
}

// ownerOf finds the run of a write made at or after from and before to, or says why there is none.
func (a *attribution) ownerOf(from, to uint64) (owner *run, doubt string) {
	if a.cursor > 0 && a.runs[a.cursor-1].to >= from || a.cursor < len(a.runs) && a.runs[a.cursor].to < from {
		a.cursor = sort.Search(len(a.runs), func(i int) bool { return a.runs[i].to >= from })
	}
	to = max(to, from+1)
	if a.cursor == len(a.runs) || a.runs[a.cursor].from >= to || a.runs[a.cursor].unknown {
		return nil, reasonUnknownThread
	}
	owner = a.runs[a.cursor]
	if owner.aloneUntil < to {
		return nil, reasonAmbiguous
	}
	return owner, ""
}

// keep moves open writes to the settled ones, and their times into the run and onto the common clock.
func (a *attribution) keep(writes []Write, owner *run, limit uint64) {
	earliest, latest := max(a.last, owner.from+owner.shift), min(limit, owner.to)
	kept := a.writes[a.settled:][:len(writes)]
	if &kept[0] != &writes[0] {
		copy(kept, writes)
	}
	for i := range kept {
		earliest = max(earliest, min(kept[i].Time, latest)+owner.shift)
		kept[i].Time = earliest
	}
	a.last, a.doubted = earliest, 0
	a.settled += len(kept)
	if n := len(a.steps) - 1; n >= 0 && a.steps[n].kind == stepWrites && a.steps[n].task == owner.task {
		a.steps[n].count += len(kept)
	} else {
		a.steps = append(a.steps, step{kind: stepWrites, task: owner.task, count: len(kept)})
	}
}

func (a *attribution) drop(time uint64, reason string) {
	if a.doubted != a.cursor+1 {
		a.gap(time, reason)
		a.doubted = a.cursor + 1
	}
}

// take hands over what is settled, and goes on in the memory of spare.
func (a *attribution) take(spare chunk) chunk {
	done := chunk{a.steps, a.writes[:a.settled]}
	a.chunk = chunk{spare.steps[:0], append(spare.writes[:0], a.writes[a.settled:]...)}
	a.settled = 0
	return done
}
