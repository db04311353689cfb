package collect

import (
	"fmt"
	"math/bits"
	"strings"
	"unicode"
	"unsafe"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"hardrace/internal/perfdata"
)

// The bits of the event's config, which are those of the RTIT_CTL register.
const (
	configPT        = 1 << 0 // without it the driver turns branch tracing on
	configCYC       = 1 << 1
	configFUPOnPTW  = 1 << 5
	configMTC       = 1 << 9
	configTSC       = 1 << 10
	configNoRetComp = 1 << 11
	configPTW       = 1 << 12
	mtcPeriodShift  = 14
	psbPeriodShift  = 24

	attrRemoveOnExec = 1 << 36
)

const (
	// RingSizeVariable names the setting that ParseRingSize reads.
	RingSizeVariable = "HARDRACE_RING_SIZE"
	defaultRingSize  = 128 << 20
	minRingSize      = 64 << 10
	maxRingSize      = 1 << 30
)

// ParseRingSize reads a size such as 64M, and rounds it down to a power of two.
func ParseRingSize(setting string) (uint64, error) {
	if setting == "" {
		return defaultRingSize, nil
	}
	text := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(setting), "b"), "i")
	if strings.ContainsFunc(text, unicode.IsLetter) {
		text += "ib"
	}
	size, err := humanize.ParseBytes(text)
	if err != nil || size < minRingSize || size > maxRingSize {
		return 0, fmt.Errorf("%s=%s is not a size from 64K to 1G", RingSizeVariable, setting)
	}
	return 1 << (bits.Len64(size) - 1), nil
}

// PMU is how a host's Intel PT is to be used.
type PMU struct {
	Type                             uint32
	CYC                              bool
	MTCPeriod                        uint64 // an MTC packet every 2^MTCPeriod crystal ticks
	PSBPeriod                        uint64 // a PSB packet every 2^(PSBPeriod+11) bytes
	RatioNumerator, RatioDenominator uint64 // TSC ticks to crystal ticks
	MaxNonTurboRatio                 uint64
}

func (p PMU) config() uint64 {
	config := configPT | configPTW | configFUPOnPTW | configTSC | configMTC | p.MTCPeriod<<mtcPeriodShift | p.PSBPeriod<<psbPeriodShift
	if p.CYC {
		config |= configCYC
	}
	return config
}

// PerfCommand has perf record the program named after it, in the same configuration.
func (p PMU) PerfCommand() []string {
	event := fmt.Sprintf("intel_pt/pt=1,branch=0,ptw=1,fup_on_ptw=1,tsc=1,mtc=1,mtc_period=%d,psb_period=%d,cyc=%d/u",
		p.MTCPeriod, p.PSBPeriod, p.config()&configCYC/configCYC)
	return []string{"perf", "record", "-e", event, "--switch-events", "-o", FileName, "--"}
}

// Events returns the PT event and the sideband event. They are apart because a
// full ring disables the first, and a disabled event gets no sideband. The
// second outlives exec, or it would not hear of it.
func (p PMU) Events() []perfdata.Event {
	const shared = unix.PerfBitDisabled | unix.PerfBitInherit | unix.PerfBitExcludeKernel | unix.PerfBitExcludeHv | unix.PerfBitSampleIDAll
	trace := unix.PerfEventAttr{Size: uint32(unsafe.Sizeof(unix.PerfEventAttr{})), Sample: 1, Sample_type: perfdata.SampleType}
	sideband := trace
	trace.Type, trace.Config, trace.Bits = p.Type, p.config(), shared|attrRemoveOnExec
	sideband.Type, sideband.Config = unix.PERF_TYPE_SOFTWARE, unix.PERF_COUNT_SW_DUMMY
	sideband.Bits = shared | unix.PerfBitContextSwitch | unix.PerfBitTask | unix.PerfBitComm | unix.PerfBitCommExec
	return []perfdata.Event{{Attr: trace}, {Attr: sideband}}
}

// Info describes a recording whose clock is that of page.
func (p PMU) Info(page *unix.PerfEventMmapPage) perfdata.PTInfo {
	return perfdata.PTInfo{
		PMUType:   uint64(p.Type),
		TimeShift: uint64(page.Time_shift), TimeMult: uint64(page.Time_mult), TimeZero: page.Time_zero, CapUserTimeZero: 1,
		TSCBit: configTSC, NoRetCompBit: configNoRetComp, MTCBit: configMTC, CYCBit: configCYC, MTCPeriodBits: 15 << mtcPeriodShift,
		SwitchMode: perfdata.SwitchPerTask, PerCPU: 1,
		RatioNumerator: p.RatioNumerator, RatioDenominator: p.RatioDenominator, MaxNonTurboRatio: p.MaxNonTurboRatio,
	}
}
