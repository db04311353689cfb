package pt

// A decoder turns one buffer's bytes into writes. A write is open until the
// next anchor bounds its time, and only then is given to a thread.
type decoder struct {
	clock clock
	out   attribution

	synced   bool // a PSB has been found since the start or the last loss
	lost     bool // a gap has been stated for whatever comes before the next PSB
	timed    bool // a TSC has come since then
	inPSB    bool
	lastIP   uint64
	itemSize uint8

	open        window // of the open writes; its end is not known yet
	awaitingFUP bool   // for the last of them
	overdue     bool   // an anchor came between that write and its FUP
}

// maxOpen bounds memory on a stream without timing packets.
const maxOpen = 1 << 18

// decode consumes as much of b as makes whole packets, and returns how much that is.
func (d *decoder) decode(b []byte) int {
	at := 0
	for at < len(b) {
		if !d.synced {
			at += d.synchronise(b[at:])
			if !d.synced {
				break
			}
		}
		if d.timed && !d.awaitingFUP && !d.inPSB && d.itemSize == 0 {
			at += d.decodeCommon(b[at:])
		}
		p := parse(b[at:], d.itemSize)
		if p.kind == incomplete {
			break
		}
		if p.kind == invalid || !d.apply(p, b[at:]) {
			d.lose(reasonUndecodable)
			p.size = 1
		}
		at += p.size
	}
	if d.out.openWrites() > maxOpen && !d.awaitingFUP {
		d.settle(d.horizon())
	}
	return at
}

func (d *decoder) synchronise(b []byte) int {
	at, found := findPSB(b)
	for i := 0; i < at && !d.lost; i++ {
		if b[i] != 0 {
			d.lose(reasonNoStart)
		}
	}
	if found {
		d.synced, d.lost = true, false
	}
	return at
}

// decodeCommon is a short cut through parse and apply for the packets that
// make up nearly all of a recording. It never consumes the last byte.
func (d *decoder) decodeCommon(b []byte) int {
	const longest = 10 + 9 // PTW and FUP
	c, size := &d.clock, len(b)
	for len(b) > longest {
		switch header := b[0]; {
		case header == extendedOpcode && b[1]&^ptwHasIP == ptw8Opcode:
			payload, ip, length := le.Uint64(b[2:]), uint64(0), 10
			if b[1]&ptwHasIP != 0 {
				next := b[10]
				if next&0x1f != fupOpcode || ipSizes[next>>5] <= 1 {
					return size - len(b)
				}
				ip = expandIP(d.lastIP, next, le.Uint64(b[11:]))
				d.lastIP, length = ip, 10+int(ipSizes[next>>5])
			}
			if d.out.openWrites() == 0 {
				d.openWindow()
			}
			d.out.writes = append(d.out.writes, Write{payload, ip, c.estimate()})
			b = b[length:]
		case header&7 == 3:
			c.cycles += uint64(header >> 3)
			b = b[1:]
		case header&7 == 7 && b[1]&1 == 0:
			c.cycles += uint64(header>>3) | uint64(b[1]>>1)<<5
			b = b[2:]
		case header == 0:
			b = b[1:]
		case shapes[header].kind == mtc:
			d.onMTC(b[1])
			b = b[2:]
		default:
			return size - len(b)
		}
	}
	return size - len(b)
}

// apply acts on the packet at the start of b, and reports whether it can be there.
func (d *decoder) apply(p packet, b []byte) bool {
	switch p.kind {
	case psb:
		d.inPSB, d.lastIP, d.itemSize = true, 0, 0
	case psbEnd:
		d.inPSB = false
	case ovf:
		d.interrupt(reasonOverflow)
		d.clock.onOverflow()
	case tsc:
		horizon := d.horizon()
		d.clock.onTSC(p.value)
		d.timed = true
		d.onAnchor(horizon)
	case tma:
		d.clock.onTMA(p.value)
	case mtc:
		d.onMTC(uint8(p.value))
	case cyc:
		d.clock.cycles += p.value
	case cbr:
		d.clock.onCBR(uint8(p.value))
		d.open.precise = d.open.precise && d.clock.usableRate != 0
	case tip, tipPGE, tipPGD, fup:
		d.lastIP = expandIP(d.lastIP, b[0], p.value)
		if d.awaitingFUP && !d.inPSB {
			return p.kind == fup && p.size > 1 && d.completeWrite()
		}
	case ptw:
		return d.onPTW(p.value, b[1]&ptwHasIP != 0)
	case bbp:
		d.itemSize = 9 - uint8(p.value>>7)*4
	case bep:
		d.itemSize = 0
	}
	return true
}

func (d *decoder) onPTW(payload uint64, hasIP bool) bool {
	if d.awaitingFUP || d.inPSB || !d.timed {
		return false
	}
	if d.out.openWrites() == 0 {
		d.openWindow()
	}
	d.out.writes = append(d.out.writes, Write{Payload: payload, Time: d.clock.estimate()})
	d.awaitingFUP, d.itemSize = hasIP, 0
	return true
}

func (d *decoder) completeWrite() bool {
	d.out.writes[len(d.out.writes)-1].IP = d.lastIP
	d.awaitingFUP = false
	if d.overdue {
		d.onAnchor(never)
	}
	return true
}

func (d *decoder) openWindow() {
	d.clock.refresh()
	d.open = window{from: d.clock.anchor, precise: d.clock.usableRate != 0}
}

func (d *decoder) onMTC(payload uint8) {
	if d.clock.onMTC(payload) && d.out.openWrites() > 0 {
		d.onAnchor(never)
	}
}

// onAnchor settles the open writes, which are no later than the anchor or the horizon.
func (d *decoder) onAnchor(horizon uint64) {
	d.overdue = d.awaitingFUP
	if !d.awaitingFUP {
		d.clock.refresh()
		d.settle(min(d.clock.anchor, horizon))
	}
}

// horizon bounds the open writes' time when tracing may have stopped after
// them. Had it gone on there would be an MTC, even if the processor skipped one.
func (d *decoder) horizon() uint64 {
	if d.clock.mtcMask == 0 {
		return never
	}
	d.clock.refresh()
	return d.clock.estimate() + 2*d.clock.mtcPeriod
}

func (d *decoder) settle(end uint64) {
	if d.out.openWrites() > 0 {
		d.open.to = end
		d.out.settle(d.open, &d.clock)
	}
}

// interrupt states a gap and drops a write that still lacks its IP. The gap
// goes before the open writes, since other CPUs' writes of the same tick may be later than the loss.
func (d *decoder) interrupt(reason string) {
	d.out.gap(d.now(), reason)
	d.flush()
	d.inPSB, d.lastIP, d.itemSize = false, 0, 0
}

// now is a time at or before the open writes and all that follows.
func (d *decoder) now() uint64 {
	if d.out.openWrites() > 0 {
		return d.open.from
	}
	d.clock.refresh()
	return d.clock.anchor
}

func (d *decoder) flush() {
	if d.awaitingFUP {
		d.out.writes = d.out.writes[:len(d.out.writes)-1]
	}
	d.awaitingFUP, d.overdue = false, false
	d.settle(d.horizon())
}

// lose says that bytes are missing here, so that nothing makes sense before the next PSB.
func (d *decoder) lose(reason string) {
	if !d.lost {
		d.interrupt(reason)
	}
	d.synced, d.timed, d.lost = false, false, true
	d.clock.mtcMask = 0
}
