package detector

import (
	"runtime"
	"slices"
	"testing"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// script drives a detector by hand.
type script struct {
	*Detector
	sites
}

func newScript(threads uint64) *script {
	s := &script{Detector: New()}
	for id := range threads {
		s.do(0, trace.Spawn, id+1, 0)
	}
	return s
}

func (s *script) do(id trace.ThreadID, kind trace.Kind, addr, arg uint64) {
	s.Event(trace.Event{Thread: id, Site: s.at(kind, 0, 0), Addr: addr, Arg: arg})
}

func (s *script) touch(id trace.ThreadID, kind trace.Kind, addr, size uint64) {
	s.Accesses(id, []trace.Access{{Addr: addr, Size: size, Site: s.at(kind, uint8(min(size, 8)), 0)}})
}

func (s *script) wantRaces(t *testing.T, count int) []finding.Race {
	t.Helper()
	races := s.Findings().Races
	if len(races) != count {
		t.Fatalf("got %d races, want %d: %+v", len(races), count, races)
	}
	return races
}

func TestRaceSaysWhoWhereAndUnderWhichLocks(t *testing.T) {
	const stack, block = 0x7000_0000, 0x7000_0000 + 3*regionSize + 16
	s := newScript(2)
	s.do(0, trace.Map, stack, 1<<20)
	s.do(0, trace.Alloc, block, 2*regionSize)
	s.do(1, trace.Lock, 0x10, 0)
	s.do(1, trace.ReadLock, 0x20, 0)
	s.do(1, trace.Lock, 0x10, 0)
	s.touch(1, trace.Write, block+regionSize, 8)
	s.collect()
	s.touch(2, trace.Read, block+regionSize+6, 4)

	race := s.wantRaces(t, 1)[0]
	wantBlock := finding.Block{Addr: block, Size: 2 * regionSize, Site: s.at(trace.Alloc, 0, 0)}
	if race.Addr != block+regionSize+6 || race.Block == nil || *race.Block != wantBlock {
		t.Errorf("race at %#x in %+v, want the innermost block", race.Addr, race.Block)
	}
	wantLocks := []finding.Lock{{Addr: 0x10, Taken: s.at(trace.Lock, 0, 0)}, {Addr: 0x20, Shared: true, Taken: s.at(trace.ReadLock, 0, 0)}}
	first, second := race.Accesses[0], race.Accesses[1]
	if !slices.Equal(first.Locks, wantLocks) || second.Locks != nil {
		t.Errorf("locks are %+v and %+v", first.Locks, second.Locks)
	}
	if first.Thread != (finding.Thread{ID: 1, Created: s.at(trace.Spawn, 0, 0)}) || first.Size != 8 || second.Size != 4 {
		t.Errorf("accesses are %+v", race.Accesses)
	}
}

func TestFreedBlockIsNotNamed(t *testing.T) {
	s := newScript(2)
	s.do(0, trace.Alloc, 0x1000, 32)
	s.do(0, trace.Free, 0x1000, 0)
	s.do(0, trace.Release, 0x10, 0)
	for id := trace.ThreadID(1); id <= 2; id++ {
		s.do(id, trace.Acquire, 0x10, 0)
		s.touch(id, trace.Write, 0x1000, 8)
	}
	if block := s.wantRaces(t, 1)[0].Block; block != nil {
		t.Errorf("race is in %+v", block)
	}
}

func TestFreeingWritesTheBlock(t *testing.T) {
	for _, size := range []uint64{24, 1 << 20, 1 << 40} {
		for _, readFirst := range []bool{true, false} {
			s := newScript(1)
			s.do(0, trace.Alloc, heap, size)
			steps := []func(){func() { s.do(0, trace.Free, heap, 0) }, func() { s.touch(1, trace.Read, heap+20, 4) }}
			if readFirst {
				slices.Reverse(steps)
			}
			steps[0]()
			steps[1]()
			if race := s.wantRaces(t, 1)[0]; race.Addr != heap+20 || race.Block == nil || race.Block.Size != size {
				t.Errorf("block of %d bytes: got %+v", size, race)
			}
		}
	}
}

func TestFreeingAnEmptyBlockWritesNothing(t *testing.T) {
	s := newScript(1)
	s.do(0, trace.Alloc, heap, 1000)
	s.do(0, trace.Free, heap, 0)
	s.do(0, trace.Alloc, heap, 0)
	s.do(1, trace.Alloc, heap+32, 8)
	s.touch(1, trace.Write, heap+32, 8)
	s.do(0, trace.Free, heap, 0)
	s.wantRaces(t, 0)
}

func TestOneRaceForEachPairOfPlaces(t *testing.T) {
	s := newScript(2)
	for addr := uint64(0x1000); addr < 0x1100; addr += 8 {
		first := trace.ThreadID(1 + addr/8%2)
		s.touch(first, trace.Write, addr, 8)
		s.touch(3-first, trace.Read, addr, 8)
		s.touch(first, trace.Write, addr, 8)
	}
	s.wantRaces(t, 1)
}

func TestMoreThreadsThanABarrierTakes(t *testing.T) {
	s := newScript(4)
	s.do(0, trace.BarrierInit, 0x10, 2)
	for id := trace.ThreadID(1); id <= 4; id++ {
		s.touch(id, trace.Write, 0x1000+8*uint64(id), 8)
		s.do(id, trace.BarrierArrive, 0x10, 0)
	}
	for id := trace.ThreadID(1); id <= 4; id++ { // any two may have met
		s.do(id, trace.BarrierLeave, 0x10, 0)
		s.touch(id, trace.Read, 0x1008, 32)
	}
	s.wantRaces(t, 0)
}

func TestOneThreadUnlocksForAnother(t *testing.T) {
	s := newScript(2)
	s.do(1, trace.Lock, 0x10, 0)
	s.do(2, trace.Unlock, 0x10, 0)
	s.touch(1, trace.Write, 0x1000, 8)
	s.touch(2, trace.Write, 0x1000, 8)
	if locks := s.wantRaces(t, 1)[0].Accesses[0].Locks; locks != nil {
		t.Errorf("still holds %+v", locks)
	}
}

func TestHugeRangesCostLittle(t *testing.T) {
	s := newScript(2)
	s.do(0, trace.Map, 1<<40, 1<<45)
	s.touch(1, trace.Write, 1<<40, 1<<30)
	s.touch(2, trace.Read, 1<<40+12345, 1)
	s.do(0, trace.Free, 1<<40, 1<<45)
	s.wantRaces(t, 1)
	if len(s.shadow.regions) != 0 || s.shadow.cells != 0 {
		t.Errorf("%d regions and %d cells are left", len(s.shadow.regions), s.shadow.cells)
	}
}

func TestLimitsEndTheAnalysisWithALoss(t *testing.T) {
	for reason, limit := range map[string]limits{
		ReasonNoMemory: {maxCells: 1 << 16, maxSurvivors: maxSurvivors},
		reasonNoLabels: {maxCells: 1 << 30, maxSurvivors: 100},
	} {
		s := newScript(2)
		s.limits = limit
		s.touch(1, trace.Write, 0x2000, 8)
		s.touch(2, trace.Write, 0x2000, 8)
		for i := range uint64(200) {
			s.touch(1, trace.Write, heap+i*regionSize, 8)
			s.do(1, trace.Release, 0x10, 0)
		}
		s.collect()
		s.do(2, trace.Acquire, 0x10, 0)
		s.touch(2, trace.Update, heap, 8)
		s.wantRaces(t, 1)
		if losses := s.Findings().Losses; !slices.Equal(losses, []trace.Loss{{Reason: reason}}) || s.shadow.cells > 2*limit.maxCells {
			t.Errorf("%d cells, and losses %+v", s.shadow.cells, losses)
		}
	}
}

func heapInUse() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestMemoryDoesNotFollowTheTracesLength(t *testing.T) {
	for _, load := range loads {
		t.Run(load.name, func(t *testing.T) {
			s := newScript(0)
			round, _ := load.start(s)
			measure := func(rounds int) uint64 {
				for range rounds {
					round()
				}
				return heapInUse()
			}
			early := measure(load.settles)
			if late := measure(3 * load.settles); late > early+early/2+2<<20 {
				t.Errorf("grew from %d to %d bytes", early, late)
			}
			s.wantRaces(t, 0)
		})
	}
}

func TestEachCallerOfARacyFunctionIsKept(t *testing.T) {
	s := newScript(2)
	for n := range uint64(3 * maxInstances) {
		caller := &trace.Site{Location: trace.Location{Module: 1, Offset: 0x100 + n/2}}
		site := &trace.Site{Caller: caller, Kind: trace.Write, Size: 8, Serial: uint32(1000 + n)}
		for _, id := range []trace.ThreadID{1, 2} {
			s.Accesses(id, []trace.Access{{Addr: 0x1000 + 8*n, Size: 8, Site: site}})
		}
		s.wantRaces(t, min(int(n/2+1), maxInstances))
	}
}

func TestAFirstPollFollowsTheEpochOfAnEarlierStore(t *testing.T) {
	const flagAt, before, after = 0x1000, 0x2000, 0x3000
	s := newScript(2)
	s.touch(1, trace.Write, before, 8)
	s.touch(1, trace.Write, flagAt, 8)
	s.Event(trace.Event{Thread: 2, Site: s.at(trace.Read, 8, 0), Addr: flagAt, Arg: trace.MoveIsFlag | trace.MoveLearns | trace.MoveSawPointer})
	s.touch(1, trace.Write, after, 8)
	s.touch(2, trace.Read, before, 8)
	s.touch(2, trace.Read, after, 8)
	if race := s.wantRaces(t, 1)[0]; race.Addr != after {
		t.Errorf("race at %#x, want %#x", race.Addr, after)
	}
	pruned := s.Findings().Pruned
	if len(pruned) != 1 || pruned[0].Reason != finding.AddressTransfer || pruned[0].Accesses[0].Thread.ID != 1 || pruned[0].Accesses[1].Thread.ID != 2 {
		t.Errorf("pruned %+v, want a transfer from thread 1 to thread 2", pruned)
	}
}
