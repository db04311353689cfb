package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"hardrace/detector/predict"
	"hardrace/internal/finding"
	"hardrace/internal/parallel"
	"hardrace/internal/trace"
	"hardrace/internal/witness"
	"hardrace/runtime/schedule"
)

const limitInterrupted = "it was interrupted"

// Limits bound the replays that follow the recorded run. Zero means no limit.
type Limits struct {
	Replays int
	Time    time.Duration
}

// DefaultLimits are those of the command.
var DefaultLimits = Limits{Replays: 1000, Time: 5 * time.Minute}

// Search records a subject, predicts, and keeps what replays confirm.
type Search struct {
	*Subject
	Limits Limits
	// Progress, if not nil, is as that of bundle.Options.
	Progress func(task string) (update func(done, total int), finish func())

	patience time.Duration // for one replay
	isDear   bool
	names    map[trace.ThreadID]witness.Thread // in the recorded run

	mutex   sync.Mutex
	results Results
	known   map[key]bool
	replays int
}

// verdict is what became of a candidate.
type verdict int

const (
	refuted verdict = iota
	confirmed
	tooSlow
	unlike
	traceLost
	pastReplays
	pastTime
	verdicts
)

// Run gives the first run this process's streams. If ctx ends, it returns what has been found by then.
func (s *Search) Run(ctx context.Context) (*Results, error) {
	s.known = map[key]bool{}
	recorded, err := s.record(ctx)
	if recorded != nil && ctx.Err() == nil {
		if predictor, hasHeard := recorded.Listener.(*predict.Predictor); hasHeard {
			err = s.confirm(ctx, keyerOf(&recorded.Scheduled), predictor)
		}
	}
	if ctx.Err() != nil {
		s.results.addLimit(limitInterrupted)
	}
	return &s.results, err
}

// witness gives one to all that a process found.
func (s *Search) witness(process *finding.Process, order witness.Order) {
	token := s.results.token(witness.Witness{Command: &s.Command, Libraries: s.libraries, Builds: buildsOf(process), Order: order})
	for key, e := range evidence(process) {
		s.known[key], e.Witness = true, token
	}
}

// news returns the races and deadlocks of a run that no other has had. The caller holds the mutex.
func (s *Search) news(run *Run) (fresh finding.Process, exists bool) {
	k, all := keyerOf(&run.Scheduled), run.Scheduled
	fresh = finding.Process{
		PID: all.PID, Modules: all.Modules,
		Races:     slices.DeleteFunc(slices.Clone(all.Races), func(r finding.Race) bool { return s.known[k.race(&r)] }),
		Deadlocks: slices.DeleteFunc(slices.Clone(all.Deadlocks), func(d finding.Deadlock) bool { return s.known[k.deadlock(&d)] }),
	}
	return fresh, len(fresh.Races)+len(fresh.Deadlocks) > 0
}

func (s *Search) hasNews(run *Run) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	_, exists := s.news(run)
	return exists
}

func (s *Search) keep(run *Run, order witness.Order) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if fresh, exists := s.news(run); exists {
		s.witness(&fresh, order)
		s.results.Processes = append(s.results.Processes, fresh)
		s.results.repeats++
	}
}

func (s *Search) isKnown(k key) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.known[k]
}

func (s *Search) mayReplay() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.replays++
	return s.Limits.Replays == 0 || s.replays <= s.Limits.Replays
}

func (k keyer) candidate(c predict.Candidate) key {
	if c.Race != nil {
		return k.race(c.Race)
	}
	return k.deadlock(c.Deadlock)
}

// predictions gives up if ctx ends first.
func predictions(ctx context.Context, predictor *predict.Predictor) predict.Result {
	done := make(chan predict.Result, 1)
	go func() { done <- predictor.Predict() }()
	select {
	case result := <-done:
		return result
	case <-ctx.Done():
		return predict.Result{}
	}
}

func (s *Search) confirm(ctx context.Context, k keyer, predictor *predict.Predictor) error {
	predicted := predictions(ctx, predictor)
	for _, loss := range predicted.Losses {
		s.results.addLimit(loss.Reason)
	}
	candidates := slices.DeleteFunc(predicted.Candidates, func(c predict.Candidate) bool { return s.known[k.candidate(c)] })
	update, finish := func(int, int) {}, func() {}
	if s.Progress != nil && len(candidates) > 0 {
		update, finish = s.Progress(fmt.Sprintf("replaying %d candidates", len(candidates)))
	}
	defer finish()
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if s.Limits.Time > 0 {
		defer time.AfterFunc(s.Limits.Time, func() { cancel(nil) }).Stop()
	}
	judged, done := make([]verdict, len(candidates)), 0
	parallel.Each(len(candidates), func(i int) {
		var err error
		if judged[i], err = s.try(limited, k.candidate(candidates[i]), candidates[i]); err != nil {
			cancel(err)
		}
		s.mutex.Lock()
		defer s.mutex.Unlock()
		done++
		update(done, len(candidates))
	})
	if err := context.Cause(limited); ctx.Err() == nil && err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	var counts [verdicts]int
	for i, v := range judged {
		// What one candidate's own orders missed, another's may have shown.
		if s.known[k.candidate(candidates[i])] {
			v = confirmed
		}
		counts[v]++
	}
	s.account(counts, len(candidates), ctx.Err() != nil)
	return nil
}

func (s *Search) account(counts [verdicts]int, candidates int, wasInterrupted bool) {
	r := &s.results
	r.Prediction.Candidates, r.Prediction.Refuted = candidates, counts[refuted]
	r.Prediction.Replayed = candidates - counts[pastReplays] - counts[pastTime]
	r.cutShort("a replay took far longer than the first run, for %d of the candidates", counts[tooSlow])
	r.cutShort("a replay's trace was incomplete, for %d of the candidates", counts[traceLost])
	r.cutShort("--max-replays left %d of the candidates undecided", counts[pastReplays])
	if counts[unlike] > 0 {
		r.addLimit(limitUnlike)
	}
	if !wasInterrupted {
		r.cutShort("--max-time left %d of the candidates undecided", counts[pastTime])
	}
}

// try replays a candidate's orders until one shows it. Whatever else they show is kept too.
func (s *Search) try(ctx context.Context, wanted key, c predict.Candidate) (v verdict, err error) {
	for _, order := range c.Orders {
		switch {
		case s.isKnown(wanted):
			return confirmed, nil
		case ctx.Err() != nil:
			return pastTime, nil
		case !s.mayReplay():
			return pastReplays, nil
		}
		if isFutile, err := s.isFutile(ctx, order, c); err != nil {
			return v, err
		} else if isFutile {
			continue
		}
		policy := newImpatient(order, c.Race, s.names)
		run, err := s.replay(ctx, Setting{Policy: policy})
		// The rest of a run may explain a race away, and a witness is replayed to the end.
		if err == nil && run.Ending == schedule.Ended && s.hasNews(run) {
			run, err = s.replay(ctx, Setting{Policy: schedule.Follow(order)})
		}
		if err != nil {
			return v, err
		}
		switch s.keep(run, order); {
		case s.isKnown(wanted):
			return confirmed, nil
		case ctx.Err() != nil:
			return pastTime, nil
		case run.Ending == schedule.Cancelled:
			v = tooSlow
		case !policy.HasStarted():
			v = unlike
		case run.Ending == schedule.Exited && run.Status < firstSignalStatus && len(run.Scheduled.Losses) > 0:
			v = traceLost
		}
	}
	return v, nil
}

// firstSignalStatus and those above it are how a shell tells of a signal.
const firstSignalStatus = 129
