package emulate

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// When an instruction faults with SIGILL blocked, the kernel unblocks it and
// forgets the program's handler. So SIGILL is never really blocked while a task
// runs: task.blocksIll stands for that bit of its mask, and is put back wherever
// the program could see it. An ignored SIGILL is forgotten likewise, and
// process.ignoresIll stands for that.

const (
	illBit        = 1 << (unix.SIGILL - 1)
	sigIgnore     = 1
	sentToThread  = -6  // SI_TKILL
	addressAbsent = 1   // SEGV_MAPERR
	addressDenied = 2   // SEGV_ACCERR
	restartNoHand = 514 // ERESTARTNOHAND
	contextMask   = 296 // offsetof(ucontext_t, uc_sigmask)
)

func (t *task) mask() (mask uint64) {
	exchange(t, unix.PTRACE_GETSIGMASK, unsafe.Sizeof(mask), &mask)
	return mask
}

func (t *task) setMask(mask uint64) { exchange(t, unix.PTRACE_SETSIGMASK, unsafe.Sizeof(mask), &mask) }

// showMask gives the kernel the mask that the program believes in.
func (t *task) showMask() {
	if t.blocksIll {
		t.setMask(t.mask() | illBit)
		t.blocksIll = false
	}
}

// hideMask takes over the kernel's bit for SIGILL.
func (t *task) hideMask() {
	if mask := t.mask(); mask&illBit != 0 {
		t.setMask(mask &^ illBit)
		t.blocksIll = true
	}
	t.raiseHeld()
}

func (t *task) raiseHeld() {
	if t.heldIll != nil && !t.blocksIll {
		_ = unix.Tgkill(t.process.pid, t.tid, unix.SIGILL)
	}
}

func (t *task) onSyscall() {
	var info syscallInfo
	exchange(t, unix.PTRACE_GET_SYSCALL_INFO, unsafe.Sizeof(info), &info)
	if info.op == unix.PTRACE_SYSCALL_INFO_ENTRY {
		t.call = info
		t.enterCall()
	} else if t.call.op == unix.PTRACE_SYSCALL_INFO_ENTRY {
		t.leaveCall(info.number == 0)
		t.call = syscallInfo{}
	}
	t.resume(0)
}

func (t *task) enterCall() {
	switch t.call.number {
	case unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN:
		t.showMask()
	case unix.SYS_RT_SIGACTION:
		if int32(t.call.args[0]) == int32(unix.SIGILL) {
			t.newHandler, _ = t.peek(t.call.args[1])
		}
	}
}

func (t *task) leaveCall(succeeded bool) {
	switch t.call.number {
	case unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN:
		t.hideMask()
	case unix.SYS_RT_SIGACTION:
		if int32(t.call.args[0]) != int32(unix.SIGILL) || !succeeded {
			return
		}
		if old := t.call.args[2]; old != 0 && t.process.ignoresIll {
			t.poke(old, sigIgnore)
		}
		if t.call.args[1] != 0 {
			t.process.ignoresIll = t.newHandler == sigIgnore
		}
	}
}

// deliver passes a signal on, and has the task stop again before it runs,
// since entering a handler changes its mask.
func (t *task) deliver(signal unix.Signal) {
	regs := t.registers()
	// Only a traced task is woken by a signal that it ignores. A call such as
	// epoll_wait must not fail for that.
	if int64(regs.Orig_rax) >= 0 && regs.Orig_rax != unix.SYS_CLOSE && int64(regs.Rax) == -int64(unix.EINTR) {
		t.setRegister(unsafe.Offsetof(regs.Rax), 1<<64-restartNoHand)
	}
	t.interrupted = regs.Rsp
	t.request(unix.PTRACE_INTERRUPT, 0, 0)
	t.resume(signal)
}

// afterDelivery corrects both masks if the task has just entered a handler.
func (t *task) afterDelivery() {
	if t.interrupted == 0 {
		return
	}
	if regs := t.registers(); regs.Rsp != t.interrupted {
		if saved, ok := t.peek(regs.Rdx + contextMask); ok && t.blocksIll {
			t.poke(regs.Rdx+contextMask, saved|illBit)
		}
		t.hideMask()
	}
	t.interrupted = 0
}

// onOwnFault handles an illegal instruction that is no PTWRITE.
func (t *task) onOwnFault() {
	if t.blocksIll {
		t.showMask()
		t.resume(0) // it faults again, now fatally
		return
	}
	t.deliver(unix.SIGILL)
}

// onSentIll handles a SIGILL from kill or the like.
func (tr *tracer) onSentIll(t *task, info sigInfo) {
	switch {
	case t.blocksIll:
		receiver := t
		for _, other := range tr.tasks {
			if info.code != sentToThread && other.process == t.process && !other.blocksIll {
				receiver = other
			}
		}
		if receiver.heldIll == nil {
			receiver.heldIll = &info
			receiver.raiseHeld()
		}
		t.deliver(0)
	case t.process.ignoresIll:
		t.heldIll = nil
		t.deliver(0)
	default:
		if t.heldIll != nil {
			exchange(t, unix.PTRACE_SETSIGINFO, 0, t.heldIll)
			t.heldIll = nil
		}
		t.deliver(unix.SIGILL)
	}
}

// segfault does what the CPU does for a memory operand that cannot be read.
func (t *task) segfault(address uint64) {
	info := sigInfo{signal: int32(unix.SIGSEGV), code: addressAbsent, address: address}
	if _, mapped := t.peek(address); mapped {
		info.code = addressDenied
	}
	const bit = 1 << (unix.SIGSEGV - 1)
	if (t.mask()|status(t.tid, "SigIgn", 16))&bit != 0 {
		// Only a real fault is fatal whatever the program has asked for.
		t.setRegister(unsafe.Offsetof(unix.PtraceRegs{}.Rip), 0)
		t.resume(0)
		return
	}
	exchange(t, unix.PTRACE_SETSIGINFO, 0, &info)
	t.deliver(unix.SIGSEGV)
}
