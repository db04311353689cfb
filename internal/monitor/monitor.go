// Package monitor follows the traces in a folder while their programs run.
//
// Whatever was found in a trace is stored before that part of the trace is
// freed, so a monitor may be killed at any moment and another take its place.
package monitor

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"hardrace/decoder"
	"hardrace/internal/finding"
	"hardrace/internal/report"
)

const (
	pollInterval = 200 * time.Millisecond
	// saveInterval keeps a crowd of short processes from costing a sync each.
	saveInterval = time.Second
	// stopTime is how long a monitor that was told to stop goes on catching up.
	stopTime = 3 * time.Second
	// maxReading bounds the detectors that a backlog of ended processes holds at once.
	maxReading = 8
)

// Options say what to follow and whom to tell. Callbacks come from the goroutine of Run.
type Options struct {
	Dir     string
	Lockset bool
	Report  report.Options
	// MaxMemory is in bytes, for all detectors together.
	MaxMemory int
	// Publish gets the whole report whenever that has changed.
	Publish func(*report.Report) error
	// Announce gets each new race once, after Publish has had it.
	Announce func(*report.Report, report.Race) error
	// Warn gets troubles that the monitor outlives, once for as long as each lasts.
	Warn func(error)
}

// Monitor is the one reader of a trace folder.
type Monitor struct {
	options Options
	folder  folder
	ledger  *ledger
	traces  map[string]*followed // by the subfolder's name
	known   map[string]bool      // ids of the races that have been announced
	metrics *metrics

	// unsaved and unpublished say that the ledger has changed since.
	unsaved, unpublished bool
	lastSave             time.Time
	troubles             map[string]string // the present error of each task
}

// New takes over the folder, which need not exist, and publishes what earlier
// monitors found in it.
func New(options Options) (*Monitor, error) {
	m := &Monitor{
		options: options, folder: folder{path: options.Dir}, ledger: newLedger(), metrics: newMetrics(),
		traces: map[string]*followed{}, known: map[string]bool{}, troubles: map[string]string{},
	}
	err := m.holdFolder()
	if err == nil {
		found := m.ledger.total(options.Report)
		m.metrics.show(found)
		err = options.Publish(found)
	}
	if err != nil {
		m.folder.leave()
		return nil, err
	}
	return m, nil
}

// Run follows the folder until ctx ends or another monitor takes it, and
// returns all that has been found there. It can be called once.
func (m *Monitor) Run(ctx context.Context) (*report.Report, error) {
	defer m.folder.leave()
	for ctx.Err() == nil {
		behind, err := m.round()
		if err != nil {
			return nil, err
		}
		if !behind {
			select {
			case <-ctx.Done():
			case <-time.After(pollInterval):
			}
		}
	}
	return m.stop()
}

func (m *Monitor) stop() (*report.Report, error) {
	behind := true
	for began := time.Now(); behind && time.Since(began) < stopTime; {
		var err error
		if behind, err = m.round(); err != nil {
			return nil, err
		}
	}
	for name, t := range m.traces {
		if t.tail != nil && !t.progress.Ended {
			m.enter(name, t.leave())
		}
	}
	m.save()
	m.release()
	m.save()
	found := m.ledger.total(m.options.Report)
	if behind {
		// The ledger does not keep this loss, since the next monitor reads on.
		found.Complete = false
		found.Losses = append(found.Losses, report.Loss{Reason: "the monitor was stopped before it had caught up", Processes: 1})
	}
	return found, nil
}

// round gives each trace one turn, and reports whether work is left.
func (m *Monitor) round() (behind bool, err error) {
	if err := m.holdFolder(); err != nil {
		return false, err
	}
	now := time.Now()
	behind = m.admit(now)
	shareMemory(m.traces, m.options.MaxMemory)
	for name, t := range m.traces {
		if err := t.poll(now, m.metrics); err != nil && !t.isRetry {
			m.options.Warn(err)
		}
		if processes, changed := t.news(now); changed {
			m.enter(name, processes)
		}
		behind = behind || t.progress.Behind
	}
	m.metrics.survey(m.traces, now)
	if now.Sub(m.lastSave) >= saveInterval {
		m.save()
	}
	m.release()
	return behind, nil
}

// holdFolder notices when the folder appears, goes or is replaced.
func (m *Monitor) holdFolder() error {
	isNew, err := m.folder.hold()
	if err != nil || !isNew {
		return err
	}
	m.folder.sweep()
	stored, err := readLedger(m.folder.ledgerPath())
	if err != nil {
		return err
	}
	if stored != nil && stored.ID != m.ledger.ID {
		m.ledger.absorb(stored)
		for _, race := range m.ledger.total(m.options.Report).Races {
			m.learn(race)
		}
	}
	m.unsaved, m.unpublished = true, true
	return nil
}

// admit starts to follow new traces, and reports whether some must wait their turn.
func (m *Monitor) admit(now time.Time) (waiting bool) {
	paths, err := decoder.ListTraces(m.options.Dir)
	if m.note("list", err); err != nil {
		return false
	}
	room := maxReading
	for _, t := range m.traces {
		if t.progress.Behind {
			room--
		}
	}
	room = max(room, 1) // busy processes must not keep new ones out
	listed := make(map[string]bool, len(paths))
	for _, path := range paths {
		name := filepath.Base(path)
		listed[name] = true
		old := m.traces[name]
		if old != nil && (old.failure == nil || now.Sub(old.failedAt) < retryInterval) {
			continue
		}
		if room--; room < 0 {
			waiting = true
			continue
		}
		m.traces[name] = follow(path, m.options.Lockset, m.ledger.Open[name], now)
		m.traces[name].isRetry = old != nil
	}
	maps.DeleteFunc(m.traces, func(name string, t *followed) bool { return t.failure != nil && !listed[name] })
	m.finish(slices.DeleteFunc(slices.Collect(maps.Keys(m.ledger.Open)), func(name string) bool {
		return listed[name] || m.traces[name] != nil
	}))
	return waiting
}

// release frees what has been read of each trace whose findings are all stored.
func (m *Monitor) release() {
	var removed []string
	for name, t := range m.traces {
		if !t.isAccountedFor() {
			continue
		}
		err := t.tail.Release()
		if err != nil && !t.isStuck {
			m.options.Warn(fmt.Errorf("%s: cannot be freed: %w", t.path, err))
		}
		if t.isStuck = err != nil; err == nil && t.progress.Ended {
			t.close()
			delete(m.traces, name)
			removed = append(removed, name)
		}
	}
	m.finish(removed)
}

// finish frees the names of traces that are gone, for other processes to use.
func (m *Monitor) finish(names []string) {
	if len(names) > 0 {
		if slices.ContainsFunc(names, func(name string) bool { return m.ledger.Unread[name] }) {
			m.metrics.losses.Inc()
			m.unpublished = true
		}
		m.ledger.finish(names)
		m.unsaved = true
	}
}

// save publishes and stores the ledger, and announces its new races. It does so
// last: one that was announced and not stored would be announced again.
func (m *Monitor) save() {
	if !m.unsaved && !m.unpublished {
		return
	}
	m.lastSave = time.Now()
	found := m.ledger.total(m.options.Report)
	m.metrics.show(found)
	if m.unpublished {
		m.unpublished = m.note("publish", m.options.Publish(found))
	}
	// The traces of a folder that has gone are past saving.
	m.unsaved = m.unsaved && m.folder.isHeld() && m.note("store", m.ledger.write(m.folder.ledgerPath()))
	for _, t := range m.traces {
		t.unsaved = t.unsaved && m.unsaved
	}
	for _, race := range found.Races {
		if m.learn(race) {
			m.note("announce", m.options.Announce(found, race))
		}
	}
}

// learn reports whether a race is new.
func (m *Monitor) learn(race report.Race) bool {
	ids := append([]string{race.ID}, race.Aliases...)
	isNew := !slices.ContainsFunc(ids, func(id string) bool { return m.known[id] })
	for _, id := range ids {
		m.known[id] = true
	}
	return isNew
}

// note reports whether a task has failed, and warns unless it failed so last time.
func (m *Monitor) note(task string, err error) (failed bool) {
	if err == nil {
		delete(m.troubles, task)
		return false
	}
	if m.troubles[task] != err.Error() {
		m.troubles[task] = err.Error()
		m.options.Warn(err)
	}
	return true
}

// enter replaces what the ledger says of one trace.
func (m *Monitor) enter(name string, processes []finding.Process) {
	t := m.traces[name]
	before := m.ledger.Open[name]
	m.ledger.Open[name] = continued(t.earlier, report.Build(processes, m.options.Report))
	m.ledger.Unread[name] = !t.standing().isOver
	m.metrics.countLosses(before, m.ledger.Open[name])
	t.unsaved, m.unsaved, m.unpublished = true, true, true
}
