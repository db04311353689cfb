package report_test

import (
	"strings"
	"testing"

	"hardrace/internal/finding"
	"hardrace/internal/report"
	"hardrace/internal/trace"
)

// inverted has two threads that wait in one wrapper, called from those offsets, for each other's lock.
func inverted(evidence finding.Evidence, base uint64, callers ...uint64) finding.Process {
	at := func(offset uint64) *trace.Site {
		caller := &trace.Site{Location: trace.Location{Module: 1, Offset: offset}}
		return via(trace.Lock, "pthread_mutex_lock", &trace.Site{Location: trace.Location{Module: 1, Offset: 0x10}, Caller: caller})
	}
	process := finding.Process{Modules: []trace.Module{{ID: 1, Path: "/nowhere/app", Base: base}}}
	for i, caller := range callers {
		process.Waits = append(process.Waits, finding.Wait{
			Thread: finding.Thread{ID: trace.ThreadID(i + 1)}, For: trace.Lock, Addr: base + uint64(1-i), Site: at(caller),
			Locks: []finding.Lock{{Addr: base + uint64(i), Taken: at(caller - 1)}},
		})
	}
	process.MarkStuck()
	process.Deadlocks[0].Evidence = evidence
	return process
}

func TestDeadlocksMergeByTheirPlaces(t *testing.T) {
	predicted := inverted(finding.Evidence{Unconfirmed: true}, 0x1000, 0x100, 0x200)
	confirmed := inverted(finding.Evidence{Witness: "one.witness"}, 0x9000, 0x200, 0x100)
	other := inverted(finding.Evidence{Unconfirmed: true}, 0x1000, 0x100, 0x300)
	apart := []*report.Report{build(confirmed), build(other), readBack(t, stored(t, render(t, build(predicted), report.JSON, false)))}
	for _, r := range []*report.Report{build(predicted, confirmed, other), merge(apart...)} {
		wantText(t, r, "2 deadlocks found", "1 confirmed; 1 unconfirmed", "witness: one.witness", "seen in 2 of 3 processes", "cycle: thread 1 -> thread 2 -> thread 1")
		if r.Status() != report.StatusFound {
			t.Errorf("status = %d", r.Status())
		}
	}
}

func TestEveryFormatHasDeadlocksAsText(t *testing.T) {
	r := build(inverted(finding.Evidence{Unconfirmed: true, Witness: "<b>.witness"}, 0x1000, 0x100, 0x200))
	for _, format := range []report.Format{report.Text, report.JSON, report.SARIF, report.HTML} {
		text := render(t, r, format, false)
		for _, part := range []string{r.Deadlocks[0].ID, "unconfirmed", ".witness", "pthread_mutex_lock"} {
			if !strings.Contains(text, part) || format == report.HTML && strings.Contains(text, "<b>.") {
				t.Errorf("%v lacks %q, or has it as markup:\n%s", format, part, text)
			}
		}
	}
}

func TestDeadlocksAreSetAside(t *testing.T) {
	process := inverted(finding.Evidence{}, 0x1000, 0x100, 0x200)
	id := build(process).Deadlocks[0].ID
	for rule, left := range map[string]int{"deadlock:" + id: 0, id: 0, "deadlock:app+0x200": 0, "deadlock:other": 1, "race:app": 1} {
		if r := suppress(t, rule, process); len(r.Deadlocks) != left || len(r.PrunedDeadlocks) != 1-left {
			t.Errorf("%s leaves %d deadlocks, want %d", rule, len(r.Deadlocks), left)
		}
	}
	earlier := build(process)
	for range 2 { // a report made against a baseline serves as the next
		var options report.Options
		if err := options.Baseline.Read(stored(t, render(t, earlier, report.JSON, false))); err != nil {
			t.Fatal(err)
		}
		wantText(t, report.Build([]finding.Process{process, inverted(finding.Evidence{}, 0, 0x100, 0x300)}, options), "1 deadlock found", "1 in the baseline")
		earlier = report.Build([]finding.Process{process}, options)
	}
}
