// Package pt decodes the PTWRITE payloads in a perf.data file of Intel
// Processor Trace, and gives each its thread and its time.
package pt

import "hardrace/internal/perfdata"

// A Write is one executed PTWRITE.
type Write struct {
	Payload uint64
	IP      uint64 // of the instruction; 0 without a FUP
	Time    uint64 // perf's, in nanoseconds
}

// A Task is a thread of a process.
type Task struct{ PID, TID uint32 }

// A Sink receives a recording from one goroutine, merged over CPUs in order
// of time. Each thread's writes come in its program order.
type Sink interface {
	// Start comes first, with how many nanoseconds a Write's time may be off.
	Start(resolution uint64)
	// Writes may not keep the slice.
	Writes(task Task, batch []Write)
	// Fork announces a thread or process, after the parent's earlier writes and before the child's.
	Fork(parent, child Task)
	Exec(task Task)
	// Gap says that writes after this time may be missing. It comes before
	// every write that is later than the start of the loss.
	Gap(time uint64, reason string)
}

// IsPerfData reports whether a file with these first 8 bytes is a perf.data.
func IsPerfData(head []byte) bool { return perfdata.HasMagic(head) }
