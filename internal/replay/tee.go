package replay

import (
	"slices"

	"hardrace/decoder"
	"hardrace/internal/analysis"
	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// tee gives one process's trace to a detector, and first to a listener if there is one.
type tee struct {
	decoder.Consumer
	collector  analysis.Collector
	listener   trace.Sink
	hasThreads bool
}

func newTee(lockset bool) *tee {
	t := &tee{collector: analysis.Collector{Lockset: lockset}}
	t.Consumer = t.collector.Open()
	return t
}

// found is for a trace that has finished.
func (t *tee) found() finding.Process { return t.collector.OfRun()[0] }

func (t *tee) Play(tape *trace.Tape) {
	t.hasThreads = t.hasThreads || slices.ContainsFunc(tape.Steps, func(e trace.Event) bool { return e.Site != nil && e.Site.Kind == trace.Spawn })
	if t.listener != nil {
		same := *tape
		same.Flush(t.listener)
	}
	tape.Flush(t.Consumer)
}

func (t *tee) Accesses(thread trace.ThreadID, batch []trace.Access) {
	t.Play(&trace.Tape{Steps: []trace.Event{{Thread: thread, Arg: uint64(len(batch))}}, Accesses: batch})
}

func (t *tee) Event(event trace.Event) { t.Play(&trace.Tape{Steps: []trace.Event{event}}) }

func (t *tee) Module(module trace.Module) {
	if t.listener != nil {
		t.listener.Module(module)
	}
	t.Consumer.Module(module)
}
