package replay

import (
	"context"
	"os"
	"slices"
	"time"

	"hardrace/detector/predict"
	"hardrace/internal/trace"
	"hardrace/internal/witness"
	"hardrace/runtime/schedule"
)

// A replay may take so many times as long as the first run, and so much more.
const (
	slowdown = 10
	slack    = 5 * time.Second
	// If the first run took longer than this, orders are screened before they are traced.
	dearRun = 250 * time.Millisecond
)

const (
	limitFreeThreads = "only the first process is scheduled, and one that it started had threads; name that program itself"
	limitUnlike      = "the program ran another way when it was run again; it must find the same files and services every time"
)

func newPredictor() trace.Sink { return predict.New() }

// record returns the run to predict from, or nil if nothing can be replayed.
func (s *Search) record(ctx context.Context) (*Run, error) {
	input, err := tapInput(os.Stdin)
	if err != nil {
		return nil, err
	}
	policy, start := newWatchful(), time.Now()
	first, err := s.Subject.Run(ctx, Setting{Policy: policy, Stdin: input.file, IsShown: true, Listen: newPredictor})
	s.patience, s.isDear = slowdown*time.Since(start)+slack, time.Since(start) > dearRun
	var unsaved error
	if s.Input, unsaved = input.finish(); err != nil {
		return nil, err
	}
	if first.Ending == schedule.Exited {
		s.results.ExitStatus = &first.Status
	}
	if first.HasFreeThreads {
		s.results.addLimit(limitFreeThreads)
	}
	if s.results.Processes = first.Processes(); unsaved != nil {
		s.results.addLimit(unsaved.Error())
		return nil, nil
	}
	// Orders have to come from a run that did not wait for the user's streams, since no replay will.
	if ctx.Err() == nil && (policy.hasWaited || s.Input.Kind != witness.File && len(s.Input.Bytes) > 0) {
		repeat := newWatchful()
		again, err := s.replay(ctx, Setting{Policy: repeat, Listen: newPredictor})
		if err != nil || ctx.Err() != nil {
			return nil, err
		}
		if s.keep(again, witness.Order{}); again.Ending == first.Ending && again.Status == first.Status {
			s.names = repeat.names
			return again, nil
		}
		s.results.addLimit(limitUnlike)
	}
	s.witness(&s.results.Processes[0], witness.Order{})
	s.names = policy.names
	return first, nil
}

func (s *Search) replay(ctx context.Context, setting Setting) (*Run, error) {
	ctx, cancel := context.WithTimeout(ctx, s.patience)
	defer cancel()
	return s.Subject.Run(ctx, setting)
}

// watchful is Fair. It notes the names of threads, and whether one has lost its turn by waiting in the kernel.
type watchful struct {
	schedule.Fair
	names     map[trace.ThreadID]witness.Thread
	hasWaited bool
}

func newWatchful() *watchful { return &watchful{names: map[trace.ThreadID]witness.Thread{}} }

func (p *watchful) Observe(_ *schedule.State, t *schedule.Thread, _ schedule.Op) {
	p.names[t.Number] = t.Name
}

func (p *watchful) Choose(s *schedule.State) schedule.Grant {
	p.hasWaited = p.hasWaited || slices.ContainsFunc(s.Threads, func(t *schedule.Thread) bool { return t.IsOutside })
	return p.Fair.Choose(s)
}
