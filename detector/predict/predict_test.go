package predict

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"hardrace/internal/trace"
	"hardrace/internal/witness"
)

const (
	three     = "0: spawn 1, spawn 2, spawn 3;"
	listing1  = three + "1: write y, lock m, add x, unlock m; 2: lock m, add x, unlock m, write y"
	forwards  = "lock a, lock b, unlock b, unlock a"
	backwards = "lock b, lock a, unlock a, unlock b"
)

func TestScenarios(t *testing.T) {
	for _, c := range []struct{ name, trace, want string }{
		{"sections that commute", listing1, "1 write y & 2 write y"},
		{"left to the plain detector", three + "1: write y; 2: write y", ""},
		{"common lock", three + "1: lock m, write y, unlock m; 2: lock m, write y, unlock m", ""},
		{"read locks", three + "1: rdlock m, write y, unlock m; 3: lock m, unlock m; 2: rdlock m, read y, unlock m", "1 write y & 2 read y"},
		{"behind a locked write", three + "1: write y early, lock m, write y, unlock m; 2: lock m, write y, unlock m", "1 write y early & 2 write y"},
		{"flag", three + "1: write y, lock m, write f, unlock m; 2: lock m, read f, unlock m, write y", "1 write y & 2 write y?"},
		{"flag not yet set", three + "1: lock m, read f, write y, unlock m; 2: lock m, write f, unlock m, write y", "1 write y & 2 write y?"},
		{"flag read after the access", three + "1: write y, lock m, read f, unlock m; 2: lock m, write f, unlock m, write y", "1 write y & 2 write y"},
		{"count of finishers", three + "1: write y, lock m, add n, unlock m; 2: lock m, add n, unlock m; 3: lock m, read n, unlock m, read y", "1 write y & 3 read y?"},
		{"atomic", three + "1: write y, cas f, lock m, unlock m; 2: lock m, unlock m, read f, write y", ""},
		{"channel", three + "1: write y, send p, lock m, unlock m; 2: lock m, unlock m, receive p, write y", ""},
		{"barrier", three + "1: write y, arrive b; 2: arrive b, leave b, write y; 1: leave b", ""},
		{"created under the lock", "0: lock m, spawn 1, write y, unlock m; 1: lock m, unlock m, read y", ""},
		{"queued block", three + "1: alloc heap, fill heap, lock m, write q, unlock m; 2: lock m, read q, unlock m, read heap8, free heap", ""},
		{"written after it was queued", three + "1: alloc heap, lock m, write q, unlock m, write heap8, lock n, unlock n;" +
			"2: lock n, unlock n, lock m, read q, unlock m, free heap", "1 write heap8 & 2 free heap"},
		{"offered address", three + "1: alloc heap, write heap, write p, offer p, lock m, unlock m; 2: lock m, unlock m, read p, read heap", "1 write p & 2 read p?"},
		{"range", "0: alloc heap;" + three + "1: fill heap, lock m, unlock m; 2: lock m, unlock m, read heap5000", "1 fill heap & 2 read heap5000"},
		{"memory given out again", "0: alloc heap;" + three + "1: write heap, free heap, lock m, unlock m; 2: lock m, unlock m, alloc heap, write heap", ""},
		{"the only post", three + "1: write y, post s; 2: take s, read y", ""},
		{"another post", three + "1: write y, post s; 3: post s; 2: take s, read y", "1 write y & 2 read y"},
		{"semaphore as a lock", three + "1: write y, take s, write x, post s; 2: take s, write x, post s, write y", "1 write y & 2 write y"},
		{"signal", three + "2: lock m, read f, wait c, unlock m; 1: write y, lock m, write f, signal c, unlock m; 2: wake c, relock m, read f, unlock m, read y", "1 write y & 2 read y?"},

		{"inversion", three + "1:" + forwards + "; 2:" + backwards, "1 lock b & 2 lock a"},
		{"cycle of three", three + "1:" + forwards + "; 2: lock b, lock c, unlock c, unlock b; 3: lock c, lock a, unlock a, unlock c", "1 lock b & 2 lock c & 3 lock a"},
		{"gate", three + "1: lock g," + forwards + ", unlock g; 2: lock g," + backwards + ", unlock g", ""},
		{"shared gate", three + "1: rdlock g," + forwards + ", unlock g; 2: rdlock g," + backwards + ", unlock g", "1 lock b & 2 lock a"},
		{"one thread", three + "1:" + forwards + "," + backwards, ""},
		{"ordered by a join", "0: spawn 1; 1:" + forwards + ", end; 0: join 1, spawn 2; 2:" + backwards, ""},
		{"trylock", three + "1:" + forwards + "; 2: lock b, trylock a, unlock a, unlock b", ""},
		{"readers", three + "1: lock a, rdlock b, unlock b, unlock a; 2: rdlock b, lock a, unlock a, unlock b", ""},
		{"a new lock at the address", three + "1:" + forwards + "; 2: init a," + backwards, ""},
		{"inversion behind a flag", three + "1:" + forwards + ", lock m, write f, unlock m; 2: lock m, read f, unlock m," + backwards, "1 lock b & 2 lock a?"},
		{"semaphores as locks", three + "1: take a, take b, post b, post a; 2: take b, take a, post a, post b", "1 take b & 2 take a"},
		{"join under a lock", three + "1: lock m, unlock m, end; 0: lock m, join 1, unlock m", "0 join 1 & 1 lock m"},
		{"join under a lock that is done with", three + "1: lock m, unlock m, send p, end; 0: receive p, lock m, join 1, unlock m", ""},
		{"semaphore under a lock", three + "1: lock m, unlock m, post s; 2: lock m, take s, unlock m", "1 lock m & 2 take s"},
		{"semaphore that another posts", three + "1: lock m, unlock m, post s; 3: post s; 2: lock m, take s, unlock m", ""},
		{"barrier under a lock", three + "1: lock m, unlock m, arrive b; 2: lock m, arrive b, leave b, unlock m; 1: leave b", "1 lock m & 2 leave b"},
		{"condition under a lock", three + "1: lock a, unlock a; 2: lock a, lock m, read f, wait c, unlock m; 1: lock m, write f, signal c, unlock m;" +
			"2: wake c, relock m, unlock m, unlock a", "1 lock a & 2 wake c"},
		{"condition under a lock, never blocked", three + "1: lock a, unlock a, lock m, write f, signal c, unlock m; 2: lock a, lock m, read f, unlock m, unlock a", "1 lock a & 2 lock m?"},
		{"nested monitor", three + "1: lock a, lock m, signal c, write f, unlock m, unlock a; 2: lock a, lock m, read f, unlock m, unlock a", "1 lock a & 2 lock m?"},
		{"no predicate", three + "2: lock m, wait c, unlock m; 1: lock m, signal c, unlock m; 2: wake c, relock m, unlock m", "2 wake c"},
		{"no predicate, more signals", three + "2: lock m, wait c, unlock m; 1: lock m, signal c, unlock m; 2: wake c, relock m, unlock m; 1: signal c", "2 wake c?"},
		{"no predicate, signaller created under the lock", "0: lock m, spawn 1, wait c, unlock m; 1: lock m, signal c, unlock m; 0: wake c, relock m, unlock m", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := New()
			s := newScript(p)
			s.play(c.trace)
			result := p.Predict()
			if got := s.summary(result); got != c.want || result.Losses != nil {
				t.Errorf("predicted %q with losses %v, want %q", got, result.Losses, c.want)
			}
		})
	}
}

func TestOrderNamesTheLastStepBeforeTheAccess(t *testing.T) {
	p := New()
	s := newScript(p)
	s.play(listing1)
	turns := p.Predict().Candidates[0].Orders[0].Turns
	want := witness.Step{Thread: "0.2", Occurrence: 1, Place: witness.Place{Kind: trace.Unlock, Module: "app", Offset: s.sites["2 unlock m"].Caller.Offset}}
	if got := turns[len(turns)-1]; got != want {
		t.Errorf("the order ends with %+v, want %+v", got, want)
	}
}

func TestWindows(t *testing.T) {
	busy := strings.Repeat("; 3: lock n, add z, unlock n; 0: lock n, add z, unlock n", 200)
	for _, c := range []struct {
		name, trace, want string
		losses            []trace.Loss
	}{
		{"clean", three + "1: lock m, unlock m" + busy, "", nil},
		{"race in the first", listing1 + busy, "1 write y & 2 write y", nil},
		{"race in the last", three + "1: write y" + busy + "; 1: lock m, unlock m; 2: lock m, unlock m, write y", "1 write y & 2 write y", nil},
		{"lock held from an earlier one", "0: lock m, spawn 1, spawn 3" + busy + "; 0: write y, unlock m; 1: lock m, unlock m, read y", "", nil},
		{"cycle across them", three + "1:" + forwards + busy + "; 2:" + backwards, "1 lock b & 2 lock a", nil},
		{"race across them", three + "1: write y, lock m, unlock m" + busy + "; 2: lock m, unlock m, write y", "1 write y & 2 write y?", []trace.Loss{{Reason: reasonSearch}}},
		{"gap", three + "1: write y, lock m, unlock m; 2: resume, lock m, unlock m, write y", "", []trace.Loss{{Reason: reasonGaps}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := New()
			p.journal.window = 128
			s := newScript(p)
			s.play(c.trace)
			result := p.Predict()
			if got := s.summary(result); got != c.want || !reflect.DeepEqual(result.Losses, c.losses) || len(p.journal.records) > 2*p.journal.window {
				t.Errorf("predicted %q with losses %v from %d records, want %q and %v", got, result.Losses, len(p.journal.records), c.want, c.losses)
			}
		})
	}
}

func TestLongCycle(t *testing.T) {
	const philosophers = 40
	p := New()
	s := newScript(p)
	for i := 1; i <= philosophers; i++ {
		s.play(fmt.Sprintf("0: spawn %d; %[1]d: lock f%[1]d, lock f%d, unlock f%[2]d, unlock f%[1]d", i, i%philosophers+1))
	}
	if r := p.Predict(); len(r.Candidates) != 1 || r.Candidates[0].Bold || r.Candidates[0].Deadlock.Cycle != philosophers || r.Losses != nil {
		t.Errorf("predicted %q with losses %v", s.summary(r), r.Losses)
	}
}

func TestJoinedThreadsGiveUpTheirSlots(t *testing.T) {
	p := New()
	s := newScript(p)
	for i := 4; i < 2*maxSlots; i++ {
		s.play(fmt.Sprintf("0: spawn %d; %[1]d: write y, end; 0: join %[1]d", i))
	}
	s.play(listing1)
	if r := p.Predict(); s.summary(r) != "1 write y & 2 write y" || r.Losses != nil {
		t.Errorf("predicted %q with losses %v", s.summary(r), r.Losses)
	}
}

func TestStopsAtItsMemoryLimit(t *testing.T) {
	p := New()
	p.memory.maxHeap = 1 << 26
	p.Accesses(0, []trace.Access{{Size: 1 << 62, Site: &trace.Site{Kind: trace.Write, Via: "memset"}}})
	if got := p.Predict().Losses; !reflect.DeepEqual(got, []trace.Loss{{Reason: reasonMemory}}) {
		t.Errorf("the losses are %v", got)
	}
}

// A damaged trace can have any event anywhere.
func TestTakesAnyEvents(t *testing.T) {
	names, objects := slices.Sorted(maps.Keys(verbs)), []string{"1", "2", "3", "a", "b", "heap", "heap8"}
	names = slices.DeleteFunc(names, func(verb string) bool { return verb == "resume" })
	for seed := range uint64(*seeds) {
		r, p := rand.New(rand.NewPCG(seed, 0)), New()
		p.journal.window = 128
		s := newScript(p)
		for range 300 {
			s.do(trace.ThreadID(r.IntN(4)), names[r.IntN(len(names))]+" "+objects[r.IntN(len(objects))])
		}
		for _, c := range p.Predict().Candidates {
			if (c.Race == nil) == (c.Deadlock == nil) || len(c.Orders) == 0 || len(c.Orders) > maxOrders {
				t.Fatalf("seed %d: malformed candidate %+v", seed, c)
			}
		}
	}
}
