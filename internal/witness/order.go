// Package witness names an order of a program's threads without addresses, so that it
// holds in another run, and keeps it in a file together with the command.
package witness

import (
	"strconv"
	"strings"

	"hardrace/internal/trace"
)

// Thread is a creation path: "0" is the main thread, and "0.2.1" the first that its
// second created. Threads that no traced call created are "x1", "x2" and so on.
type Thread string

// MainThread is the thread that a process starts with.
const MainThread Thread = "0"

// Child names the nth thread that t has tried to create, from 1.
func (t Thread) Child(nth int) Thread { return t + "." + Thread(strconv.Itoa(nth)) }

// Stranger names the nth thread, from 1, that began without a spawn.
func Stranger(nth int) Thread { return "x" + Thread(strconv.Itoa(nth)) }

// Place is a kind of step together with the call that makes it. A thread's beginning and end have no call.
type Place struct {
	Kind   trace.Kind
	Module string // the last part of trace.Module.Path
	Offset uint64 // the link-time address of the call
}

// Step is the Occurrence-th time, from 1, that a thread's trace has an event at a place.
type Step struct {
	Thread Thread
	Place
	Occurrence int
}

// Order says which thread runs when. Afterwards, and until Start, threads take fair turns.
type Order struct {
	// Start is the last step of the part that is left as it was, or nil if there is none.
	Start *Step
	// Turns each let one thread run until it has taken that step, and up to its next.
	Turns []Step
}

// IsStep reports whether events at a site may be named in an Order.
func IsStep(site *trace.Site) bool {
	if site.Kind == trace.Release || site.Kind == trace.Acquire {
		return strings.HasPrefix(site.Via, "sem_")
	}
	return HasSteps(site.Kind)
}

// HasSteps reports whether any event of a kind is a step.
func HasSteps(kind trace.Kind) bool {
	switch kind {
	case trace.Lock, trace.ReadLock, trace.Unlock, trace.CondWait, trace.CondWake, trace.CondSignal, trace.BarrierArrive,
		trace.BarrierLeave, trace.Release, trace.Acquire, trace.Spawn, trace.Begin, trace.End, trace.Join:
		return true
	}
	return false
}
