package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"hardrace/internal/report"
)

// strippedFleet leaves only the traces of two runs of a stripped program, in "one"
// and "two", and its debug file under another name in "debug".
func strippedFleet(t *testing.T) shell {
	t.Helper()
	sh := newShell(t)
	source, err := filepath.Abs("testdata/programs/fleet.c")
	must(t, err)
	must(t, os.Mkdir(sh.path("debug"), 0o700))
	sh.succeed("gcc", "-g", "-O0", "-pthread", "-Wl,--build-id", "-o", "app", source)
	sh.succeed("objcopy", "--only-keep-debug", "app", "debug/release-7.sym")
	sh.succeed("strip", "app")
	traced := sh.instrument(sh.path("app"))
	for _, dir := range []string{"one", "two"} {
		sh.with("HARDRACE_DIR=" + sh.path(dir)).succeed(traced)
	}
	must(t, os.Remove(traced))
	must(t, os.Remove(sh.path("app")))
	return sh
}

// keep stores the JSON report of a command in a file.
func (s shell) keep(name string, args ...string) report.Report {
	s.Helper()
	result := s.hardrace(append(args, "--format", "json", "-o", name)...)
	return s.parseReport(readFile(s.T, s.path(name)), result)
}

func TestFleet(t *testing.T) {
	t.Parallel()
	sh := strippedFleet(t)
	bare := sh.keep("one.json", "detect", "one")
	sh.keep("two.json", "detect", "two")
	named := sh.keep("named.json", "detect", "two", "--debug-dir", "debug")
	if len(named.Races) != 1 || len(bare.Races) == 0 {
		t.Fatalf("%d races with symbols and %d without", len(named.Races), len(bare.Races))
	}
	id := named.Races[0].ID
	for _, race := range bare.Races {
		if race.Accesses[0].Stack[0].Line != 0 || race.ID != id && !slices.Contains(named.Races[0].Aliases, race.ID) {
			t.Errorf("without symbols there is %+v, and with them the id %s", race, id)
		}
	}
	if !slices.ContainsFunc(bare.Races, func(race report.Race) bool { return race.ID == id }) {
		t.Errorf("no race has the id %s without symbols", id)
	}

	host, err := os.Hostname()
	must(t, err)
	unnamed := sh.keep("both.json", "merge", "one.json", "two.json")
	if unnamed.Processes != 2 || !slices.Equal(unnamed.Hosts, []string{host}) || unnamed.FirstSeen.IsZero() {
		t.Errorf("merged %d processes, seen %+v", unnamed.Processes, unnamed.Seen)
	}
	for _, args := range [][]string{{"one.json", "two.json", "--debug-dir", "debug"}, {"both.json", "--debug-dir", "debug"}, {"one.json", "named.json"}} {
		merged := sh.keep("merged.json", append([]string{"merge"}, args...)...)
		if len(merged.Races) != 1 {
			t.Fatalf("%q: %d races", args, len(merged.Races))
		}
		race := merged.Races[0]
		top := race.Accesses[0].Stack[0]
		if race.ID != id || race.Processes != 2 || race.Memory.Field != "stats.hits" || top.Function != "count" || top.Source != "stats.hits++;" {
			t.Errorf("%q: want the id %s and names in %+v", args, id, race)
		}
	}

	must(t, os.WriteFile(sh.path("rules"), []byte("race:count\n"), 0o600))
	for _, flags := range [][]string{{"--suppressions", "rules", "--debug-dir", "debug"}, {"--baseline", "named.json"}} {
		if result := sh.hardrace(append([]string{"merge", "both.json"}, flags...)...); result.status != 0 {
			t.Errorf("%q: %s", flags, result)
		}
	}
}

func TestMergeRefusesBadInput(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	must(t, os.WriteFile(sh.path("good.json"), []byte(`{"version": 1, "complete": true, "races": []}`), 0o600))
	for text, cause := range map[string]string{
		"":                                       "not JSON",
		"hardrace: no data races found":          "--format json",
		`{"version": 1, "races": [`:              "not JSON",
		`{"version": 2, "races": {}}`:            "version is 2",
		`{"version": "2.1.0", "runs": []}`:       "not a hardrace report",
		`{"version": 1, "races": [{"id": "x"}]}`: "hexadecimal",
	} {
		must(t, os.WriteFile(sh.path("bad.json"), []byte(text), 0o600))
		wantRefusal(t, sh.hardrace("merge", "good.json", "bad.json"), "bad.json", cause)
	}
	wantRefusal(t, sh.hardrace("merge", "good.json", "missing.json"), "missing.json", "no such file")
	wantRefusal(t, sh.hardrace("merge"), "one or more reports")
	if result := sh.hardrace("merge", "good.json"); result.status != 0 {
		t.Error(result)
	}
}
