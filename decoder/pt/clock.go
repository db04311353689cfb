package pt

import (
	"math/bits"

	"hardrace/internal/perfdata"
)

// never is later than any time, and far enough from overflow to add to.
const never = 1 << 62

// timing is what a recording says about its clocks.
type timing struct {
	info      perfdata.PTInfo
	reference uint64 // a TSC value of the recording, for the 8 bits that packets leave out
	mtcShift  uint   // an MTC comes every 1<<mtcShift crystal ticks
	mtcPeriod uint64 // in nanoseconds; 0 without MTC
	hasCYC    bool
	cycStep   uint64 // how many cycles may pass without a CYC
}

// A clock follows one buffer's timing packets. TSC and MTC are exact and are
// its anchors; CYC gives an estimate of the time since the last anchor.
type clock struct {
	*timing

	tsc     uint64 // of the last TSC packet or, after a TMA, of the MTC period in which that fell
	crystal uint64 // ticks since tsc
	lastMTC uint8
	mtcMask uint8 // the bits of lastMTC that are known; 0 until a TMA follows the TSC

	anchor uint64 // in nanoseconds, unless stale
	stale  bool   // most MTCs date nothing, so they are converted on demand

	base       uint64 // the estimate when cycles was 0, unless stale
	cycles     uint64
	cycleRate  uint64 // nanoseconds per cycle, times 1<<cycleRateShift; 0 if unknown
	usableRate uint64 // cycleRate, or 0 while cycles since the anchor are missing
}

const cycleRateShift = 24

func (t *timing) nanoseconds(tsc uint64) uint64 { return min(t.info.Nanoseconds(tsc), never) }

func (t *timing) crystalToTSC(ticks uint64) uint64 {
	return ticks * t.info.RatioNumerator / t.info.RatioDenominator
}

// duration converts TSC ticks to nanoseconds.
func (t *timing) duration(ticks uint64) uint64 {
	high, low := bits.Mul64(ticks, t.info.TimeMult)
	shift := t.info.TimeShift & 63
	return min(high<<(64-shift)|low>>shift, never)
}

func (c *clock) onTSC(low56 uint64) {
	c.tsc = c.reference + uint64(int64((low56-c.reference)<<8)>>8)
	c.crystal, c.mtcMask, c.stale = 0, 0, false
	c.anchor = c.nanoseconds(c.tsc)
	c.base, c.cycles, c.usableRate = c.anchor, 0, c.cycleRate
}

func (c *clock) onTMA(payload uint64) {
	if c.mtcPeriod == 0 || c.mtcMask != 0 {
		return
	}
	ctc, fastCounter := payload&0xffff, payload>>24&0x1ff
	c.tsc -= fastCounter + c.crystalToTSC(ctc&(1<<c.mtcShift-1))
	// A TMA has 16 bits of the counter, which with a long period are not all of an MTC's.
	c.lastMTC, c.mtcMask = uint8(ctc>>c.mtcShift), uint8(uint16(0xffff)>>c.mtcShift)
}

// onMTC reports whether the packet is an anchor, which it is not without a TMA.
func (c *clock) onMTC(payload uint8) bool {
	if c.mtcMask == 0 {
		return false
	}
	periods := uint64((payload-c.lastMTC-1)&c.mtcMask) + 1
	c.crystal += periods << c.mtcShift
	c.lastMTC, c.mtcMask, c.stale = payload, 0xff, true
	c.cycles, c.usableRate = 0, c.cycleRate
	return true
}

func (c *clock) onCBR(ratio uint8) {
	c.refresh()
	missing := c.usableRate != c.cycleRate || c.cycleRate == 0 && c.cycles != 0
	c.base, c.cycles, c.cycleRate = c.estimate(), 0, 0
	if c.hasCYC && ratio != 0 {
		c.cycleRate = c.duration(c.info.MaxNonTurboRatio << cycleRateShift / uint64(ratio))
	}
	c.usableRate = c.cycleRate
	if missing {
		c.usableRate = 0
	}
}

func (c *clock) onOverflow() {
	c.refresh()
	c.base, c.cycles, c.usableRate = c.estimate(), 0, 0
}

// refresh makes anchor and estimate valid.
func (c *clock) refresh() {
	if c.stale {
		c.convert()
	}
}

func (c *clock) convert() {
	c.anchor = c.nanoseconds(c.tsc + c.crystalToTSC(c.crystal))
	c.base, c.stale = c.anchor, false
}

func (c *clock) estimate() uint64 { return c.base + c.cycles*c.usableRate>>cycleRateShift }

// cycleError bounds the error of an estimate this long after its anchor. The
// core's true frequency strays from what CBR says by well under the 3% allowed.
func (c *clock) cycleError(elapsed uint64) uint64 {
	return 8 + elapsed/32 + c.cycStep*c.cycleRate>>cycleRateShift
}
