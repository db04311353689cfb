package bench

import (
	"fmt"
	"math"
	"math/bits"
	"testing"
)

// The twin tries every way in which n samples can fall about the true median.
func TestIntervalsAgainstEveryOutcome(t *testing.T) {
	for n := 1; n <= 16; n++ {
		coverage := func(dropped int) (chance float64) {
			for outcome := range uint(1) << n {
				if below := bits.OnesCount(outcome); below > dropped && n-below > dropped {
					chance += math.Pow(0.5, float64(n))
				}
			}
			return chance
		}
		var ranks []float64
		for i := range n {
			ranks = append(ranks, float64(n-1-i))
		}
		got := estimate(ranks)
		dropped := int(got.Low)
		isNarrowest := coverage(dropped+1) < wantedConfidence && (dropped == 0 || got.Confidence >= wantedConfidence)
		if got.Median != float64(n-1)/2 || got.High != float64(n-1-dropped) || math.Abs(got.Confidence-coverage(dropped)) > 1e-9 || !isNarrowest {
			t.Errorf("%d samples gave %+v", n, got)
		}
	}
	if got := estimate(make([]float64, MaxRounds)); got.Confidence < wantedConfidence || got.Confidence > 0.96 {
		t.Errorf("the most rounds gave %+v", got)
	}
}

func timed(variant Variant, seconds ...float64) Cell {
	cell := Cell{Variant: variant}
	for _, s := range seconds {
		cell.Samples = append(cell.Samples, Sample{Seconds: s})
	}
	return cell
}

func TestSummarise(t *testing.T) {
	broken := timed(Pruned, 100, 100, 100)
	broken.Problem = "differs"
	r := Result{Workloads: []Measured{
		{Main: Series{Cells: []Cell{timed(Native, 1, 2, 4), timed(Pruned, 2, 4, 8), timed(Run, 0.9, 2.2, 4.8)}},
			Slow: Series{Cells: []Cell{timed(Native, 0.1), timed(Run, 0.2), timed(Helgrind, 5)}}},
		{Main: Series{Cells: []Cell{timed(Native, 1, 1, 1), timed(Pruned, 8, 8, 8)}}},
		{Main: Series{Cells: []Cell{timed(Native, 1, 1, 1), broken}}},
	}}
	r.Summarise()
	want := []Mean{
		{"", Pruned, Native, 2, Ratio{Estimate{4, 4, 4, 0.75}, false}},
		{"", Run, Native, 1, Ratio{Estimate{1.1, 0.9, 1.2, 0.75}, true}},
		{"", Helgrind, Native, 1, Ratio{Estimate{50, 50, 50, 0}, false}},
		{"", Run, Helgrind, 1, Ratio{Estimate{0.04, 0.04, 0.04, 0}, false}},
	}
	if got, want := fmt.Sprintf("%.6v", r.Means), fmt.Sprintf("%.6v", want); got != want || r.IsSound() {
		t.Errorf("sound: %v; got\n%s\nwant\n%s", r.IsSound(), got, want)
	}
}
