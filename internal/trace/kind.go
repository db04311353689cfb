package trace

// Kind says what a site does. The values are those of the trace format.
type Kind uint8

// Unless a kind says otherwise, Event.Addr is the address of the object.
const (
	Call   Kind = iota // only ever a caller
	Read               // plain access
	Write              // plain access
	Update             // plain read and write by one instruction with no lock prefix

	AtomicBegin // just before a locked instruction on Site.Size bytes: a release, after an acquire if Arg is 1
	AtomicEnd   // just after it: an acquire

	Lock     // a mutex, spinlock or rwlock is now held exclusively
	ReadLock // a rwlock is now held shared
	Unlock   // either hold is about to end

	CondWait   // about to wait, Arg is 1 if with a time limit; Unlock of the mutex follows
	CondWake   // the wait is over, Arg is 1 unless it timed out; Lock follows
	CondSignal // about to signal or broadcast

	BarrierInit   // Arg threads make a round
	BarrierArrive // about to wait
	BarrierLeave  // the wait is over

	Release // as by sem_post, or the end of a once routine
	Acquire // follows every earlier Release of the object
	Forget  // the object is initialised or destroyed; for a semaphore, Arg is 0 or 1 more than its value

	Spawn  // thread number Addr is about to be created; Arg is 1 if it starts detached
	Begin  // the first event of thread number Addr; without a Spawn, it is detached
	End    // the last event of thread number Addr
	Join   // thread number Addr has been joined
	Detach // thread number Addr will never be joined

	Alloc // Arg bytes at Addr are a new heap block, with no past
	Free  // the heap block or mapping at Addr is about to go; Arg is its size, 0 for a heap block
	Map   // Arg bytes at Addr are a new mapping or module, with no past
	Stack // Arg bytes at Addr are this thread's stack and TLS, with no past

	Order // only orders streams; decoders do not deliver it

	Offer // the plain store just made to Addr may be for another thread; Arg is the pointer that it leaves, or 0

	// Resume says that this thread's next records belong to window number Arg. Anything may be
	// missing between two windows, so accesses race only within one. A trace starts in window 0.
	Resume
	Account // adds Arg to the Measure that Addr names

	// Blocks says that the thread cannot go on, and has no time limit. Arg is the Kind that it
	// waits to do to Addr: Lock, ReadLock, Acquire or Join. An Arg of 0 says that the wait is over, as does
	// the event that it waited for.
	Blocks
)

// Measure is something that a process under a budget counts. Times are in nanoseconds.
type Measure uint8

// The values are those of the trace format.
const (
	Elapsed  Measure = iota // wall time
	Allowed                 // time that the budget gave to tracing
	Spent                   // time that threads spent on it
	Watched                 // wall time within windows
	Traced                  // time that threads ran traced code
	Bursts                  // times that hot code was traced
	HotSpots                // stretches of code that became hot
	Measures                // the number of measures
)

// IsAccess reports whether records of this kind are an Access, not an Event.
func (k Kind) IsAccess() bool { return k >= Read && k <= Update }
