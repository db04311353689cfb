package report_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"hardrace/internal/finding"
	"hardrace/internal/report"
	"hardrace/internal/trace"
)

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func utf16(t *testing.T, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func suppress(t *testing.T, rules string, processes ...finding.Process) *report.Report {
	t.Helper()
	var options report.Options
	if err := options.Suppressions.Read(save(t, rules)); err != nil {
		t.Fatal(err)
	}
	return report.Build(processes, options)
}

func TestRulesSuppressWhatTheyName(t *testing.T) {
	process := sampleProcess(newBank(t, "/src"))
	all := build(process)
	kinds := make(map[string]report.MemoryKind)
	for _, race := range all.Races {
		kinds[race.ID] = race.Memory.Kind
	}
	for rules, want := range map[string]string{
		"":                                      "",
		"# race:deposit":                        "",
		"race:deposit":                          "global",
		"race:Deposit":                          "",
		"race:epos":                             "global",
		"race:^epos":                            "",
		"race:^d*t$":                            "global",
		"race:^balance$":                        "global",
		"race:worker":                           "global heap stack",
		"race:src/bank.c":                       "global heap stack",
		"race:pthread_create":                   "",
		"race:memcpy":                           "heap",
		"race:libqueue.so":                      "stack",
		"race:^/missing/libq":                   "stack",
		"race_top:worker":                       "",
		"race_top:balance":                      "",
		"race_top:^add$":                        "global heap",
		"called_from_lib:^app$":                 "heap",
		"called_from_lib:libqueue":              "",
		"mutex:*\nthread:*\nsignal:*":           "",
		"deadlock:worker":                       "",
		"race:libqueue.so.1+0x11A9":             "stack",
		"libqueue.so.1+4521":                    "stack",
		"race:libqueue.so.1+0x11a":              "",
		"race:app+0x11a9ff":                     "",
		"race:" + all.Races[1].ID:               "heap",
		strings.ToUpper(all.Races[0].ID):        "global",
		"\ufeffRACE : deposit \t# known\r\n":    "global",
		"\r\n  # why\rRace:refund\r\n\r\n":      "heap",
		utf16(t, "race:refund\r\nrace:deposit"): "global heap",
	} {
		r := suppress(t, rules, process)
		var got []string
		for _, pruned := range r.Pruned {
			got = append(got, string(kinds[pruned.ID]))
			if pruned.Reason != "suppressed" || pruned.Rule == nil {
				t.Errorf("%q: reason %q, rule %v", rules, pruned.Reason, pruned.Rule)
			}
		}
		if strings.Join(got, " ") != want || len(r.Races)+len(got) != len(all.Races) {
			t.Errorf("%q suppressed %q and left %d, want %q", rules, got, len(r.Races), want)
		}
	}
}

func TestOneUncoveredInstanceKeepsTheRace(t *testing.T) {
	b := newBank(t, "/src")
	add := b.site(trace.Write, "deposit", "add", nil)
	process := b.process(race(b.global("balance"), add, add), race(b.global("audits"), add, add))
	if r := suppress(t, "race:balance", process); len(r.Races) != 1 || r.Races[0].Memory.Name != "audits" || len(r.Pruned) != 0 {
		t.Errorf("races %+v, pruned %+v", r.Races, r.Pruned)
	}
	if r := suppress(t, "race:balance\nrace:audits", process); r.Status() != 0 || len(r.Pruned) != 1 {
		t.Errorf("status %d, pruned %+v", r.Status(), r.Pruned)
	}
}

func TestBadRuleIsNamedByLine(t *testing.T) {
	for line, want := range map[string]string{
		"worker": "not a rule", "race worker": "not a rule", "leak:f": "unknown type", "ns::f": "unknown type",
		"race:": "no pattern", "race: # later": "no pattern", "race:a\x00b": "control character",
	} {
		path := save(t, "# first\r\n\r\n"+line+"\r\nrace:fine\r\n")
		err := new(report.Suppressions).Read(path)
		if text := fmt.Sprint(err); !strings.Contains(text, path+": line 3: ") || !strings.Contains(text, want) {
			t.Errorf("%q gave %v", line, err)
		}
	}
	if err := new(report.Suppressions).Read("/dev/zero"); !strings.Contains(fmt.Sprint(err), "limit of 4.0 MiB") {
		t.Errorf("an endless file gave %v", err)
	}
}

func TestBaselineLeavesNewRaces(t *testing.T) {
	process := sampleProcess(newBank(t, "/src"))
	earlier := process
	earlier.Races = process.Races[1:]
	text := render(t, build(earlier), report.JSON, false)
	for _, saved := range []string{text, "\ufeff" + text, utf16(t, strings.ReplaceAll(text, "\n", "\r\n"))} {
		var options report.Options
		if err := options.Baseline.Read(save(t, saved)); err != nil {
			t.Fatal(err)
		}
		r := report.Build([]finding.Process{process}, options)
		if len(r.Races) != 1 || r.Races[0].Memory.Name != "balance" || len(r.Pruned) != 2 || !r.Pruned[0].Baseline {
			t.Errorf("races %+v, pruned %+v", r.Races, r.Pruned)
		}
	}
}

func TestBadBaselineIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "line 1: not JSON",
		"{\n\"version\": 1,\n\"races\": [":     "line 3: not JSON",
		"[]":                                   "not a hardrace report",
		"null":                                 "not a hardrace report",
		`{"version": 1}`:                       "not a hardrace report",
		`{"version": "2.1.0", "runs": []}`:     "not a hardrace report",
		`{"version": 2, "races": []}`:          "version is 2",
		"{\n\"races\": 1}":                     "line 2: not a hardrace report: unexpected number",
		`{"version": 1, "races": [{"id":""}]}`: "race 1 has the id",
	} {
		if err := new(report.Baseline).Read(save(t, text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
