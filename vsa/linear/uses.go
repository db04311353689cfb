package linear

import (
	"slices"

	"hardrace/internal/x86"
	"hardrace/vsa/cfg"
)

// Use is a set of ways in which a loaded value steers its thread.
type Use uint8

// A value that a function returns counts as feeding a branch.
const (
	FeedsBranch Use = 1 << iota
	FeedsAddress
)

// UseOf says what becomes of the value that an instruction loads.
func (v *Values) UseOf(inst int32) Use { return v.uses[v.accesses[inst].loaded] }

func (v *Values) findUses() {
	v.uses = make([]Use, len(v.atoms))
	var work []AtomID
	mark := func(input value, use Use) {
		for atom := range v.form(input).Terms {
			if use&^v.uses[atom] != 0 {
				v.uses[atom] |= use
				work = append(work, atom)
			}
		}
	}
	for _, access := range v.accesses {
		mark(access.address, FeedsAddress)
	}
	for _, b := range v.graph.Order {
		switch last := v.function.Last(b); {
		case last == nil:
		case last.Flow == x86.Branch:
			mark(v.after[b][flagsVariable], FeedsBranch)
		case last.Flow == x86.Return:
			mark(v.after[b][x86.RAX], FeedsBranch)
		case last.Flow == x86.IndirectJump && last.Operands[0].IsGPR():
			mark(v.after[b][last.Operands[0].Reg], FeedsBranch)
		}
	}
	for len(work) > 0 {
		atom := work[len(work)-1]
		work = work[:len(work)-1]
		v.eachInput(atom, func(input value) { mark(input, v.uses[atom]) })
	}
}

func (v *Values) eachInput(id AtomID, visit func(value)) {
	atom := &v.atoms[id]
	if atom.Kind != Merged {
		visit(atom.inputs[0])
		visit(atom.inputs[1])
		return
	}
	for _, pred := range v.graph.Preds[atom.Block] {
		visit(v.after[pred][atom.variable])
	}
}

// maxSearch bounds the atoms that ComesFromMemory looks at.
const maxSearch = 64

// ComesFromMemory reports whether f is known to depend on something that the
// loop loads from an address that changes.
func (v *Values) ComesFromMemory(f Form, loop *cfg.Loop) bool {
	var found []AtomID
	add := func(f Form) {
		for atom := range f.Terms {
			if len(found) < maxSearch && v.changesIn(atom, loop) && v.atoms[atom].Kind != Merged {
				found = append(found, atom)
			}
		}
	}
	add(f)
	for i := 0; i < len(found); i++ {
		if load := v.atoms[found[i]].load; load > 0 && !v.IsInvariant(v.Address(load-1), loop) {
			return true
		}
		v.eachInput(found[i], func(input value) { add(v.form(input)) })
	}
	return false
}

// Alike reports whether two forms are equal so long as memory does not change.
func (v *Values) Alike(f, g Form) bool {
	for f != g {
		a, scale := f.Newest()
		b, otherScale := g.Newest()
		if f.count != 1 || g.count != 1 || f.Const != g.Const || scale != otherScale || v.atoms[a].load == 0 || v.atoms[b].load == 0 {
			return false
		}
		f, g = v.Address(v.atoms[a].load-1), v.Address(v.atoms[b].load-1)
	}
	return true
}

// Linked returns the link-time address that a form stands for, if it is one.
func (v *Values) Linked(address Form) (uint64, bool) {
	if v.program.File.IsPIC() {
		return uint64(address.Const), address.Varying() == Of(loadBase)
	}
	return uint64(address.Const), address.IsConstant()
}

// IsResult reports whether a form is just what a call has returned.
func (v *Values) IsResult(f Form) bool {
	atom, _ := f.Newest()
	return f == Of(atom) && v.atoms[atom].returned
}

// LoadOf returns the instruction that loaded a form, if one did.
func (v *Values) LoadOf(f Form) (inst int32, ok bool) {
	id, _ := f.Newest()
	return v.atoms[id].load - 1, f == Of(id) && v.atoms[id].load != 0
}

// IsHandedIn reports whether a form is just an argument, or just what a load gave.
func (v *Values) IsHandedIn(f Form) bool {
	id, _ := f.Newest()
	atom := &v.atoms[id]
	return f == Of(id) && (atom.load != 0 || atom.Kind == Merged && v.graph.IsEntry[atom.Block])
}

// Expected is what a compare-and-swap expects to find.
func (v *Values) Expected(inst int32) Form { return v.form(v.accesses[inst].expected) }

// Decides reports whether what an instruction loads goes into the branch that ends a block.
func (v *Values) Decides(inst, block int32) bool {
	last := v.function.Last(block)
	return last != nil && last.Flow == x86.Branch && v.isMadeFrom(v.after[block][flagsVariable], v.accesses[inst].loaded, 4)
}

// AreCompared reports whether what two loads gave is compared soon after the second.
func (v *Values) AreCompared(first, second int32) bool {
	const reach = 96 // atoms
	a, b := v.accesses[first].loaded, v.accesses[second].loaded
	return slices.ContainsFunc(v.atoms[b:min(int(b)+reach, len(v.atoms))], func(flags Atom) bool {
		x, y := flags.inputs[0], flags.inputs[1]
		return flags.compared != 0 && (v.isJust(x, a) && v.isJust(y, b) || v.isJust(x, b) && v.isJust(y, a))
	})
}

// isJust reports whether a value is an atom, or some of its bits.
func (v *Values) isJust(made value, source AtomID) bool {
	id, _ := v.form(made).Newest()
	atom := &v.atoms[id]
	return id != 0 && v.form(made) == Of(id) &&
		(id == source || atom.Kind != Merged && v.form(atom.inputs[1]).IsConstant() && v.isJust(atom.inputs[0], source))
}

func (v *Values) isMadeFrom(made value, source AtomID, depth int) bool {
	for id := range v.form(made).Terms {
		atom := &v.atoms[id]
		if id == source || depth > 0 && atom.Kind != Merged && (v.isMadeFrom(atom.inputs[0], source, depth-1) || v.isMadeFrom(atom.inputs[1], source, depth-1)) {
			return true
		}
	}
	return false
}
