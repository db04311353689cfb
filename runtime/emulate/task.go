package emulate

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// task is a traced thread. Requests fail only once it has been killed, which
// wait then reports, so most results go unchecked.
type task struct {
	tid     int
	process *process
	call    syscallInfo // the system call that it is in, if op is an entry
	cpu     int

	blocksIll  bool     // as the program believes
	heldIll    *sigInfo // a SIGILL sent to it that it has yet to get
	newHandler uint64   // of the sigaction call that it is in
	// interrupted is the stack pointer at which it was just given a signal.
	interrupted uint64
}

type process struct {
	pid        int
	ignoresIll bool
}

// sigInfo is siginfo_t.
type sigInfo struct {
	signal, _, code, _ int32
	address            uint64 // or the sender
	_                  [104]byte
}

// syscallInfo is struct ptrace_syscall_info.
type syscallInfo struct {
	op     uint8
	_      [23]byte
	number uint64 // or the result
	args   [6]uint64
}

// No request blocks, so the scheduler need not hear of them.
func (t *task) request(request int, address, data uintptr) bool {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t.tid), address, data, 0, 0)
	return errno == 0
}

func exchange[T any](t *task, request int, address uintptr, data *T) bool {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t.tid), address, uintptr(unsafe.Pointer(data)), 0, 0)
	return errno == 0
}

func (t *task) resume(signal unix.Signal) { t.request(unix.PTRACE_SYSCALL, 0, uintptr(signal)) }

func (t *task) peek(address uint64) (word uint64, ok bool) {
	ok = exchange(t, unix.PTRACE_PEEKDATA, uintptr(address), &word)
	return word, ok
}

func (t *task) poke(address, word uint64) {
	t.request(unix.PTRACE_POKEDATA, uintptr(address), uintptr(word))
}

func (t *task) registers() (regs unix.PtraceRegs) {
	exchange(t, unix.PTRACE_GETREGS, 0, &regs)
	return regs
}

func (t *task) setRegister(offset uintptr, value uint64) {
	t.request(unix.PTRACE_POKEUSR, offset, uintptr(value))
}

func (t *task) eventMessage() (message uint64, ok bool) {
	ok = exchange(t, unix.PTRACE_GETEVENTMSG, 0, &message)
	return message, ok
}

// instruction reads as few words as it can: aligned ones, as the next page
// may be unmapped.
func (t *task) instruction(regs *unix.PtraceRegs) (instruction, bool) {
	var code [24]byte
	for size := 0; size < len(code); size += 8 {
		word, ok := t.peek(regs.Rip&^7 + uint64(size))
		if !ok {
			break
		}
		binary.LittleEndian.PutUint64(code[size:], word)
		if found, ok := decode(code[regs.Rip&7:size+8], regs); ok {
			return found, true
		}
	}
	return instruction{}, false
}

// load reads memory as the task would: unlike peek, it respects protection.
func (t *task) load(address uint64, size int) (uint64, bool) {
	var value [8]byte
	n, _ := unix.ProcessVMReadv(t.tid, []unix.Iovec{{Base: &value[0], Len: uint64(size)}},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	return binary.LittleEndian.Uint64(value[:]), n == size
}

// status returns a number from /proc/TID/status, or 0.
func status(tid int, field string, base int) uint64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	_, rest, _ := strings.Cut(string(text), "\n"+field+":\t")
	digits, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseUint(digits, base, 64)
	return value
}
