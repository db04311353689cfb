package emulate

import (
	"bytes"
	"encoding/binary"
)

// The emulated CPU has a 25 MHz crystal and a 2 GHz TSC, and runs at 3 GHz.
const (
	tscPerNanosecond = 2
	tscPerCrystal    = 80
	nonTurboRatio    = 20
	coreRatio        = 30
	psbPeriod        = 3
	psbDistance      = 1 << (psbPeriod + 11)
)

var (
	psb    = bytes.Repeat([]byte{0x02, 0x82}, 8)
	psbEnd = []byte{0x02, 0x23}
	ovf    = []byte{0x02, 0xf3}
)

// stream encodes one CPU's packets, as in the Intel PT chapter of Intel's manual.
type stream struct {
	withCYC   bool
	mtcPeriod uint64

	pending  []byte
	synced   bool // whether a PSB has come since tracing began
	sincePSB int
	tsc      uint64 // of the last timing packet
	lastIP   uint64
}

func (s *stream) put(packet ...byte) {
	s.pending = append(s.pending, packet...)
	s.sincePSB += len(packet)
}

func (s *stream) putLow(value uint64, size int) {
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], value)
	s.put(word[:size]...)
}

// restate gives the whole time, as the CPU does whenever tracing starts.
func (s *stream) restate(tsc uint64) {
	s.put(0x19) // TSC
	s.putLow(tsc, 7)
	s.put(0x02, 0x73) // TMA
	s.putLow(tsc/tscPerCrystal&0xffff|tsc%tscPerCrystal<<24, 5)
	s.put(0x02, 0x03, coreRatio, 0) // CBR
	s.tsc = tsc
}

func (s *stream) synchronise(tsc uint64) {
	s.synced, s.sincePSB, s.lastIP = true, 0, 0
	s.put(psb...)
	s.restate(tsc)
	s.put(psbEnd...)
}

// start is the effect of enabling the event.
func (s *stream) start(tsc uint64) {
	if s.synced {
		s.restate(tsc)
	} else {
		s.synchronise(tsc)
	}
}

func (s *stream) putCycles(tsc uint64) {
	cycles := tsc*coreRatio/nonTurboRatio - s.tsc*coreRatio/nonTurboRatio
	s.tsc = tsc
	if !s.withCYC {
		return
	}
	next, more := byte(cycles<<3|3), byte(4)
	for cycles >>= 5; cycles != 0; cycles >>= 7 {
		s.put(next | more)
		next, more = byte(cycles<<1), 1
	}
	s.put(next)
}

// advance dates the next packet. A trap takes many MTC periods, of which only
// the last gets a packet: real CPUs skip them too.
func (s *stream) advance(tsc uint64) {
	period := uint64(tscPerCrystal) << s.mtcPeriod
	switch periods := tsc/period - s.tsc/period; {
	case !s.synced || s.sincePSB >= psbDistance:
		s.synchronise(tsc)
	case periods >= 100: // as on waking from sleep, well before the MTC wraps
		s.restate(tsc)
	case periods > 0:
		s.putCycles(tsc / period * period)
		s.put(0x59, byte(tsc/period))
	}
	s.putCycles(tsc)
}

// write encodes a PTW and its FUP.
func (s *stream) write(tsc, payload uint64, size int, ip uint64) {
	s.advance(tsc)
	s.put(0x02, byte(0x92|size/8<<5))
	s.putLow(payload, size)
	form, ipSize := byte(6), 8
	switch changed := ip ^ s.lastIP; {
	case changed>>16 == 0:
		form, ipSize = 1, 2
	case changed>>32 == 0:
		form, ipSize = 2, 4
	case ip>>47 == 0:
		form, ipSize = 3, 6
	}
	s.put(form<<5 | 0x1d)
	s.putLow(ip, ipSize)
	s.lastIP = ip
}

// overflow stands for packets dropped inside the CPU.
func (s *stream) overflow(tsc uint64) {
	if !s.synced {
		s.synchronise(tsc)
	}
	s.put(ovf...)
	s.restate(tsc)
	s.lastIP = 0
}
