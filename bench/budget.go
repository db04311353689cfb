package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"hardrace/rewrite"
)

const (
	budgetPrefix = "budget "
	maxBudgets   = 32
)

// Budgets returns a variant for each of some shares such as "0.5%", smallest first.
func Budgets(shares []string) ([]Variant, error) {
	budgets := make([]rewrite.Budget, len(shares))
	for i, share := range shares {
		if err := budgets[i].Set(share); err != nil {
			return nil, fmt.Errorf("%q is not a budget: %w", share, err)
		}
	}
	slices.Sort(budgets)
	var variants []Variant
	for _, budget := range slices.Compact(budgets) {
		variants = append(variants, Variant(budgetPrefix+budget.String()))
	}
	if len(variants) == 0 || len(variants) > maxBudgets {
		return nil, fmt.Errorf("give from 1 to %d budgets", maxBudgets)
	}
	return variants, nil
}

// Share returns the HARDRACE_BUDGET of one of Budgets, and nothing for any other variant.
func (v Variant) Share() string {
	if share, ok := strings.CutPrefix(string(v), budgetPrefix); ok {
		return share
	}
	return ""
}

// budgets returns those that are to be measured.
func (c Config) budgets() []Variant {
	if slices.Contains(c.Variants, Budget) {
		return c.Budgets
	}
	return nil
}

// withBudget runs the one binary that all budgets share, as an operator would.
func (s *subject) withBudget(ctx context.Context, variant Variant) prepared {
	ready := *s.prepare(ctx, Budget)
	ready.env = []string{"HARDRACE_BUDGET=" + variant.Share()}
	return ready
}

// BudgetMean is what one budget costs, as geometric means over the workloads on which it counts.
type BudgetMean struct {
	Variant   Variant `json:"variant"`
	Workloads int     `json:"workloads"`
	Wall      *Ratio  `json:"wall"`
	CPU       *Ratio  `json:"cpu,omitempty"`
}

func (r *Result) summariseBudgets() {
	r.BudgetMeans = nil
	var variants []Variant
	for _, m := range r.Workloads {
		for _, cell := range m.Budgets.Cells {
			if cell.Variant != Native && !slices.Contains(variants, cell.Variant) {
				variants = append(variants, cell.Variant)
			}
		}
	}
	for _, variant := range variants {
		var wall, cpu []*Ratio
		for _, m := range r.Workloads {
			if cell := m.Budgets.Cell(variant); cell.OverNative != nil {
				wall, cpu = append(wall, cell.OverNative), append(cpu, cell.CPUOverNative)
			}
		}
		if len(wall) == 0 {
			continue
		}
		mean := BudgetMean{Variant: variant, Workloads: len(wall), Wall: independentMean(wall)}
		if !slices.Contains(cpu, nil) {
			mean.CPU = independentMean(cpu)
		}
		r.BudgetMeans = append(r.BudgetMeans, mean)
	}
}
