package detector

import (
	"math/rand/v2"
	"testing"
)

func TestBlockAgreesWithOneCellForEachByte(t *testing.T) {
	var reached [levels]bool
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		var (
			b    block
			twin [blockSize]cell
		)
		pool := &New().shadow.cellPool
		unit := uint64(1) << (seed % levels)
		for step := range 300 {
			if step == 200 {
				unit = 1
			}
			from := random.Uint64N(blockSize/unit) * unit
			to := min(from+unit*(1+random.Uint64N(3)), blockSize)
			past := cell(random.Uint64N(50))
			if random.IntN(20) == 0 {
				pool.fitAccess(&b, from, to, uint8(unit))
			}
			pool.overwrite(&b, from, to, past)
			fill(twin[from:to], past)
			for offset, want := range &twin {
				if got := pool.cellOf(&b, uint64(offset)); got != want {
					t.Fatalf("seed %d, step %d: byte %d has past %d, want %d", seed, step, offset, got, want)
				}
			}
			if b.isFine() {
				reached[b.level()] = true
			}
		}
		if pool.coarsen(&b, 0); pool.cells != 0 {
			t.Errorf("seed %d: %d cells are still counted", seed, pool.cells)
		}
	}
	if reached != [levels]bool{true, true, true, true} {
		t.Errorf("levels reached: %v", reached)
	}
}
