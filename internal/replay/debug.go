package replay

import (
	"context"
	"errors"
	"math"
	"strconv"

	"hardrace/internal/elffile"
	"hardrace/internal/finding"
	"hardrace/internal/replay/gdb"
	"hardrace/internal/report"
	"hardrace/internal/trace"
	"hardrace/internal/witness"
	"hardrace/runtime/schedule"
)

// stop is where a finding happened in one run, for a debugger to stop at in the next.
type stop struct {
	thread trace.ThreadID
	// moment and access are for a race.
	moment *moment
	access gdb.Access
}

// Locate is Replay, but also notes for Debug where the finding happened. Gdb is to have the standard input.
func (r *Reproduction) Locate(ctx context.Context, subject *Subject, options report.Options) (Replayed, error) {
	policy, debug := r.follower(), &schedule.Debug{}
	// Buffers depend on where output goes, and addresses on them: so both runs are shown.
	run, err := subject.run(ctx, Setting{Policy: policy, IsShown: true, Listen: newLocator}, schedule.Program{Debug: debug, HasOwnGroup: true})
	if err != nil {
		return Replayed{}, err
	}
	var moments []moment
	if l, hasHeard := run.Listener.(*locator); hasHeard {
		run.Scheduled.Races, moments = l.finish()
	}
	replayed, err := r.judge(run, policy, options)
	if err != nil {
		return replayed, err
	}
	if r.Finding.Kind == witness.Deadlock {
		for _, d := range replayed.Report.Deadlocks {
			if d.Witness == r.path {
				replayed.stop = &stop{thread: d.Threads[0].Thread}
			}
		}
	}
	if index, err := strconv.Atoi(replayed.token); err == nil {
		replayed.stop = stopAt(&moments[index], &run.Scheduled, debug.HasFixedAddresses)
	}
	return replayed, nil
}

func stopAt(m *moment, process *finding.Process, hasFixedAddresses bool) *stop {
	where := instructionOf(m.Site)
	at := &stop{thread: m.Thread.ID, moment: m, access: gdb.Access{Offset: where.Offset, Addr: m.addr, SteadyBits: math.MaxUint64, Earlier: m.earlier}}
	for _, module := range process.Modules {
		if module.ID == where.Module && module.Manifest != nil {
			at.access.Module = module.Manifest.Original
		}
	}
	// Randomisation moves the first stack by multiples of 16, and all else by pages.
	if !hasFixedAddresses {
		at.access.SteadyBits = elffile.PageSize - 1
		if m.block != nil && m.block.Site.Kind == trace.Stack && m.block.Thread == trace.MainThread {
			at.access.SteadyBits = 15
		}
	}
	return at
}

// debugging is one run that ends in gdb.
type debugging struct {
	*schedule.Follower
	*stop
	show     func(pid, tid int) (*gdb.Session, error)
	end      context.CancelFunc
	pid, tid int
	// done has what became of gdb, once it has been started.
	done chan error
}

// Debug runs the program again up to the stop, and returns when the user has left gdb.
func (r *Reproduction) Debug(ctx context.Context, subject *Subject, located Replayed, debugger gdb.Debugger) error {
	if located.stop == nil {
		return errors.New("gdb can stop only in the first process; name the program that has the race itself")
	}
	d := &debugging{Follower: r.follower(), stop: located.stop}
	d.show = func(pid, tid int) (*gdb.Session, error) { return debugger.ShowDeadlock(ctx, pid, tid) }
	running, end := context.WithCancel(ctx)
	d.end = end
	defer end()
	debug := &schedule.Debug{OnPause: func(pid int, threadPointer uint64) {
		d.access.ThreadPointer = threadPointer
		d.watch(debugger.RunTo(ctx, pid, d.access))
	}}
	if m := d.moment; m != nil {
		debug.Thread, debug.Kind, debug.Offset, debug.Times = d.thread, m.after.kind, m.after.offset, m.times
	}
	program := schedule.Program{Debug: debug, HasOwnGroup: true, OnDeadlock: func() {
		if d.showDeadlock(); d.done == nil {
			d.end()
		}
	}}
	_, err := subject.run(running, Setting{Policy: d, IsShown: true}, program)
	if d.done == nil {
		return errors.Join(err, errors.New("the second run went another way than the first, and gdb was not started; make sure that every run finds the same files"))
	}
	return errors.Join(err, <-d.done)
}

// watch ends the program with the session.
func (d *debugging) watch(session *gdb.Session, err error) {
	d.done = make(chan error, 1)
	go func() {
		if err == nil {
			err = session.Wait()
		}
		d.end()
		d.done <- err
	}()
}

func (d *debugging) showDeadlock() {
	if d.moment == nil && d.done == nil && d.tid != 0 {
		d.watch(d.show(d.pid, d.tid))
	}
}

func (d *debugging) Observe(s *schedule.State, t *schedule.Thread, op schedule.Op) {
	if d.Follower.Observe(s, t, op); t.Number == trace.MainThread {
		d.pid = t.TID()
	}
	if t.Number == d.thread {
		d.tid = t.TID()
	}
}

// Choose also catches a deadlock that the process is about to leave behind by ending.
func (d *debugging) Choose(s *schedule.State) schedule.Grant {
	grant := d.Follower.Choose(s)
	if grant.Thread != nil && grant.Thread.Next.Kind == schedule.EndsProcess {
		d.showDeadlock()
	}
	return grant
}
