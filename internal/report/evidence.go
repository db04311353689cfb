package report

import (
	"cmp"
	"fmt"
)

// Evidence says how a race or deadlock is known. The zero value is for one that happened in a plain run.
type Evidence struct {
	// Unconfirmed says that it was predicted, and not seen to happen.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Witness is the path of a file that replays it.
	Witness string `json:"witness,omitempty"`
}

// compare puts first what is confirmed, and then what has a witness.
func (e Evidence) compare(other Evidence) int {
	doubt := func(e Evidence) (doubt int) {
		if e.Unconfirmed {
			doubt = 2
		}
		if e.Witness == "" {
			doubt++
		}
		return doubt
	}
	return cmp.Compare(doubt(e), doubt(other))
}

func (e Evidence) remarks() (remarks []string) {
	if e.Unconfirmed {
		remarks = append(remarks, "unconfirmed: predicted from the trace, and not seen to happen")
	}
	if e.Witness != "" {
		remarks = append(remarks, "witness: "+e.Witness)
	}
	return remarks
}

// Prediction says how far the search for other orders went.
type Prediction struct {
	Candidates int `json:"candidates"`
	Replayed   int `json:"replayed"`
	// Refuted counts the candidates whose replays did not show them.
	Refuted int `json:"refuted"`
	// Limits has a reason for each way in which the search was cut short.
	Limits []string `json:"limits,omitempty"`
}

// evidenceCounts are details of the summary.
func (r *Report) evidenceCounts() (details []string) {
	counts := map[bool]int{}
	for _, race := range r.Races {
		counts[race.Unconfirmed]++
	}
	for _, deadlock := range r.Deadlocks {
		counts[deadlock.Unconfirmed]++
	}
	if counts[false] > 0 && (r.Prediction != nil || counts[true] > 0) {
		details = append(details, fmt.Sprint(counts[false], " confirmed"))
	}
	if counts[true] > 0 {
		details = append(details, fmt.Sprint(counts[true], " unconfirmed"))
	}
	if p := r.Prediction; p != nil && p.Replayed > 0 {
		details = append(details, fmt.Sprintf("%d of %s tried, %d refuted", p.Replayed, count(p.Candidates, "candidate"), p.Refuted))
	} else if p != nil {
		details = append(details, count(p.Candidates, "candidate"))
	}
	return details
}

// plus takes nil for no prediction.
func (p *Prediction) plus(other *Prediction) *Prediction {
	if p == nil || other == nil {
		return cmp.Or(p, other)
	}
	limits := map[string]bool{}
	for _, part := range []*Prediction{p, other} {
		for _, limit := range part.Limits {
			limits[limit] = true
		}
	}
	return &Prediction{p.Candidates + other.Candidates, p.Replayed + other.Replayed, p.Refuted + other.Refuted, sortedKeys(limits)}
}
