package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	signalledStatus = 128
	// stderrTail is how much of a process's standard error is looked at.
	stderrTail = 4096
)

// process is a command to time. It gets a session of its own, so that it can be
// watched and ended together with its children.
type process struct {
	path      string
	args, env []string
	dir       string
	// scratch is its TMPDIR, and gets its output.
	scratch string
	stdin   *os.File
	limit   time.Duration // 0 for none
	// isUnwatched leaves its memory to the kernel's own figure.
	isUnwatched bool
	// client, if not nil, works beside the process, and has to make it end. What it
	// writes counts as the process's output. It returns the requests that were served in a second.
	client func(ctx context.Context, server *os.Process, output io.Writer) (float64, error)
}

// ending is how a process went.
type ending struct {
	Sample
	status int
	stderr string // the end of it
}

func stdoutIn(scratch string) string { return filepath.Join(scratch, "stdout") }

func (p process) run(ctx context.Context) (ending, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if p.limit > 0 {
		defer time.AfterFunc(p.limit, func() { cancel(fmt.Errorf("took over %v; raise --timeout", p.limit)) }).Stop()
	}
	stdout, err := os.Create(stdoutIn(p.scratch))
	if err != nil {
		return ending{}, err
	}
	defer func() { _ = stdout.Close() }()
	stderr, err := os.Create(filepath.Join(p.scratch, "stderr"))
	if err != nil {
		return ending{}, err
	}
	defer func() { _ = stderr.Close() }()

	command := exec.CommandContext(ctx, p.path)
	command.Args, command.Dir, command.Stdout, command.Stderr = p.args, p.dir, stdout, stderr
	command.Env = slices.Concat(slices.DeleteFunc(command.Environ(), isOurSetting), p.env, []string{"TMPDIR=" + p.scratch})
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	if p.stdin != nil {
		command.Stdin = p.stdin
	}
	start := time.Now()
	if err := command.Start(); err != nil {
		return ending{}, cmp.Or(context.Cause(ctx), err)
	}
	alive, ended := context.WithCancel(ctx)
	peak, served := make(chan uint64), make(chan error, 1)
	if p.isUnwatched {
		close(peak)
	} else {
		go func() { peak <- watchMemory(alive, command.Process.Pid) }()
	}
	var throughput float64
	go func() {
		var err error
		if p.client != nil {
			if throughput, err = p.client(alive, command.Process, stdout); err != nil {
				_ = command.Process.Kill()
			}
		}
		served <- err
	}()
	err = command.Wait()
	elapsed := time.Since(start)
	ended()
	killAll(inSession(command.Process.Pid))
	end := ending{Sample: Sample{Seconds: elapsed.Seconds(), Memory: <-peak}, stderr: tail(stderr)}
	if err := <-served; err != nil && ctx.Err() == nil {
		return ending{}, fmt.Errorf("%w%s", err, end.lastWords())
	}
	end.Throughput = throughput
	state := command.ProcessState
	if ctx.Err() != nil || state == nil {
		return ending{}, cmp.Or(context.Cause(ctx), err)
	}
	end.CPUSeconds, end.status = (state.UserTime() + state.SystemTime()).Seconds(), state.ExitCode()
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		end.status = signalledStatus + int(status.Signal())
	}
	// The kernel's figure includes our own memory, which the child shared until its exec.
	if usage, ok := state.SysUsage().(*syscall.Rusage); ok && uint64(usage.Maxrss)<<10 > memoryOf(os.Getpid()).highest {
		end.Memory = max(end.Memory, uint64(usage.Maxrss)<<10)
	}
	return end, nil
}

// isOurSetting recognises variables that could turn recording off, or emulate it.
func isOurSetting(variable string) bool {
	return strings.HasPrefix(variable, "HARDRACE=") || strings.HasPrefix(variable, "HARDRACE_")
}

// succeed is run for a command that has to exit with 0.
func (p process) succeed(ctx context.Context) (ending, error) {
	end, err := p.run(ctx)
	if err == nil && end.status != 0 {
		err = end.failure()
	}
	return end, err
}

func (e ending) failure() error {
	return errors.New("exit status " + strconv.Itoa(e.status) + e.lastWords())
}

func (e ending) lastWords() string {
	text := strings.TrimSpace(e.stderr)
	if text == "" {
		return ""
	}
	return fmt.Sprintf(" (%.400s)", text[strings.LastIndexByte(text, '\n')+1:])
}

func tail(file *os.File) string {
	size, _ := file.Seek(0, io.SeekEnd)
	text := make([]byte, stderrTail)
	n, _ := file.ReadAt(text, max(0, size-stderrTail))
	return string(text[:n])
}

func inSession(leader int) func(pid int) bool {
	return func(pid int) bool {
		session, err := unix.Getsid(pid)
		return err == nil && session == leader
	}
}

// startedIn recognises a daemon, which has left its session, by the TMPDIR that we gave it.
func startedIn(scratch string) func(pid int) bool {
	return func(pid int) bool {
		environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		return bytes.Contains(environment, []byte("TMPDIR="+scratch+"\x00"))
	}
}

func processes(wanted func(pid int) bool) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && wanted(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// killAll waits, for a while, until they can make no more files.
func killAll(wanted func(pid int) bool) {
	isLeft := func(pid int) bool { return wanted(pid) && memoryOf(pid).highest > 0 } // a zombie has none
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		left := processes(isLeft)
		if len(left) == 0 {
			return
		}
		for _, pid := range left {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}
