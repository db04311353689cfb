package gdb

import (
	"fmt"
	"slices"
	"strings"

	"hardrace/internal/x86"
)

// Copies of functions have no line tables. But the original code is still there, and has the same
// frames, so a stop moves the program counter and the return addresses to it. `continue` moves them back.

// script is commands for gdb. They hold nothing but numbers from the program.
type script struct{ strings.Builder }

func (s *script) line(format string, values ...any) { fmt.Fprintf(&s.Builder, format+"\n", values...) }

var registerNames = strings.Fields("rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15")

// touches is a condition that the instruction is about to touch the access's address, or "" if that cannot be told.
func (a Access) touches(p place) string {
	const longest = 15
	code := p.module.file.Bytes(a.Offset)
	insts := x86.Sweep(nil, code[:min(len(code), longest)], a.Offset)
	if len(insts) == 0 {
		return ""
	}
	inst, mem := &insts[0], insts[0].Mem
	if !inst.Accesses() || inst.Flow != x86.Next || inst.Has(x86.Gather|x86.String|x86.Unbounded|x86.Addr32) || mem.Regs() == 0 {
		return ""
	}
	distance := fmt.Sprintf("%#xul", a.Addr-uint64(mem.Disp))
	if mem.Base < x86.RIP {
		distance += " - (long)$" + registerNames[mem.Base]
	}
	if mem.Index < x86.RIP {
		distance += fmt.Sprintf(" - (long)$%s * %d", registerNames[mem.Index], mem.Scale)
	}
	if mem.Segment == x86.FS {
		distance += " - $fs_base"
	}
	return fmt.Sprintf(" && ((%s) & %#xul) < %d", distance, a.SteadyBits, mem.Size)
}

// runTo leaves alone the signals that a program may use on the way. Conditions are in C, whatever the program is in.
func runTo(a Access, p place) string {
	var s script
	s.line("handle all nostop noprint pass\nhandle SIGSEGV SIGBUS SIGFPE SIGILL SIGABRT stop print")
	s.line("set print thread-events off\nset language c\nset $hardrace_hits = 0")
	s.line("tbreak *%#x if $fs_base == %#x%s && $hardrace_hits++ >= %d", p.copy, a.ThreadPointer, a.touches(p), a.Earlier)
	s.line("commands\nsilent\nend\nset language auto")
	return s.String()
}

// showOriginals moves the return addresses, and has `continue` undo that after the commands in first.
func (s *script) showOriginals(threads []thread, first string) {
	var undo script
	for _, t := range threads {
		for _, f := range t.frames {
			s.line("set var *(long *)%#x = %#x", f.slot, f.original)
			undo.line("set var *(long *)%#x = *(long *)%#[1]x == %#x ? %#x : *(long *)%#[1]x", f.slot, f.original, f.copy)
		}
	}
	s.line("set $hardrace_moved = 1\ndefine hook-continue\nset language c\nif $hardrace_moved\nset $hardrace_moved = 0")
	s.WriteString(first + undo.String())
	s.line("end\nset language auto\nend")
}

func atAccess(p place, d door, threadPointer uint64, threads []thread) string {
	var s, back script
	s.line("set language c\nif $_thread == 0 || (long)$pc != %#x", p.copy)
	s.line(`echo hardrace: this run did not come to the racing access.\n` + "\nset language auto\nelse")
	back.line("if $_thread == $hardrace_thread\nselect-frame 0\nif (long)$pc == %#x && (long)$sp == $hardrace_sp && $fs_base == %#x", p.original, threadPointer)
	back.line("set $pc = %#x\nend\nend", p.copy)
	s.line("set $hardrace_thread = $_thread\nset $hardrace_sp = (long)$sp")
	s.showOriginals(threads, back.String())
	for i, b := range d.code {
		s.line("set var *(unsigned char *)%#x = %#x", d.addr+uint64(i), b)
	}
	s.line("set $pc = %#x\nset language auto", p.original)
	s.line(`echo hardrace: stopped before the racing access.\n` + "\nframe\nend")
	return s.String()
}

// atDeadlock selects the innermost traced frame of a thread.
func atDeadlock(tid int, threads []thread) string {
	var s script
	s.line("set language c")
	s.showOriginals(threads, "")
	s.line(`echo hardrace: stopped at the deadlock; "thread apply all backtrace" shows every thread.\n`)
	if i := slices.IndexFunc(threads, func(t thread) bool { return t.tid == tid }); i >= 0 && len(threads[i].frames) > 0 {
		s.line("set $hardrace_thread = $_thread")
		s.line("thread apply all -q set $hardrace_thread = (long)$sp == %#x ? $_thread : $hardrace_thread", threads[i].stackPointer)
		s.line("thread $hardrace_thread")
		const enough = 32
		s.WriteString("while 1")
		for _, f := range threads[i].frames[:min(len(threads[i].frames), enough)] {
			fmt.Fprintf(&s.Builder, " && (long)$pc != %#x", f.original)
		}
		s.line("\nup-silently\nend")
	}
	s.line("set language auto\nframe")
	return s.String()
}
