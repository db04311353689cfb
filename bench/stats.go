package bench

import (
	"math"
	"slices"
)

const (
	wantedConfidence = 0.95
	wantedDeviations = 1.96 // that confidence, for a normal distribution
	// A sample's figures lie between these, which keeps every ratio finite.
	minFigure, maxFigure = 1e-9, 1e9
)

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
	return pairedRatioOf(over, under, func(s Sample) float64 { return s.Seconds })
}

// pairedRatioOf returns nil if a sample lacks the figure.
func pairedRatioOf(over, under []Sample, figure func(Sample) float64) *Ratio {
	var ratios []float64
	for i := range min(len(over), len(under)) {
		if min(figure(over[i]), figure(under[i])) < minFigure {
			return nil
		}
		ratios = append(ratios, figure(over[i])/figure(under[i]))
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

// independentMean is the geometric mean of ratios that were measured at different times, so
// that their errors partly cancel: the distances to their bounds add as the sides of a right triangle.
func independentMean(ratios []*Ratio) *Ratio {
	var below, above float64
	for _, r := range ratios {
		below, above = math.Hypot(below, math.Log(r.Median/r.Low)), math.Hypot(above, math.Log(r.High/r.Median))
	}
	mean, n := GeometricMean(ratios).Estimate, float64(len(ratios))
	mean.Low, mean.High = mean.Median*math.Exp(-below/n), mean.Median*math.Exp(above/n)
	return ratioOf(mean)
}

// proportion has Wilson's interval, which stays honest when all trials go the same way.
func proportion(successes, trials int) Estimate {
	const z = wantedDeviations
	share, n := float64(successes)/float64(trials), float64(trials)
	centre, reach := (share*n+z*z/2)/(n+z*z), z*math.Sqrt(n*share*(1-share)+z*z/4)/(n+z*z)
	return Estimate{share, max(0, math.Round(1e9*(centre-reach))/1e9), min(1, math.Round(1e9*(centre+reach))/1e9), wantedConfidence}
}
