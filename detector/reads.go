package detector

// A read set is a list, newest first, whose tail other sets may share. Adding
// to a long one just pushes; it is pruned each time it has doubled, so that a
// read costs the same however many threads share the variable.

type readNode struct {
	label   labelID
	rest    readSet // never empty
	room    uint32  // pushes left before the list is pruned
	classes class   // of the whole list
}

const (
	// shortList is the length up to which a list is pruned at every addition.
	shortList    = 4
	readMemoBits = 12
)

// readMemo remembers an addition, so that cells with equal sets go on sharing.
type readMemo struct {
	before, after readSet
	added         labelID
}

// pruner is scratch space.
type pruner struct {
	kept []labelID
	// covered has, for each slot, the rivals of its newer reads.
	covered []class
}

// split returns the newest read of a set that is not empty, and the others.
func (h *history) split(set readSet) (labelID, readSet) {
	if set < readList {
		return labelID(set), 0
	}
	node := h.node(set)
	return node.label, node.rest
}

func (h *history) classesOf(set readSet) class {
	if set < readList {
		return labelID(set).class()
	}
	return h.node(set).classes
}

func (h *history) push(set readSet, id labelID, room uint32) readSet {
	if set == 0 {
		return readSet(id)
	}
	memo := &h.nodeMemo[(uint64(set)<<32|uint64(id))*hashFactor>>(64-readMemoBits)]
	if *memo != 0 {
		if old := h.node(*memo); old.label == id && old.rest == set && old.room == room {
			return *memo
		}
	}
	list := readList + readSet(h.reads.add())
	*memo = list
	node := h.node(list)
	node.label, node.rest, node.room, node.classes = id, set, room, h.classesOf(set)|id.class()
	h.size++
	return list
}

// supersedes reports whether whatever races with an earlier read must also race
// with the one that t makes now.
func (h *history) supersedes(t *thread, c *cursor, earlier labelID) bool {
	return earlier&allMarks&^c.label() == 0 && h.follows(t, earlier)
}

// standsFor reports whether an earlier read races with all that the one which t
// makes now does.
func (h *history) standsFor(earlier labelID, t *thread, c *cursor) bool {
	if c.rivals&^earlier.class().rivals() != 0 {
		return false
	}
	if lane := earlier.lane(); lane != commonLane {
		return lane == uint32(t.slot) && earlier >= t.sinceTick
	}
	s := h.spanOf(earlier)
	return s.slot == t.slot && s.time == t.time
}

// addRead returns set with the current access of t in it.
func (h *history) addRead(t *thread, set readSet, c *cursor) readSet {
	if set == 0 {
		return readSet(c.label())
	}
	memo := &h.readMemo[(uint64(set)<<32|uint64(c.label()))*hashFactor>>(64-readMemoBits)]
	if memo.before != set || memo.added != c.label() {
		*memo = readMemo{before: set, added: c.label(), after: h.extend(t, set, c)}
	}
	return memo.after
}

func (h *history) extend(t *thread, set readSet, c *cursor) readSet {
	newest, rest := h.split(set)
	if h.standsFor(newest, t, c) {
		return set
	}
	if rest >= readList {
		if room := h.node(set).room; room > 0 {
			return h.push(set, c.label(), room-1)
		}
		return h.prune(t, set, c)
	}
	if other := labelID(rest); other != 0 { // a pair, the usual case
		if h.standsFor(other, t, c) {
			return set
		}
		if h.supersedes(t, c, other) {
			rest = 0
		}
	}
	if !h.supersedes(t, c, newest) {
		rest = h.push(rest, newest, 0)
	}
	return h.push(rest, c.label(), 0)
}

// prune is extend, leaving out every read that a later one supersedes.
func (h *history) prune(t *thread, set readSet, c *cursor) readSet {
	p := &h.pruner
	p.kept = p.kept[:0]
	present, length := false, 0
	for rest := set; rest != 0; length++ {
		var read labelID
		read, rest = h.split(rest)
		present = present || h.standsFor(read, t, c)
		by, rivals := h.slotOf(read), read.class().rivals()
		if missing := int(by) + 1 - len(p.covered); missing > 0 {
			p.covered = append(p.covered, make([]class, missing)...)
		}
		if rivals&^p.covered[by] != 0 && !h.supersedes(t, c, read) {
			p.covered[by] |= rivals
			p.kept = append(p.kept, read)
		}
	}
	for _, read := range p.kept {
		p.covered[h.slotOf(read)] = 0
	}
	if present && length <= shortList {
		return set
	}
	var pruned readSet
	for i := len(p.kept) - 1; i >= 0; i-- {
		pruned = h.push(pruned, p.kept[i], 0)
	}
	var room uint32
	if len(p.kept) >= shortList {
		room = uint32(len(p.kept))
	}
	return h.push(pruned, c.label(), room)
}

func (h *history) slotOf(id labelID) slot {
	if lane := id.lane(); lane != commonLane {
		return slot(lane)
	}
	return h.spanOf(id).slot
}
