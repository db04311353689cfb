package stuck

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The futex operations that sleep, from linux/futex.h. Each has its time limit as the fourth argument.
const (
	futexWait, futexLockPI, futexWaitBitset, futexLockPI2 = 0, 6, 9, 13
	futexPrivate, futexClockRealtime                      = 128, 256
)

// harmlessSignals come only from a thread that runs: faults, failed writes, and glibc's own two.
const harmlessSignals = 1<<(unix.SIGILL-1) | 1<<(unix.SIGTRAP-1) | 1<<(unix.SIGABRT-1) | 1<<(unix.SIGBUS-1) | 1<<(unix.SIGFPE-1) |
	1<<(unix.SIGSEGV-1) | 1<<(unix.SIGPIPE-1) | 1<<(unix.SIGXFSZ-1) | 1<<(unix.SIGSYS-1) | 1<<31 | 1<<32

// task is a thread as the kernel sees it.
type task struct {
	// futex is the word on which it sleeps with no time limit and out of other processes' reach, or 0.
	futex     uint64
	isRunning bool
	sleeps    uint64 // how often it has gone to sleep
}

// snapshot is a process as the kernel sees it.
type snapshot struct {
	tasks       map[string]task
	hasHandlers bool
	shared      [][2]uint64 // mappings
}

func (s *snapshot) isShared(addr uint64) bool {
	for _, mapping := range s.shared {
		if mapping[0] <= addr && addr < mapping[1] {
			return true
		}
	}
	return false
}

// takeSnapshot returns nil if the process is stopped, or cannot be read whole.
func takeSnapshot(pid int) *snapshot {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	if err != nil {
		return nil
	}
	s := &snapshot{tasks: map[string]task{}}
	for _, entry := range entries {
		if !s.addTask(fmt.Sprintf("/proc/%d/task/%s/", pid, entry.Name())) {
			return nil
		}
	}
	return s
}

func (s *snapshot) addTask(folder string) bool {
	call, callErr := os.ReadFile(folder + "syscall")
	status := readStatus(folder)
	switch state := status("State"); {
	case state == "" || state == "Z" || state == "X":
		// One that has just gone counts as running, since it may have woken another.
		if state != "Z" {
			s.tasks[folder] = task{isRunning: true}
		}
		return true
	case state == "T" || state == "t" || callErr != nil:
		return false
	}
	if s.shared == nil {
		handlers, err := strconv.ParseUint(status("SigCgt"), 16, 64)
		if s.hasHandlers = handlers&^harmlessSignals != 0; err != nil || !s.readMappings(folder) {
			return false
		}
	}
	t := task{isRunning: status("State") == "R"}
	t.sleeps, _ = strconv.ParseUint(status("voluntary_ctxt_switches"), 10, 64)
	var number, word, operation, value, limit uint64
	if _, err := fmt.Sscan(string(call), &number, &word, &operation, &value, &limit); err == nil && number == unix.SYS_FUTEX && limit == 0 {
		switch uint32(operation) &^ (futexPrivate | futexClockRealtime) {
		case futexWait, futexLockPI, futexWaitBitset, futexLockPI2:
			if status("State") == "S" && !s.isShared(word) {
				t.futex = word
			}
		}
	}
	s.tasks[folder] = t
	return true
}

func (s *snapshot) readMappings(folder string) bool {
	text, err := os.ReadFile(folder + "maps")
	s.shared = [][2]uint64{}
	for line := range strings.Lines(string(text)) {
		var from, to uint64
		var rights string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &rights); err != nil {
			return false
		}
		if strings.HasSuffix(rights, "s") {
			s.shared = append(s.shared, [2]uint64{from, to})
		}
	}
	return err == nil
}

// readStatus returns a function that gives the first word of a field, or "".
func readStatus(folder string) func(field string) string {
	data, _ := os.ReadFile(folder + "status")
	text := string(data)
	return func(field string) string {
		_, rest, _ := strings.Cut(text, "\n"+field+":")
		for word := range strings.FieldsSeq(rest) {
			return word
		}
		return ""
	}
}

// isDescendant guards against a process that knows itself by its number in another namespace.
func isDescendant(pid int) bool {
	for pid > 1 && pid != os.Getpid() {
		pid, _ = strconv.Atoi(readStatus(fmt.Sprintf("/proc/%d/", pid))("PPid"))
	}
	return pid == os.Getpid()
}
