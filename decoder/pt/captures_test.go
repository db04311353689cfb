package pt

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hardrace/internal/perfdata"
)

// Real captures are other projects' files, and are kept beside the repository.
const captures = "../../../shared/data/pt-captures"

func capture(t testing.TB, name string) []byte {
	content, err := os.ReadFile(filepath.Join(captures, name))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("needs the capture %s in ../shared/data/pt-captures", name)
	}
	must(t, err)
	return content
}

func scanned(t testing.TB, file []byte) *recording {
	r, err := scan(bytes.NewReader(file), int64(len(file)))
	must(t, err)
	return r
}

// streamsOf returns a raw capture, or the separate pieces that a perf.data has for a CPU (or for all, if None).
func streamsOf(t testing.TB, name string, cpu uint32) (streams [][]byte) {
	file := capture(t, name)
	if !IsPerfData(file) {
		return [][]byte{file}
	}
	for _, b := range scanned(t, file).buffers {
		for _, p := range b.pieces {
			if cpu == perfdata.None || cpu == b.owner {
				streams = append(streams, file[p.Offset:][:p.Size])
			}
		}
	}
	return streams
}

var capturedCounts = []struct {
	name   string
	cpu    uint32
	counts string
}{
	{"memgaze-ptw.perf.data", perfdata.None, "PTW 85915, FUP 85915, MTC 315039, TSC 1903, TMA 1903, CBR 1903, PSB 1009, PSBEND 1009"},
	{"memgaze-ptw-sample001.pt", 0, "PTW 7, FUP 7, MTC 3836, TSC 5, TMA 5, CBR 5, PSB 4, PSBEND 4"},
	{"memgaze-ptw-sample100.pt", 0, "PTW 561, FUP 561, MTC 19, TSC 4, TMA 4, CBR 4, PSB 4, PSBEND 4"},
	{"quipper-4.14.perf.data", 0, "TNT 8242, TIP 505, PGE 1, PGD 1, FUP 10, PIP 15, MODE 2, MTC 325, TSC 1, TMA 1, CBR 1, PSB 1, PSBEND 1, PAD 874"},
	{"quipper-4.14.perf.data", 3, "TNT 61274, TIP 11534, PGE 9, PGD 9, FUP 139, PIP 426, MODE 32, MTC 2477, TSC 23, TMA 23, CBR 23, PSB 9, PSBEND 9, PAD 19142"},
	{"dynamorio-cyc.pt", 0, "CYC 545, MTC 538, PGE 3, PGD 3, FUP 1, MODE 1, TSC 1, TMA 1, CBR 1, PSB 1, PSBEND 1, PAD 45"},
	{"lldb-cpu45.pt", 0, "TNT 2062, PGD 1, FUP 3, MODE 4, TSC 3, CBR 3, PSB 2, PSBEND 2, PAD 45"},
	{"lldb-cpu51.pt", 0, "TNT 1851, TIP 141, PGE 2, PGD 3, FUP 4, MODE 5, TSC 83, CBR 83, PSB 3, PSBEND 3, PAD 814"},
}

func TestCapturesHaveTheirPacketCounts(t *testing.T) {
	for _, c := range capturedCounts {
		got, want := map[string]int{}, map[string]int{}
		for item := range strings.SplitSeq(c.counts, ", ") {
			var name string
			var count int
			_, err := fmt.Sscan(item, &name, &count)
			must(t, err)
			want[name] = count
		}
		for _, stream := range streamsOf(t, c.name, c.cpu) {
			for _, p := range packetsOf(t, stream) {
				got[kindNames[p.kind]]++
			}
		}
		if want["PAD"] == 0 {
			delete(got, "PAD") // no count is published
		}
		if !maps.Equal(got, want) {
			t.Errorf("%s: counts %v, want %v", c.name, got, want)
		}
	}
}

func TestCapturesParseAsInLibipt(t *testing.T) {
	oracle := buildLibipt(t)
	for _, c := range capturedCounts {
		for _, stream := range streamsOf(t, c.name, c.cpu) {
			oracle.comparePackets(t, stream)
		}
	}
}

func TestCapturedWritesEqualLibipts(t *testing.T) {
	const name = "memgaze-ptw.perf.data"
	oracle, file := buildLibipt(t), capture(t, name)
	info := *scanned(t, file).reader.PT
	var want []Write
	for _, window := range streamsOf(t, name, perfdata.None) {
		writes := oracle.writes(t, window, info)
		if len(want) == 0 || len(writes) == 0 || writes[0].Time > want[len(want)-1].Time { // some windows overlap
			want = append(want, writes...)
		}
	}
	compareWrites(t, read(t, file).only(stepWrites), asCalls(want))
}

func TestCapturedWritesEqualPerfs(t *testing.T) {
	for name, reason := range map[string]string{"memgaze-ptw.perf.data": reasonSampled, "synthetic-ptw.perf.data": reasonOverflow} {
		got := read(t, capture(t, name))
		compareWrites(t, got.only(stepWrites), perfScript(t, filepath.Join(captures, name)))
		if gaps := got.only(stepGap); len(gaps) == 0 || slices.ContainsFunc(gaps, func(c call) bool { return c.reason != reason }) {
			t.Errorf("%s: gaps %v, want only %q", name, gaps, reason)
		}
	}
}

// Each real MTC checks the estimate that the CYC packets before it gave.
func TestCapturedCyclesStayWithinTheirErrorBound(t *testing.T) {
	info := testInfo
	info.RatioNumerator, info.RatioDenominator, info.MaxNonTurboRatio = 308, 2, 37
	r := scanned(t, alone(t, plainTrace|withCYC, info, nil))
	must(t, r.configure())
	c, checked := clock{timing: &r.timing}, 0
	for _, p := range packetsOf(t, capture(t, "dynamorio-cyc.pt")) {
		switch p.kind {
		case tsc:
			c.onTSC(p.value)
		case tma:
			c.onTMA(p.value)
		case cbr:
			c.onCBR(uint8(p.value))
		case cyc:
			c.cycles += p.value
		case mtc:
			estimate := c.estimate()
			c.onMTC(uint8(p.value))
			c.refresh()
			if checked++; checked > 1 && distance(estimate, c.anchor) > c.cycleError(0) {
				t.Errorf("MTC %d is at %d, but was expected at %d", checked, c.anchor, estimate)
			}
		}
	}
	if checked == 0 {
		t.Error("no MTC was checked")
	}
}

// The capture has no PTW, but its switch records are real, and so are the times at which it ran user code.
func TestCapturedTraceFallsWithinItsThreadsRuns(t *testing.T) {
	const name = "quipper-4.14.perf.data"
	r := scanned(t, capture(t, name))
	if err := r.configure(); !errors.Is(err, ErrUnsuitable) {
		t.Errorf("a trace without PTWRITE gave %v", err)
	}
	r.reader.Events[0].Attr.Config |= configPTW
	must(t, r.configure())
	if plan := r.schedule(); plan.maxShift != 0 || slices.ContainsFunc(plan.marks, func(s step) bool { return s.kind == stepGap }) {
		t.Errorf("sound sideband gave a shift of %d and the marks %v", plan.maxShift, plan.marks)
	}
	for _, cpu := range []uint32{0, 3} {
		// A PTW in place of each TIP to user code.
		stream := streamsOf(t, name, cpu)[0]
		at, _ := findPSB(stream)
		var changed []byte
		var ip uint64
		want := 0
		for _, p := range packetsOf(t, stream) {
			changed = append(changed, stream[at:][:p.size]...)
			if p.kind == tip || p.kind == tipPGE || p.kind == tipPGD || p.kind == fup {
				ip = expandIP(ip, stream[at], p.value)
			}
			if at += p.size; p.kind == tip && int64(ip) > 0 {
				changed, want = append(changed, 0x02, 0x12, 0, 0, 0, 0), want+1
			}
		}
		s := newStream(r, r.byOwner[cpu])
		s.decode(changed)
		s.flush()
		if want == 0 || len(s.out.writes) != want || len(s.out.steps) != 1 || s.out.steps[0].task != (Task{3174, 3174}) {
			t.Errorf("CPU %d: %d writes of %d, in the steps %+v", cpu, len(s.out.writes), want, s.out.steps)
		}
	}
}
