package report_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hardrace/internal/finding"
	"hardrace/internal/report"
	"hardrace/internal/trace"
)

func merge(reports ...*report.Report) *report.Report { return report.Merge(reports, report.Options{}) }

func stored(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "report.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func readBack(t *testing.T, path string) *report.Report {
	t.Helper()
	r, err := report.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// randomProcess has some of a few races in a stripped module, as races, potential or pruned.
func randomProcess(random *rand.Rand) finding.Process {
	process := finding.Process{
		Host: fmt.Sprint("host", random.IntN(4)), Last: noon.Add(time.Duration(random.IntN(100)) * time.Minute),
		Modules: []trace.Module{{ID: 1, Manifest: &trace.Manifest{Original: "/missing/app", BuildID: "c0ffee"}}},
	}
	for offset := range uint64(5) {
		site := &trace.Site{Kind: trace.Write, Location: trace.Location{Module: 1, Offset: 1 + offset}}
		switch found := race(random.Uint64N(4), site, site); random.IntN(6) {
		case 0:
			process.Races = append(process.Races, found)
		case 1:
			process.Potential = append(process.Potential, found)
		case 2:
			process.Pruned = append(process.Pruned, finding.Pruned{Race: found, Reason: finding.AdHocSync})
		}
	}
	if random.IntN(4) == 0 {
		process.Losses = []trace.Loss{{Reason: "lost"}}
	}
	if random.IntN(4) == 0 {
		process.Account = finding.Account{trace.Elapsed: 3e9, trace.Spent: 1e6 * random.Uint64N(50)}
	}
	return process
}

func TestMergingAgreesWithOneAnalysisInAnyGrouping(t *testing.T) {
	outline := func(r *report.Report) string {
		entries := map[string]string{}
		note := func(list string, race report.Race) { entries[race.ID] = fmt.Sprint(list, race.Processes, race.Seen) }
		for _, race := range r.Races {
			note("race", race)
		}
		for _, race := range r.Potential {
			note("potential", race)
		}
		for _, pruned := range r.Pruned {
			note(pruned.Reason, pruned.Race)
		}
		return fmt.Sprint(entries, r.Processes, r.Seen, r.Losses, r.Coverage, r.Complete, r.Status(), r.Modules)
	}
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		var processes []finding.Process
		var reports []*report.Report
		for range 2 + random.IntN(6) {
			processes = append(processes, randomProcess(random))
			reports = append(reports, build(processes[len(processes)-1]))
		}
		all := merge(reports...)
		if got, want := outline(all), outline(build(processes...)); got != want {
			t.Fatalf("seed %d: merged:\n%s\nanalysed together:\n%s", seed, got, want)
		}
		for len(reports) > 1 {
			random.Shuffle(len(reports), func(i, j int) { reports[i], reports[j] = reports[j], reports[i] })
			count := 2 + random.IntN(len(reports)-1)
			part := readBack(t, stored(t, render(t, merge(reports[:count]...), report.JSON, false)))
			reports = append(reports[count:], part)
		}
		if got, want := render(t, reports[0], report.JSON, false), render(t, all, report.JSON, false); got != want {
			t.Fatalf("seed %d: merged in parts:\n%s\nat once:\n%s", seed, got, want)
		}
	}
}

func TestReportWithoutHostsMerges(t *testing.T) {
	b := newBank(t, "/src")
	old, fresh := readBack(t, "testdata/released.json"), build(sampleProcess(b))
	before := render(t, old, report.JSON, false)
	r := merge(old, fresh)
	counts := map[string]int{}
	for _, race := range r.Races {
		counts[race.ID] = race.Processes
	}
	if counts[old.Races[0].ID] != 2 || !slices.Equal(slices.Sorted(maps.Values(counts)), []int{1, 1, 2}) || r.ExitStatus != nil {
		t.Errorf("counts are %v; exit status %v", counts, r.ExitStatus)
	}
	if render(t, old, report.JSON, false) != before {
		t.Error("merging changed a report")
	}
	const seen = "on alpha, first seen 2026-03-01T12:00:00Z, last seen 2026-03-01T12:01:00Z"
	for _, format := range []report.Format{report.Text, report.HTML, report.SARIF} {
		if text := render(t, r, format, false); !strings.Contains(text, seen) {
			t.Errorf("%v lacks %q", format, seen)
		}
	}
}

func TestBareReportsAreWrittenInEveryFormat(t *testing.T) {
	const text = "\ufeff{\"version\": 1,\r\n" + `"races": [{"id": "00112233445566AA"}], "pruned": [{"id": "00112233445566bb"}]}`
	r := report.Merge([]*report.Report{readBack(t, stored(t, text))}, report.Options{ShowPruned: true})
	for _, format := range []report.Format{report.Text, report.JSON, report.HTML, report.SARIF} {
		if text := render(t, r, format, false); !strings.Contains(text, "00112233445566aa") || format == report.JSON && strings.Contains(text, "null") {
			t.Errorf("%v: %s", format, text)
		}
	}
}

func TestCoverageIsInEveryFormat(t *testing.T) {
	sampled := finding.Process{HasGaps: true, Account: finding.Account{
		trace.Elapsed: 20e9, trace.Allowed: 200e6, trace.Spent: 170e6, trace.Watched: 5e9, trace.Traced: 90_123_456, trace.Bursts: 40, trace.HotSpots: 7,
	}}
	r := build(sampled)
	if r.Complete || r.Status() != 0 {
		t.Errorf("complete is %t and the status %d", r.Complete, r.Status())
	}
	const sentence = "budget 1%, measured cost 0.85%; watched for 25% of 20s; 90.1ms in traced code; 40 bursts in 7 hot spots"
	for format, want := range map[report.Format]string{report.Text: sentence, report.HTML: sentence, report.SARIF: sentence, report.JSON: `"cost_percent": 0.85,`} {
		if text := render(t, r, format, false); !strings.Contains(text, want) {
			t.Errorf("%v lacks %q:\n%s", format, want, text)
		}
	}
	if r := build(finding.Process{HasGaps: true}); r.Complete || r.Status() != 0 {
		t.Errorf("with no account, complete is %t and the status %d", r.Complete, r.Status())
	}
	sampled.Losses = []trace.Loss{{Reason: "lost"}}
	if status := build(sampled).Status(); status != report.StatusIncomplete {
		t.Errorf("with a loss, the status is %d", status)
	}
}
