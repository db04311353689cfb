// Package decoder turns the streams that a traced program wrote into one
// ordered sequence of events for each process. It reads trace files and the
// shared memory of a live run; docs/trace-format.md describes both.
package decoder

import (
	"errors"
	"time"

	"hardrace/internal/trace"
)

// Consumer receives the trace of one process. All consumers are called from
// the goroutine that reads, and several may be open at a time. One that is a
// trace.Player gets its records as tapes.
type Consumer interface {
	trace.Sink
	// Finish is the last call.
	Finish(Outcome)
}

// Watcher is a Consumer that is told, now and then, that its process is still running and its trace whole.
type Watcher interface {
	Watch(pid int)
}

// Outcome says whose trace has ended and what was missing from it.
type Outcome struct {
	PID    int // 0 if unknown
	Losses []trace.Loss
	Origin
}

// Origin says where and when a trace was written, as far as that is known.
type Origin struct {
	Host        string
	First, Last time.Time
}

// Errors about the input match one of these. Damage inside a trace is a
// trace.Loss, not an error.
var (
	ErrNotTrace = errors.New("not a hardrace trace")
	ErrVersion  = errors.New("unsupported trace format version")
	ErrNoTraces = errors.New("no traces in this folder")
)

// finishEmpty reports a process of which nothing is known but its loss.
func finishEmpty(open func() Consumer, pid int, reason string) {
	open().Finish(Outcome{PID: pid, Losses: []trace.Loss{{Reason: reason}}})
}
