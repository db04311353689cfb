package e2e

import (
	"os"
	"testing"
)

func TestLocksetListsOnlyLuck(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"-O0", "-O2"} {
		app := compileProgram(t, "programs/lucky.c", level).app
		for form, want := range map[string]struct{ races, potential int }{
			"empty": {0, 1}, "counter": {0, 1}, "different": {0, 1}, "readers": {0, 1}, "unordered": {1, 0},
			"common": {}, "queue": {}, "condition": {}, "polled": {}, "references": {},
		} {
			sh := newShell(t)
			result, found := sh.finishRun(sh.start(append(sh.runArgs("--lockset"), app, form, "racy")...))
			if result.status != 0 || len(found.Races) != want.races || len(found.Potential) != want.potential {
				t.Errorf("%s %s: %s, races %+v, potential %+v", level, form, result, found.Races, found.Potential)
			}
			for _, race := range found.Potential {
				if race.Memory.Name != "data" {
					t.Errorf("%s %s: a potential race on %+v", level, form, race.Memory)
				}
			}
		}
	}
}

func TestLocksetOnRecordedTrace(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.succeed(sh.instrument(compileProgram(t, "programs/lucky.c").app), "empty", "racy")
	if found := sh.detect(); found.Potential == nil || len(found.Potential) != 0 {
		t.Errorf("without the flag, potential is %#v", found.Potential)
	}
	detect := func(flags ...string) string {
		return sh.succeed(append([]string{tool(t), "detect", "--lockset", "hardrace-traces"}, flags...)...)
	}
	wantWords(t, detect(), "Potential race 1 of 1 on global data", "put", "overwrite", "no data races found; 1 potential race")

	must(t, os.WriteFile(sh.path("rules"), []byte("race:overwrite\n"), 0o644))
	wantWords(t, detect("--suppressions", "rules"), "no data races found; 1 suppressed")
	detect("--format", "json", "-o", "known.json")
	wantWords(t, detect("--baseline", "known.json"), "no data races found; 1 in the baseline")
}
