package pt

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"hardrace/internal/perfdata"
)

func output(t testing.TB, program string, args ...string) []byte {
	t.Helper()
	var complaint bytes.Buffer
	command := exec.Command(program, args...)
	command.Stderr = &complaint
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &complaint)
	}
	return out
}

func saved(t testing.TB, content []byte) string {
	path := filepath.Join(t.TempDir(), "data")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

// libipt is the path of testdata/libipt.c, compiled.
type libipt string

func buildLibipt(t testing.TB) libipt {
	if _, err := os.Stat("/usr/include/intel-pt.h"); err != nil {
		t.Skip("needs libipt-dev: run scripts/install-packages.sh test")
	}
	path := filepath.Join(t.TempDir(), "libipt")
	output(t, "gcc", "-O2", "-o", path, "testdata/libipt.c", "-lipt")
	return libipt(path)
}

func (l libipt) run(t testing.TB, verb string, stream []byte, info perfdata.PTInfo) string {
	args := fmt.Sprintln(3, info.MaxNonTurboRatio, info.RatioNumerator, info.RatioDenominator)
	return string(output(t, string(l), append([]string{verb, saved(t, stream)}, strings.Fields(args)...)...))
}

func (l libipt) writes(t testing.TB, stream []byte, info perfdata.PTInfo) (writes []Write) {
	for line := range strings.Lines(l.run(t, "writes", stream, info)) {
		var w Write
		_, err := fmt.Sscanf(line, "%x %x %x", &w.Payload, &w.IP, &w.Time)
		must(t, err)
		w.Time = info.Nanoseconds(w.Time)
		writes = append(writes, w)
	}
	return writes
}

var kindNames = map[kind]string{
	pad: "PAD", psb: "PSB", psbEnd: "PSBEND", ovf: "OVF", tnt: "TNT", tip: "TIP", tipPGE: "PGE", tipPGD: "PGD",
	fup: "FUP", mode: "MODE", pip: "PIP", vmcs: "VMCS", traceStop: "STOP", tsc: "TSC", tma: "TMA", mtc: "MTC",
	cyc: "CYC", cbr: "CBR", ptw: "PTW", mnt: "MNT", exStop: "EXSTOP", mwait: "MWAIT", pwre: "PWRE", pwrx: "PWRX",
}

// packetsOf parses a stream from its first PSB to its last whole packet.
func packetsOf(t testing.TB, stream []byte) (packets []packet) {
	for at, _ := findPSB(stream); at < len(stream); {
		p := parse(stream[at:], 0)
		if p.kind == invalid {
			t.Fatalf("no packet at byte %d", at)
		} else if p.kind == incomplete {
			break
		}
		packets, at = append(packets, p), at+p.size
	}
	return packets
}

func (l libipt) comparePackets(t *testing.T, stream []byte) {
	t.Helper()
	want := strings.Split(strings.TrimSpace(l.run(t, "packets", stream, testInfo)), "\n")
	got := packetsOf(t, stream)
	if len(got) != len(want) {
		t.Fatalf("%d packets, but libipt has %d", len(got), len(want))
	}
	for i, p := range got {
		switch p.kind {
		case tip, tipPGE, tipPGD, fup, tsc, mtc, cyc, ptw:
		case cbr:
			p.value &= 0xff
		case tma:
			p.value &= 0x1_ff00_ffff
		default:
			p.value = 0
		}
		if line := fmt.Sprintf("%s %d %x", kindNames[p.kind], p.size, p.value); line != want[i] {
			t.Fatalf("packet %d is %s, but libipt has %s", i, line, want[i])
		}
	}
}

const timeTolerance = 20

// compareWrites also compares threads, where the oracle knows them.
func compareWrites(t *testing.T, got, want []call) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%d writes, but the oracle has %d", len(got), len(want))
	}
	var worst uint64
	for i, w := range want {
		g := got[i]
		worst = max(worst, distance(g.Time, w.Time))
		if g.Payload != w.Payload || g.IP != w.IP || worst > timeTolerance || w.task.TID != 0 && g.task.TID != w.task.TID {
			t.Fatalf("write %d is %+v of %v, but the oracle has %+v of %v", i, g.Write, g.task, w.Write, w.task)
		}
	}
	t.Logf("%d writes, at most %d ns apart", len(got), worst)
}

func asCalls(writes []Write) (calls []call) {
	for _, w := range writes {
		calls = append(calls, call{Write: w})
	}
	return calls
}

var perfWrite = regexp.MustCompile(`(?m)^ *(\d+) +(\d+)\.(\d{9}): +ptwrite: +IP: (\d) payload: (\w+) .* ([0-9a-f]+)$`)

func perfScript(t *testing.T, path string) (writes []call) {
	if _, err := exec.LookPath("perf"); err != nil {
		t.Skip("needs perf: run scripts/install-packages.sh test")
	}
	number := func(text string, base int) uint64 {
		value, err := strconv.ParseUint(text, base, 64)
		must(t, err)
		return value
	}
	text := output(t, "perf", "script", "-f", "-i", path, "--itrace=w", "--ns", "-G", "-F", "tid,time,event,synth,ip")
	for _, m := range perfWrite.FindAllStringSubmatch(string(text), -1) {
		w := Write{Payload: number(m[5], 0), IP: number(m[4], 10) * number(m[6], 16), Time: number(m[2]+m[3], 10)}
		writes = append(writes, call{Write: w, task: Task{TID: uint32(number(m[1], 10))}})
	}
	return writes
}

func TestRandomPacketsParseAsInLibipt(t *testing.T) {
	oracle := buildLibipt(t)
	for seed := range 40 {
		oracle.comparePackets(t, output(t, string(oracle), "any", strconv.Itoa(seed)))
	}
}

func TestRandomWritesDecodeAsInLibipt(t *testing.T) {
	oracle := buildLibipt(t)
	for seed := range 40 {
		stream := output(t, string(oracle), "timed", strconv.Itoa(seed))
		got := read(t, alone(t, plainTrace|withCYC, testInfo, stream))
		if gaps := got.only(stepGap); len(gaps) != 0 {
			t.Fatalf("seed %d: gaps %v", seed, gaps)
		}
		compareWrites(t, got.calls, asCalls(oracle.writes(t, stream, testInfo)))
	}
}
