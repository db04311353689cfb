package x86

// OnlyStoreOf follows a loaded value as far as the next call or return. It returns the address of the
// one instruction that stores it, or 0 if it decides a branch, makes an address or is kept.
func OnlyStoreOf(code func(addr uint64) []byte, load uint64) (store uint64) {
	const longestInst, maxInsts = 15, 32
	var carriers RegSet
	for at, n := load, 0; n == 0 || carriers != 0; n++ {
		bytes := code(at)
		insts := Follow(nil, bytes[:min(len(bytes), longestInst)], at)
		if len(insts) == 0 || n == maxInsts {
			return 0
		}
		inst := &insts[0]
		carries := n == 0 || inst.Reads&carriers != 0 && !isClearing(inst)
		switch {
		case inst.Flow == Return && carriers.Has(RAX), inst.Accesses() && inst.Mem.Regs()&carriers != 0, carries && inst.Flow != Next:
			return 0
		case inst.Flow != Next && inst.Flow != Jump && inst.Flow != Branch:
			carriers &= CalleeSaved
			if carriers != 0 {
				return 0
			}
		case carries && (inst.Op == PUSH || inst.Has(Stores) && store != 0):
			return 0
		case carries:
			if carriers |= inst.Writes; inst.Has(Stores) {
				store = at
			}
		default:
			carriers &^= inst.Kills
		}
		if at = inst.End(); inst.Flow == Jump {
			at = inst.Target()
		}
	}
	return store
}

func isClearing(inst *Inst) bool {
	return inst.Op == XOR && inst.Operands[0] == inst.Operands[1]
}
