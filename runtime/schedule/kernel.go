package schedule

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A thread may block in any call: a read, a raw futex, a lock inside glibc. The kernel wakes it
// before the waker's call returns, so its state in /proc says for certain whether it is on its way back.

// comingBack bounds the wait for a thread that has woken, which may be busy in untraced code.
const comingBack = time.Second

// kernelThread keeps a thread's file in /proc open.
type kernelThread struct{ stat *os.File }

func (k *kernelThread) close() {
	if k.stat != nil {
		_ = k.stat.Close()
		k.stat = nil
	}
}

func (s *scheduler) procFile(t *Thread, name string) string {
	return fmt.Sprintf("/proc/%d/task/%d/%s", s.process.pid(), t.TID(), name)
}

// stateOf returns the letter of proc_pid_stat(5), which is X for a thread that does not exist.
func (s *scheduler) stateOf(t *Thread) byte {
	if t.kernel.stat == nil && t.TID() != 0 {
		t.kernel.stat, _ = os.Open(s.procFile(t, "stat"))
	}
	var text [128]byte
	size, _ := t.kernel.stat.ReadAt(text[:], 0)
	if end := bytes.LastIndexByte(text[:size], ')'); end >= 0 && end+2 < size {
		return text[end+2]
	}
	return 'X'
}

func (s *scheduler) isAsleep(t *Thread) bool { return s.stateOf(t) == 'S' }

// isAtRest reports whether a thread is dead or asleep.
func (s *scheduler) isAtRest(t *Thread) bool {
	state := s.stateOf(t)
	return state == 'X' || state == 'Z' || state == 'S'
}

// awaitDeath keeps what glibc does at a thread's end, and a join, from overlapping the next turn.
func (s *scheduler) awaitDeath(t *Thread) {
	for start := time.Now(); !s.isAtRest(t) && time.Since(start) < comingBack; {
		_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
}

func (s *scheduler) comesBack(t *Thread) bool {
	for start := time.Now(); ; {
		rings := s.control.doorbell.Load()
		state := s.stateOf(t)
		if t.seat.state.Load() == parked {
			return true
		}
		if state != 'R' && state != 'D' || time.Since(start) > comingBack || s.process.hasExited.Load() {
			return false
		}
		s.control.listen(rings, firstLook)
	}
}

// awaitsOutside is false for a thread that only another of the process can wake.
func (s *scheduler) awaitsOutside(t *Thread) bool {
	if !t.IsOutside {
		return false
	}
	const private = 128
	text, _ := os.ReadFile(s.procFile(t, "syscall"))
	fields := strings.Fields(string(text))
	if len(fields) < 5 || fields[0] != strconv.Itoa(unix.SYS_FUTEX) || fields[4] != "0x0" {
		return true
	}
	operation, _ := strconv.ParseUint(fields[2], 0, 64)
	return operation&private == 0
}
