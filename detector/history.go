package detector

import (
	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

type (
	// locksetID indexes history.locksets. 0 is none.
	locksetID uint32
	// readSet is 0, one labelID, or readList plus an index in history.reads.
	readSet uint32
	// cell is the past of some bytes: their last write and the reads since.
	cell uint64
)

const readList readSet = 3 << 30

func makeCell(write labelID, reads readSet) cell { return cell(write) | cell(reads)<<32 }

func (c cell) write() labelID { return labelID(c) }
func (c cell) reads() readSet { return readSet(c >> 32) }

// lockset is a lock on top of those that its thread took before it. The lowest
// has no site, and stands for the thread alone.
type lockset struct {
	addr    uint64
	site    *trace.Site
	thread  *finding.Thread
	window  window
	earlier locksetID
}

const locksetMemoBits = 12

// history holds all that cells refer to. Entries are immutable and are only
// ever appended, until a collection renumbers them.
type history struct {
	lanes    [commonLane + 1]table[label]
	sources  table[source]
	spans    table[span]
	locksets table[lockset]
	reads    table[readNode]
	size     int // entries in all of these

	readMemo [1 << readMemoBits]readMemo
	// locksetMemo lets holds of one lock at one site share an entry.
	locksetMemo [1 << locksetMemoBits]locksetID
	// nodeMemo lets equal read sets share a list.
	nodeMemo [1 << readMemoBits]readSet
	pruner   pruner
}

// init takes the entries of number 0, which stand for nothing.
func (h *history) init(memory *slabs) {
	sparePages := new([]*[tablePage]label)
	for lane := range h.lanes {
		h.lanes[lane].spare, h.lanes[lane].memory = sparePages, memory
	}
	h.spans.memory, h.reads.memory = memory, memory
	h.lanes[0].add()
	h.sources.add()
	h.spans.add()
	h.locksets.add()
}

func (h *history) label(id labelID) *label       { return h.lanes[id.lane()].at(id.index()) }
func (h *history) sourceOf(id labelID) *source   { return h.sources.at(uint32(h.label(id).source)) }
func (h *history) span(id spanID) *span          { return h.spans.at(uint32(id)) }
func (h *history) spanOf(id labelID) *span       { return h.span(h.label(id).span) }
func (h *history) lockset(id locksetID) *lockset { return h.locksets.at(uint32(id)) }
func (h *history) node(list readSet) *readNode   { return h.reads.at(uint32(list - readList)) }

func (h *history) threadOf(s *span) *finding.Thread { return h.lockset(s.locks).thread }

func (h *history) locksetOf(t *thread) locksetID {
	if t.bare == 0 {
		t.bare = h.addLockset(lockset{thread: t.origin, window: t.window})
	}
	held, known := t.held, len(t.held)
	for known > 0 && held[known-1].set == 0 {
		known--
	}
	set := t.bare
	if known > 0 {
		set = held[known-1].set
	}
	for i := known; i < len(held); i++ {
		hold := &held[i]
		memo := &h.locksetMemo[(hold.addr+uint64(set)<<40+uint64(hold.site.Serial)<<24)*hashFactor>>(64-locksetMemoBits)]
		if old := h.lockset(*memo); old.addr != hold.addr || old.site != hold.site || old.earlier != set {
			*memo = h.addLockset(lockset{hold.addr, hold.site, t.origin, t.window, set})
		}
		set, hold.set = *memo, *memo
	}
	return set
}

func (h *history) addLockset(set lockset) locksetID {
	id := locksetID(h.locksets.add())
	*h.lockset(id) = set
	h.size++
	return id
}
