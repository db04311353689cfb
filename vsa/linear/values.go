package linear

import (
	"slices"

	"hardrace/internal/program"
	"hardrace/internal/x86"
	"hardrace/vsa/cfg"
	"hardrace/vsa/semantics"
	"hardrace/vsa/valueset"
)

// The variables are the general registers, these, and then the slots.
const (
	flagsVariable = int(x86.RIP) + iota
	restVariable
	firstSlotVariable
	maxVariables = 128
)

const (
	loadBase AtomID = 1 + iota
	threadPointer
	// entryStack is rsp on entry, from which the frame's offsets count.
	entryStack
)

// Values holds the forms of one function.
type Values struct {
	program  *program.Program
	function *program.Function
	graph    *cfg.Graph
	facts    *valueset.Function

	forms        []Form
	numbers      map[Form]value
	atoms        []Atom
	computations map[computation]AtomID

	slots    []slot
	after    [][]value // by block, then variable
	accesses []access  // by instruction
	uses     []Use     // by atom
}

// slot is a number or pointer in a private frame. One of 4 bytes holds the low
// half of its variable.
type slot struct{ offset, size int32 }

func (s slot) overlaps(span valueset.Span) bool {
	return span.Start < span.End && s.offset < span.End && span.Start < s.offset+s.size
}

type access struct {
	address, stored value
	expected        value // by a compare-and-swap
	loaded          AtomID
}

// variableSet has a bit for each variable.
type variableSet [maxVariables / 64]uint64

func (s *variableSet) add(variable int)      { s[variable/64] |= 1 << (variable % 64) }
func (s *variableSet) has(variable int) bool { return s[variable/64]>>(variable%64)&1 != 0 }

// Solve runs a function once, in the order of its graph.
func Solve(p *program.Program, f *program.Function, graph *cfg.Graph, facts *valueset.Function) *Values {
	v := &Values{
		program: p, function: f, graph: graph, facts: facts,
		forms: make([]Form, 1, 1+len(f.Insts)/2), numbers: make(map[Form]value, len(f.Insts)/2), computations: map[computation]AtomID{},
		atoms: []Atom{{}, {Kind: LoadBase, Block: -1}, {Kind: ThreadPointer, Block: -1}, {Block: -1}},
		after: make([][]value, len(f.Blocks)), accesses: make([]access, len(f.Insts)),
	}
	v.numbers[Form{}], v.atoms = 0, slices.Grow(v.atoms, 5*len(f.Insts))
	v.chooseSlots()
	changing := v.changingInLoops()
	m := &machine{Values: v}
	for _, b := range graph.Order {
		m.enter(b, changing)
		for m.inst = f.Blocks[b].First; m.inst < f.Blocks[b].Limit; m.inst++ {
			m.step()
		}
		v.after[b] = m.now
	}
	v.findUses()
	return v
}

// chooseSlots follows the parts of a private frame that are read as numbers,
// those in loops first.
func (v *Values) chooseSlots() {
	if !v.facts.HasPrivateFrame() {
		return
	}
	for _, inLoop := range []bool{true, false} {
		for _, b := range v.graph.Order {
			if inLoop != (v.graph.LoopOf[b] != nil) {
				continue
			}
			for i := v.function.Blocks[b].First; i < v.function.Blocks[b].Limit; i++ {
				inst := &v.function.Insts[i]
				s := slot{v.facts.Facts[i].Slot, int32(inst.Mem.Size)}
				isNumber := inst.Has(x86.Loads) && (s.size == 4 || s.size == 8) && inst.Writes != 0
				if isNumber && s.offset != valueset.NoSlot && len(v.slots) < maxVariables-firstSlotVariable && !slices.Contains(v.slots, s) {
					v.slots = append(v.slots, s)
				}
			}
		}
	}
}

func (v *Values) slotVariable(inst int32, size int) (int, bool) {
	offset := v.facts.Facts[inst].Slot
	if offset == valueset.NoSlot {
		return 0, false
	}
	i := slices.Index(v.slots, slot{offset, int32(size)})
	return firstSlotVariable + i, i >= 0
}

// changingInLoops returns the variables that each loop may change.
func (v *Values) changingInLoops() []variableSet {
	changing := make([]variableSet, len(v.graph.Loops))
	for _, loop := range v.graph.Loops {
		set := &changing[loop.Index]
		set.add(flagsVariable)
		set.add(restVariable)
		for _, b := range loop.Blocks {
			for i := v.function.Blocks[b].First; i < v.function.Blocks[b].Limit; i++ {
				v.addChanges(set, i)
			}
		}
		for _, inner := range loop.Inner {
			for word, bits := range changing[inner.Index] {
				set[word] |= bits
			}
		}
	}
	return changing
}

func (v *Values) addChanges(set *variableSet, i int32) {
	inst := &v.function.Insts[i]
	set[0] |= uint64(inst.Writes & x86.GPRs)
	if inst.IsCall() {
		set[0] |= uint64(x86.GPRs &^ x86.CalleeSaved)
	}
	if span := v.facts.Facts[i].Overwrites; span != (valueset.Span{}) {
		for n, s := range v.slots {
			if s.overlaps(span) {
				set.add(firstSlotVariable + n)
			}
		}
	}
}

// enter starts a block. A variable keeps its form only if every way in agrees.
func (m *machine) enter(b int32, changing []variableSet) {
	m.block, m.now = b, make([]value, firstSlotVariable+len(m.slots))
	var merged variableSet
	if loop := m.graph.Headed(b); loop != nil {
		merged = changing[loop.Index]
	}
	if m.graph.IsEntry[b] || m.graph.Tangled[b] {
		merged = variableSet{^uint64(0), ^uint64(0)}
	}
	if m.function.Blocks[b].Pad {
		merged.add(int(x86.RSP))
	}
	first := true
	for _, pred := range m.graph.Preds[b] {
		switch {
		case m.graph.ClosesCycle(pred, b):
		case first:
			first = false
			copy(m.now, m.after[pred])
		default:
			for variable, v := range m.after[pred] {
				if v != m.now[variable] {
					merged.add(variable)
				}
			}
		}
	}
	for variable := range m.now {
		if merged.has(variable) {
			m.now[variable] = m.intern(Of(m.newAtom(Atom{Kind: Merged, Block: b, variable: int32(variable)})))
		}
	}
	if top := m.facts.Tops[b]; top != valueset.NoSlot {
		stack := Of(entryStack)
		stack.Const = int64(top)
		m.now[x86.RSP] = m.intern(stack)
	}
}

func (m *machine) step() {
	inst := &m.function.Insts[m.inst]
	if inst.Op == x86.CMPXCHG {
		m.accesses[m.inst].expected = m.now[x86.RAX]
	}
	semantics.Execute(m, inst)
	if inst.IsCall() {
		for r := range (x86.GPRs &^ x86.CalleeSaved).All {
			m.now[r] = m.Unknown()
		}
		m.now[x86.RAX] = m.intern(Of(m.newAtom(Atom{Block: m.block, returned: true})))
		m.now[flagsVariable], m.now[restVariable] = m.Unknown(), m.Unknown()
	}
	if len(m.slots) > 0 && m.facts.Facts[m.inst].Overwrites != (valueset.Span{}) {
		m.overwrite()
	}
}

// Address is where an instruction's memory operand points.
func (v *Values) Address(inst int32) Form { return v.form(v.accesses[inst].address) }

// Stored is what an instruction writes to its memory operand.
func (v *Values) Stored(inst int32) Form { return v.form(v.accesses[inst].stored) }

// Holder is a register or slot, with what it holds.
type Holder struct {
	Form Form
	// Reg holds the value, or else the value is in the frame at Reg+Disp.
	Reg     x86.Reg
	InFrame bool
	Disp    int32
	// Half means that it has only the low 32 bits of Form.
	Half bool
}

// Holders lists where values can be found once a block has run, registers first.
func (v *Values) Holders(b int32) []Holder {
	holders := make([]Holder, 0, len(v.after[b]))
	base, baseOffset := x86.NoReg, int64(0)
	for r := range x86.GPRs.All {
		f := v.form(v.after[b][r])
		holders = append(holders, Holder{Form: f, Reg: r})
		if f.Varying() == Of(entryStack) && (r == x86.RSP || r == x86.RBP) && max(f.Const, -f.Const) < 1<<30 {
			base, baseOffset = r, f.Const
		}
	}
	for n, s := range v.slots {
		if base != x86.NoReg {
			holders = append(holders, Holder{v.form(v.after[b][firstSlotVariable+n]), base, true, s.offset - int32(baseOffset), s.size == 4})
		}
	}
	return holders
}

// SameAddress reports whether two instructions have one Address.
func (v *Values) SameAddress(a, b int32) bool { return v.accesses[a].address == v.accesses[b].address }
