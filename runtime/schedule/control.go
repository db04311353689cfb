package schedule

import (
	"math"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"hardrace/internal/futex"
	"hardrace/internal/trace"
)

// This file mirrors runtime/inject/src/schedule.h.

// Operations are those of trace.Kind, and these.
const (
	GoesOn trace.Kind = 64 + iota
	Yields
	Sleeps
	Tries
	FutexWaits
	FutexWakes
	Cancels
	Broadcasts
	FailsToSpawn
	EndsProcess
)

// Never is the deadline of what has none.
const Never = math.MaxInt64

type verdict uint32

const (
	proceed verdict = iota
	timedOut
	interrupted
	cancelled
	isSerial
)

const (
	running uint32 = 1 + iota
	holding
	parked
	outside
	gone
)

// Op is something that a thread has done, or is about to.
type Op struct {
	Kind trace.Kind
	// IsBlocked says that it has been tried, and could not be done.
	IsBlocked bool
	Module    trace.ModuleID
	Arg       uint32
	// Offset is that of the innermost call in traced code. Object is an address, or a thread's number.
	Offset, Object uint64
	Deadline       int64 // in virtual nanoseconds
}

type seat struct {
	state, mayGo atomic.Uint32
	verdict      verdict
	tid          atomic.Uint32
	number       uint32
	wasSignalled atomic.Uint32
	next         Op
	_            [8]byte
}

type control struct {
	pid, doorbell, seatCount, surprises, hasTimer atomic.Uint32

	steps                                          int32
	watchedLeft, stopsAtSteps, logged, watchedKind uint32
	watchedOffset                                  uint64
	now                                            int64
	skipsAccesses                                  uint32
	_                                              [4]byte

	seats   [16384]seat
	log     [8192]Op
	modules [1024][256]byte
	pause   pause
}

func newControl() (*control, *os.File, error) {
	fd, err := unix.MemfdCreate("hardrace-control", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	file := os.NewFile(uintptr(fd), "control")
	var memory unsafe.Pointer
	if err = file.Truncate(int64(unsafe.Sizeof(control{}))); err == nil {
		memory, err = unix.MmapPtr(fd, 0, nil, unsafe.Sizeof(control{}), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return (*control)(memory), file, nil
}

func (c *control) unmap() error { return unix.MunmapPtr(unsafe.Pointer(c), unsafe.Sizeof(*c)) }

func (c *control) ring() {
	c.doorbell.Add(1)
	futex.Wake(&c.doorbell, 1)
}

// listen returns once the doorbell has rung since it stood at rings, or after the timeout.
func (c *control) listen(rings uint32, timeout time.Duration) {
	const spins = 20000 // some microseconds, which most turns are over in
	for range spins {
		if c.doorbell.Load() != rings {
			return
		}
	}
	futex.Wait(&c.doorbell, rings, timeout)
}

// letGo gives the seat's thread the turn.
func (s *seat) letGo(v verdict) {
	const sleeping = 2
	s.verdict = v
	s.state.Store(holding)
	if s.mayGo.Swap(1) == sleeping {
		futex.Wake(&s.mayGo, 1)
	}
}
