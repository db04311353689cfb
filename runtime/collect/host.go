package collect

import (
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"os"
	"strconv"
	"strings"
)

const (
	ptDevice   = "sys/bus/event_source/devices/intel_pt/"
	capableCPU = "it takes Linux on bare metal, on an Intel CPU such as Alder Lake, Sapphire Rapids, Gemini Lake or a later one"
	// These are perf's own choices.
	usualMTCPeriod = 3
	usualPSBPeriod = 3
)

// host reads /sys and /proc under a root.
type host struct{ root fs.FS }

var thisHost = host{os.DirFS("/")}

func (h host) text(path string) string {
	text, _ := fs.ReadFile(h.root, path)
	return strings.TrimSpace(string(text))
}

// number returns 0 for what is missing.
func (h host) number(path string, base int) uint64 {
	value, _ := strconv.ParseUint(h.text(path), base, 64)
	return value
}

func (h host) capability(name string) uint64 { return h.number(ptDevice+"caps/"+name, 16) }

// HasPTWrite reports whether the kernel says that this CPU executes PTWRITE.
func HasPTWrite() bool { return thisHost.capability("ptwrite") != 0 }

// HostPMU returns the configuration for this host, or what the host lacks.
func HostPMU() (PMU, error) { return thisHost.pmu() }

func (h host) pmu() (PMU, error) {
	pmu := PMU{Type: uint32(h.number(ptDevice+"type", 10)), MaxNonTurboRatio: h.number(ptDevice+"max_nonturbo_ratio", 10)}
	_, _ = fmt.Sscanf(h.text(ptDevice+"tsc_art_ratio"), "%d:%d", &pmu.RatioNumerator, &pmu.RatioDenominator)
	switch {
	case pmu.Type == 0:
		return PMU{}, errors.New("this host offers no Intel PT: " + capableCPU)
	case h.capability("ptwrite") == 0:
		return PMU{}, errors.New("this CPU has Intel PT without PTWRITE: " + capableCPU)
	case h.capability("mtc") == 0 || h.capability("mtc_periods") == 0 || pmu.RatioNumerator == 0 || pmu.RatioDenominator == 0:
		return PMU{}, errors.New("this host's Intel PT has no MTC clock to tell threads apart by: " + capableCPU)
	}
	pmu.MTCPeriod = nearest(h.capability("mtc_periods"), usualMTCPeriod)
	if h.capability("psb_cyc") != 0 {
		pmu.CYC = true
		pmu.PSBPeriod = nearest(h.capability("psb_periods")|1, usualPSBPeriod)
	}
	return pmu, nil
}

// nearest picks the highest bit of offered up to wanted, or else its lowest.
func nearest(offered uint64, wanted int) uint64 {
	if within := offered & (2<<wanted - 1); within != 0 {
		return uint64(bits.Len64(within) - 1)
	}
	return uint64(bits.TrailingZeros64(offered))
}

// cpus lists every online CPU, since a program may change its affinity.
func (h host) cpus() ([]int, error) {
	const path = "sys/devices/system/cpu/online"
	var cpus []int
	for span := range strings.SplitSeq(h.text(path), ",") {
		var first, last int
		n, _ := fmt.Sscanf(span, "%d-%d", &first, &last)
		if n == 0 {
			return nil, errors.New("cannot read the list of CPUs: mount /sys, for /" + path)
		}
		for cpu := first; cpu <= max(first, last); cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}
