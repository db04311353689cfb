// Package predict finds, in the trace of one process, the races and deadlocks that another
// order of its synchronisation would have, and says which order. docs/predict.md explains how.
package predict

import (
	"slices"

	"hardrace/internal/elffile"
	"hardrace/internal/finding"
	"hardrace/internal/trace"
	"hardrace/internal/witness"
)

// Candidate is a race or a deadlock that the run did not have.
type Candidate struct {
	// Exactly one of these two is set.
	Race     *finding.Race
	Deadlock *finding.Deadlock
	// Orders are alternatives, to be replayed in turn.
	Orders []witness.Order
	// Bold says that the orders give up something that the trace shows was handed over.
	// Only a replay can tell whether the program allows that.
	Bold bool
}

// Result is what was predicted.
type Result struct {
	// Candidates has one for each pair of code locations or set of waits, the likeliest first.
	Candidates []Candidate
	// Losses names the limits that cut the search short.
	Losses []trace.Loss
}

const (
	reasonGaps     = "prediction stopped at the trace's first gap, since what threads handed over there is unknown"
	reasonThreads  = "prediction stopped early: too many threads were running, or had ended without being joined"
	reasonMemory   = "prediction stopped early: following the memory that the program touched would take over half of this machine's"
	reasonSearch   = "the search for an order was cut short for some likely races or deadlocks"
	reasonNestings = "locks were nested in too many ways for all their cycles to be searched"
)

// Predictor is a trace.Sink. It is not safe for concurrent use.
type Predictor struct {
	modules  []trace.Module
	threads  threads
	places   places
	journal  journal
	memory   memory
	counters counters
	nestings nestings
	suspects suspects
	// hasCounters is set once a semaphore has been used as other than a lock.
	hasCounters bool
	hasStopped  bool
	losses      []trace.Loss
}

var _ trace.Sink = (*Predictor)(nil)

// New returns a predictor that has seen nothing.
func New() *Predictor {
	p := new(Predictor)
	p.threads.byID = map[trace.ThreadID]*thread{}
	p.places.init()
	p.journal.init(defaultWindow)
	p.memory.init()
	p.counters.files, p.counters.uses = map[trace.ModuleID]*elffile.File{}, map[trace.Location]use{}
	p.nestings.byKey = map[nestingKey]*nesting{}
	p.suspects.byKey = map[suspectKey]*suspect{}
	return p
}

// Module implements trace.Sink.
func (p *Predictor) Module(module trace.Module) { p.modules = append(p.modules, module) }

// Event implements trace.Sink.
func (p *Predictor) Event(e trace.Event) {
	t := p.threadOf(e.Thread)
	if p.hasStopped {
		return
	}
	p.slideWindow()
	switch e.Site.Kind {
	case trace.Read, trace.Write, trace.Update:
		p.move(t, &e)
	case trace.AtomicBegin:
		p.beginAtomic(t, &e)
	case trace.AtomicEnd:
		p.acquire(t, p.memory.object(e.Addr))
	case trace.Acquire, trace.Release:
		p.passOn(t, p.memory.object(e.Addr), e.Site)
	case trace.Offer:
		p.offer(t, &e)
	case trace.Forget:
		p.memory.renew(e.Addr).count = e.Arg

	case trace.Lock, trace.ReadLock:
		p.lock(t, p.memory.object(e.Addr), e.Site)
	case trace.Unlock:
		p.unlock(t, p.memory.object(e.Addr), e.Site)
	case trace.CondWait:
		p.beginWait(t, p.memory.object(e.Addr), e.Site)
	case trace.CondSignal:
		p.signal(t, p.memory.object(e.Addr), e.Site)
	case trace.CondWake:
		p.wake(t, p.memory.object(e.Addr), e.Site, e.Arg == 1)
	case trace.BarrierInit:
		p.memory.renew(e.Addr).count = e.Arg
	case trace.BarrierArrive:
		p.arrive(t, p.memory.object(e.Addr), e.Site)
	case trace.BarrierLeave:
		p.leave(t, e.Addr, e.Site)

	case trace.Spawn:
		p.spawn(t, trace.ThreadID(e.Addr), e.Site)
	case trace.Begin, trace.End:
		p.step(t, e.Site, plain, 0)
		t.hasEnded = e.Site.Kind == trace.End
	case trace.Join:
		p.join(t, trace.ThreadID(e.Addr), e.Site)

	case trace.Alloc, trace.Map, trace.Stack:
		p.memory.allocate(t, &e)
	case trace.Free:
		p.free(t, &e)
	case trace.Resume:
		p.stop(reasonGaps)
	}
}

// Predict is called once, when the trace has ended.
func (p *Predictor) Predict() Result {
	p.settle(true)
	found := p.candidates()
	return Result{found, p.losses}
}

func (p *Predictor) lose(reason string) {
	if loss := (trace.Loss{Reason: reason}); !slices.Contains(p.losses, loss) {
		p.losses = append(p.losses, loss)
	}
}

// stop ignores the rest of the trace.
func (p *Predictor) stop(reason string) {
	p.hasStopped = true
	p.lose(reason)
}

// mix hashes two words.
func mix(a, b uint64) uint64 {
	const factor = 0x9e3779b97f4a7c15
	a = (a ^ a>>29) * factor
	return (a ^ a>>32 + b) * factor
}
