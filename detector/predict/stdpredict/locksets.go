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

// lockset is what a thread holds.
type lockset struct {
	acquires []int32
	key      int32 // the same for the same locks in the same order
}

// history is a trace with the lockset that each event starts with.
type history struct {
	*std.Trace
	locksets  []*lockset
	isTooDeep bool
}

func newHistory(t *std.Trace) *history {
	h := &history{Trace: t, locksets: make([]*lockset, len(t.Events))}
	held, keys := slices.Repeat([]*lockset{{}}, len(t.Names.Threads)), map[string]int32{"": 0}
	var text []byte
	for i, e := range t.Events {
		if h.locksets[i] = held[e.Thread]; e.Op != std.Acquire && e.Op != std.Release {
			continue
		}
		acquires := slices.DeleteFunc(slices.Clone(held[e.Thread].acquires), func(a int32) bool { return t.Events[a].Operand == e.Operand })
		if e.Op == std.Acquire {
			acquires = append(acquires, int32(i))
		}
		if len(acquires) > maxHeld {
			acquires, h.isTooDeep = acquires[1:], true
		}
		text = text[:0]
		for _, acquire := range acquires {
			text = binary.AppendVarint(text, int64(t.Events[acquire].Operand))
		}
		if _, isKnown := keys[string(text)]; !isKnown {
			keys[string(text)] = int32(len(keys))
		}
		held[e.Thread] = &lockset{acquires, keys[string(text)]}
	}
	return h
}

func (h *history) shareLock(a, b int32) bool {
	for _, first := range h.locksets[a].acquires {
		for _, second := range h.locksets[b].acquires {
			if h.Events[first].Operand == h.Events[second].Operand {
				return true
			}
		}
	}
	return false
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
	for _, acquire := range h.locksets[index].acquires {
		taken := h.Events[acquire]
		access.Locks = append(access.Locks, finding.Lock{Addr: finding.LockAddr(taken.Operand), Taken: taken.Site()})
	}
	return access
}

func (h *history) race(earlier, later int32) finding.Race {
	return finding.Race{Addr: finding.VariableAddr(h.Events[later].Operand), Accesses: [2]finding.Access{h.access(earlier), h.access(later)}}
}
