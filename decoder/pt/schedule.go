package pt

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"
)

// A run is a time for which one thread had a CPU, by that CPU's clock.
type run struct {
	task     Task
	from, to uint64
	unknown  bool // records are missing: any threads may have run
	endSeen  bool

	buffer     *buffer
	order      uint64 // runs are dated in this order
	shift      uint64 // added to its times, so that it starts after what it must follow
	stint      int    // equal for a thread's runs with no other CPU in between
	aloneUntil uint64 // the start of the CPU's next run of another stint
}

const forever = ^uint64(0)

// A switchRecord is a kernel record that tells who has a CPU.
type switchRecord struct {
	time uint64
	task Task
	kind uint32 // PERF_RECORD_SWITCH for a thread that comes, _EXIT for one that goes, or _LOST
}

// isThread excludes the idle task, and one that the kernel no longer has a number for.
func (t Task) isThread() bool { return int32(t.TID) > 0 }

// findRuns turns a CPU's switch records into runs. It returns a gap for each loss of records.
func (b *buffer) findRuns() (gaps []step) {
	slices.SortStableFunc(b.switches, func(x, y switchRecord) int { return cmp.Compare(x.time, y.time) })
	var current *run
	var lastEnd uint64
	begin := func(r run) {
		r.to, r.buffer = never, b
		current = &r
		b.runs = append(b.runs, current)
	}
	end := func(time uint64) {
		if current != nil {
			current.to, lastEnd, current = time, time, nil
		}
	}
	for _, s := range b.switches {
		same := current != nil && current.task == s.task && s.task.isThread()
		switch s.kind {
		case unix.PERF_RECORD_SWITCH:
			if !same || current.unknown {
				end(s.time)
				if s.task.isThread() {
					begin(run{task: s.task, from: s.time})
				}
			}
		case unix.PERF_RECORD_EXIT:
			if current != nil {
				current.endSeen = same
				current.unknown = !same && (s.task.isThread() || current.unknown)
			}
			end(s.time)
		case unix.PERF_RECORD_LOST:
			if current == nil {
				begin(run{from: lastEnd})
			}
			current.unknown = true
			gaps = append(gaps, step{kind: stepGap, time: current.from, reason: reasonLostSideband})
			end(s.time)
			// The record names the running thread, which is believed if that is the next to leave.
			begin(run{task: s.task, from: s.time, unknown: true})
		}
	}
	b.switches = nil
	return gaps
}

// maxSkew is how much earlier than its fork a thread's run may seem and not
// be that of an older thread with the same number.
const maxSkew = 10_000_000

// A schedule puts the runs of all CPUs on a common clock, such that merging by
// time gives each thread's program order although the CPUs' clocks differ.
type schedule struct {
	marks    []step // forks, execs and gaps
	maxShift uint64

	previous map[uint32]*run   // by thread
	born     map[uint32]uint64 // by thread
	stints   int
	moves    [][2]*run // of a thread from one CPU to another
}

func newSchedule(buffers []*buffer, marks []step) *schedule {
	s := &schedule{previous: map[uint32]*run{}, born: map[uint32]uint64{}}
	slices.SortStableFunc(marks, compareSteps)
	marks = slices.Compact(marks) // each event that asked for them gets its own copy
	for _, r := range orderRuns(buffers, marks) {
		for ; len(marks) > 0 && marks[0].time < r.order; marks = marks[1:] {
			s.dateMark(marks[0])
		}
		s.dateRun(r)
	}
	for _, mark := range marks {
		s.dateMark(mark)
	}
	s.doubtMoves()
	slices.SortStableFunc(s.marks, compareSteps)
	for _, b := range buffers {
		b.findNeighbours()
	}
	return s
}

func compareSteps(x, y step) int {
	return cmp.Or(cmp.Compare(x.time, y.time), cmp.Compare(x.kind, y.kind))
}

// orderRuns sorts the known runs by their start, but keeps each after its
// thread's fork and after the runs before it on its CPU.
func orderRuns(buffers []*buffer, marks []step) (runs []*run) {
	forks := map[uint32][]uint64{}
	for _, mark := range marks {
		if mark.kind == stepFork {
			forks[mark.child.TID] = append(forks[mark.child.TID], mark.time)
		}
	}
	for _, b := range buffers {
		var order uint64
		for _, r := range b.runs {
			if r.unknown {
				continue
			}
			order = max(order, r.from)
			times := forks[r.task.TID]
			if i, _ := slices.BinarySearch(times, r.from); i < len(times) && times[i]-r.from < maxSkew {
				order = max(order, times[i]+1)
			}
			r.order = order
			runs = append(runs, r)
		}
	}
	slices.SortStableFunc(runs, func(x, y *run) int { return cmp.Or(cmp.Compare(x.order, y.order), cmp.Compare(x.from, y.from)) })
	return runs
}

func (s *schedule) dateMark(mark step) {
	if mark.kind != stepGap {
		if r := s.previous[mark.task.TID]; r != nil {
			mark.time += r.shift
		}
		mark.time = max(mark.time, s.born[mark.task.TID])
	}
	if mark.kind == stepFork {
		s.born[mark.child.TID] = mark.time + 1
	}
	s.marks = append(s.marks, mark)
}

func (s *schedule) dateRun(r *run) {
	start := max(r.from, s.born[r.task.TID])
	if before := r.buffer.lastDated; before != nil {
		start = max(start, before.to+before.shift)
	}
	previous := s.previous[r.task.TID]
	if previous != nil && previous.buffer == r.buffer && previous.task == r.task {
		r.stint = previous.stint
	} else {
		s.stints++
		r.stint = s.stints
	}
	if previous != nil && previous.buffer != r.buffer {
		if !previous.endSeen {
			previous.to = max(previous.from, min(previous.to, r.from))
		} else {
			s.moves = append(s.moves, [2]*run{previous, r})
		}
		start = max(start, previous.to+previous.shift+1)
	}
	r.shift = min(start, never) - r.from
	s.maxShift = max(s.maxShift, r.shift)
	s.previous[r.task.TID], r.buffer.lastDated = r, r
}

// doubtMoves adds a gap wherever the skew that has been seen is enough to have swapped two runs.
func (s *schedule) doubtMoves() {
	for _, move := range s.moves {
		if first, second := move[0], move[1]; second.to <= first.from+s.maxShift {
			s.marks = append(s.marks, step{kind: stepGap, time: min(first.from, second.from), reason: reasonSkew})
		}
	}
}

func (b *buffer) findNeighbours() {
	until := forever
	for i, r := range slices.Backward(b.runs) {
		r.aloneUntil = until
		if i > 0 && b.runs[i-1].stint != r.stint {
			until = r.from
		}
	}
}
