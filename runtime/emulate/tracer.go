package emulate

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	traceOptions = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK |
		unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACEEXEC
	syscallStop = unix.SIGTRAP | 0x80
	// wait favours some tasks, which could starve the one that they spin for.
	// So after this many stops, every task that is waiting gets a turn.
	fairnessPeriod = 16
)

// tracer follows the tasks with ptrace. Only the thread that attached may use it.
type tracer struct {
	machine *Machine
	tasks   map[int]*task
	// early holds new tasks that were heard of before their parent's report.
	early map[int]unix.WaitStatus
}

type stop struct {
	tid    int
	status unix.WaitStatus
}

func attach(pid int, machine *Machine) (*tracer, error) {
	first := &task{tid: pid, process: &process{pid: pid, ignoresIll: status(pid, "SigIgn", 16)&illBit != 0}}
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(pid), 0, traceOptions, 0, 0); errno != 0 {
		return nil, fmt.Errorf("emulation cannot attach to process %d (%w): it needs ptrace, with no debugger attached and kernel.yama.ptrace_scope at most 1", pid, errno)
	}
	tr := &tracer{machine: machine, tasks: map[int]*task{pid: first}, early: map[int]unix.WaitStatus{}}
	machine.named(first, false)
	first.request(unix.PTRACE_INTERRUPT, 0, 0)
	if next, ok := wait(0); ok {
		first.hideMask()
		tr.handle(next)
	}
	return tr, nil
}

func wait(options int) (stop, bool) {
	for {
		var status unix.WaitStatus
		tid, err := unix.Wait4(-1, &status, unix.WALL|unix.WNOTHREAD|options, nil)
		if !errors.Is(err, unix.EINTR) {
			return stop{tid, status}, tid > 0
		}
	}
}

// run returns when the last task has gone.
func (tr *tracer) run() {
	var ready []stop
	for round := 0; ; round++ {
		next, ok := wait(0)
		if !ok {
			return
		}
		ready = append(ready[:0], next)
		for round%fairnessPeriod == 0 && len(ready) < len(tr.tasks) {
			if next, ok = wait(unix.WNOHANG); !ok {
				break
			}
			ready = append(ready, next)
		}
		for _, next := range ready {
			tr.handle(next)
		}
		tr.adoptOrphans()
	}
}

func (tr *tracer) handle(s stop) {
	t := tr.tasks[s.tid]
	event := int(s.status >> 16)
	switch signal := s.status.StopSignal(); {
	case event == unix.PTRACE_EVENT_EXEC:
		tr.onExec(s.tid)
	case t == nil:
		tr.early[s.tid] = s.status
	case !s.status.Stopped():
		delete(tr.tasks, t.tid)
		tr.machine.exited(t)
	case event == unix.PTRACE_EVENT_STOP:
		t.afterDelivery()
		if signal == unix.SIGTRAP {
			t.resume(0)
		} else {
			t.request(unix.PTRACE_LISTEN, 0, 0) // stay stopped until SIGCONT
		}
	case event != 0:
		if child, ok := t.eventMessage(); ok {
			tr.adopt(t, int(child))
		}
		t.resume(0)
	case signal == syscallStop:
		t.onSyscall()
	case signal == unix.SIGILL:
		tr.onIll(t)
	default:
		t.deliver(signal)
	}
}

func (tr *tracer) onIll(t *task) {
	var info sigInfo
	if !exchange(t, unix.PTRACE_GETSIGINFO, 0, &info) {
		return
	}
	if info.code <= 0 {
		tr.onSentIll(t, info)
		return
	}
	regs := t.registers()
	found, ok := t.instruction(&regs)
	if !ok {
		t.onOwnFault()
		return
	}
	payload := found.operand
	if found.inMemory {
		if payload, ok = t.load(found.operand, found.size); !ok {
			t.segfault(found.operand)
			return
		}
	}
	tr.machine.write(t, payload, found.size, regs.Rip)
	t.setRegister(unsafe.Offsetof(regs.Rip), regs.Rip+found.length)
	t.resume(0)
}

func (tr *tracer) adopt(parent *task, tid int) {
	child := &task{tid: tid, process: parent.process, blocksIll: parent.blocksIll}
	if isThread := unix.Tgkill(parent.process.pid, tid, 0); errors.Is(isThread, unix.ESRCH) {
		child.process = &process{pid: tid, ignoresIll: parent.process.ignoresIll}
	}
	tr.tasks[tid] = child
	tr.machine.forked(parent, child)
	if status, ok := tr.early[tid]; ok {
		delete(tr.early, tid)
		tr.handle(stop{tid, status})
	}
}

// adoptOrphans starts the tasks whose parent was killed before it could report them.
func (tr *tracer) adoptOrphans() {
	if len(tr.early) == 0 {
		return
	}
	for _, t := range tr.tasks {
		switch t.call.number {
		case unix.SYS_CLONE, unix.SYS_CLONE3, unix.SYS_FORK, unix.SYS_VFORK:
			return
		}
	}
	for tid, status := range tr.early {
		delete(tr.early, tid)
		if status.Stopped() {
			tr.tasks[tid] = &task{tid: tid, process: &process{pid: tid}}
			tr.handle(stop{tid, status})
		}
	}
}

// onExec lets go. Whichever thread called exec now has the leader's id.
func (tr *tracer) onExec(pid int) {
	t := &task{tid: pid, process: &process{pid: pid}}
	former, _ := t.eventMessage()
	if caller := tr.tasks[int(former)]; caller != nil {
		t.blocksIll, t.cpu = caller.blocksIll, caller.cpu
	}
	for _, tid := range []int{int(former), pid} {
		if gone := tr.tasks[tid]; gone != nil {
			tr.machine.left(gone)
			delete(tr.tasks, tid)
		}
	}
	tr.machine.named(t, true)
	t.showMask()
	t.request(unix.PTRACE_DETACH, 0, 0)
}
