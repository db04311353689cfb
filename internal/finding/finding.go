// Package finding holds what a detector found in one process, before any
// address is given a name.
package finding

import (
	"time"

	"hardrace/internal/trace"
)

// Process is the outcome of analysing one process's trace.
type Process struct {
	PID int
	// Host, First and Last say where and when it ran. Zero values mean here and now.
	Host        string
	First, Last time.Time
	Modules     []trace.Module
	// Races has an entry for each pair of code locations, and for the first few
	// other pairs of stacks that lead there.
	Races []Race
	// Potential is kept in the same way. It has the pairs that only the order of
	// critical sections kept apart, if those were looked for, and may repeat Races.
	Potential []Race
	// Pruned is kept in the same way.
	Pruned []Pruned
	// Waits has the threads that were blocked when the trace ended, stuck or not.
	Waits     []Wait
	Deadlocks []Deadlock
	Losses    []trace.Loss
	// Account is all zero unless the process ran under a budget.
	Account Account
	// HasGaps says that races were looked for only within windows.
	HasGaps bool
	// Names and RacyEvents are nil unless the trace is an STD trace.
	Names      *Names
	RacyEvents *int
}

// Account has the total of each trace.Measure.
type Account [trace.Measures]uint64

// Race is two accesses to one byte that nothing orders.
type Race struct {
	Addr uint64 // the first byte that both touch
	// Accesses are in the order the detector met them.
	Accesses [2]Access
	// Block is nil unless Addr is in a live heap block, mapping or stack, or in
	// one that an access freed.
	Block *Block
	Evidence
}

// Evidence says how a finding is known. The zero value is for one that happened in a plain run.
type Evidence struct {
	Unconfirmed bool   // it was predicted, and not seen to happen
	Witness     string // the path of a file that replays it
}

// Pruned is a pair of plain moves that would be a Race, had they not been taken
// for a release and an acquire. Accesses[0] sends and Accesses[1] receives.
type Pruned struct {
	Race
	Reason Reason
}

// Reason says why a pair was pruned, in the words of reports.
type Reason string

// The receiver waited for a flag, or for a pointer that it then followed.
const (
	AdHocSync       Reason = "ad-hoc-sync"
	AddressTransfer Reason = "address-transfer"
)

// Access is one side of a race.
type Access struct {
	Site   *trace.Site // its Kind is Read, Write, Update, AtomicBegin or Free
	Size   uint64      // bytes that the instruction or library call touched
	Thread Thread
	Locks  []Lock // in the order they were taken
}

// Thread says where a thread came from.
type Thread struct {
	ID      trace.ThreadID
	Creator trace.ThreadID
	Created *trace.Site // nil for the main thread and threads that glibc started
}

// Lock is a lock held at an access.
type Lock struct {
	Addr   uint64
	Shared bool
	Taken  *trace.Site
}

// Block is a range of memory that one thread obtained at one site.
type Block struct {
	Addr, Size uint64
	Site       *trace.Site // its Kind is Alloc, Map or Stack
	Thread     trace.ThreadID
}
