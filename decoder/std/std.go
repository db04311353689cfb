// Package std reads traces in the STD format of race prediction research: one event
// a line, as thread|op(operand)|location. docs/std.md describes it.
package std

import "hardrace/internal/finding"

// Op says what an event does to its operand.
type Op uint8

// The operand is a variable, a lock or a thread.
const (
	Other Op = iota // says nothing about order, and has no operand
	Read
	Write
	Request // is about to Acquire
	Acquire
	Release
	Fork // precedes the later events of a thread
	Join // follows the earlier events of a thread
)

// Event has indexes into the names of its trace.
type Event struct {
	Line, Thread, Operand, Location int32
	Op                              Op
}

// Trace is a whole file. The inner holds of a re-entrant lock are Other.
type Trace struct {
	Events []Event
	Names  finding.Names
}
