package predict

import (
	"slices"

	"hardrace/detector/predict/order"
	"hardrace/internal/trace"
)

// model is the journal as the search for orders takes it.
type model struct {
	order.Model
	searcher *order.Searcher
	journal  *journal
	daring   daring
	objects  map[uint64]int

	ids       []order.ID // by record
	indexes   []int32    // of records, by ID; -1 for what stands for the time before the window
	following []order.ID // in its thread, by ID
	latest    []order.ID // by thread
	atStart   map[*thread]int
}

func newModel(j *journal, threads int, d daring) *model {
	m := &model{journal: j, daring: d, objects: map[uint64]int{}, atStart: map[*thread]int{}}
	m.ids, m.latest = make([]order.ID, len(j.records)), slices.Repeat([]order.ID{order.None}, threads)
	m.indexes, m.following = make([]int32, 0, len(j.records)), make([]order.ID, 0, len(j.records))
	m.addStart(j.start.threads)
	for i := range j.records {
		if r := &j.records[i]; r.action >= after {
			m.addEdge(r)
		} else {
			op, object := m.operation(r)
			m.ids[i] = m.add(int32(i), r.thread, op, object)
		}
	}
	m.searcher = order.NewSearcher(&m.Model, order.DefaultLimits)
	return m
}

// addStart takes the locks that were held when the window began, before any thread goes on.
func (m *model) addStart(threads []threadAtCut) {
	add := func(t *thread, op order.Op, object int) {
		if id := m.add(-1, t.index, op, object); id > 0 {
			m.After(id - 1)
		}
	}
	for _, t := range threads {
		for h := t.held; h != nil; h = h.earlier {
			if h.site.Kind == trace.Lock {
				add(t.thread, order.Lock, m.object(h.lock.number))
			} else if h.isShared() {
				add(t.thread, order.ReadLock, m.object(h.lock.number))
			}
		}
	}
	for _, t := range threads {
		add(t.thread, order.Step, 0)
		m.atStart[t.thread] = m.Done(int(t.thread.index))
	}
}

func (m *model) add(index int32, thread uint32, op order.Op, object int) order.ID {
	id := m.Add(int(thread), op, object)
	if previous := m.latest[thread]; previous != order.None {
		m.following[previous] = id
	}
	m.latest[thread], m.indexes, m.following = id, append(m.indexes, index), append(m.following, order.None)
	return id
}

func (m *model) object(key uint64) int {
	number, ok := m.objects[key]
	if !ok {
		number = len(m.objects)
		m.objects[key] = number
	}
	return number
}

// operations has a wait read its condition and a signal write it, so that no signal comes before a wait that it ended.
var operations = [after]struct {
	op      order.Op
	dropped daring
	// family keeps apart the sorts of object that one address has been, as on a stack. Locks have 0.
	family uint64
}{
	locks: {order.Lock, unsearched, 0}, readLocks: {order.ReadLock, unsearched, 0}, unlocks: {order.Unlock, unsearched, 0},
	posts: {order.Post, unsearched, 1}, takes: {order.Wait, unsearched, 1},
	awaitsSignal: {order.Read, dropsSignals, 2}, signals: {order.Write, dropsSignals, 2},
	reads: {order.Read, dropsReads, 3}, writes: {order.Write, dropsReads, 3},
}

func (m *model) operation(r *record) (order.Op, int) {
	op := operations[r.action].op
	switch {
	case m.daring >= operations[r.action].dropped:
		return order.Step, 0
	case r.action >= reads:
		return op, m.object(^(r.arg % addressLimit))
	}
	known := len(m.objects)
	object := m.object(r.arg%(1<<32) | operations[r.action].family<<32)
	if count := int(r.arg >> 32); object == known && count > 0 {
		m.SetCount(object, count-1)
	}
	return op, object
}

func (m *model) addEdge(r *record) {
	if position(r.arg) < m.journal.start.next || r.action == afterSignal && m.daring >= dropsSignals || r.action == afterWrite && m.daring >= dropsReads {
		return
	}
	from := m.ids[position(r.arg)-m.journal.start.next]
	if r.action == afterWrite && m.following[from] != order.None {
		from = m.following[from]
	}
	m.After(from)
}

func (m *model) goals(all []goal) (goals []order.Goal) {
	for _, g := range all {
		done := m.atStart[g.thread]
		if g.at >= m.journal.start.next {
			done = m.At(m.ids[g.at-m.journal.start.next]).Done + 1
		}
		goals = append(goals, order.Goal{Thread: int(g.thread.index), Done: done})
	}
	return goals
}

// plan names the last step of each turn.
func (m *model) plan(result *order.Result) plan {
	stepOf := func(id order.ID) (record, bool) {
		if m.indexes[id] < 0 {
			return record{}, false
		}
		r := m.journal.records[m.indexes[id]]
		return record{step: r.step, thread: r.thread}, r.place != 0
	}
	found := plan{start: m.journal.start.lastStep}
	for id := result.Start - 1; id >= 0; id-- {
		if r, ok := stepOf(id); ok {
			found.start = r
			break
		}
	}
	for _, id := range result.Order {
		r, ok := stepOf(id)
		if last := len(found.turns) - 1; ok && last >= 0 && found.turns[last].thread == r.thread {
			found.turns[last] = r
		} else if ok {
			found.turns = append(found.turns, r)
		}
	}
	return found
}
