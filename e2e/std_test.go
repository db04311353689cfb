package e2e

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hardrace/detector/predict/stdpredict/stdtest"
	"hardrace/internal/report"
)

// Published traces are another project's files, and are kept beside the repository.
func publishedTraces(t *testing.T, pattern string) []string {
	folder, err := filepath.Abs("../../shared/data/std-traces")
	must(t, err)
	paths, err := filepath.Glob(filepath.Join(folder, pattern))
	must(t, err)
	if len(paths) == 0 {
		t.Skipf("needs the traces %s in ../shared/data/std-traces", pattern)
	}
	return paths
}

func (s shell) reportOn(command, trace string) report.Report {
	done := s.hardrace(command, trace, "--format", "json")
	return s.parseReport([]byte(done.stdout), done)
}

func checkerOf(t *testing.T, path string) stdtest.Trace {
	text := readFile(t, path)
	if strings.HasSuffix(path, ".gz") {
		unzipped, err := gzip.NewReader(strings.NewReader(string(text)))
		must(t, err)
		text, err = io.ReadAll(unzipped)
		must(t, err)
	}
	return stdtest.Parse(string(text))
}

// predictChecked returns a complete report whose every witness shows what it claims.
func (s shell) predictChecked(trace string) report.Report {
	found, checker := s.reportOn("predict", trace), checkerOf(s.T, trace)
	orderIn := func(witness string) []int {
		if !filepath.IsAbs(witness) {
			witness = s.path(witness)
		}
		return stdtest.OrderOf(string(readFile(s.T, witness)))
	}
	for _, race := range found.Races {
		if variable, err := checker.CheckRace(orderIn(race.Witness)); err != nil || variable != race.Memory.Name {
			s.Errorf("%s: the witness of the race on %s shows %q: %v", trace, race.Memory.Name, variable, err)
		}
	}
	for _, deadlock := range found.Deadlocks {
		must(s.T, checker.CheckDeadlock(orderIn(deadlock.Witness)))
	}
	if !found.Complete {
		s.Errorf("%s: the search was cut short: %v", trace, found.Prediction)
	}
	return found
}

func TestSTDRacyEventsAreThePublishedOnes(t *testing.T) {
	for name, want := range map[string]int{"arraylist_orig": 14, "treeset_orig": 15, "jigsaw_orig.gz": 1328} {
		found := newShell(t).reportOn("detect", publishedTraces(t, name)[0])
		// In these traces, a location is the number of its event.
		later := map[string]bool{}
		for _, race := range found.Races {
			a, b := race.Accesses[0].Stack[0].Function, race.Accesses[1].Stack[0].Function
			if len(a) > len(b) || len(a) == len(b) && a > b {
				b = a
			}
			later[b] = true
		}
		if *found.RacyEvents != want || len(later) != want {
			t.Errorf("%s: %d racy events counted and %d reported, want %d", name, *found.RacyEvents, len(later), want)
		}
	}
}

func TestSTDInjectedRacesArePredicted(t *testing.T) {
	t.Parallel()
	for _, trace := range publishedTraces(t, "*_missed/*") {
		if found := newShell(t).predictChecked(trace); !slices.ContainsFunc(found.Races, func(r report.Race) bool { return r.Memory.Name == "BUGGY_ADDR" }) {
			t.Errorf("%s: the injected race is missing", trace)
		}
	}
}

// The least counts are those of the best published predictor that finishes.
func TestSTDPredictsNoLessThanOthers(t *testing.T) {
	t.Parallel()
	least := map[string]int{"arraylist_orig": 19, "treeset_orig": 15}
	if *full { // checking its 40 million lines of witnesses is slow
		least["jigsaw_orig.gz"] = 653
	}
	for name, want := range least {
		if got := len(newShell(t).predictChecked(publishedTraces(t, name)[0]).Races); got < want {
			t.Errorf("%s: %d races, want at least %d", name, got, want)
		}
	}
}

const bankTrace = `main|fork(T7)|Bank.java:3
main|acq(ledger)|Bank.java:10
main|w(<total>)|Bank.java:11
main|acq(till)|Bank.java:12
main|rel(till)|Bank.java:13
main|rel(ledger)|Bank.java:14

T7|acq(till)|Bank.java:20
T7|acq(ledger)|Bank.java:21
T7|rel(ledger)|Bank.java:22
T7|rel(till)|Bank.java:23
T7|w(<total>)|Bank.java:24
`

func TestSTDReportsUseTheTracesOwnNames(t *testing.T) {
	s := newShell(t)
	write := func(name, text string) string {
		must(t, os.WriteFile(s.path(name), []byte(text), 0o600))
		return s.path(name)
	}
	bank := write("bank.std", bankTrace)
	if quiet := s.hardrace("detect", bank); quiet.status != 0 || !strings.Contains(quiet.stdout, "0 racy events") {
		t.Errorf("the observed order has no race: %s", quiet)
	}
	if found := s.predictChecked(bank); len(found.Races) != 1 || len(found.Deadlocks) != 1 {
		t.Errorf("got %d races and %d deadlocks, want one of each", len(found.Races), len(found.Deadlocks))
	}
	wantWords(t, s.hardrace("predict", bank).stdout, "variable <total>", "write at Bank.java:11 by main, holding ledger",
		"main -> T7 -> main", "T7 waits for ledger (held by main) at Bank.java:21, holding till", "2 unconfirmed")

	racy := write("racy.std", bankTrace+"main|r(<total>)|Bank.java:15\n")
	wantWords(t, s.hardrace("detect", racy).stdout, "write at Bank.java:24 by T7", "read at Bank.java:15 by main", "1 data race found; 1 racy event")
	if page := s.hardrace("detect", racy, "--format", "html").stdout; !strings.Contains(page, "&lt;total&gt;") || strings.Contains(page, "<total>") {
		t.Error("a name is markup in the page")
	}
	for _, command := range []string{"detect", "predict"} {
		if bad := s.hardrace(command, write("bad.std", bankTrace+"T7|w(x\n")); bad.status != 2 || !strings.Contains(bad.stderr, "bad.std: line 13:") {
			t.Errorf("%s of a cut-off trace: %s", command, bad)
		}
	}
}
