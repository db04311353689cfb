package report_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hardrace/internal/finding"
	"hardrace/internal/report"
)

// luckyReport has one potential race.
func luckyReport(t *testing.T, options report.Options) *report.Report {
	t.Helper()
	b := newBank(t, "/src")
	process := b.process()
	process.Potential = []finding.Race{handover(b).Race}
	return report.Build([]finding.Process{process}, options)
}

func TestPotentialRacesAreListedApart(t *testing.T) {
	r := luckyReport(t, report.Options{})
	if len(r.Potential) != 1 || len(r.Races) != 0 || r.Status() != 0 {
		t.Fatalf("status %d of %+v", r.Status(), r)
	}
	wantText(t, r, "Potential race 1 of 1 on global balance", "no data races found; 1 potential race")
	for format, want := range map[report.Format]string{report.SARIF: `"level": "warning"`, report.HTML: "Potential race on global balance"} {
		if text := render(t, r, format, false); !strings.Contains(text, want) || strings.Contains(text, `"error"`) {
			t.Errorf("want %q and no error in:\n%s", want, text)
		}
	}
}

func TestRealRaceOutranksPotential(t *testing.T) {
	b := newBank(t, "/src")
	racy, lucky := b.process(handover(b).Race), b.process()
	lucky.Potential = racy.Races
	if r := build(lucky, racy); len(r.Races) != 1 || len(r.Potential) != 0 {
		t.Errorf("races %+v and potential %+v", r.Races, r.Potential)
	}

	against := func(earlier *report.Report, process finding.Process) *report.Report {
		var options report.Options
		path := filepath.Join(t.TempDir(), "known.json")
		if err := os.WriteFile(path, []byte(render(t, earlier, report.JSON, false)), 0o644); err != nil {
			t.Fatal(err)
		}
		if err := options.Baseline.Read(path); err != nil {
			t.Fatal(err)
		}
		return report.Build([]finding.Process{process}, options)
	}
	for i, earlier := range []*report.Report{build(lucky), against(build(lucky), lucky), build(racy)} {
		if r := against(earlier, lucky); len(r.Potential) != 0 || len(r.Pruned) != 1 || !r.Pruned[0].Potential {
			t.Errorf("baseline %d leaves potential %+v and pruned %+v", i, r.Potential, r.Pruned)
		}
		if r := against(earlier, racy); len(r.Races)+len(earlier.Races) != 1 {
			t.Errorf("baseline %d leaves races %+v", i, r.Races)
		}
	}
}
