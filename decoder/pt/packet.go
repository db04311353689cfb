package pt

import (
	"bytes"
	"encoding/binary"
)

var le = binary.LittleEndian

// kind is a type of packet, under its name in Intel's manual.
type kind uint8

const (
	invalid    kind = iota
	incomplete      // the bytes end within the packet
	pad
	psb
	psbEnd
	ovf
	tnt
	tip
	tipPGE
	tipPGD
	fup
	mode
	pip
	vmcs
	traceStop
	tsc
	tma
	mtc
	cyc
	cbr
	ptw
	mnt
	exStop
	mwait
	pwre
	pwrx
	bbp
	bip
	bep
	cfe
	evd
	trig
)

const (
	extendedOpcode = 0x02
	fupOpcode      = 0x1d // in the low five bits
	ptw8Opcode     = 0x32 // after extendedOpcode
	ptwHasIP       = 0x80 // in a PTW's second byte: a FUP follows
	maxCYCSize     = 10   // enough for 64 bits
)

var psbBytes = bytes.Repeat([]byte{0x02, 0x82}, 8)

type shape struct {
	kind kind
	size uint8
}

// ipSizes is the size of a packet with an IP, by the top three bits of its header; 0 if reserved.
var ipSizes = [8]uint8{1, 3, 5, 7, 7, 0, 9, 0}

// shapes goes by a packet's first byte.
var shapes = func() (table [256]shape) {
	for header := 4; header < 256; header += 2 {
		table[header] = shape{tnt, 1}
	}
	for opcode, kind := range map[int]kind{0x0d: tip, 0x11: tipPGE, 0x01: tipPGD, fupOpcode: fup} {
		for compression, size := range ipSizes {
			if size != 0 {
				table[compression<<5|opcode] = shape{kind, size}
			}
		}
	}
	table[0x00], table[0x19], table[0x59] = shape{pad, 1}, shape{tsc, 8}, shape{mtc, 2}
	table[0x99], table[0xd9] = shape{mode, 2}, shape{trig, 3}
	return table
}()

// extendedShapes goes by the byte after extendedOpcode.
var extendedShapes = [256]shape{
	0x82: {psb, 16}, 0x23: {psbEnd, 2}, 0xf3: {ovf, 2}, 0xa3: {tnt, 8},
	0x43: {pip, 8}, 0xc8: {vmcs, 7}, 0x83: {traceStop, 2}, 0xc3: {mnt, 11},
	0x73: {tma, 7}, 0x03: {cbr, 4},
	0x12: {ptw, 6}, 0x92: {ptw, 6}, 0x32: {ptw, 10}, 0xb2: {ptw, 10},
	0x62: {exStop, 2}, 0xe2: {exStop, 2}, 0xc2: {mwait, 10}, 0x22: {pwre, 4}, 0xa2: {pwrx, 7},
	0x63: {bbp, 3}, 0x33: {bep, 2}, 0xb3: {bep, 2}, 0x13: {cfe, 4}, 0x53: {evd, 11},
}

// A packet's value is its payload, or the first 8 bytes of it.
type packet struct {
	kind  kind
	size  int
	value uint64
}

// parse reads the packet at the start of b, which is not empty. Between BBP
// and BEP, itemSize is the size of a BIP, whose header is a TNT's elsewhere.
func parse(b []byte, itemSize uint8) packet {
	s, header := shapes[b[0]], 1
	switch {
	case b[0]&3 == 3:
		return parseCYC(b)
	case b[0] == extendedOpcode:
		if len(b) < 2 {
			return packet{kind: incomplete}
		}
		s, header = extendedShapes[b[1]], 2
	case itemSize != 0 && b[0]&7 == 4:
		s = shape{bip, itemSize}
	}
	size := int(s.size)
	switch {
	case len(b) < size:
		return packet{kind: incomplete}
	case s.kind == invalid, s.kind == psb && !bytes.HasPrefix(b, psbBytes), s.kind == mnt && b[2] != 0x88:
		return packet{kind: invalid}
	}
	return packet{s.kind, size, littleEndian(b[header:], size-header)}
}

func littleEndian(b []byte, size int) (value uint64) {
	if len(b) >= 8 {
		return le.Uint64(b) & (1<<(8*uint(size)) - 1)
	}
	for i := range size {
		value |= uint64(b[i]) << (8 * i)
	}
	return value
}

func parseCYC(b []byte) packet {
	p := packet{cyc, 1, uint64(b[0] >> 3)}
	for more := b[0]&4 != 0; more; p.size++ {
		switch p.size {
		case maxCYCSize:
			return packet{kind: invalid}
		case len(b):
			return packet{kind: incomplete}
		}
		p.value |= uint64(b[p.size]>>1) << (7*p.size - 2)
		more = b[p.size]&1 != 0
	}
	return p
}

// ipMasks has the bits of the last IP that each compression replaces.
var ipMasks = [8]uint64{0, 1<<16 - 1, 1<<32 - 1, 0, 1<<48 - 1, 0, 1<<64 - 1, 0}

// expandIP undoes IP compression. Bits of payload beyond the packet are ignored.
func expandIP(last uint64, header byte, payload uint64) uint64 {
	const signExtended = 3
	if header>>5 == signExtended {
		return uint64(int64(payload<<16) >> 16)
	}
	mask := ipMasks[header>>5]
	return last&^mask | payload&mask
}

// findPSB returns where the first PSB in b starts. If there is none for sure,
// it returns how many bytes cannot be part of one. A payload just before a PSB
// can end in the same pattern, so the PSB is the last 16 bytes of a run of it.
func findPSB(b []byte) (at int, found bool) {
	at = bytes.Index(b, psbBytes)
	if at < 0 {
		return max(len(b)-len(psbBytes)+1, 0), false
	}
	for bytes.HasPrefix(b[at+2:], psbBytes) {
		at += 2
	}
	return at, len(b) >= at+len(psbBytes)+2
}
