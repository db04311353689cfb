package monitor

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestCommonLimitIsTheHighestThatFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		needs := rapid.SliceOfN(rapid.IntRange(0, 100), 1, 8).Draw(t, "needs")
		total := rapid.IntRange(0, 400).Draw(t, "total")
		others := slices.Sorted(slices.Values(needs))[:len(needs)-1]
		fits := func(limit int) bool {
			sum := limit
			for _, need := range others {
				sum += min(need, limit)
			}
			return sum <= total
		}
		if limit := commonLimit(needs, total); !fits(limit) || fits(limit+1) {
			t.Fatalf("the limit is %d", limit)
		}
	})
}
