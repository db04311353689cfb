package report

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// Coverage sums the accounts of the processes that ran under a budget.
type Coverage struct {
	Processes int `json:"processes"`
	// These are shares of Elapsed.
	BudgetPercent  float64 `json:"budget_percent"`
	CostPercent    float64 `json:"cost_percent"`
	WatchedPercent float64 `json:"watched_percent"`
	// Times are in microseconds, since the nanoseconds of a fleet would overflow.
	Elapsed  uint64 `json:"elapsed_us"`
	Allowed  uint64 `json:"allowed_us"`
	Spent    uint64 `json:"spent_us"`
	Watched  uint64 `json:"watched_us"`
	Traced   uint64 `json:"traced_us"`
	Bursts   uint64 `json:"bursts"`
	HotSpots uint64 `json:"hot_spots"`
}

// coverageOf is nil unless the process was sampled. Gaps that no loss explains are
// those of a budget, even if the process died before it gave any account.
func coverageOf(process *finding.Process) *Coverage {
	a := process.Account
	if a == (finding.Account{}) && (!process.HasGaps || len(process.Losses) > 0) {
		return nil
	}
	micro := func(m trace.Measure) uint64 { return a[m] / uint64(time.Microsecond) }
	return &Coverage{
		Processes: 1, Elapsed: micro(trace.Elapsed), Allowed: micro(trace.Allowed), Spent: micro(trace.Spent),
		Watched: micro(trace.Watched), Traced: micro(trace.Traced), Bursts: a[trace.Bursts], HotSpots: a[trace.HotSpots],
	}
}

// plus changes neither, and either may be nil.
func (c *Coverage) plus(other *Coverage) *Coverage {
	if other == nil {
		return c
	}
	sum := *other
	if c != nil {
		sum = Coverage{
			Processes: c.Processes + other.Processes, Elapsed: c.Elapsed + other.Elapsed, Allowed: c.Allowed + other.Allowed,
			Spent: c.Spent + other.Spent, Watched: c.Watched + other.Watched, Traced: c.Traced + other.Traced,
			Bursts: c.Bursts + other.Bursts, HotSpots: c.HotSpots + other.HotSpots,
		}
	}
	sum.BudgetPercent, sum.CostPercent, sum.WatchedPercent = sum.percent(sum.Allowed), sum.percent(sum.Spent), sum.percent(sum.Watched)
	return &sum
}

// percent has three significant digits.
func (c *Coverage) percent(part uint64) float64 {
	if c.Elapsed == 0 {
		return 0
	}
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", 100*float64(part)/float64(c.Elapsed)), 64) // it is a number
	return rounded
}

func (c *Coverage) describe(processes int) string {
	text := "under a budget, but no account of it was recorded"
	if c.Elapsed > 0 {
		text = fmt.Sprintf("budget %s, measured cost %s; watched for %s of %s; %s in traced code; %s in %s",
			percentage(c.BudgetPercent), percentage(c.CostPercent), percentage(c.WatchedPercent), duration(c.Elapsed),
			duration(c.Traced), count(c.Bursts, "burst"), count(c.HotSpots, "hot spot"))
	}
	if processes > 1 {
		text += " (" + count(c.Processes, "process") + ")"
	}
	return text
}

func percentage(percent float64) string { return strconv.FormatFloat(percent, 'f', -1, 64) + "%" }

func duration(microseconds uint64) string {
	if microseconds > math.MaxInt64/uint64(time.Microsecond) {
		return fmt.Sprintf("%dh", microseconds/uint64(time.Hour.Microseconds()))
	}
	exact, unit := time.Duration(microseconds)*time.Microsecond, time.Microsecond
	for unit < time.Second && unit*1000 <= exact {
		unit *= 10
	}
	return exact.Round(unit).String()
}
