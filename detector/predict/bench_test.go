package predict

import (
	"flag"
	"testing"

	"hardrace/decoder"
	"hardrace/detector"
)

var tracePath = flag.String("stored", "", "a trace folder for BenchmarkTrace")

type detecting struct{ *detector.Detector }

func (d detecting) Finish(decoder.Outcome) { d.Close() }

type predicting struct {
	*Predictor
	b *testing.B
}

func (p predicting) Finish(decoder.Outcome) {
	result, counts := p.Predict(), map[bool]float64{}
	for _, c := range result.Candidates {
		counts[c.Bold]++
	}
	p.b.ReportMetric(counts[false], "likely")
	p.b.ReportMetric(counts[true], "bold")
	p.b.ReportMetric(float64(len(result.Losses)), "losses")
	p.b.ReportMetric(float64(p.journal.next()), "records")
}

// BenchmarkTrace decodes a stored trace for the detector, and for the predictor.
func BenchmarkTrace(b *testing.B) {
	if *tracePath == "" {
		b.Skip("needs -stored DIR")
	}
	read := func(b *testing.B, open func() decoder.Consumer) {
		for b.Loop() {
			if err := decoder.ReadPath(*tracePath, open); err != nil {
				b.Fatal(err)
			}
		}
	}
	b.Run("detect", func(b *testing.B) { read(b, func() decoder.Consumer { return detecting{detector.New()} }) })
	b.Run("predict", func(b *testing.B) { read(b, func() decoder.Consumer { return predicting{New(), b} }) })
}
