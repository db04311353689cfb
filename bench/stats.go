package bench

import (
	"math"
	"slices"
)

const wantedConfidence = 0.95

// Estimate is a median, and an interval that holds the true one with some
// Confidence. A single sample gives a Confidence of 0.
type Estimate struct {
	Median     float64 `json:"median"`
	Low        float64 `json:"low"`
	High       float64 `json:"high"`
	Confidence float64 `json:"confidence"`
}

// estimate assumes nothing of the distribution: the true median is below the k-th
// smallest of n samples as often as n coins show fewer than k heads. It takes the
// narrowest such interval that has the wanted confidence, or else the widest.
func estimate(samples []float64) Estimate {
	sorted, n := slices.Sorted(slices.Values(samples)), len(samples)
	dropped, heads := 0, math.Pow(0.5, float64(n))
	outside := heads
	for {
		heads *= float64(n-dropped) / float64(dropped+1)
		if 1-2*(outside+heads) < wantedConfidence {
			break
		}
		dropped, outside = dropped+1, outside+heads
	}
	return Estimate{(sorted[(n-1)/2] + sorted[n/2]) / 2, sorted[dropped], sorted[n-1-dropped], 1 - 2*outside}
}

// Ratio compares two variants' times.
type Ratio struct {
	Estimate
	// WithinNoise says that the interval includes 1.
	WithinNoise bool `json:"within_noise"`
}

func ratioOf(e Estimate) *Ratio { return &Ratio{e, e.Confidence > 0 && e.Low <= 1 && 1 <= e.High} }

// pairedRatio divides within each round, which cancels slow changes in the machine's speed.
func pairedRatio(over, under []Sample) *Ratio {
	var ratios []float64
	for i := range min(len(over), len(under)) {
		ratios = append(ratios, over[i].Seconds/under[i].Seconds)
	}
	return ratioOf(estimate(ratios))
}

// GeometricMean takes that of the bounds too, as if all workloads erred the same way.
func GeometricMean(ratios []*Ratio) *Ratio {
	mean, root := Estimate{1, 1, 1, 1}, 1/float64(len(ratios))
	for _, r := range ratios {
		mean.Median *= math.Pow(r.Median, root)
		mean.Low *= math.Pow(r.Low, root)
		mean.High *= math.Pow(r.High, root)
		mean.Confidence = min(mean.Confidence, r.Confidence)
	}
	return ratioOf(mean)
}
