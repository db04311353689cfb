// Package vsa decides what to trace. It yields a Plan, and knows no encodings.
package vsa

import (
	"slices"

	"hardrace/internal/x86"
)

// Plan says how the accesses of a module are recorded.
type Plan struct {
	Functions []FunctionPlan // by program.Function.Index
}

// FunctionPlan accounts for each access of a function exactly once: by a
// Probe, by the Steps of its Edges, or by a Rule that needs no record.
type FunctionPlan struct {
	Rules  []Rule  // by instruction
	Probes []Probe // ascending by Before
	Edges  []Edge  // ascending by From, then To
	// Ordered has the plain moves that are taken for releases and acquires. Each
	// is Traced, has a Probe to itself, and is recorded in order, past the filter.
	Ordered map[int32]bool
	// IfChanged has the stores that count only if they change what is there. Each is
	// Traced, has a Probe to itself, and is a mov of 8 bytes through a register.
	IfChanged map[int32]bool
	// Offers has the plain stores that may be meant for another thread. Each is a mov.
	// Besides its access, its position among the thread's records is recorded.
	Offers map[int32]Offer
}

// Offer says what a store may be for.
type Offer uint8

// The first has its pointer recorded too.
const (
	MayHandOver Offer = 1 + iota
	MayRaiseFlag
)

// Probe records accesses just before an instruction runs. If it has several,
// they are plain ones whose addresses differ only in Disp. An instruction that
// is locked, masked or a string operation has a Probe to itself.
type Probe struct {
	Before   int32
	Accesses []Access
	// MayRelease means that one is a store which may turn out to be to a flag.
	MayRelease bool
	// Witness means that its one plain access is recorded every time, past the
	// filter, as if made by the instruction's last byte. See Options.Witness.
	Witness bool
}

// Access is the memory that an instruction touches, in terms of the registers
// at its Probe.
type Access struct {
	Inst int32
	Mem  x86.Mem
}

// Edge is work done on the way from one block to another. From ends in a
// direct jump or branch, or runs on into To.
type Edge struct {
	From, To int32
	Steps    []Step
	// Opens is how many loops with a Range or a Walk the edge enters, less how
	// many it leaves. While the sum is above 0, some accesses are yet to be recorded.
	Opens int32
}

// Slots is how many values a thread can have saved. They survive a call only
// if it leads to no Step.
const Slots = 32

// Step is one piece of an Edge's work.
type Step struct {
	Kind   StepKind
	Slot   uint8
	Inst   int32 // a plain access
	Stride int32
	First  Value
	End    Value
	By     Value
	Nest   *Nest
}

// Records is how many accesses a Step stands for.
func (s Step) Records() (count int) {
	switch s.Kind {
	case Touch, Range, Walk:
		count = 1
	case Hold:
		for _, step := range s.Nest.Steps {
			count += step.Records()
		}
	case Save, Empty, Flush:
	}
	return count
}

// Distance is End less First.
func (s Step) Distance() Value {
	distance := Value{Const: s.End.Const - s.First.Const}
	if !slices.Equal(s.First.Terms, s.End.Terms) {
		distance.Terms = slices.Clone(s.End.Terms)
		for _, term := range s.First.Terms {
			term.Scale = -term.Scale
			distance.Terms = append(distance.Terms, term)
		}
	}
	return distance
}

// Nest is the runs of an inner loop, which may be recorded as late as the end of the outer.
type Nest struct {
	// Steps are those of the inner loop's exit. Each Range and Walk has TrackSlots
	// from its Slot on to use. Those with one Slot differ only by a small offset.
	Steps []Step
	Rows  uint8 // one more slot
}

// TrackSlots is how many slots a Step of a Nest has.
func (s Step) TrackSlots() int {
	if s.Kind == Walk {
		return 4
	}
	return 3
}

// StepKind says what a Step does.
type StepKind uint8

const (
	// Save keeps First in Slot.
	Save StepKind = iota
	// Touch records one access by Inst at First.
	Touch
	// Range records accesses by Inst at First, First+Stride and so on, up to but
	// not including End. Stride is not 0, and its size is below MaxStride.
	Range
	// Walk records accesses by Inst at First, First+By and so on, up to and
	// including End. By may be any number, 0 too.
	Walk
	// Hold takes the Steps of Nest, though their records may wait for its next Flush.
	// The first Hold comes after an Empty, as does the first after a Flush.
	Hold
	Empty
	Flush
)

// MaxStride bounds the distance between the accesses of a Range.
const MaxStride = 1 << 24

// Value is Const plus the sum of Terms, in 64 bits.
type Value struct {
	Const int64
	Terms []Term
}

// Term is Scale times what its Source holds.
type Term struct {
	Scale  int64
	Source Source
	Reg    x86.Reg
	Slot   uint8
	Extend Extend
	Disp   int32
}

// Source is where a Term's value is.
type Source uint8

// LoadBase and ThreadPointer have a Scale of 1 and are Whole.
const (
	InRegister    Source = iota // Reg
	InFrame                     // the memory at Reg+Disp, which no other thread can reach
	InSlot                      // Slot
	LoadBase                    // what is added to link-time addresses
	ThreadPointer               // the base of fs
)

// Extend says how much of a Source counts.
type Extend uint8

// The latter two take the low 32 bits.
const (
	Whole Extend = iota
	Signed32
	Unsigned32
)
