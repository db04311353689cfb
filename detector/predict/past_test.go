package predict

import (
	"maps"
	"math/rand/v2"
	"testing"

	"hardrace/internal/trace"
)

// Long segments share pasts among words and skip repeats. The twin is a plain map of the bytes that were written.
func TestPastsAreExactToTheByte(t *testing.T) {
	const span, probes = 4 * pageSize, 200
	for seed := range uint64(30) {
		r, p := rand.New(rand.NewPCG(seed, 0)), New()
		s := newScript(p)
		s.play("0: spawn 1, spawn 2")
		written := map[uint64]bool{}
		for range 6000 {
			serial := r.Uint32N(8)
			site := s.site(string(rune('a'+serial)), []string{"read", "write"}[serial%2])
			site.Size = 1 << (serial / 2)
			a := trace.Access{Addr: pageSize + r.Uint64N(span), Size: uint64(site.Size), Site: site}
			if r.IntN(100) == 0 {
				a.Stride = r.Uint64N(2) * 3 * a.Size
				a.Size += max(a.Stride, a.Size) * r.Uint64N(1+uint64(r.IntN(8)/7)*pageWords)
			}
			for offset := range a.Size {
				if site.Kind == trace.Write && (a.Stride == 0 || offset%a.Stride < uint64(site.Size)) {
					written[a.Addr+offset] = true
				}
			}
			p.Accesses(1, []trace.Access{a})
		}
		s.play("1: lock m, unlock m; 2: lock m, unlock m")
		want, got := map[uint64]bool{}, map[uint64]bool{}
		for _, offset := range r.Perm(span)[:probes] {
			addr := uint64(pageSize + offset)
			p.Accesses(2, []trace.Access{{Addr: addr, Size: 1, Site: &trace.Site{Kind: trace.Read, Size: 1, Location: trace.Location{Offset: addr}}}})
			if written[addr] {
				want[addr] = true
			}
		}
		for _, c := range p.Predict().Candidates {
			got[c.Race.Addr] = true
		}
		if !maps.Equal(got, want) || len(want) == 0 || len(want) == probes {
			t.Fatalf("seed %d: races on %d bytes, want them on these %d: %v", seed, len(got), len(want), want)
		}
	}
}
