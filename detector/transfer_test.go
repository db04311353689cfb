package detector

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestParcelsAroundAnAddressAgreeWithAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var ts transfers
		var all []parcel
		for serial := range uint64(maxBucket) {
			start := heap + random.Uint64N(1<<random.UintN(26))
			p := parcel{extent{start: start, end: start + 1 + random.Uint64N(1<<random.UintN(24))}, &offer{serial: serial}}
			ts.add(p)
			all = append(all, p)
		}
		near := all[random.IntN(len(all))]
		for _, addr := range []uint64{near.start - 1, near.start, near.end - 1, near.end} {
			var got, want []uint64
			ts.eachAround(addr, func(p parcel) { got = append(got, p.serial) })
			for _, p := range all {
				if p.start <= addr && addr < p.end {
					want = append(want, p.serial)
				}
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Fatalf("parcels around %#x = %v, want %v", addr, got, want)
			}
		}
	}
}
