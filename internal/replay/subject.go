// Package replay runs a program again and again under the scheduler: to record it, to
// try the orders that were predicted from that, and to reproduce a witness.
package replay

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hardrace/decoder"
	"hardrace/internal/analysis"
	"hardrace/internal/finding"
	"hardrace/internal/outfile"
	"hardrace/internal/trace"
	"hardrace/internal/witness"
	"hardrace/rewrite/bundle"
	"hardrace/runtime/launch"
	"hardrace/runtime/schedule"
)

// Subject is a command whose program has been rewritten for the scheduler.
type Subject struct {
	witness.Command
	// Lockset also looks for potential races.
	Lockset bool

	libraries string
	staged    *bundle.Staged
}

// CommandOf returns the command that a shell would run here for args. It has no input yet.
func CommandOf(args []string) (command witness.Command, err error) {
	command.Args = args
	if command.Program, err = launch.Find(args[0]); err != nil {
		return command, err
	}
	if absolute, err := outfile.Absolute(command.Program); err == nil {
		command.Program = absolute
	}
	if command.Folder, err = os.Getwd(); err != nil {
		return command, fmt.Errorf("the working folder cannot be named: %w; change to another", err)
	}
	return command, nil
}

// Stage rewrites the program unless the cache has it. Of the options, only Libraries and Progress count.
func Stage(command witness.Command, options bundle.Options) (*Subject, error) {
	if os.Getenv("HARDRACE") == "off" {
		return nil, errors.New("HARDRACE=off is set, so nothing can be scheduled; unset it")
	}
	options = bundle.Options{Scheduled: true, Libraries: options.Libraries, Progress: options.Progress}
	staged, err := bundle.Stage(command.Program, options)
	if err != nil {
		return nil, err
	}
	return &Subject{Command: command, libraries: options.Libraries.String(), staged: staged}, nil
}

// Notes say what a user should know about how the program is traced.
func (s *Subject) Notes() []string { return s.staged.Notes }

// Close lets the cache have the program back.
func (s *Subject) Close() { s.staged.Close() }

// Run is one execution under the detector.
type Run struct {
	schedule.Outcome
	// Scheduled is the first process, as it was last executed. Others are its past and its children.
	Scheduled finding.Process
	Others    []finding.Process
	// HasFreeThreads says that one of the others had threads.
	HasFreeThreads bool
	// Listener has heard the scheduled process.
	Listener trace.Sink
}

// Processes returns them all.
func (r *Run) Processes() []finding.Process {
	return append([]finding.Process{r.Scheduled}, r.Others...)
}

// Setting is how one run differs from another.
type Setting struct {
	Policy schedule.Policy
	// Stdin is nil for the saved input.
	Stdin *os.File
	// IsShown gives it this process's output and terminal.
	IsShown bool
	// SkipsAccesses is as that of schedule.Program.
	SkipsAccesses bool
	// Listen, if not nil, gives a sink that gets the trace of one more process.
	Listen func() trace.Sink
}

// Run runs the program once. Any number of runs can go on at a time.
func (s *Subject) Run(ctx context.Context, setting Setting) (*Run, error) {
	return s.run(ctx, setting, schedule.Program{})
}

// run completes the program.
func (s *Subject) run(ctx context.Context, setting Setting, program schedule.Program) (run *Run, err error) {
	program.Path, program.Args, program.Dir, program.Stdin = s.staged.Path, s.Args, s.Folder, setting.Stdin
	if program.SkipsAccesses = setting.SkipsAccesses; setting.Stdin == nil {
		file, release, err := openInput(s.Input)
		if err != nil {
			return nil, fmt.Errorf("give the program its input: %w", err)
		}
		defer release()
		program.Stdin = file
	}
	if program.HasOwnGroup = program.HasOwnGroup || !setting.IsShown; setting.IsShown {
		program.Stdout, program.Stderr = os.Stdout, os.Stderr
	}
	var tees []*tee
	program.Open = func() decoder.Consumer {
		t := newTee(s.Lockset)
		if tees = append(tees, t); setting.Listen != nil {
			t.listener = setting.Listen()
		}
		return t
	}
	run = &Run{}
	if run.Outcome, err = schedule.Run(ctx, program, setting.Policy); err != nil {
		return nil, err
	}
	run.take(tees)
	if run.Ending == schedule.Deadlocked {
		run.Scheduled.MarkStuck()
	}
	return run, nil
}

func (r *Run) take(tees []*tee) {
	scheduled := 0
	for i, t := range tees {
		if t.found().PID == r.PID {
			scheduled = i
		}
	}
	r.Scheduled = new(analysis.Collector).OfRun()[0]
	for i, t := range tees {
		if i == scheduled {
			r.Scheduled, r.Listener = t.found(), t.listener
		} else {
			r.Others, r.HasFreeThreads = append(r.Others, t.found()), r.HasFreeThreads || t.hasThreads
		}
	}
}

// buildsOf has the program first, and then the libraries by name.
func buildsOf(process *finding.Process) (builds []witness.Build) {
	for _, module := range process.Modules {
		if module.Manifest != nil {
			builds = append(builds, witness.Build{Name: filepath.Base(module.Path), Path: module.Manifest.Original, ID: module.Manifest.BuildID})
		}
	}
	slices.SortStableFunc(builds[min(1, len(builds)):], func(a, b witness.Build) int { return strings.Compare(a.Name, b.Name) })
	return slices.Compact(builds)
}
