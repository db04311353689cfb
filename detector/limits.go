package detector

import (
	"math"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"hardrace/internal/trace"
)

const (
	// maxSurvivors, with half as many new entries again, keeps numbers within a labelID.
	maxSurvivors = 1 << 27

	// ReasonNoMemory is that of a loss which more memory would avoid.
	ReasonNoMemory = "analysis stopped early: following the memory that the program touched would take over half of this machine's"
	reasonNoLabels = "analysis stopped early: the program's memory remembers more distinct accesses than the detector can number"
)

// limits end an analysis before it takes the machine down. A few words of a
// damaged trace can claim any footprint.
type limits struct {
	maxCells, maxSurvivors int
	// losses has the reason, once the rest of the trace is being ignored.
	losses []trace.Loss

	// maxBytes is 0 unless the detector forgets rather than stops.
	maxBytes     int
	hasForgotten bool
	collected    time.Time
	keptThreads  int // the part of MemoryUsed's count of threads that forgetting cannot free
}

func (l *limits) allLosses() []trace.Loss {
	if l.hasForgotten {
		return []trace.Loss{{Reason: ReasonForgot}}
	}
	if l.maxBytes > 0 { // it is about to forget
		return nil
	}
	return slices.Clone(l.losses)
}

func (l *limits) init() {
	l.maxCells, l.maxSurvivors = math.MaxInt, maxSurvivors
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) == nil {
		l.maxCells = int(system.Totalram * uint64(system.Unit) / 2 / uint64(unsafe.Sizeof(cell(0))))
	}
}

// ShareMemory divides the limit on memory among so many detectors.
func (d *Detector) ShareMemory(ways int) { d.limits.maxCells /= ways }

func (l *limits) stop(reason string) {
	if l.losses == nil {
		l.losses = []trace.Loss{{Reason: reason}}
	}
}

// stopped reports whether a limit has been passed.
func (d *Detector) stopped() bool {
	if d.shadow.cells > d.limits.maxCells {
		d.limits.stop(ReasonNoMemory)
	}
	return d.limits.losses != nil
}
