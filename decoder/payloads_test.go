package decoder

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"hardrace/decoder/pt"
	"hardrace/internal/trace"
)

// touched is a Consumer that lists, for each byte, the calls that led to its last access.
type touched map[uint64][]uint64

func (touched) Event(trace.Event)   {}
func (touched) Module(trace.Module) {}
func (touched) Finish(Outcome)      {}

func (found touched) Accesses(_ trace.ThreadID, batch []trace.Access) {
	for _, a := range batch {
		var calls []uint64
		for site := a.Site.Caller; site != nil; site = site.Caller {
			calls = append(calls, site.Offset)
		}
		slices.Reverse(calls)
		for at := range a.Size {
			if a.Stride == 0 || at%a.Stride < uint64(a.Site.Size) {
				found[a.Addr+at] = calls
			}
		}
	}
}

func TestRunsAndStacksAgreeWithAPlainReplay(t *testing.T) {
	const size, calls = 4, 200
	random := rand.New(rand.NewPCG(1, 2))
	file, err := os.Create(filepath.Join(t.TempDir(), "scratch"))
	if err != nil {
		t.Fatal(err)
	}
	p := &payloads{arena: &scratchArena{file: file}, processes: map[uint32]*sender{}}
	thread := p.begin(p.process(1).thread(1), 1)
	thread.process.hasThreads = true
	// A site's index is its address.
	sites := &siteMap{}
	add := func(role trace.Role, stride int32) uint64 {
		ip := uint64(len(sites.sites))
		sites.sites = append(sites.sites, mappedSite{place{offset: ip, kind: trace.Write, size: size}, ip, 0, stride, size, role})
		if ip%siteSpacing == 0 {
			sites.firsts = append(sites.firsts, uint32(ip))
		}
		return ip
	}
	for range calls {
		add(trace.Calling, 0)
	}
	returned, operand, walk := add(trace.Returned, 0), add(trace.Operand, 0), add(trace.Walk, 0)
	thread.process.modules = []*mappedSites{{sites, 0, 0, 1 << 20}}
	send := func(ip, payload uint64) { thread.takePayload(pt.Write{IP: ip, Payload: payload}) }

	want, stack := touched{}, []uint64(nil)
	for range 30_000 {
		for range random.IntN(4) {
			stack = append(stack, random.Uint64N(calls))
			send(stack[len(stack)-1], 1<<40-16*uint64(len(stack)))
		}
		first, step, count := 1<<20+random.Uint64N(1<<16), random.Int64N(41)-20, 1+random.Int64N(4)
		if step == 0 || random.IntN(2) == 0 {
			send(operand, uint64(step))
			send(operand, first)
			send(walk, first+uint64(step*(count-1)))
		} else {
			send(operand, first)
			send(add(trace.Range, int32(step)), first+uint64(step*count))
		}
		for at := range count * size {
			want[first+uint64(at/size*step+at%size)] = slices.Clone(stack)
		}
		// Several frames go at once, as by longjmp.
		if depth := max(len(stack)-random.IntN(5), 0); depth < len(stack) {
			stack = stack[:depth]
			send(returned, 1<<40-16*uint64(depth+1))
		}
	}
	thread.stream.finish()
	got := touched{}
	if err := p.arena.finish(); err != nil {
		t.Fatal(err)
	}
	if err := readArena(file, func() Consumer { return got }); err != nil {
		t.Fatal(err)
	}
	if p.arena.generations < 2 || !maps.EqualFunc(got, want, slices.Equal) {
		t.Errorf("after %d generations of points, %d bytes were touched where %d should be, or by other stacks", p.arena.generations, len(got), len(want))
	}
}
