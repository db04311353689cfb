// Package spin finds the loads on which a thread waits for another.
//
// A loop waits if it has an idle turn: a way round, through any calls, that
// changes nothing that other threads can see, and that would be taken again and
// again for as long as shared memory stays as it is. The loads that decide
// whether it is taken are polls.
package spin

import (
	"regexp"
	"slices"

	"hardrace/internal/program"
	"hardrace/internal/x86"
	"hardrace/vsa/cfg"
)

// These bound the search of one loop. Past them, a poll is a plain load.
const (
	maxVisits = 600 // blocks
	maxTurns  = 24
	maxDepth  = 8 // of calls
	// maxCopies allows for a thread that keeps its own copy of what it polls.
	maxCopies = 1
)

// passesTime knows the library functions that an idle turn may call.
var passesTime = regexp.MustCompile(`^_*(sched_yield|(pthread|thrd)_yield|u?sleep|(clock_)?nanosleep|thrd_sleep|syscall|` +
	`clock_gettime|gettimeofday|time|errno_location|ZNSt6chrono3_V212s(teady|ystem)_clock3nowEv)$`)

// Place is an instruction.
type Place struct {
	Function *program.Function
	Inst     int32
}

func (p Place) inst() *x86.Inst { return &p.Function.Insts[p.Inst] }

// Module is what the search needs to know. Its functions may be called concurrently.
type Module struct {
	Program *program.Program
	// Graph returns nil for a function that cannot be followed.
	Graph func(*program.Function) *cfg.Graph
	// IsShared reports whether an access may touch what other threads do.
	IsShared func(Place) bool
}

// step is an instruction on a way round a loop.
type step struct {
	Place
	taken  bool // of a branch
	exits  bool // a branch whose other way leaves the loop
	opaque bool // a call that is not followed
	nested bool // within another loop, which is searched by itself
}

// frame is a call that the search has followed.
type frame struct {
	function *program.Function
	graph    *cfg.Graph
	caller   *frame
	block    int32 // of the caller, which ends in the call
	depth    int
	visited  []int32
}

type search struct {
	*Module
	header        int32
	loop          *cfg.Loop // the innermost that holds the header
	holds         func(block int32) bool
	path          []step
	visits, turns int
	polls         []Place
}

// Polls returns those of a function's loops. They may lie in functions that it calls.
func (m *Module) Polls(f *program.Function) []Place {
	graph := m.Graph(f)
	if graph == nil {
		return nil
	}
	s := search{Module: m}
	for _, b := range graph.Order {
		s.header, s.loop, s.visits, s.turns = b, graph.LoopOf[b], 0, 0
		switch {
		case graph.Tangled[b]:
			members := tangleOf(graph, b)
			s.holds = func(block int32) bool { return members[block] }
		case graph.Headed(b) != nil:
			s.holds = func(block int32) bool { return graph.Contains(s.loop, block) }
		default:
			continue
		}
		s.visit(&frame{function: f, graph: graph}, b, 0)
	}
	return s.polls
}

// tangleOf returns the nearest blocks of a loop that has several ways in.
func tangleOf(graph *cfg.Graph, header int32) map[int32]bool {
	members := map[int32]bool{header: true}
	for work := []int32{header}; len(work) > 0 && len(members) < maxVisits; work = work[1:] {
		for _, pred := range graph.Preds[work[0]] {
			if !members[pred] && graph.Rank[pred] > graph.Rank[header] {
				members[pred], work = true, append(work, pred)
			}
		}
	}
	return members
}

// visit extends the path by a block, and by every way on from there.
func (s *search) visit(in *frame, b int32, copies int) {
	if s.visits++; s.visits > maxVisits || s.turns >= maxTurns || slices.Contains(in.visited, b) {
		return
	}
	length := len(s.path)
	in.visited = append(in.visited, b)
	defer func() { s.path, in.visited = s.path[:length], in.visited[:len(in.visited)-1] }()
	nested := in.graph.LoopOf[b] != nil && in.graph.LoopOf[b] != s.loop
	for i := in.function.Blocks[b].First; i < in.function.Blocks[b].Limit; i++ {
		place := Place{in.function, i}
		inst := place.inst()
		if inst.Has(x86.Stores) && s.IsShared(place) && inst.Mem.Base != x86.RSP && inst.Mem.Base != x86.RBP {
			if copies++; copies > maxCopies || inst.Op != x86.MOV || !inst.Operands[1].IsGPR() {
				return
			}
		}
		if inst.Has(x86.System|x86.String|x86.Masked) && inst.Op != x86.SYSCALL || inst.Has(x86.Locked) && s.IsShared(place) {
			return
		}
		s.path = append(s.path, step{Place: place, nested: nested, opaque: inst.Op == x86.SYSCALL})
	}
	s.leave(in, b, copies)
}

func (s *search) leave(in *frame, b int32, copies int) {
	last := in.function.Last(b)
	callee, leaves := s.Program.Exit(in.function, b)
	switch {
	case last == nil:
		s.goOn(in, b, copies)
	case last.Flow == x86.Return:
		s.goBack(in, copies)
	case last.IsCall():
		s.call(s.calleeOf(in.function, in.function.Blocks[b].Limit-1), frame{caller: in, block: b, depth: in.depth + 1}, copies)
	case leaves && last.Flow != x86.Branch:
		s.call(callee, frame{caller: in.caller, block: in.block, depth: in.depth + 1}, copies)
	default:
		s.goOn(in, b, copies)
	}
}

// calleeOf also knows a function whose address was put in a register for a loop to call.
func (s *search) calleeOf(f *program.Function, call int32) program.Callee {
	const reach = 400
	inst := &f.Insts[call]
	for i := call - 1; inst.Operands[0].IsGPR() && i >= max(call-reach, 0); i-- {
		setter := f.Insts[i]
		if setter.IsCall() || setter.Op == x86.POP || !setter.Writes.Has(inst.Operands[0].Reg) {
			continue
		}
		if addr, fixed := setter.Mem.Absolute(); fixed && setter.Op == x86.LEA {
			return program.Callee{Entry: s.Program.EntryAt(addr)}
		}
		setter.Flow = x86.IndirectCall
		return s.Program.Callee(&setter)
	}
	return s.Program.Callee(inst)
}

func (s *search) call(callee program.Callee, called frame, copies int) {
	name := callee.Import
	if callee.Entry != nil && s.Program.File.IsStatic() {
		name = callee.Entry.Function.Name()
	}
	switch {
	case called.caller == nil:
	case name != "" && passesTime.MatchString(name), callee.Entry != nil && s.parks(callee.Entry.Function):
		s.path[len(s.path)-1].opaque = true
		s.goBack(&called, copies)
	case callee.Entry != nil && called.depth <= maxDepth:
		called.function = callee.Entry.Function
		if called.graph = s.Graph(called.function); called.graph != nil {
			s.visit(&called, callee.Entry.Block, copies)
		}
	}
}

// parks reports whether a function is like Rust's thread::park: it takes no argument,
// counts down a token with a locked instruction, and may then make a raw system call.
func (s *search) parks(f *program.Function) bool {
	const longest = 300
	return len(f.Insts) <= longest && takesNothing(f) && s.callsKernel(f, 2) &&
		slices.ContainsFunc(f.Insts, func(inst x86.Inst) bool {
			return inst.Has(x86.Locked) && (inst.Op == x86.DEC || inst.Op == x86.SUB || inst.Op == x86.XADD)
		})
}

func takesNothing(f *program.Function) bool {
	first := slices.IndexFunc(f.Insts, func(inst x86.Inst) bool { return inst.IsCall() || (inst.Reads | inst.Writes).Has(x86.RDI) })
	return first >= 0 && (f.Insts[first].IsCall() || !f.Insts[first].Reads.Has(x86.RDI))
}

func (s *search) callsKernel(f *program.Function, depth int) bool {
	for i := range int32(len(f.Insts)) {
		if f.Insts[i].IsCall() {
			if callee := s.calleeOf(f, i); callee.Import == "syscall" || depth > 1 && callee.Entry != nil && s.callsKernel(callee.Entry.Function, depth-1) {
				return true
			}
		}
	}
	return false
}

func (s *search) goBack(from *frame, copies int) {
	if from.caller != nil {
		s.goOn(from.caller, from.block, copies)
	}
}

// goOn tries each successor of a block.
func (s *search) goOn(in *frame, b int32, copies int) {
	f, last, succs := in.function, in.function.Last(b), in.graph.Succs[b]
	isOutside := func(next int32) bool { return in.caller == nil && !s.holds(next) }
	for _, next := range succs {
		if isOutside(next) || f.Blocks[next].Pad {
			continue
		}
		if last != nil && last.Flow == x86.Branch {
			branch := &s.path[len(s.path)-1]
			branch.taken = f.Last(next) != nil && f.Insts[f.Blocks[next].First].Addr == last.Target()
			branch.exits = in.caller == nil && len(succs) == 1 || slices.ContainsFunc(succs, isOutside)
		}
		if in.caller == nil && next == s.header {
			s.turns++
			s.polls = append(s.polls, s.pollsOf(s.path)...)
		} else {
			s.visit(in, next, copies)
		}
	}
}
