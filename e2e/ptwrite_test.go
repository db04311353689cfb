package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"hardrace/runtime/collect"
)

var fallbackNotice = regexp.MustCompile(`(?m)^hardrace: recording with software probes: .*\n`)

func skipWithPTWrite(t *testing.T) {
	t.Helper()
	if collect.HasPTWrite() {
		t.Skip("this processor runs PTWRITE itself, so it is neither emulated nor given up")
	}
}

// A sample of what the decoder has to do in the runtime's place. The flag -backend runs every case.
var packetCases = []string{
	"reports/details.c", "memory/strides.c", "shapes/vectorised.c", "life/fork.c", "life/own_malloc.c", "life/fiber.c",
	"unwinding/lock_guard.cc", "libraries/plugin.c", "libc/signals.c", "atomics/heap_flag.cc",
}

func TestEmulatedPTWriteFindsTheSameRaces(t *testing.T) {
	skipWithPTWrite(t)
	t.Parallel()
	for i, name := range packetCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := compileProgram(t, name)
			p.testTraced(t, "emulate", ways[i%len(ways)].prepare, p.runOriginal(t))
		})
	}
}

func TestHostWithoutPTWriteSaysSoOnceAndRecordsInSoftware(t *testing.T) {
	skipWithPTWrite(t)
	t.Parallel()
	p, sh := compileProgram(t, "life/fork.c"), newShell(t).recordingBy("ptwrite")
	for _, way := range ways {
		traced, found := way.prepare(sh, p)(sh, "plain", "racy")
		if notices := fallbackNotice.FindAllString(traced.stderr, -1); len(notices) != 1 {
			t.Errorf("%s: want one notice: %s", way.name, traced)
		}
		p.wantCoverage(t, found)
		p.wantRaces(sh, scenario{racy: true}, found)
	}
}

func TestProbesArePTWriteInstructions(t *testing.T) {
	t.Parallel()
	app, sh := compileProgram(t, "memory/strides.c").app, newShell(t)
	var summary struct{ Probes int }
	must(t, json.Unmarshal([]byte(sh.succeed(tool(t), "instrument", app, "-o", "out", "--backend", "ptwrite", "--format", "json")), &summary))
	if count := strings.Count(sh.succeed("objdump", "-d", "out"), "\tptwrite "); summary.Probes == 0 || count < summary.Probes {
		t.Errorf("%d probes have %d ptwrite instructions", summary.Probes, count)
	}
}

func TestPacketsOutliveTheirBinaryButNotItsSiteMap(t *testing.T) {
	skipWithPTWrite(t)
	t.Parallel()
	p, sh := compileProgram(t, "threads/once_each.c"), newShell(t).recordingBy("emulate")
	traced := sh.instrument(p.app)
	sh.succeed(traced, "plain", "racy")
	must(t, os.Remove(traced))
	p.wantRaces(sh, scenario{racy: true}, sh.detect())
	must(t, os.RemoveAll(filepath.Join(sh.path("hardrace-traces"), ".sites")))
	if result := sh.hardrace("detect", "hardrace-traces"); result.status != 2 || !strings.Contains(result.stderr, traced) {
		t.Errorf("want an error that names the binary: %s", result)
	}
}

func TestInjectedFaultsCauseNoFalseReport(t *testing.T) {
	skipWithPTWrite(t)
	t.Parallel()
	for _, name := range []string{"atomics/ttas_lock.c", "atomics/mailboxes.c"} {
		p := compileProgram(t, name)
		for faults, outcome := range map[string]string{
			"migrate": "complete", "migrate,skew=1500": "complete", "migrate,coarse": "", "overflow=150": "lost", "full=150": "lost",
		} {
			t.Run(name+"/"+faults, func(t *testing.T) {
				t.Parallel()
				sh := newShell(t).recordingBy("emulate=" + faults)
				_, found := sh.underRun(append([]string{p.app}, scenario{form: p.scenarios()[0].form}.args()...)...)
				if len(found.Races) > 0 || outcome == "complete" && !found.Complete || outcome == "lost" && (found.Complete || len(found.Losses) == 0) {
					t.Errorf("want no race and a trace that is %q; got %d races and the losses %v", outcome, len(found.Races), found.Losses)
				}
			})
		}
	}
}
