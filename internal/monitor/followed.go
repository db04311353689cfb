package monitor

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"hardrace/decoder"
	"hardrace/internal/finding"
	"hardrace/internal/report"
	"hardrace/internal/trace"
)

const (
	// settleTime is how long a race must stand. A pointer's store and load race
	// until the thread that loaded it is seen to follow it.
	settleTime = time.Second
	// Naming what was found is costly, so with nothing new but coverage it is done ever more seldom.
	firstRefresh, slowestRefresh = 2 * time.Second, 5 * time.Minute
	retryInterval                = 30 * time.Second
)

// followed is one process's subfolder.
type followed struct {
	path    string
	lockset bool
	earlier *report.Report // what was found before this reading began, or nil

	tail      *decoder.Tail // nil once closed
	processes []*process
	progress  decoder.Progress
	caughtUp  time.Time // when all that had been written was last read
	failure   error     // why it cannot be read
	failedAt  time.Time
	isRetry   bool // the reading before this one failed
	isStuck   bool // it could not be freed last time

	// noticed has the races of noticedAt, which is zero unless something is settling.
	noticed   map[raceKey]bool
	noticedAt time.Time
	// entered is how things stood when findings were last handed over.
	entered     standing
	enteredAt   time.Time
	refreshWait time.Duration
	unsaved     bool // what was handed over is not stored yet
}

// standing changes whenever a report of the trace would.
type standing struct {
	processes, revision int
	loss                string
	isOver              bool
}

// raceKey tells apart the races of one detector.
type raceKey [2]*trace.Site

func keyOf(race finding.Race) raceKey { return raceKey{race.Accesses[0].Site, race.Accesses[1].Site} }

func follow(path string, lockset bool, earlier *report.Report, now time.Time) *followed {
	t := &followed{path: path, lockset: lockset, earlier: earlier, caughtUp: now, refreshWait: firstRefresh}
	t.tail = decoder.Follow(path, t.open)
	return t
}

func (t *followed) open() decoder.Consumer {
	p := newProcess(t.lockset)
	t.processes = append(t.processes, p)
	return p
}

// poll reads some more.
func (t *followed) poll(now time.Time, counts *metrics) error {
	if t.tail == nil || t.progress.Ended {
		return nil
	}
	progress, err := t.tail.Poll()
	if err != nil {
		t.close()
		t.failure, t.failedAt, t.progress = err, now, decoder.Progress{}
		return err
	}
	counts.advance(t.progress, progress)
	for _, p := range t.processes {
		counts.charge(p.newCosts())
	}
	if t.progress = progress; !progress.Behind {
		t.caughtUp = now
	}
	return nil
}

// close ends the reading, and frees nothing of the trace.
func (t *followed) close() {
	if t.tail != nil {
		_ = t.tail.Close()
		t.tail = nil
	}
}

// leave returns all that can be found in a trace that is still being written.
// What its process does later is for the next monitor, and no loss.
func (t *followed) leave() []finding.Process {
	before := t.findings()
	t.close()
	found := t.findings()
	for i := range before {
		found[i].Losses = before[i].Losses
	}
	return found
}

func (t *followed) standing() standing {
	s := standing{processes: len(t.processes), loss: t.progress.Loss, isOver: t.progress.Ended || t.failure != nil}
	for _, p := range t.processes {
		s.revision += p.revision()
	}
	return s
}

// isAccountedFor reports whether the part that has been read is no longer needed.
func (t *followed) isAccountedFor() bool {
	return t.tail != nil && !t.unsaved && t.noticedAt.IsZero() && t.standing() == t.entered
}

// news returns the findings that have settled, if it is time to report them anew.
func (t *followed) news(now time.Time) (found []finding.Process, isDue bool) {
	present := t.standing()
	switch {
	case present.isOver:
		if present == t.entered {
			return nil, false
		}
		found, t.noticedAt = t.findings(), time.Time{}
	case !t.noticedAt.IsZero():
		if now.Sub(t.noticedAt) < settleTime {
			return nil, false
		}
		found = t.settled(now)
	case present != t.entered:
		t.notice(t.findings(), now)
		return nil, false
	case len(t.processes) > 0 && now.Sub(t.enteredAt) >= t.refreshWait:
		found, t.refreshWait = t.findings(), min(2*t.refreshWait, slowestRefresh)
	default:
		return nil, false
	}
	t.entered, t.enteredAt = present, now
	return found, true
}

func (t *followed) notice(processes []finding.Process, now time.Time) {
	t.noticed, t.noticedAt = map[raceKey]bool{}, now
	for _, p := range processes {
		for _, race := range p.Races {
			t.noticed[keyOf(race)] = true
		}
	}
}

// settled leaves out the races that came after the last notice, and gives notice of those.
func (t *followed) settled(now time.Time) []finding.Process {
	found, old := t.findings(), t.noticed
	if t.notice(found, now); !slices.ContainsFunc(found, func(p finding.Process) bool {
		return slices.ContainsFunc(p.Races, func(race finding.Race) bool { return !old[keyOf(race)] })
	}) {
		t.noticed, t.noticedAt = nil, time.Time{}
	}
	for i := range found {
		found[i].Races = slices.DeleteFunc(slices.Clone(found[i].Races), func(race finding.Race) bool { return !old[keyOf(race)] })
	}
	return found
}

// findings has all that is known now.
func (t *followed) findings() []finding.Process {
	var found []finding.Process
	for _, p := range t.processes {
		found = append(found, p.findings())
	}
	reason := t.progress.Loss
	if t.failure != nil {
		// Only the cause, so that the ledger does not keep a line for each path.
		cause := t.failure
		for errors.Unwrap(cause) != nil {
			cause = errors.Unwrap(cause)
		}
		reason = fmt.Sprint("a trace could not be read: ", cause)
	}
	if reason != "" {
		if len(found) == 0 {
			found = append(found, finding.Process{})
		}
		found[0].Losses = append(slices.Clip(found[0].Losses), trace.Loss{Reason: reason})
	}
	return found
}
