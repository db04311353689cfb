// Package schedule runs a program one thread at a time, in the order that a Policy chooses.
// The program must have been rewritten for it. docs/scheduler.md describes both sides.
package schedule

import (
	"context"
	"io"

	"hardrace/decoder"
	"hardrace/internal/trace"
)

// Program is what to run. Streams that are nil are /dev/null.
type Program struct {
	Path           string
	Args           []string // from argv[0]
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Open gives a consumer for each process of the trace. It is called from another goroutine.
	Open func() decoder.Consumer
	// SkipsAccesses leaves plain accesses out of the trace. The run takes the same steps, far sooner.
	SkipsAccesses bool
	// OnDeadlock, if not nil, is called in place of killing the program, which is then waited for.
	OnDeadlock func()
	// HasOwnGroup keeps it from the terminal, and ends its children with it.
	HasOwnGroup bool
	// Debug, if not nil, prepares it for a debugger that this process starts.
	Debug *Debug
}

// Policy chooses who runs. Equal choices give equal runs, as long as nothing from outside differs.
type Policy interface {
	// Choose is called when some thread IsReady, and no thread is running.
	Choose(*State) Grant
	// Observe hears of each operation that has happened, before the next choice.
	Observe(*State, *Thread, Op)
}

// Grant is a turn. It ends early if the thread blocks, yields or ends.
type Grant struct {
	// Thread must be ready, or have a deadline, to which time then jumps. If it is nil,
	// the scheduler waits a moment for threads that are in the kernel.
	Thread *Thread
	// Steps is how many it may take after the one that it is waiting to.
	Steps int
	// The turn also ends after Times more operations of that Kind at Offset, unless Times is 0.
	Kind   trace.Kind
	Offset uint64
	Times  int
	// StopsAtSteps ends it before any step that an order could name.
	StopsAtSteps bool
	// Ends kills the program.
	Ends bool
}

// Ending says why a run is over.
type Ending uint8

// In all but the first, the program has been killed.
const (
	Exited Ending = iota
	Deadlocked
	Ended // by the policy
	Cancelled
)

// Outcome is how a run went.
type Outcome struct {
	Ending Ending
	// Status is that of a program which Exited, as a shell gives it.
	Status int
	PID    int // of the scheduled process; 0 if it never started
}

// Run returns once the program has ended and its trace has been delivered. Any
// number of runs can go on at once. Only the first process is scheduled: its children run free.
func Run(ctx context.Context, program Program, policy Policy) (Outcome, error) {
	p, err := start(program)
	if err != nil {
		return Outcome{}, err
	}
	s := newScheduler(p, policy)
	unwatch := context.AfterFunc(ctx, p.kill)
	ending := s.run()
	switch {
	case ending == Deadlocked && program.OnDeadlock != nil:
		program.OnDeadlock()
	case ending != Exited:
		p.kill()
	}
	<-p.exited
	if !unwatch() {
		ending = Cancelled
	}
	s.close()
	outcome := Outcome{Ending: ending, Status: p.status, PID: p.pid()}
	return outcome, p.finish(ending == Exited)
}
