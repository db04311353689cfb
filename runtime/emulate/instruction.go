package emulate

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

const maxInstruction = 15

// instruction is a PTWRITE: F3 [REX] 0F AE /4.
type instruction struct {
	length   uint64
	size     int    // of the payload: 4 or 8
	operand  uint64 // the payload, or its address
	inMemory bool
}

func register(regs *unix.PtraceRegs, number byte) uint64 {
	return [...]uint64{
		regs.Rax, regs.Rcx, regs.Rdx, regs.Rbx, regs.Rsp, regs.Rbp, regs.Rsi, regs.Rdi,
		regs.R8, regs.R9, regs.R10, regs.R11, regs.R12, regs.R13, regs.R14, regs.R15,
	}[number]
}

// decode reads the instruction at regs.Rip, of which code may be only the
// beginning. It reports whether code holds a whole, valid PTWRITE.
func decode(code []byte, regs *unix.PtraceRegs) (instruction, bool) {
	var (
		padded       [2 * maxInstruction]byte
		rex          byte
		segment      uint64
		repeat, near bool
		at           int
	)
	known := copy(padded[:maxInstruction], code)
	for ; padded[at] != 0x0f; at++ {
		prefix := padded[at]
		rex = 0 // it counts only just before the opcode
		switch {
		case prefix&0xf0 == 0x40:
			rex = prefix
		case prefix == 0xf3:
			repeat = true
		case prefix == 0x67:
			near = true
		case prefix == 0x64:
			segment = regs.Fs_base
		case prefix == 0x65:
			segment = regs.Gs_base
		case prefix&0xe7 != 0x26: // ES, CS, SS and DS mean nothing
			return instruction{}, false
		}
	}
	modRM := padded[at+2]
	if !repeat || padded[at+1] != 0xae || modRM>>3&7 != 4 {
		return instruction{}, false
	}
	found := instruction{length: uint64(at + 3), size: 4 << (rex >> 3 & 1), inMemory: modRM>>6 != 3}
	if found.inMemory {
		found.locate(padded[:], rex, regs)
		if near {
			found.operand &= 1<<32 - 1
		}
		found.operand += segment
	} else {
		found.operand = register(regs, modRM&7|rex&1<<3)
	}
	return found, found.length <= uint64(known)
}

// locate computes a memory operand's address. On entry, length ends at ModRM.
func (i *instruction) locate(code []byte, rex byte, regs *unix.PtraceRegs) {
	mode, base := code[i.length-1]>>6, code[i.length-1]&7
	hasSIB := base == 4
	if hasSIB {
		sib := code[i.length]
		i.length++
		if index := sib>>3&7 | rex&2<<2; index != 4 {
			i.operand = register(regs, index) << (sib >> 6)
		}
		base = sib & 7
	}
	baseless := mode == 0 && base == 5
	switch {
	case mode == 1:
		i.operand += uint64(int8(code[i.length]))
		i.length++
	case mode == 2 || baseless:
		i.operand += uint64(int32(binary.LittleEndian.Uint32(code[i.length:])))
		i.length += 4
	}
	switch {
	case !baseless:
		i.operand += register(regs, base|rex&1<<3)
	case !hasSIB:
		i.operand += regs.Rip + i.length
	}
}
