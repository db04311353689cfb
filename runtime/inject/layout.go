package inject

import "fmt"

// Accesses of 1, 2, 4 ... 64 bytes have a size class. Marks serve all but the last.
const (
	Classes       = 7
	MarkedClasses = 6
)

// Granule is how many bytes of memory one struct hr_mark is for.
const Granule = 32

// ShapeHash spreads the shapes of runs over their table.
const ShapeHash = 0x61c88647

// NoPointer is the value in the offer of a store that may raise a flag.
const NoPointer = -2

// Unseen gives the offsets of a mark's bits.
var Unseen = [2]int64{8, 16}

// Layout gives offsets from %gs into a thread's context, which src/context.h
// describes. Pairs are for reads, then writes.
type Layout struct {
	Owner, Epoch, Top, MarkMask, Marks, Bytes int64
	Args, Spills, Jump, Count, Vector, Loops  int64
	Runs, RunEpoch, RunCount                  int64
	Prefixes, InLoop, InLoopPlace             int64
	FrameCalls, FrameStacks, Offers           int64
	Fixed                                     [Classes][2]int64
	LoopSlots, FixedSlots, OfferSlots         int64 // counts

	// These hold the addresses of the routines of src/probe.S and src/loop.S.
	Miss                                                         [MarkedClasses][2]int64
	Record                                                       [Classes]int64
	Scatter                                                      [4]int64 // for stores of up to 8 bytes
	Sweep                                                        [2]int64
	Group, Loop, Nest, Walk, Range, String, Scanned, Lanes       int64
	CountBegin, CountEnd                                         int64
	AtomicBegin, AtomicEnd, Poll, Publish, Offer, Unwound, Turns int64

	// Budget mode has these fields, and the routines of src/quiet.S.
	Quiet, QuietOwner, Countdown, Checks                                         int64
	Spot, Tick, GoQuiet, PollAnywhere                                            int64
	QuietAtomicBegin, QuietAtomicEnd, QuietPoll, QuietPublish, QuietPollAnywhere int64
}

func (r *Runtime) readLayout() {
	l := &r.Layout
	fields := map[string]*int64{
		"owner": &l.Owner, "epoch": &l.Epoch, "top": &l.Top, "mark_mask": &l.MarkMask, "marks": &l.Marks, "bytes": &l.Bytes,
		"args": &l.Args, "spills": &l.Spills, "jump": &l.Jump, "count": &l.Count, "vector": &l.Vector, "loops": &l.Loops,
		"runs": &l.Runs, "run_epoch": &l.RunEpoch, "run_count": &l.RunCount,
		"prefixes": &l.Prefixes, "in_loop": &l.InLoop, "in_loop_place": &l.InLoopPlace, "frame_calls": &l.FrameCalls, "frame_stacks": &l.FrameStacks, "call_sweep_0": &l.Sweep[0], "call_sweep_1": &l.Sweep[1],
		"loop_slots": &l.LoopSlots, "fixed_slots": &l.FixedSlots, "offers": &l.Offers, "offer_slots": &l.OfferSlots, "call_offer": &l.Offer,
		"call_group": &l.Group, "call_loop": &l.Loop, "call_nest": &l.Nest, "call_walk": &l.Walk, "call_range": &l.Range, "call_string": &l.String,
		"call_scanned": &l.Scanned, "call_lanes": &l.Lanes, "call_atomic_begin": &l.AtomicBegin,
		"call_count_begin": &l.CountBegin, "call_count_end": &l.CountEnd,
		"call_atomic_end": &l.AtomicEnd, "call_poll": &l.Poll, "call_publish": &l.Publish, "call_unwound": &l.Unwound, "call_turns": &l.Turns,
		"quiet": &l.Quiet, "quiet_owner": &l.QuietOwner, "countdown": &l.Countdown, "checks": &l.Checks,
		"call_spot": &l.Spot, "call_tick": &l.Tick, "call_go_quiet": &l.GoQuiet, "call_poll_anywhere": &l.PollAnywhere,
		"call_quiet_atomic_begin": &l.QuietAtomicBegin, "call_quiet_atomic_end": &l.QuietAtomicEnd,
		"call_quiet_poll": &l.QuietPoll, "call_quiet_publish": &l.QuietPublish, "call_quiet_poll_anywhere": &l.QuietPollAnywhere,
	}
	for class := range Classes {
		fields[fmt.Sprintf("call_record_%d", class)] = &l.Record[class]
		if class < len(l.Scatter) {
			fields[fmt.Sprintf("call_scatter_%d", class)] = &l.Scatter[class]
		}
		for writes := range 2 {
			suffix := fmt.Sprintf("_%d_%d", class, writes)
			fields["fixed"+suffix] = &l.Fixed[class][writes]
			if class < MarkedClasses {
				fields["call_miss"+suffix] = &l.Miss[class][writes]
			}
		}
	}
	for name, field := range fields {
		*field = int64(r.address("hr_layout_" + name))
	}
}
