package unwind

// DWARF register numbers.
const (
	RBP = 6
	RSP = 7
	RIP = 16 // the column of the return address
)

// A CFA says how to compute the canonical frame address, which is the value of
// rsp before the call: by Expr if that is not empty, or else as Reg + Offset.
type CFA struct {
	Reg    uint8
	Offset int64
	Expr   string
}

// A State says how to recover the caller's registers at one instruction.
// Two States are == exactly when they hold the same rules.
type State struct {
	CFA      CFA
	rules    ruleSet
	argsSize uint32 // bytes of pushed arguments to drop before a landing pad
	computed bool   // caches rules.computed(), to keep the usual frame fast
}

// A Row gives the State from Addr up to the next Row.
type Row struct {
	Addr  uint64
	State State
}

var entryState = State{
	CFA:   CFA{Reg: RSP, Offset: 8},
	rules: ruleSet(rule{reg: RIP, kind: savedAtOffset, value: -8}.appendTo(nil)),
}

// EntryState is the state just after a call: the CFA is rsp+8, and the return
// address lies at CFA-8.
func EntryState() State { return entryState }

// IsEntry reports whether s has the rules of [EntryState] and no others.
func (s State) IsEntry() bool { return s == entryState }

// Saves reports whether the caller's value of a register can be recovered from
// somewhere other than that register.
func (s State) Saves(dwarfReg uint8) bool {
	kind := s.rules.find(dwarfReg).kind
	return kind != unspecified && kind != undefined && kind != sameValue
}

// SavedAt is the distance from the CFA to where a register is saved, or 0 if it is not in the frame.
func (s State) SavedAt(dwarfReg uint8) int32 {
	if r := s.rules.find(dwarfReg); r.kind == savedAtOffset {
		return r.value
	}
	return 0
}

// ArgsSize is how many bytes of pushed arguments are dropped before a landing pad.
func (s State) ArgsSize() uint32 { return s.argsSize }

// Outermost reports whether the frame declares that it has no caller.
func (s State) Outermost() bool { return s.rules.find(RIP).kind == undefined }

// Lowered returns the state after rsp has moved down by bytes. If a rule cannot
// be adjusted, [Copy.Encode] refuses the result.
func (s State) Lowered(bytes int64) State {
	if bytes == 0 {
		return s
	}
	if s.CFA.Expr != "" {
		s.CFA.Expr = lowerExpr(s.CFA.Expr, bytes)
	} else if s.CFA.Reg == RSP {
		s.CFA.Offset += bytes
	}
	if s.computed {
		var lowered []byte
		for r := range s.rules.all {
			lowered = r.lowered(bytes).appendTo(lowered)
		}
		s.rules = ruleSet(lowered)
	}
	return s
}
