package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Bug is how often the race in one of Bugs was reported.
type Bug struct {
	Name string `json:"name"`
	Size
	// Missing says why it could not be run at all.
	Missing string  `json:"missing,omitempty"`
	Tallies []Tally `json:"variants"`
}

// Tally counts the runs of one variant.
type Tally struct {
	Variant Variant `json:"variant"`
	Runs    int     `json:"runs"`
	Found   int     `json:"found"` // runs that reported the planted race
	False   int     `json:"false"` // runs that reported any other
	// Problems has each false race and each failure once. A run that fails has found nothing.
	Problems []string `json:"problems,omitempty"`
	// Summarise fills in the share of runs that found it.
	Rate *Estimate `json:"rate,omitempty"`
}

// Tally returns a variant's tally, or an empty one.
func (b Bug) Tally(variant Variant) Tally {
	if i := slices.IndexFunc(b.Tallies, func(t Tally) bool { return t.Variant == variant }); i >= 0 {
		return b.Tallies[i]
	}
	return Tally{}
}

func (b Bug) isSound() bool {
	return b.Missing == "" && !slices.ContainsFunc(b.Tallies, func(t Tally) bool { return len(t.Problems) > 0 })
}

// finders returns the variants whose detection rate is to be measured.
func (c Config) finders() []Variant {
	complete, _ := split(c.Variants, Pruned)
	return slices.Concat(c.budgets(), complete)
}

// hunt runs a program that has a planted race Rounds times in each of finders.
func (s *subject) hunt(ctx context.Context) (tallies []Tally, err error) {
	_, native, err := s.runOnce(ctx, &Cell{Variant: Native}, s.config.Size)
	if err != nil {
		return nil, err
	}
	for _, variant := range s.config.finders() {
		tally := Tally{Variant: variant}
		if problem := s.prepare(ctx, variant).problem; problem != "" {
			tallies = append(tallies, Tally{Variant: variant, Problems: []string{problem}})
			continue
		}
		for ; tally.Runs < s.config.Rounds && ctx.Err() == nil; tally.Runs++ {
			if err := s.huntOnce(ctx, &tally, native); err != nil {
				tally.note(err.Error())
			}
		}
		tallies = append(tallies, tally)
	}
	return tallies, nil
}

func (s *subject) huntOnce(ctx context.Context, tally *Tally, native behaviour) error {
	cell := Cell{Variant: tally.Variant} // one with no samples gets its trace examined
	_, behaved, err := s.runOnce(ctx, &cell, s.config.Size)
	if err != nil {
		return err
	}
	isFound, falseRaces := s.Judge(s.lastReport)
	for _, race := range falseRaces {
		tally.note("false race: " + race)
	}
	tally.False += min(len(falseRaces), 1)
	if _, difference := behaved.compare([]behaviour{native}); difference != "" {
		return errors.New(difference)
	}
	if isFound {
		tally.Found++
	}
	return nil
}

func (t *Tally) note(problem string) {
	if !slices.Contains(t.Problems, problem) {
		t.Problems = append(t.Problems, problem)
	}
}

func (t *Tally) summarise() {
	if t.Rate = nil; t.Runs > 0 {
		t.Rate = new(proportion(t.Found, t.Runs))
	}
}

func (r *Result) summariseDetection() {
	r.Detection = nil
	for _, bug := range r.Bugs {
		for i := range bug.Tallies {
			tally := &bug.Tallies[i]
			tally.summarise()
			at := slices.IndexFunc(r.Detection, func(t Tally) bool { return t.Variant == tally.Variant })
			if at < 0 {
				at, r.Detection = len(r.Detection), append(r.Detection, Tally{Variant: tally.Variant})
			}
			all := &r.Detection[at]
			all.Runs, all.Found, all.False = all.Runs+tally.Runs, all.Found+tally.Found, all.False+tally.False
			all.summarise()
		}
	}
}

func (b Bug) check() error {
	for _, t := range b.Tallies {
		if t.Runs > MaxRounds || min(t.Found, t.False) < 0 || max(t.Found, t.False) > t.Runs || len(b.Tallies) > maxBudgets+1 {
			return fmt.Errorf("%q has impossible counts", b.Name)
		}
	}
	return nil
}
