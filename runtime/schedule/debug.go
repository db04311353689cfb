package schedule

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"hardrace/internal/trace"
)

// Debug asks for the same addresses in every run, and may hold a thread up without changing the order.
type Debug struct {
	// The Thread pauses after Times operations of that Kind at Offset, unless Times is 0.
	Thread trace.ThreadID
	Kind   trace.Kind
	Offset uint64
	Times  int
	// OnPause gets the thread's %fs base. The thread goes on when it returns.
	OnPause func(pid int, threadPointer uint64)

	// HasFixedAddresses is set if the host allowed that. Containers often do not.
	HasFixedAddresses bool
}

// pause mirrors struct hr_debug.
type pause struct {
	isWanted, thread, kind, left uint32
	offset                       uint64
	threadPointer                atomic.Uint64 // of the thread that has paused
}

// apply must be called on the thread that starts the program, and undo too.
func (d *Debug) apply(p *pause) (undo func()) {
	if d == nil {
		return func() {}
	}
	p.isWanted, p.thread, p.kind, p.left, p.offset = 1, uint32(d.Thread), uint32(d.Kind), uint32(d.Times), d.Offset
	const query, noRandomize = 0xffffffff, 0x0040000
	old, _, _ := unix.RawSyscall(unix.SYS_PERSONALITY, query, 0, 0)
	_, _, errno := unix.RawSyscall(unix.SYS_PERSONALITY, old|noRandomize, 0, 0)
	d.HasFixedAddresses = errno == 0
	return func() { _, _, _ = unix.RawSyscall(unix.SYS_PERSONALITY, old, 0, 0) }
}

func (p *process) servePause() {
	if pointer := p.control.pause.threadPointer.Load(); pointer != 0 {
		p.debug.OnPause(p.pid(), pointer)
		p.control.pause.threadPointer.Store(0)
	}
}
