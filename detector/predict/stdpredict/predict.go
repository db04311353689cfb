// Package stdpredict finds the races and deadlocks of other orders of an STD trace.
// Nothing can replay such a trace, so an order counts only if each of its reads sees
// the write that it saw: then every thread does what it did, whatever the program.
package stdpredict

import (
	"fmt"
	"maps"
	"slices"

	"hardrace/decoder/std"
	"hardrace/detector/predict/order"
	"hardrace/internal/finding"
)

// The work of all searches together is bounded, in events visited.
const baseWork, workPerEvent = 1 << 29, 64

// witnessWork is what writing one costs, apart from its length. It bounds their number.
const witnessWork = 1 << 15

// Reasons for which findings may be missing.
const (
	reasonHard    = "the search for some orders reached its limit"
	reasonSpent   = "the search used up its budget before the end of the trace"
	reasonRepeats = "some candidates recur too often for every instance to be tried"
	reasonCycles  = "some cycles of locks are too long or too many to be followed"
	reasonDeep    = "a thread held too many locks at once for all to be followed"
)

// Result has a witness for each race and deadlock of Process, at the same index.
type Result struct {
	Process          finding.Process
	Races, Deadlocks []Witness
	Candidates       int
	Limits           []string // the ways in which the search was cut short
}

// Witness is an order of some of a trace's lines. That of a race ends with the two
// accesses, and that of a deadlock just before the lines that block.
type Witness struct {
	Description string
	trace       *std.Trace
	runs        []run
}

// run is the events from one index up to another.
type run struct{ from, to int32 }

// Lines numbers lines from 1.
func (w Witness) Lines() (lines []int) {
	for _, r := range w.runs {
		for _, e := range w.trace.Events[r.from:r.to] {
			lines = append(lines, int(e.Line))
		}
	}
	return lines
}

func (w *Witness) add(index int32) {
	if last := len(w.runs) - 1; last >= 0 && w.runs[last].to == index {
		w.runs[last].to++
	} else {
		w.runs = append(w.runs, run{index, index + 1})
	}
}

type predictor struct {
	*history
	model    order.Model
	searcher *order.Searcher
	ids      []order.ID // of each event
	indexes  []int32    // of the event of each ID, or -1
	workLeft int
	limits   map[string]bool
	result   Result
}

// Predict also finds the races that the trace shows as it stands, if they are feasible.
func Predict(t *std.Trace) Result {
	return predictWithin(t, order.Limits{Lookback: 1 << 20, Work: 1 << 24}, baseWork+workPerEvent*len(t.Events))
}

func predictWithin(t *std.Trace, limits order.Limits, work int) Result {
	p := &predictor{history: newHistory(t), workLeft: work, limits: map[string]bool{}}
	if p.isTooDeep {
		p.limits[reasonDeep] = true
	}
	p.buildModel()
	p.searcher = order.NewSearcher(&p.model, limits)
	deadlocks, races := newDeadlockFinder(p), newRaceFinder(p)
	// Deadlocks go first, since they have few candidates and races may use up the budget.
	sweep(t, std.Write, std.Read, deadlocks.visit)
	deadlocks.search()
	sweep(t, std.Write, std.Read, races.visit)
	p.result.Process.Names, p.result.Limits = &t.Names, slices.Sorted(maps.Keys(p.limits))
	return p.result
}

// buildModel gives a thread one more step each time that it is forked, so that
// standing just before its first event takes the fork.
func (p *predictor) buildModel() {
	m, last := &p.model, slices.Repeat([]order.ID{order.None}, len(p.Names.Threads))
	ops := [...]order.Op{std.Read: order.Read, std.Write: order.Write, std.Acquire: order.Lock, std.Release: order.Unlock, std.Join: order.Step}
	for _, e := range p.Events {
		object := int(e.Operand)
		if e.Op == std.Acquire || e.Op == std.Release {
			object += len(p.Names.Variables)
		}
		id := m.Add(int(e.Thread), ops[e.Op], object)
		p.ids, last[e.Thread] = append(p.ids, id), id
		switch e.Op {
		case std.Fork:
			last[e.Operand] = m.Add(int(e.Operand), order.Step, 0)
			m.After(id)
		case std.Join:
			m.After(last[e.Operand])
		}
	}
	p.indexes = slices.Repeat([]int32{-1}, m.Len())
	for index, id := range p.ids {
		p.indexes[id] = int32(index)
	}
}

// spend reports whether the budget had anything left.
func (p *predictor) spend(work int) bool {
	if p.workLeft <= 0 {
		p.limits[reasonSpent] = true
		return false
	}
	p.workLeft -= work
	return true
}

// reach looks for an order after which each of the events is its thread's next.
func (p *predictor) reach(events ...int32) (w Witness, isFound bool) {
	const overhead = 64
	if !p.spend(overhead) {
		return w, false
	}
	goals := make([]order.Goal, len(events))
	for i, index := range events {
		goals[i] = p.model.At(p.ids[index])
	}
	found := p.searcher.Reach(goals...)
	p.workLeft -= found.Work
	p.result.Candidates++
	if found.Verdict == order.CutShort {
		p.limits[reasonHard] = true
	}
	if found.Verdict != order.Found {
		return w, false
	}
	unchanged, _ := slices.BinarySearch(p.ids, found.Start)
	p.workLeft -= witnessWork + unchanged/8
	w = Witness{trace: p.Trace, runs: []run{{0, int32(unchanged)}}}
	for _, id := range found.Order {
		if index := p.indexes[id]; index >= 0 {
			w.add(index)
		}
	}
	return w, true
}

func (p *predictor) describe(index int32) string {
	return fmt.Sprintf("%s at line %d", p.Names.Threads[p.Events[index].Thread], p.Events[index].Line)
}
