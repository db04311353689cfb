package bench

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hardrace/internal/report"
)

func TestBudgetsAreSortedAndChecked(t *testing.T) {
	got, err := Budgets([]string{"5%", "0.50%", "1", "1%"})
	if want := []Variant{"budget 0.5%", "budget 1%", "budget 5%"}; err != nil || !slices.Equal(got, want) || got[0].Share() != "0.5%" {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, bad := range [][]string{nil, {""}, {"0%"}, {"-1%"}, {"101%"}, {"NaN"}, {"1%%"}, {"1%", "much"}} {
		if got, err := Budgets(bad); err == nil {
			t.Errorf("%q gave %q", bad, got)
		}
	}
}

func TestEachVariantIsAsOftenBeforeAnotherAsAfterIt(t *testing.T) {
	for variants := 2; variants <= 6; variants++ {
		for round := 0; round < 4*variants; round += 2 {
			var there, back []int
			for turn := range variants {
				there, back = append(there, whoseTurn(round, turn, variants)), append(back, whoseTurn(round+1, turn, variants))
			}
			slices.Reverse(back)
			if !slices.Equal(there, back) || there[0] != round/2%variants || len(slices.Compact(slices.Sorted(slices.Values(there)))) != variants {
				t.Errorf("round %d goes %v, and the next the reverse of %v", round, there, back)
			}
		}
	}
}

// Workloads differ in their cost and their noise, and one run in ten is held up badly.
func TestMeanIntervalHoldsTheTrueMean(t *testing.T) {
	const suites, workloads = 1000, 8
	random := rand.New(rand.NewPCG(3, 4))
	for _, rounds := range []int{6, 40} {
		held, narrower := 0, 0
		for range suites {
			var ratios []*Ratio
			for workload := range workloads {
				timed := func(seconds float64) (samples []Sample) {
					for range rounds {
						delay := 0.01 * float64(1+workload) * random.ExpFloat64()
						if random.IntN(10) == 0 {
							delay += random.Float64()
						}
						samples = append(samples, Sample{Seconds: seconds * (1 + delay)})
					}
					return samples
				}
				ratios = append(ratios, pairedRatio(timed(math.Exp(0.02*float64(workload%2))), timed(1)))
			}
			mean, together := independentMean(ratios), GeometricMean(ratios)
			if truth := math.Exp(0.01); mean.Low <= truth && truth <= mean.High {
				held++
			}
			if mean.Low > together.Low && mean.High < together.High {
				narrower++
			}
		}
		if held < wantedConfidence*suites || narrower < suites {
			t.Errorf("with %d rounds, %d of %d intervals held the true mean, and %d were narrower than the plain ones", rounds, held, suites, narrower)
		}
	}
}

func TestProportion(t *testing.T) {
	for _, c := range []struct {
		successes, trials int
		low, high         float64
	}{{100, 100, 0.963, 1}, {0, 10, 0, 0.278}, {90, 100, 0.826, 0.945}} {
		if got := proportion(c.successes, c.trials); math.Abs(got.Low-c.low) > 1e-3 || math.Abs(got.High-c.high) > 1e-3 {
			t.Errorf("%+v gave %+v", c, got)
		}
	}
}

func TestOnlyMarkedLinesMakeThePlantedRace(t *testing.T) {
	bugs, err := Bugs()
	if err != nil || len(bugs) != 11 {
		t.Fatalf("there are %d programs: %v", len(bugs), err)
	}
	for _, bug := range bugs {
		text, _ := sources.ReadFile(bug.source)
		before, _, _ := strings.Cut(string(text), raceMark)
		marked := report.Frame{File: "/build/" + bug.source, Line: 1 + strings.Count(before, "\n")}
		against := func(stack ...report.Frame) report.Report {
			return report.Report{Races: []report.Race{{Accesses: [2]report.Access{
				{Place: report.Place{Stack: []report.Frame{marked}}}, {Place: report.Place{Stack: stack}}}}}}
		}
		for _, planted := range []report.Report{against(marked), against(report.Frame{File: "bits/string_fortified.h", Inlined: true}, marked)} {
			if isFound, falseRaces := bug.Judge(planted); !isFound || falseRaces != nil {
				t.Errorf("%s: the planted race gave %v, %q", bug.Name, isFound, falseRaces)
			}
		}
		for _, other := range []report.Report{against(), against(report.Frame{File: marked.File, Line: 1}), against(report.Frame{File: "bug.h", Line: marked.Line}, marked)} {
			if isFound, falseRaces := bug.Judge(other); isFound || len(falseRaces) != 1 {
				t.Errorf("%s: another race gave %v, %q", bug.Name, isFound, falseRaces)
			}
		}
	}
}

func TestSavedResults(t *testing.T) {
	read := func(text string) (*Result, error) {
		path := filepath.Join(t.TempDir(), "result.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return ReadResult(path)
	}
	r, err := read(`{"version":1,"workloads":[{"name":"a","main":{"variants":[
		{"variant":"native","samples":[{"seconds":1}]},{"variant":"pruned","samples":[{"seconds":2}]}]}}]}`)
	if err != nil || r.Means[0].Median != 2 || r.BudgetMeans != nil || r.Detection != nil {
		t.Errorf("a result with no budgets gave %+v, %v", r, err)
	}
	r, err = read(`{"version":1,"bugs":[{"variants":[{"variant":"pruned","runs":4,"found":3,"false":1,"problems":["false race"]}]}]}`)
	if err != nil || r.Detection[0].Rate.Median != 0.75 || r.IsSound() {
		t.Errorf("a result with a false race gave %+v, %v", r, err)
	}
	if _, err := read(`{"version":1,"bugs":[{"variants":[{"runs":4,"found":5}]}]}`); err == nil {
		t.Error("more finds than runs were accepted")
	}
}
