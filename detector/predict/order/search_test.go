package order

import (
	"slices"
	"testing"
)

func add(m *Model, thread, object int, ops ...Op) {
	for _, op := range ops {
		m.Add(thread, op, object)
	}
}

func TestReversesSectionsAtTheEndOfALongTraceCheaply(t *testing.T) {
	var m Model
	for i := range 50_000 {
		add(&m, i%3, 0, Lock, Unlock)
	}
	start := ID(m.Len())
	add(&m, 0, 0, Lock, Step)
	inside := Goal{0, m.Done(0)}
	add(&m, 0, 0, Unlock)
	add(&m, 1, 0, Lock, Unlock)
	s := NewSearcher(&m, DefaultLimits)
	got := s.Reach(inside, Goal{1, m.Done(1)})
	if want := []ID{start + 3, start + 4, start, start + 1}; got.Start != start || !slices.Equal(got.Order, want) || got.Work > 100 {
		t.Errorf("got %+v, want %v with little work", got, want)
	}
	if got := s.Reach(inside, Goal{1, m.Done(1) - 1}); got.Verdict != Impossible || got.Work > 100 {
		t.Errorf("two holders: got %+v, want a quick proof", got)
	}
}

func TestIndependentThreadsSwitchOnce(t *testing.T) {
	var m Model
	m.Add(2, Step, 0)
	for i := range 6 {
		m.Add(i%2, Step, 0)
	}
	got := NewSearcher(&m, DefaultLimits).Reach(Goal{2, 0}, Goal{0, 3}, Goal{1, 3})
	if want := []ID{1, 3, 5, 2, 4, 6}; !slices.Equal(got.Order, want) {
		t.Errorf("got %+v, want %v", got, want)
	}
}

func TestIrregularUsesOfObjects(t *testing.T) {
	var recursive, handed, unposted Model
	add(&recursive, 0, 0, Lock, Lock, Unlock, Unlock)
	add(&recursive, 1, 0, Lock, Unlock)
	add(&handed, 0, 0, Lock)
	add(&handed, 1, 0, Unlock)
	add(&handed, 0, 0, Lock)
	add(&unposted, 0, 0, Wait, Post)
	add(&unposted, 1, 0, Wait)
	for name, c := range map[string]struct {
		model *Model
		done  [2]int
		want  Verdict
	}{
		"an inner unlock keeps the lock":  {&recursive, [2]int{3, 1}, Impossible},
		"the outer unlock frees it":       {&recursive, [2]int{4, 1}, Found},
		"another's unlock is waited for":  {&handed, [2]int{2, 0}, Impossible},
		"and lets the next lock through":  {&handed, [2]int{2, 1}, Found},
		"a semaphore starts high enough":  {&unposted, [2]int{0, 1}, Found},
		"but no higher than it has to be": {&unposted, [2]int{1, 1}, Impossible},
	} {
		if got := NewSearcher(c.model, DefaultLimits).Reach(Goal{0, c.done[0]}, Goal{1, c.done[1]}); got.Verdict != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

// FuzzReach takes any order as observed, however it treats its locks.
func FuzzReach(f *testing.F) {
	f.Add([]byte("stray unlocks, stolen locks and waits without posts"), uint8(3), uint8(4))
	f.Fuzz(func(t *testing.T, events []byte, first, second uint8) {
		var m Model
		objects := [...]int{Post: 2, Wait: 2, Read: 4, Write: 4}
		for _, b := range events {
			m.Add(int(b&3), Op(b>>2&7), objects[b>>2&7]+int(b>>7))
		}
		goals := []Goal{{0, int(first) % (m.Done(0) + 1)}, {1, int(second) % (m.Done(1) + 1)}}
		result := NewSearcher(&m, Limits{Lookback: 64, Work: 1 << 16}).Reach(goals...)
		if result.Verdict != Found {
			return
		}
		var done [testThreads]int
		for id := range result.Start {
			done[m.At(id).Thread]++
		}
		for _, id := range result.Order {
			at := m.At(id)
			if done[at.Thread]++; done[at.Thread] != at.Done+1 {
				t.Fatalf("event %d is out of turn in %+v", id, result)
			}
		}
		if !meets(done, goals) {
			t.Fatalf("%+v does not end at %v", result, goals)
		}
	})
}
