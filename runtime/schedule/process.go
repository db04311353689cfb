package schedule

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hardrace/decoder"
)

const (
	// The runtime takes the arena from this descriptor and the control block from the next.
	// They stay open, for what the program executes.
	arenaDescriptor = 200
	// childGrace is how long forked children get to finish their traces.
	childGrace = 2 * time.Second
)

// process is a started program, and the reading of its trace.
type process struct {
	command *exec.Cmd
	control *control
	live    *decoder.Live
	debug   *Debug

	hasExited atomic.Bool
	exited    chan struct{}
	status    int

	stopReadingAt atomic.Pointer[time.Time]
	drained       chan error
}

func start(program Program) (*process, error) {
	control, file, err := newControl()
	if err != nil {
		return nil, fmt.Errorf("create shared memory for the scheduler: %w", err)
	}
	defer func() { _ = file.Close() }()
	control.seats[0].state.Store(running)
	if program.SkipsAccesses {
		control.skipsAccesses = 1
	}
	p := &process{control: control, debug: program.Debug, exited: make(chan struct{}), drained: make(chan error, 1)}
	if p.live, err = decoder.NewLive(); err != nil {
		return nil, errors.Join(err, control.unmap())
	}
	p.command = &exec.Cmd{
		Path: program.Path, Args: program.Args, Dir: program.Dir,
		Stdin: program.Stdin, Stdout: program.Stdout, Stderr: program.Stderr,
		ExtraFiles:  slices.Concat(inheritedFiles(), []*os.File{p.live.File(), file}),
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: program.HasOwnGroup},
		WaitDelay:   childGrace,
	}
	started := make(chan error)
	go p.parent(started)
	if err := <-started; err != nil {
		return nil, errors.Join(fmt.Errorf("%s: cannot be run: %w", program.Args[0], err), p.live.Close(), control.unmap())
	}
	go func() { p.drained <- p.live.Drain(program.Open, p.writersGone) }()
	return p, nil
}

// inheritedFiles has what this process was started with below the arena, which the program may expect.
var inheritedFiles = sync.OnceValue(func() []*os.File {
	const first = 3
	files := make([]*os.File, arenaDescriptor-first)
	for i := range files {
		if flags, err := unix.FcntlInt(uintptr(first+i), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			files[i] = os.NewFile(uintptr(first+i), "inherited")
		}
	}
	return files
})

// parent keeps to one thread, since the program is killed when the thread that started it ends.
func (p *process) parent(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	undo := p.debug.apply(&p.control.pause)
	err := p.command.Start()
	undo()
	if started <- err; err != nil {
		return
	}
	_ = p.command.Wait() // the status says all that matters
	p.status = p.command.ProcessState.ExitCode()
	if status, ok := p.command.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		p.status = 128 + int(status.Signal())
	}
	p.hasExited.Store(true)
	p.control.ring()
	close(p.exited)
}

func (p *process) pid() int { return int(p.control.pid.Load()) }

func (p *process) kill() { _ = p.command.Process.Kill() }

// Each writer holds a shared lock on the arena.
func (p *process) writersGone() bool {
	limit := p.stopReadingAt.Load()
	return limit != nil && (time.Now().After(*limit) || unix.Flock(int(p.live.File().Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil)
}

func (p *process) finish(waitsForChildren bool) error {
	limit := time.Now()
	if waitsForChildren {
		limit = limit.Add(childGrace)
	}
	p.stopReadingAt.Store(&limit)
	p.live.Wake()
	err := <-p.drained
	if p.command.SysProcAttr.Setsid {
		_ = unix.Kill(-p.command.Process.Pid, unix.SIGKILL)
	}
	return errors.Join(err, p.live.Close(), p.control.unmap())
}
