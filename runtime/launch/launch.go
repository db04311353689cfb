// Package launch runs a traced program as if it had been started directly, and
// reads its trace while it runs.
package launch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"hardrace/decoder"
)

const (
	// A traced process looks for the arena among these descriptors of its
	// ancestors. runtime/inject/src/reader.c must agree.
	firstDescriptor, lastDescriptor = 200, 201

	// execGrace is how long a descendant that does not hold the arena gets to
	// take it: a process lets go of it for a moment when it calls exec.
	execGrace = 200 * time.Millisecond
)

// Find returns the file that a shell would run for name.
func Find(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	path, err := exec.LookPath(name)
	if err == nil || errors.Is(err, exec.ErrDot) {
		return path, nil
	}
	if _, err := os.Stat(name); err == nil {
		return "", fmt.Errorf("%s: not found on PATH; write ./%[1]s for the file in this folder", name)
	}
	return "", fmt.Errorf("%s: not found on PATH; check the name, or give its path", name)
}

// FindFile is Find for a file that is only looked at: the working folder comes first.
func FindFile(name string) (string, error) {
	if _, err := os.Lstat(name); err == nil {
		return name, nil
	}
	return Find(name)
}

// Run runs the traced program at path, with args from argv[0] on, and delivers
// each of its processes to a Consumer. It returns when the last traced process
// has ended, with the status of the first.
//
// Run takes over this process's signals and waits for all of its children.
// If collector is not empty, it is how a program that can use PTWRITE starts one.
func Run(path string, args, collector []string, open func() decoder.Consumer) (status int, err error) {
	live, err := decoder.NewLive()
	if err != nil {
		return 0, err
	}
	defer func() { _ = live.Close() }()
	live.SetCollector(collector)
	arena, err := showArena(live.File())
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(arena) }()
	// An orphan must go on finding us among its ancestors.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("adopt the program's daemons: %w", err)
	}
	signals, err := catch(relayedSignals())
	if err != nil {
		return 0, fmt.Errorf("relay signals to the program: %w", err)
	}
	defer signals.close()

	program := &family{}
	if program.first, err = spawn(path, args); err != nil {
		return 0, fmt.Errorf("%s: cannot be run: %w", args[0], err)
	}
	go func() {
		program.reap()
		live.Wake()
	}()
	go program.relay(signals)
	writers := writerWatch{program: program, arena: arena}
	if err := live.Drain(open, writers.gone); err != nil {
		return 0, err
	}
	return program.status, nil
}

// Probe returns what would keep Run from reading a trace on this host.
func Probe() error {
	live, err := decoder.NewLive()
	if err != nil {
		return err
	}
	defer func() { _ = live.Close() }()
	arena, err := showArena(live.File())
	if err != nil {
		return err
	}
	return unix.Close(arena)
}

func showArena(arena *os.File) (int, error) {
	fd, err := unix.FcntlInt(arena.Fd(), unix.F_DUPFD_CLOEXEC, firstDescriptor)
	if err != nil {
		return 0, fmt.Errorf("descriptor %d cannot be used: %w; raise `ulimit -n`", firstDescriptor, err)
	}
	if fd > lastDescriptor {
		_ = unix.Close(fd)
		return 0, fmt.Errorf("descriptors %d and %d are both open; close one of them", firstDescriptor, lastDescriptor)
	}
	if _, err := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd)); err != nil {
		_ = unix.Close(fd)
		return 0, fmt.Errorf("%w; mount /proc", err)
	}
	return fd, nil
}

// writerWatch tells when nothing more will be written to the arena. Each
// writer holds a shared lock on it.
type writerWatch struct {
	program     *family
	arena       int
	unheldSince time.Time
}

func (w *writerWatch) gone() bool {
	if !w.program.ended.Load() {
		return false
	}
	if w.program.empty.Load() {
		return true
	}
	if unix.Flock(w.arena, unix.LOCK_EX|unix.LOCK_NB) != nil {
		w.unheldSince = time.Time{}
		return false
	}
	if w.unheldSince.IsZero() {
		w.unheldSince = time.Now()
	}
	if time.Since(w.unheldSince) >= execGrace {
		return true
	}
	_ = unix.Flock(w.arena, unix.LOCK_UN)
	return false
}
