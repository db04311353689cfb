package monitor

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"hardrace/internal/outfile"
	"hardrace/internal/report"
)

const (
	ledgerVersion = 1
	reasonRemoved = "a trace was removed before the monitor had read it to its end"
)

// ledger is all that monitors have found in a folder. It grows with the races
// and the traces that are there, not with the processes that have been.
type ledger struct {
	Version int `json:"version"`
	// ID tells a monitor's own file from another's.
	ID string `json:"id"`
	// Finished covers the traces that have been removed.
	Finished *report.Report `json:"finished"`
	// Open has each of the others by its name, so that reading one again counts nothing twice.
	Open map[string]*report.Report `json:"open"`
	// Unread says which of those have not been read to their end.
	Unread map[string]bool `json:"unread"`
}

func newLedger() *ledger {
	return &ledger{ledgerVersion, rand.Text(), report.Build(nil, report.Options{}), map[string]*report.Report{}, map[string]bool{}}
}

// readLedger returns nil if there is none.
func readLedger(path string) (*ledger, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var l ledger
	switch err = json.Unmarshal(text, &l); {
	case err != nil:
	case l.Version != ledgerVersion:
		err = fmt.Errorf("its version is %d, not %d", l.Version, ledgerVersion)
	case l.Open == nil || l.Unread == nil || slices.Contains(l.reports(), nil):
		err = errors.New("a report is missing")
	default:
		return &l, nil
	}
	return nil, fmt.Errorf("%s: an earlier monitor's findings cannot be read (%w); move the file away to start afresh", path, err)
}

func (l *ledger) write(path string) error {
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	var batch outfile.Batch
	defer batch.Discard()
	if err = batch.Add(path, text, 0o600); err == nil {
		err = batch.Commit()
	}
	if err != nil {
		return fmt.Errorf("%s: cannot be written (%w); traces are kept until it can", path, errors.Unwrap(err))
	}
	return nil
}

func (l *ledger) reports() []*report.Report {
	all := []*report.Report{l.Finished}
	for _, name := range slices.Sorted(maps.Keys(l.Open)) {
		all = append(all, l.Open[name])
	}
	return all
}

func (l *ledger) total(options report.Options) *report.Report {
	return report.Merge(l.reports(), options)
}

// finish moves the reports of some open traces among the finished.
func (l *ledger) finish(names []string) {
	all := []*report.Report{l.Finished}
	for _, name := range names {
		all = append(all, l.Open[name])
		if l.Unread[name] {
			all = append(all, &report.Report{Losses: []report.Loss{{Reason: reasonRemoved, Processes: 1}}})
		}
		delete(l.Open, name)
		delete(l.Unread, name)
	}
	l.Finished = report.Merge(all, report.Options{})
}

// absorb adds another monitor's findings.
func (l *ledger) absorb(other *ledger) {
	// Traces of the same name are then those of another folder.
	other.finish(slices.DeleteFunc(slices.Collect(maps.Keys(other.Open)), func(name string) bool { return l.Open[name] == nil }))
	maps.Copy(l.Open, other.Open)
	maps.Copy(l.Unread, other.Unread)
	l.Finished = report.Merge([]*report.Report{l.Finished, other.Finished}, report.Options{})
}

// continued joins two reports of one trace, whose readings may overlap. The earlier may be nil.
func continued(earlier, later *report.Report) *report.Report {
	if earlier == nil {
		return later
	}
	joined := report.Merge([]*report.Report{earlier, later}, report.Options{})
	joined.Processes = max(earlier.Processes, later.Processes)
	if later.Coverage != nil {
		joined.Coverage = later.Coverage
	}
	limit := func(count *int) { *count = min(*count, joined.Processes) }
	for _, races := range [][]report.Race{joined.Races, joined.Potential} {
		for i := range races {
			limit(&races[i].Processes)
		}
	}
	for i := range joined.Pruned {
		limit(&joined.Pruned[i].Processes)
	}
	for i := range joined.Losses {
		limit(&joined.Losses[i].Processes)
	}
	return joined
}
