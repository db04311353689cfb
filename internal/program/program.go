// Package program models the code of one ELF module: its functions, found
// without symbols, their control-flow graphs, the calls between them, and
// which registers are live where.
package program

import (
	"cmp"
	"fmt"
	"slices"

	"hardrace/internal/elffile"
	"hardrace/internal/parallel"
	"hardrace/internal/unwind"
	"hardrace/internal/x86"
)

// Program is the interprocedural control-flow graph of a module.
type Program struct {
	File      *elffile.File
	FDEs      []*unwind.FDE
	Functions []*Function // by address

	code, stubs spans
	entries     map[uint64]*Entry
	imports     map[uint64]string // by the address of a PLT stub
	slots       map[uint64]uint64 // likewise
	ifuncs      map[uint64]uint64
	hasTLSDesc  bool
}

// Function is code that is entered only at its entries: one compiled function
// with its cold part, or pieces of assembly that jump into one another.
type Function struct {
	Index   int
	Parts   []Part     // by address
	Insts   []x86.Inst // by address; they may overlap where a jump skips a prefix
	Entries []*Entry
	Blocks  []Block
	// Targets are the blocks that its indirect jumps may reach.
	Targets []int32
	// Open means that some of those targets could not be found, so that every
	// instruction is taken for one.
	Open bool
	// Refusal says why the function cannot be moved, if it cannot.
	Refusal string

	callers []*Function
	flows   []flow // by block, at its start
	liveOut x86.RegSet
	mayPass x86.RegSet // to an unknown callee, besides the usual arguments
}

// Part is a contiguous range of a function.
type Part struct {
	Start, End   uint64
	First, Limit int // its instructions
	FDE          *unwind.FDE
	Rows         []unwind.Row
	LSDA         *unwind.LSDA
}

// Entry is where a function may be entered from outside.
type Entry struct {
	Addr     uint64
	Function *Function
	Block    int32
	Name     string
	// Room is how many bytes at Addr are this entry's code or padding.
	Room int
	// Taken means that its address is exported or found in code or data.
	Taken bool
	// CalledBlindly means that bytes outside every function may be a call to it.
	CalledBlindly bool
}

// Block is a basic block; a call ends one. The block with no instructions stands
// between the indirect jumps of a function and its Targets.
type Block struct {
	First, Limit int32
	Succs, Preds []int32
	// Pad means that the unwinder enters here.
	Pad bool
}

// Load builds the model of a file.
func Load(file *elffile.File) (*Program, error) {
	p := &Program{File: file, entries: map[uint64]*Entry{}}
	if err := p.readSections(); err != nil {
		return nil, fmt.Errorf("%s: %w", file.Path, err)
	}
	p.readImports()
	found := discover(p)
	groups := found.group()
	p.Functions = make([]*Function, len(groups))
	parallel.Each(len(groups), func(i int) {
		p.Functions[i] = found.assemble(groups[i])
		p.Functions[i].Index = i
	})
	for _, fn := range p.Functions {
		for _, entry := range fn.Entries {
			p.entries[entry.Addr] = entry
		}
	}
	p.nameEntries()
	p.solveLiveness(found.calledFromGaps())
	return p, nil
}

// EntryAt returns the entry at an address, or nil.
func (p *Program) EntryAt(addr uint64) *Entry { return p.entries[addr] }

// Start is the address by which the function is known.
func (f *Function) Start() uint64 {
	if len(f.Entries) > 0 {
		return f.Entries[0].Addr
	}
	return f.Parts[0].Start
}

// Name is the function's symbol, or else made from its address.
func (f *Function) Name() string {
	if len(f.Entries) > 0 && f.Entries[0].Name != "" {
		return f.Entries[0].Name
	}
	return fmt.Sprintf("sub_%x", f.Start())
}

// Callers returns the functions that call or jump to f directly.
func (f *Function) Callers() []*Function { return f.callers }

// InstAt returns the index of the instruction that starts at addr.
func (f *Function) InstAt(addr uint64) (int, bool) { return instAt(f.Insts, addr) }

// BlockOf returns the block that holds an instruction.
func (f *Function) BlockOf(inst int) int32 {
	block, _ := slices.BinarySearchFunc(f.Blocks, int32(inst), func(b Block, inst int32) int {
		return cmp.Compare(b.Limit, inst+1)
	})
	return int32(block)
}

// StateAt returns the unwind rules in force at addr, if the part has any.
func (part *Part) StateAt(addr uint64) (unwind.State, bool) {
	row, exact := slices.BinarySearchFunc(part.Rows, addr, func(r unwind.Row, addr uint64) int {
		return cmp.Compare(r.Addr, addr)
	})
	if !exact {
		row--
	}
	if row < 0 {
		return unwind.State{}, false
	}
	return part.Rows[row].State, true
}

// PartOf returns the part that holds an instruction.
func (f *Function) PartOf(inst int) *Part {
	part, _ := slices.BinarySearchFunc(f.Parts, inst, func(p Part, inst int) int { return cmp.Compare(p.Limit, inst+1) })
	return &f.Parts[part]
}

func instAt(insts []x86.Inst, addr uint64) (int, bool) {
	low, high := 0, len(insts)
	for low < high {
		if middle := (low + high) / 2; insts[middle].Addr < addr {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < len(insts) && insts[low].Addr == addr
}
