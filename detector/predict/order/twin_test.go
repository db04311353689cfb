package order

import (
	"math/rand/v2"
	"slices"
	"testing"
)

const (
	testThreads = 4
	// Objects come in pairs: locks, then semaphores, then variables.
	firstSemaphore, firstVariable, testObjects = 2, 4, 6
)

type plainEvent struct {
	thread, index, object int
	op                    Op
	after, saw            ID
}

// world is a state of the plain twin, which tries every order.
type world struct {
	done    [testThreads]int
	held    [firstSemaphore][testThreads]Op
	counts  [firstVariable]int
	writers [testObjects]ID
}

type plainTrace struct {
	initial world
	events  []plainEvent
	threads [testThreads][]ID
}

func (p *plainTrace) step(w world, e plainEvent, id ID) (world, bool) {
	ok := w.done[e.thread] == e.index && (e.after == None || w.done[p.events[e.after].thread] > p.events[e.after].index)
	w.done[e.thread]++
	switch e.op {
	case Lock, ReadLock:
		for thread, held := range w.held[e.object] {
			ok = ok && (held == Step || held == ReadLock && e.op == ReadLock && thread != e.thread)
		}
		w.held[e.object][e.thread] = e.op
	case Unlock:
		ok = ok && w.held[e.object][e.thread] != Step
		w.held[e.object][e.thread] = Step
	case Post:
		w.counts[e.object]++
	case Wait:
		w.counts[e.object]--
		ok = ok && w.counts[e.object] >= 0
	case Read:
		ok = ok && w.writers[e.object] == e.saw
	case Write:
		w.writers[e.object] = id
	}
	return w, ok
}

func (p *plainTrace) reachable() map[[testThreads]int]bool {
	seen, positions := map[world]bool{}, map[[testThreads]int]bool{}
	var visit func(world)
	visit = func(w world) {
		seen[w], positions[w.done] = true, true
		for thread, ids := range p.threads {
			if done := w.done[thread]; done < len(ids) {
				if next, ok := p.step(w, p.events[ids[done]], ids[done]); ok && !seen[next] {
					visit(next)
				}
			}
		}
	}
	visit(p.initial)
	return positions
}

func randomTrace(random *rand.Rand) (*plainTrace, *Model) {
	p, m := new(plainTrace), new(Model)
	for object := range testObjects {
		p.initial.writers[object] = None
	}
	p.initial.counts[firstSemaphore] = random.IntN(3)
	m.SetCount(firstSemaphore, p.initial.counts[firstSemaphore])
	mixes := [][]Op{
		{Lock, Unlock, Unlock, Step}, {Lock, ReadLock, Unlock, Unlock, Read, Write}, {Post, Wait, Wait, Lock, Unlock},
		{Step, Lock, ReadLock, Unlock, Unlock, Post, Wait, Read, Write},
	}
	ops, thread := mixes[random.IntN(len(mixes))], 0
	for w := p.initial; len(p.events) < 26; {
		if random.IntN(3) == 0 {
			thread = random.IntN(testThreads)
		}
		e := plainEvent{thread: thread, index: w.done[thread], object: random.IntN(2), op: ops[random.IntN(len(ops))], after: None}
		if e.op >= Read {
			e.object += firstVariable
		} else if e.op >= Post {
			e.object += firstSemaphore
		}
		if e.saw = w.writers[e.object]; len(p.events) > 0 && random.IntN(8) == 0 {
			e.after = ID(random.IntN(len(p.events)))
		}
		if next, ok := p.step(w, e, ID(len(p.events))); ok {
			w, p.events = next, append(p.events, e)
			p.threads[thread] = append(p.threads[thread], m.Add(thread, e.op, e.object))
			m.After(e.after)
		}
	}
	return p, m
}

func meets(done [testThreads]int, goals []Goal) bool {
	return !slices.ContainsFunc(goals, func(goal Goal) bool { return done[goal.Thread] != goal.Done })
}

func (p *plainTrace) isWitness(result Result, goals []Goal) bool {
	w := p.initial
	for id := range result.Start {
		w, _ = p.step(w, p.events[id], id)
	}
	for _, id := range result.Order {
		var ok bool
		if w, ok = p.step(w, p.events[id], id); !ok {
			return false
		}
	}
	return meets(w.done, goals)
}

func TestSearchAgreesWithTryingEveryOrder(t *testing.T) {
	var verdicts [CutShort + 1]int
	reversals := 0
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 9))
		p, m := randomTrace(random)
		positions := p.reachable()
		whole, narrow := NewSearcher(m, DefaultLimits), NewSearcher(m, Limits{Lookback: random.IntN(4), Work: 10 + random.IntN(200)})
		for range 40 {
			var goals []Goal
			for _, thread := range random.Perm(testThreads)[:2+random.IntN(2)] {
				goals = append(goals, Goal{thread, random.IntN(len(p.threads[thread]) + 1)})
			}
			want := Impossible
			for done := range positions {
				if meets(done, goals) {
					want = Found
					break
				}
			}
			for _, s := range []*Searcher{whole, narrow} {
				result := s.Reach(goals...)
				if result.Verdict != want && (s == whole || result.Verdict != CutShort) || result.Verdict == Found && !p.isWitness(result, goals) {
					t.Fatalf("seed %d, goals %v, limits %v: got %+v, want verdict %d\n%+v", seed, goals, s.limits, result, want, p.events)
				}
				verdicts[result.Verdict]++
				if result.Verdict == Found && len(s.choices) > 0 {
					reversals++
				}
			}
		}
	}
	if slices.Min(verdicts[:]) < 1000 || reversals < 200 {
		t.Errorf("the cases are one-sided: verdicts %v, %d found by backtracking", verdicts, reversals)
	}
}
