// Package linear gives each register and private frame slot of a function, at
// each point, a value of the form k + a·x + b·y + ..., whose unknowns are each
// assigned once. Two addresses with one form are equal; forms also show how an
// address changes from one turn of a loop to the next.
package linear

import "hardrace/vsa/semantics"

// maxTerms bounds a form. A longer sum becomes an unknown of its own.
const maxTerms = 5

// Form is Const plus the sum of its terms, in 64 bits. Equal values of this
// type are the same sum.
type Form struct {
	Const int64
	// scales and atoms are in ascending order of atom, and padded with zeros.
	scales [maxTerms]int64
	atoms  [maxTerms]AtomID
	count  int32
}

// AtomID numbers the unknowns of a function from 1, each after those that it is
// made from.
type AtomID int32

// Kind says what an atom is.
type Kind uint8

const (
	// Opaque is whatever the latest run of some instruction gave.
	Opaque Kind = iota
	// Merged is what a variable held when its block was last entered.
	Merged
	// Computed is a function of its inputs that is not linear.
	Computed
	// Signed32 and Unsigned32 extend the low half of their first input.
	Signed32
	Unsigned32
	LoadBase
	ThreadPointer
)

// Atom is an unknown.
type Atom struct {
	Kind     Kind
	compared uint8 // the size of its inputs, if it is the flags of comparing them
	returned bool  // by a call
	// Block is where it may last have changed, or -1 if it never does.
	Block    int32
	variable int32 // of a Merged atom
	load     int32 // 1 more than the instruction that loaded it, if any
	inputs   [2]value
}

// Constant is the form with no terms.
func Constant(n int64) Form { return Form{Const: n} }

// Of is the form of just one atom.
func Of(atom AtomID) Form {
	return Form{scales: [maxTerms]int64{1}, atoms: [maxTerms]AtomID{atom}, count: 1}
}

// IsConstant reports whether f has no terms.
func (f Form) IsConstant() bool { return f.count == 0 }

// Terms yields each atom with its scale.
func (f Form) Terms(yield func(AtomID, int64) bool) {
	for i := range f.count {
		if !yield(f.atoms[i], f.scales[i]) {
			return
		}
	}
}

// Newest returns the last term, or zeros if there is none.
func (f Form) Newest() (AtomID, int64) {
	last := max(f.count, 1) - 1
	return f.atoms[last], f.scales[last]
}

// Varying is f without its constant.
func (f Form) Varying() Form {
	f.Const = 0
	return f
}

// Plus returns f + scale·g, unless that has too many terms.
func (f Form) Plus(g Form, scale int64) (Form, bool) {
	sum := Form{Const: f.Const + scale*g.Const}
	for i, j := int32(0), int32(0); i < f.count || j < g.count; {
		var atom AtomID
		var total int64
		if j == g.count || i < f.count && f.atoms[i] <= g.atoms[j] {
			atom, total, i = f.atoms[i], f.scales[i], i+1
		}
		if j < g.count && (atom == 0 || atom == g.atoms[j]) {
			atom, total, j = g.atoms[j], total+scale*g.scales[j], j+1
		}
		if total == 0 {
			continue
		}
		if sum.count == maxTerms {
			return Form{}, false
		}
		sum.atoms[sum.count], sum.scales[sum.count] = atom, total
		sum.count++
	}
	return sum, true
}

// wrapped reduces the constant and the scales to 32 bits.
func (f Form) wrapped() Form {
	result := Form{Const: int64(int32(f.Const))}
	for atom, scale := range f.Terms {
		if scale = int64(int32(scale)); scale != 0 {
			result.atoms[result.count], result.scales[result.count] = atom, scale
			result.count++
		}
	}
	return result
}

// Low32 returns a form that agrees with f in the low 32 bits, with extensions
// undone as far as there is room.
func (v *Values) Low32(f Form) Form {
	result := f
	for atom, scale := range f.Terms {
		if inner, ok := v.Extended(atom); ok {
			without, _ := result.Plus(Of(atom), -scale)
			if undone, fits := without.Plus(inner, scale); fits {
				result = undone
			}
		}
	}
	return result.wrapped()
}

// Extended returns what an atom extends, if it is Signed32 or Unsigned32.
func (v *Values) Extended(atom AtomID) (Form, bool) {
	a := &v.atoms[atom]
	return v.form(a.inputs[0]), a.Kind == Signed32 || a.Kind == Unsigned32
}

// Extend32 returns the low half of f, extended as kind says.
func (v *Values) Extend32(f Form, kind Kind) Form {
	if f = v.Low32(f); f.IsConstant() {
		return Constant(semantics.FoldExtend(f.Const, 4, kind == Signed32))
	}
	return Of(v.computed(computation{kind: kind, a: v.intern(f)}))
}

// Atom describes an unknown.
func (v *Values) Atom(id AtomID) Atom { return v.atoms[id] }

// value numbers a form. The zero value is the constant 0, and -n is atom n.
type value int32

func (v *Values) intern(f Form) value {
	if f.count == 1 && f.Const == 0 && f.scales[0] == 1 {
		return -value(f.atoms[0])
	}
	id, known := v.numbers[f]
	if !known {
		id = value(len(v.forms))
		v.forms, v.numbers[f] = append(v.forms, f), id
	}
	return id
}

func (v *Values) form(id value) Form {
	if id < 0 {
		return Of(AtomID(-id))
	}
	return v.forms[id]
}

func (v *Values) newAtom(atom Atom) AtomID {
	v.atoms = append(v.atoms, atom)
	return AtomID(len(v.atoms) - 1)
}

// computation identifies an atom that depends on nothing but its inputs.
type computation struct {
	kind Kind
	op   semantics.Op
	a, b value
}

func (v *Values) computed(c computation) AtomID {
	if id, known := v.computations[c]; known {
		return id
	}
	atom := Atom{Kind: c.kind, Block: -1, inputs: [2]value{c.a, c.b}}
	for _, input := range atom.inputs {
		for id := range v.form(input).Terms {
			if block := v.atoms[id].Block; block >= 0 && (atom.Block < 0 || v.graph.Rank[block] > v.graph.Rank[atom.Block]) {
				atom.Block = block
			}
		}
	}
	v.computations[c] = v.newAtom(atom)
	return v.computations[c]
}
