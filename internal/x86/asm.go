package x86

import "encoding/binary"

// Asm encodes instructions. Labels and references to addresses are the
// caller's business: an operand based on RIP leaves its four bytes of
// displacement last, as zeros.
type Asm struct {
	Code []byte
}

// Width is an operand's size in bytes.
type Width uint8

// Opcode is the opcode of an instruction with a register and a second operand
// that is a register or memory. Values above 0xff start with 0x0f.
type Opcode uint16

// Names that end in "To" have the register as source.
const (
	Add          Opcode = 0x03
	And          Opcode = 0x23
	Sub          Opcode = 0x2b
	Cmp          Opcode = 0x3b
	Test         Opcode = 0x85
	MovTo        Opcode = 0x89
	Mov          Opcode = 0x8b
	Lea          Opcode = 0x8d
	MovSignDword Opcode = 0x63
	MovZeroWord  Opcode = 0x0fb7
	MovSignWord  Opcode = 0x0fbf
	Mul          Opcode = 0x0faf
)

// Unary is an instruction with one operand, which shares opcode 0xff.
type Unary uint8

// Call and jump always take a width of 4, which then means 8.
const (
	Inc      Unary = 0
	Dec      Unary = 1
	CallThru Unary = 2
	JumpThru Unary = 4
)

// Len is the number of bytes encoded so far.
func (a *Asm) Len() int { return len(a.Code) }

// Bytes appends ready-made code.
func (a *Asm) Bytes(code ...byte) { a.Code = append(a.Code, code...) }

// Int32 appends a little-endian word.
func (a *Asm) Int32(value int32) { a.Code = binary.LittleEndian.AppendUint32(a.Code, uint32(value)) }

// SetInt32 replaces the word at an offset.
func (a *Asm) SetInt32(offset int, value int32) {
	binary.LittleEndian.PutUint32(a.Code[offset:], uint32(value))
}

// RegMem encodes op reg, [m].
func (a *Asm) RegMem(op Opcode, width Width, reg Reg, m Mem) {
	a.segment(m)
	a.head(op, width, extensions(reg, m.Index, m.Base))
	a.address(reg, m)
}

// RegReg encodes op reg, other.
func (a *Asm) RegReg(op Opcode, width Width, reg, other Reg) {
	a.head(op, width, extensions(reg, NoReg, other))
	a.Bytes(0xc0 | byte(reg&7)<<3 | byte(other&7))
}

// UnaryMem encodes op [m].
func (a *Asm) UnaryMem(op Unary, width Width, m Mem) { a.RegMem(0xff, width, Reg(op), m) }

// JumpReg encodes jmp reg.
func (a *Asm) JumpReg(reg Reg) { a.RegReg(0xff, 4, Reg(JumpThru), reg) }

// CmpImm encodes cmp reg, value.
func (a *Asm) CmpImm(reg Reg, value int32) {
	a.RegReg(withImm(0x81, value), 8, 7, reg)
	a.imm(value)
}

// withImm chooses the form of an opcode that imm completes.
func withImm(op Opcode, value int32) Opcode {
	if value == int32(int8(value)) {
		return op | 2
	}
	return op
}

func (a *Asm) imm(value int32) {
	if value == int32(int8(value)) {
		a.Bytes(byte(value))
	} else {
		a.Int32(value)
	}
}

// StoreImm encodes mov qword [m], value.
func (a *Asm) StoreImm(m Mem, value int32) {
	a.RegMem(0xc7, 8, 0, m)
	a.Int32(value)
}

// StoreBool encodes mov byte [m], 0 or 1.
func (a *Asm) StoreBool(m Mem, value bool) {
	a.RegMem(0xc6, 4, 0, m)
	if value {
		a.Bytes(1)
	} else {
		a.Bytes(0)
	}
}

// MovImm encodes mov reg, value.
func (a *Asm) MovImm(reg Reg, value int64) {
	if value == int64(uint32(value)) {
		a.head(0xb8|Opcode(reg&7), 4, extensions(NoReg, NoReg, reg))
		a.Int32(int32(value))
		return
	}
	a.Bytes(0x48|extensions(NoReg, NoReg, reg), 0xb8|byte(reg&7))
	a.Code = binary.LittleEndian.AppendUint64(a.Code, uint64(value))
}

// MulImm encodes imul reg, other, value.
func (a *Asm) MulImm(reg, other Reg, value int32) {
	a.RegReg(withImm(0x69, value), 8, reg, other)
	a.imm(value)
}

// MulMemImm encodes imul reg, [m], value. The address is not based on RIP.
func (a *Asm) MulMemImm(reg Reg, m Mem, value int32) {
	a.RegMem(withImm(0x69, value), 8, reg, m)
	a.imm(value)
}

// AndImm encodes and reg, value, on 32 bits.
func (a *Asm) AndImm(reg Reg, value int32) {
	a.RegReg(withImm(0x81, value), 4, 4, reg)
	a.imm(value)
}

// SarImm encodes sar reg, count.
func (a *Asm) SarImm(reg Reg, count byte) {
	a.RegReg(0xc1, 8, 7, reg)
	a.Bytes(count)
}

// ByteMask encodes pmovmskb reg, vector.
func (a *Asm) ByteMask(reg, vector Reg) {
	a.Bytes(0x66)
	a.RegReg(0x0fd7, 4, reg, vector-Vector)
}

// Neg encodes neg reg.
func (a *Asm) Neg(reg Reg) { a.RegReg(0xf7, 8, 3, reg) }

// Push encodes push reg.
func (a *Asm) Push(reg Reg) { a.head(0x50|Opcode(reg&7), 4, extensions(NoReg, NoReg, reg)) }

// Pop encodes pop reg.
func (a *Asm) Pop(reg Reg) { a.head(0x58|Opcode(reg&7), 4, extensions(NoReg, NoReg, reg)) }

// Prefetch encodes prefetcht0 [m].
func (a *Asm) Prefetch(m Mem) { a.RegMem(0x0f18, 4, 1, m) }

// PTWrite encodes ptwrite reg, of 64 bits.
func (a *Asm) PTWrite(reg Reg) {
	a.Bytes(0xf3)
	a.RegReg(0x0fae, 8, 4, reg)
}

// Ret encodes ret.
func (a *Asm) Ret() { a.Bytes(0xc3) }

// MoveStack adds to rsp and leaves the flags alone.
func (a *Asm) MoveStack(bytes int64) { a.RegMem(Lea, 8, RSP, At(RSP, bytes)) }

// Jump32 encodes jmp with a zero displacement; Call32 and Branch32 do the like.
func (a *Asm) Jump32() { a.Bytes(0xe9, 0, 0, 0, 0) }

// Call32 encodes call.
func (a *Asm) Call32() { a.Bytes(0xe8, 0, 0, 0, 0) }

// Branch32 encodes jcc.
func (a *Asm) Branch32(cond Cond) { a.Bytes(0x0f, 0x80|byte(cond), 0, 0, 0, 0) }

// FlagsToAX encodes lahf; seto al.
func (a *Asm) FlagsToAX() { a.Bytes(0x9f, 0x0f, 0x90, 0xc0) }

// FlagsFromAX undoes FlagsToAX: adding 127 to al overflows only if it is 1.
func (a *Asm) FlagsFromAX() { a.Bytes(0x04, 0x7f, 0x9e) }

// Align pads the code with nops to a multiple of a power of two.
func (a *Asm) Align(alignment int) { a.Nop(-a.Len() & (alignment - 1)) }

var nops = [...]string{"", "\x90", "\x66\x90", "\x0f\x1f\x00", "\x0f\x1f\x40\x00", "\x0f\x1f\x44\x00\x00", "\x66\x0f\x1f\x44\x00\x00", "\x0f\x1f\x80\x00\x00\x00\x00"}

// Nop fills size bytes with as few instructions as it can.
func (a *Asm) Nop(size int) {
	const longest = 11 // more prefixes slow some decoders
	for ; size >= len(nops); size -= min(size, longest) {
		a.Code = append(a.Code, "\x66\x66\x2e"[longest-min(size, longest):]...)
		a.DataNop(0)
	}
	a.Code = append(a.Code, nops[size]...)
}

// TestBool compares a byte with 0.
func (a *Asm) TestBool(m Mem) {
	a.RegMem(0x80, 4, 7, m)
	a.Bytes(0)
}

// DataNop encodes a nop whose last five bytes are free: tag, then a zero word.
func (a *Asm) DataNop(tag byte) { a.Bytes(0x0f, 0x1f, 0x84, tag, 0, 0, 0, 0) }

// LaneMask moves the mask of a masked access to reg, one bit for each lane of
// laneSize bytes. Bits beyond the last lane are undefined.
func (a *Asm) LaneMask(reg Reg, m Mem, laneSize int) {
	rm := m.Mask & 15
	var opcode, form byte // form is W, an unused vvvv, L and the implied prefix
	switch {
	case m.Mask >= Opmask && m.Lanes > 16:
		opcode, form, rm = 0x93, 0xfb, rm&7 // kmovq
	case m.Mask >= Opmask:
		opcode, form, rm = 0x93, 0x78, rm&7 // kmovw
	case laneSize == 8:
		opcode, form = 0x50, 0x7d // vmovmskpd ymm
	default:
		opcode, form = 0x50, 0x7c // vmovmskps ymm
	}
	a.Bytes(0xc4, ^extensions(reg, NoReg, rm)<<5|1, form, opcode, 0xc0|byte(reg&7)<<3|byte(rm&7))
}

// StoreVector stores a vector register to an address with no registers in it:
// 64 bytes with AVX-512 if wide, else 32 with AVX.
func (a *Asm) StoreVector(m Mem, vector Reg, wide bool) {
	number := vector - Vector
	inverted := ^extensions(number&15, NoReg, NoReg) << 5
	a.segment(m)
	if wide {
		a.Bytes(0x62, inverted|^byte(number)&16|1, 0x7c, 0x48, 0x11) // vmovups zmm
	} else {
		a.Bytes(0xc4, inverted|1, 0x7c, 0x11) // vmovups ymm
	}
	a.address(number, m)
}

func (a *Asm) segment(m Mem) {
	switch m.Segment {
	case FS:
		a.Bytes(0x64)
	case GS:
		a.Bytes(0x65)
	case Flat:
	}
}

// extensions returns the R, X and B bits of a REX prefix.
func extensions(reg, index, base Reg) byte {
	high := func(r Reg) byte {
		if r >= R8 && r <= R15 {
			return 1
		}
		return 0
	}
	return high(reg)<<2 | high(index)<<1 | high(base)
}

func (a *Asm) head(op Opcode, width Width, rex byte) {
	switch width {
	case 2:
		a.Bytes(0x66)
	case 8:
		rex |= 8
	}
	if rex != 0 {
		a.Bytes(0x40 | rex)
	}
	if op > 0xff {
		a.Bytes(0x0f)
	}
	a.Bytes(byte(op))
}

func (a *Asm) address(reg Reg, m Mem) {
	modrm := byte(reg&7) << 3
	if m.Base == RIP {
		a.Bytes(modrm|5, 0, 0, 0, 0)
		return
	}
	sib := byte(4 << 3) // no index
	if m.Index != NoReg {
		sib = [9]byte{2: 0x40, 4: 0x80, 8: 0xc0}[m.Scale] | byte(m.Index&7)<<3
	}
	if m.Base == NoReg {
		a.Bytes(modrm|4, sib|5)
		a.Int32(int32(m.Disp))
		return
	}
	base := byte(m.Base & 7)
	switch {
	case m.Disp != int64(int8(m.Disp)):
		modrm |= 0x80
	case m.Disp != 0 || base == 5:
		modrm |= 0x40
	}
	if m.Index != NoReg || base == 4 {
		a.Bytes(modrm|4, sib|base)
	} else {
		a.Bytes(modrm | base)
	}
	switch modrm & 0xc0 {
	case 0x40:
		a.Bytes(byte(m.Disp))
	case 0x80:
		a.Int32(int32(m.Disp))
	}
}
