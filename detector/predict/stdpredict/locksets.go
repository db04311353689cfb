package stdpredict

import (
	"encoding/binary"
	"slices"

	"hardrace/decoder/std"
	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// maxHeld bounds the holds that are remembered for a thread; the oldest give way.
const maxHeld = 128

// lockset is shared by all who hold the same locks in the same order.
type lockset struct{ locks []int32 }

func (s *lockset) meets(other *lockset) bool {
	return slices.ContainsFunc(s.locks, func(lock int32) bool { return slices.Contains(other.locks, lock) })
}

// holds is what a thread holds, and the events that took that.
type holds struct {
	*lockset
	acquires []int32
}

// history is a trace with the holds that each event starts with.
type history struct {
	*std.Trace
	held      []*holds
	isTooDeep bool
}

func newHistory(t *std.Trace) *history {
	h, none := &history{Trace: t, held: make([]*holds, len(t.Events))}, new(lockset)
	held, sets := slices.Repeat([]*holds{{lockset: none}}, len(t.Names.Threads)), map[string]*lockset{"": none}
	var key []byte
	var locks []int32
	for i, e := range t.Events {
		if h.held[i] = held[e.Thread]; e.Op != std.Acquire && e.Op != std.Release {
			continue
		}
		acquires := slices.DeleteFunc(slices.Clone(held[e.Thread].acquires), func(a int32) bool { return t.Events[a].Operand == e.Operand })
		if e.Op == std.Acquire {
			acquires = append(acquires, int32(i))
		}
		if len(acquires) > maxHeld {
			acquires, h.isTooDeep = acquires[1:], true
		}
		key, locks = key[:0], locks[:0]
		for _, acquire := range acquires {
			lock := t.Events[acquire].Operand
			key, locks = binary.AppendVarint(key, int64(lock)), append(locks, lock)
		}
		set := sets[string(key)]
		if set == nil {
			set = &lockset{slices.Clone(locks)}
			sets[string(key)] = set
		}
		held[e.Thread] = &holds{set, acquires}
	}
	return h
}

// places is an unordered pair of locations.
type places [2]int32

func (h *history) placesOf(a, b int32) places {
	first, second := h.Events[a].Location, h.Events[b].Location
	return places{min(first, second), max(first, second)}
}

func (h *history) access(index int32) finding.Access {
	e := h.Events[index]
	access := finding.Access{Site: e.Site(), Size: finding.NamedSize, Thread: finding.Thread{ID: trace.ThreadID(e.Thread)}}
	for _, acquire := range h.held[index].acquires {
		taken := h.Events[acquire]
		access.Locks = append(access.Locks, finding.Lock{Addr: finding.LockAddr(taken.Operand), Taken: taken.Site()})
	}
	return access
}

func (h *history) race(earlier, later int32) finding.Race {
	return finding.Race{Addr: finding.VariableAddr(h.Events[later].Operand), Accesses: [2]finding.Access{h.access(earlier), h.access(later)}}
}
