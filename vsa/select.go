package vsa

import (
	"slices"

	"hardrace/internal/parallel"
	"hardrace/internal/program"
	"hardrace/internal/x86"
	"hardrace/vsa/cfg"
	"hardrace/vsa/linear"
	"hardrace/vsa/valueset"
)

// Options chooses how hard Select tries.
type Options struct {
	// NoPrune gives every access a probe of its own.
	NoPrune bool
	// NoRanges summarises no loop, so that tracing can begin and end at any block.
	NoRanges bool
	// Witness adds a Witness probe to every plain access, so that package check
	// can hold the rest of the plan against the addresses that are really used.
	Witness bool
}

// Select plans a module. A function that has a Refusal gets an empty plan.
func Select(p *program.Program, options Options) *Plan {
	plan := &Plan{Functions: make([]FunctionPlan, len(p.Functions))}
	whole := &module{program: p}
	whole.eachFunction(plan, (*selection).traceEverything)
	whole.analyse()
	whole.eachFunction(plan, (*selection).dropRaceFree)
	whole.findSilent(plan)
	whole.findFlags(plan)
	whole.eachFunction(plan, func(s *selection) {
		if s.facts[s.function.Index] != nil && slices.Contains(s.Rules, Traced) {
			s.graph = cfg.Of(p, s.function)
		}
		s.findOffers()
		if options.NoPrune {
			s.traceEverything()
		} else {
			s.shareRecords(options)
		}
		s.probeTheRest(options.Witness)
	})
	return plan
}

func (m *module) eachFunction(plan *Plan, pass func(*selection)) {
	parallel.Each(len(plan.Functions), func(index int) {
		if f := m.program.Functions[index]; f.Refusal == "" {
			pass(&selection{FunctionPlan: &plan.Functions[index], module: m, function: f})
		}
	})
}

// selection is the work on one function. Each pass takes accesses that are
// still Traced and gives them another Rule.
type selection struct {
	*FunctionPlan
	*module
	function *program.Function
	graph    *cfg.Graph
	values   *linear.Values
	// members has the accesses that share the probe of an instruction.
	members map[int32][]Access
}

func (s *selection) traceEverything() {
	s.Rules = make([]Rule, len(s.function.Insts))
	for i := range s.function.Insts {
		switch inst := &s.function.Insts[i]; {
		case !inst.Accesses() && !inst.Has(x86.String):
		case inst.Has(x86.Unbounded|x86.Addr32) || inst.Mem.Segment == x86.GS:
			s.Rules[i] = Unfollowable
		default:
			s.Rules[i] = Traced
		}
	}
}

func (s *selection) dropRaceFree() {
	for i, rule := range s.Rules {
		if rule == Traced {
			s.Rules[i] = s.whyRaceFree(s.function, i)
		}
	}
}

func (s *selection) shareRecords(options Options) {
	if !s.solve() {
		return
	}
	if !options.NoRanges {
		s.summariseLoops()
	}
	s.dropRepeats()
	s.formGroups()
}

func (s *selection) probeTheRest(witness bool) {
	for i, rule := range s.Rules {
		at, inst := int32(i), &s.function.Insts[i]
		if rule == Traced {
			accesses := append([]Access{{at, inst.Mem}}, s.members[at]...)
			s.Probes = append(s.Probes, Probe{Before: at, Accesses: accesses, MayRelease: slices.ContainsFunc(accesses, s.mayBeToFlag)})
		}
		if witness && rule != NoAccess && rule != Unfollowable && !s.Ordered[at] && !s.IfChanged[at] && IsPlain(inst) {
			s.Probes = append(s.Probes, Probe{Before: at, Accesses: []Access{{at, inst.Mem}}, Witness: true})
		}
	}
}

// IsPlain reports whether an access touches just the bytes of its operand, with
// no lock.
func IsPlain(inst *x86.Inst) bool {
	return !inst.Has(x86.Locked|x86.Masked|x86.String) && inst.Mem.Size > 0
}

// isPlain reports whether an instruction is plain, still Traced, and may share a record.
func (s *selection) isPlain(i int32) bool {
	return s.Rules[i] == Traced && !s.IfChanged[i] && IsPlain(&s.function.Insts[i])
}

// instructions yields the index of each instruction of the blocks.
func (s *selection) instructions(blocks ...int32) func(yield func(int32) bool) {
	return func(yield func(int32) bool) {
		for _, b := range blocks {
			for i := s.function.Blocks[b].First; i < s.function.Blocks[b].Limit; i++ {
				if !yield(i) {
					return
				}
			}
		}
	}
}

// targetRules has the Rule for each valueset.Target.
var targetRules = [...]Rule{
	valueset.Shared: Traced, valueset.Constant: ReadOnly, valueset.Canary: Canary,
	valueset.Frame: OwnFrame, valueset.Heap: OwnHeap, valueset.Lent: Lent,
}
