// Package gdb attaches gdb to a scheduled process, and shows it the process as if that ran the original code.
package gdb

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

// Access is one execution of an instruction.
type Access struct {
	Module string // the path of the original file
	Offset uint64
	// ThreadPointer is the thread's %fs base.
	ThreadPointer uint64
	// Addr is a byte that it touches, of which the SteadyBits are the same in this run.
	Addr, SteadyBits uint64
	// Earlier counts the executions to pass over.
	Earlier int
}

// Debugger is the program, with the user's arguments.
type Debugger struct {
	path string
	args []string
}

// Find looks for gdb on PATH.
func Find(args []string) (Debugger, error) {
	path, err := exec.LookPath("gdb")
	if err != nil {
		return Debugger{}, errors.New("gdb: not found on PATH; install it, or leave out --gdb")
	}
	return Debugger{path, args}, nil
}

// Session is a gdb that has this process's streams.
type Session struct {
	command *exec.Cmd
	folder  string
	// Between its scripts, gdb writes a line to asked and reads one from answers.
	asked, answers *os.File
	failed         chan error
}

const (
	beforeFile, atStopFile = "before.gdb", "stop.gdb"
	handshake              = "shell echo >&3; read line <&4"
)

// start runs gdb up to its first handshake. The second comes after any commands in between.
func (d Debugger) start(ctx context.Context, pid int, before string, between ...string) (s *Session, err error) {
	s = &Session{failed: make(chan error, 1)}
	if s.folder, err = os.MkdirTemp("", "hardrace-gdb-"); err != nil {
		return nil, err
	}
	args := []string{"-q", "-p", strconv.Itoa(pid), "-x", filepath.Join(s.folder, beforeFile), "-ex", handshake}
	for _, command := range between {
		args = append(args, "-ex", command)
	}
	args = append(args, "-ex", handshake, "-x", filepath.Join(s.folder, atStopFile))
	s.command = exec.CommandContext(ctx, d.path, append(args, d.args...)...)
	s.command.Cancel = func() error { return s.command.Process.Signal(syscall.SIGTERM) }
	s.command.Env = append(os.Environ(), "SHELL=/bin/sh")
	s.command.Stdin, s.command.Stdout, s.command.Stderr = os.Stdin, os.Stdout, os.Stderr
	theirs := make([]*os.File, 2)
	if s.asked, theirs[0], err = os.Pipe(); err == nil {
		theirs[1], s.answers, err = os.Pipe()
	}
	defer func() { _, _ = theirs[0].Close(), theirs[1].Close() }()
	if s.command.ExtraFiles = theirs; err == nil {
		err = errors.Join(s.write(beforeFile, before), s.write(atStopFile, ""))
	}
	if err == nil {
		err = s.command.Start()
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	_ = theirs[0].Close()
	s.await()
	s.answer()
	return s, nil
}

func (s *Session) write(name, text string) error {
	return os.WriteFile(filepath.Join(s.folder, name), []byte(text), 0o600)
}

// await also returns if gdb has ended.
func (s *Session) await() bool {
	n, _ := s.asked.Read(make([]byte, 1))
	return n == 1
}

func (s *Session) answer() { _, _ = s.answers.WriteString("\n") }

// prepareStop writes the last script, once gdb has stopped the process for good.
func (s *Session) prepareStop(pid int, script func([]thread) string) {
	var err error
	if s.await() {
		// A process that has ended has no threads, which the script says.
		var threads []thread
		if im, gone := readImage(pid); gone == nil {
			threads, _ = im.threads()
		}
		err = s.write(atStopFile, script(threads))
	}
	s.answer()
	s.failed <- err
}

func (s *Session) close() error {
	_, _ = s.asked.Close(), s.answers.Close()
	return os.RemoveAll(s.folder)
}

// Wait returns when the user has left gdb.
func (s *Session) Wait() error {
	_ = s.command.Wait() // gdb has said what went wrong
	_ = s.asked.Close()
	return errors.Join(<-s.failed, s.close())
}

// RunTo returns once gdb has attached to the process and is set to stop it before the access.
func (d Debugger) RunTo(ctx context.Context, pid int, access Access) (*Session, error) {
	im, err := readImage(pid)
	if err != nil {
		return nil, err
	}
	p, isFound := im.instruction(access.Module, access.Offset)
	if !isFound {
		return nil, fmt.Errorf("%s+%#x: gdb cannot stop there, in code that is not traced or not yet loaded", access.Module, access.Offset)
	}
	inside := im.doorOver(p)
	s, err := d.start(ctx, pid, runTo(access, p), "continue")
	if err == nil {
		go s.prepareStop(pid, func(threads []thread) string { return atAccess(p, inside, access.ThreadPointer, threads) })
	}
	return s, err
}

// ShowDeadlock attaches gdb to a process whose threads all wait, and selects one.
func (d Debugger) ShowDeadlock(ctx context.Context, pid, tid int) (*Session, error) {
	s, err := d.start(ctx, pid, "")
	if err == nil {
		go s.prepareStop(pid, func(threads []thread) string { return atDeadlock(tid, threads) })
	}
	return s, err
}
