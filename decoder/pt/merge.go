package pt

import (
	"context"
	"io"

	"golang.org/x/sync/errgroup"
)

// Read decodes a perf.data file into sink. Whatever was lost or cannot be
// decoded becomes a Gap. An error before Start means that the file is of no
// use, and one after it that it could not be read.
func Read(file io.ReaderAt, size int64, sink Sink) error {
	r, err := scan(file, size)
	if err != nil {
		return err
	}
	if err := r.configure(); err != nil {
		return err
	}
	plan := r.schedule()
	sink.Start(r.resolution() + plan.maxShift)

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	sources := []*source{{chunk: chunk{steps: plan.marks}}}
	for _, b := range r.buffers {
		s := &source{decoded: make(chan chunk, chunksAhead), spare: make(chan chunk, chunksAhead+2)}
		sources = append(sources, s)
		group.Go(func() error { return s.fill(ctx, newStream(r, b)) })
	}
	merge(ctx, sources, sink, r.stopped)
	return group.Wait()
}

// chunksAhead is how far a buffer's decoding may get ahead of the merge.
const chunksAhead = 4

// A source is one buffer's output, or the forks, execs and gaps of the sideband.
type source struct {
	chunk                     // what is left of whole
	whole          chunk      // goes back to the decoder when used up
	decoded, spare chan chunk // nil for the sideband
	time           uint64     // of the next step
	kind           stepKind
}

func (s *source) fill(ctx context.Context, stream *stream) error {
	for more := true; more; {
		var err error
		if more, err = stream.advance(); err != nil {
			return err
		}
		if len(stream.out.steps) == 0 {
			continue
		}
		var spare chunk
		select {
		case spare = <-s.spare:
		default:
		}
		select {
		case s.decoded <- stream.out.take(spare):
		case <-ctx.Done():
			return nil
		}
	}
	close(s.decoded)
	return nil
}

// peek finds the next step, and reports whether there is one.
func (s *source) peek(ctx context.Context) bool {
	if len(s.steps) == 0 && !s.refill(ctx) {
		return false
	}
	next := &s.steps[0]
	s.time, s.kind = next.time, next.kind
	if next.kind == stepWrites {
		s.time = s.writes[0].Time
	}
	return true
}

func (s *source) refill(ctx context.Context) (ok bool) {
	if s.decoded == nil {
		return false
	}
	select {
	case s.spare <- s.whole:
	default:
	}
	select {
	case s.whole, ok = <-s.decoded:
	case <-ctx.Done():
	}
	s.chunk = s.whole
	return ok
}

func (s *source) before(other *source) bool {
	return s.time < other.time || s.time == other.time && s.kind < other.kind
}

// queue is a binary heap of sources, by their next steps. It is adjusted for
// nearly every write of a busy recording, which container/heap is too slow for.
type queue []*source

func (q queue) lower(i int) {
	for moving := q[i]; ; {
		child := 2*i + 1
		if child+1 < len(q) && q[child+1].before(q[child]) {
			child++
		}
		if child >= len(q) || !q[child].before(moving) {
			q[i] = moving
			return
		}
		q[i], i = q[child], child
	}
}

// runnerUp is the source whose turn is next, or nil.
func (q queue) runnerUp() *source {
	switch {
	case len(q) < 2:
		return nil
	case len(q) > 2 && q[2].before(q[1]):
		return q[2]
	}
	return q[1]
}

// merge passes on the sources' steps in order of time. Every buffer meets the
// early end of a recording, and only the first gap for that reason is passed on.
func merge(ctx context.Context, sources []*source, sink Sink, stopped string) {
	var q queue
	for _, s := range sources {
		if s.peek(ctx) {
			q = append(q, s)
		}
	}
	for i := len(q) - 1; i >= 0; i-- {
		q.lower(i)
	}
	if ctx.Err() != nil {
		return
	}
	for stopStated := false; len(q) > 0; {
		s := q[0]
		switch next := &s.steps[0]; next.kind {
		case stepWrites:
			s.deliverWrites(sink, q.runnerUp())
		case stepFork:
			sink.Fork(next.task, next.child)
		case stepExec:
			sink.Exec(next.task)
		case stepGap:
			if next.reason != stopped || !stopStated {
				sink.Gap(next.time, next.reason)
			}
			stopStated = stopStated || next.reason == stopped
		}
		if s.steps[0].count == 0 {
			s.steps = s.steps[1:]
		}
		if !s.peek(ctx) {
			if ctx.Err() != nil || len(q) == 1 {
				return
			}
			q[0], q = q[len(q)-1], q[:len(q)-1]
		}
		q.lower(0)
	}
}

// deliverWrites passes on the writes of the next step that are not after the rival's next step.
func (s *source) deliverWrites(sink Sink, rival *source) {
	next := &s.steps[0]
	batch := s.writes[:next.count]
	if rival != nil {
		end := rival.time
		if rival.kind != stepGap {
			end++
		}
		if batch[len(batch)-1].Time >= end {
			n := 1
			for n < len(batch) && batch[n].Time < end {
				n++
			}
			batch = batch[:n]
		}
	}
	s.writes, next.count = s.writes[len(batch):], next.count-len(batch)
	sink.Writes(next.task, batch)
}
