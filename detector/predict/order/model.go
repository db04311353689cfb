// Package order searches for another order of a trace's synchronisation, in which
// given threads stand at given positions at the same time.
//
// A query leaves the beginning of the trace as it was, and takes from the rest only
// the events that its goals need. It first tries them with every critical section in
// its observed order. Failing that it plays them, and wherever they get stuck tries
// each way of ordering the two events at fault. A failure remembers the choices that
// it rests on. That skips the choices that do not matter, and tells whether leaving
// the beginning alone was one of them: only then is the window widened.
package order

import "slices"

// ID is the index of an event in the observed order.
type ID int32

// None is no event.
const None ID = -1

// Op says what an event does to its object.
type Op uint8

// An object is a lock, a semaphore or a variable throughout.
const (
	Step     Op = iota // has no object, only edges
	Lock               // exclusive
	ReadLock           // shared
	Unlock             // ends either hold
	Post
	Wait
	Read // must see the Write that it saw, or none if it saw none
	Write
)

// Goal says that a thread has performed exactly Done events. Its next need not be enabled.
type Goal struct{ Thread, Done int }

type event struct {
	thread, index, object int32
	firstEdge             int32
	// partner is the unlock of a lock and the reverse, the write that a read saw,
	// or a post that only this wait uses. It may be None.
	partner ID
	op      Op
}

// use is an event on a lock or semaphore, and what it left: the number of holders,
// or posts less waits.
type use struct {
	id    ID
	level int32
}

type hold struct {
	lock  ID
	depth int32
}

type object struct {
	uses    []use
	holds   []hold
	posts   []ID  // those that no wait has used
	initial int32 // of a semaphore
	// source is the last write of a variable, or an unlock that was not the holder's.
	source ID
}

// Model is a trace. Threads and objects are numbered densely by the caller.
// The zero value is empty.
type Model struct {
	events  []event
	edges   []ID
	threads [][]ID
	objects []object
}

// Len counts the events.
func (m *Model) Len() int { return len(m.events) }

// Done counts the events of a thread.
func (m *Model) Done(thread int) int {
	if thread >= len(m.threads) {
		return 0
	}
	return len(m.threads[thread])
}

// At returns the goal of standing just before an event.
func (m *Model) At(id ID) Goal { return Goal{int(m.events[id].thread), int(m.events[id].index)} }

// After makes the event that was added last follow an earlier one in every order.
func (m *Model) After(earlier ID) {
	if earlier != None && m.events[earlier].thread != m.events[len(m.events)-1].thread {
		m.edges = append(m.edges, earlier)
	}
}

// SetCount gives a semaphore its initial count, before its first event. The count
// is raised to the least that the trace needs.
func (m *Model) SetCount(object, count int) { m.object(object).initial = int32(count) }

func (m *Model) object(number int) *object {
	for number >= len(m.objects) {
		m.objects = append(m.objects, object{source: None})
	}
	return &m.objects[number]
}

// Add appends an event to the observed order, which is feasible by definition: an inner
// hold of a recursive lock becomes a Step, and so does a hold that another thread ended.
func (m *Model) Add(thread int, op Op, object int) ID {
	for thread >= len(m.threads) {
		m.threads = append(m.threads, nil)
	}
	id := ID(len(m.events))
	m.events = append(m.events, event{
		thread: int32(thread), index: int32(len(m.threads[thread])), object: int32(object),
		firstEdge: int32(len(m.edges)), partner: None, op: op,
	})
	m.threads[thread] = append(m.threads[thread], id)
	switch op {
	case Lock, ReadLock, Unlock:
		m.useLock(id, m.object(object))
	case Post, Wait:
		m.useSemaphore(id, m.object(object))
	case Read:
		m.events[id].partner = m.object(object).source
		m.After(m.events[id].partner)
	case Write:
		m.object(object).source = id
	}
	return id
}

func (m *Model) useLock(id ID, o *object) {
	e := &m.events[id]
	own := slices.IndexFunc(o.holds, func(h hold) bool { return m.events[h.lock].thread == e.thread })
	switch {
	case own >= 0 && e.op != Unlock:
		o.holds[own].depth++
		e.op = Step
		return
	case own >= 0 && o.holds[own].depth > 0:
		o.holds[own].depth--
		e.op = Step
		return
	case own >= 0:
		e.partner = o.holds[own].lock
		m.events[e.partner].partner = id
		o.holds = slices.Delete(o.holds, own, own+1)
	case e.op == Unlock:
		m.evict(o, Lock)
		e.op, o.source = Step, id
	default:
		m.evict(o, e.op)
		m.After(o.source)
		o.holds, o.source = append(o.holds, hold{lock: id}), None
	}
	o.uses = append(o.uses, use{id, int32(len(o.holds))})
}

// evict trades the holds that would exclude op for edges to the last event.
func (m *Model) evict(o *object, op Op) {
	o.holds = slices.DeleteFunc(o.holds, func(h hold) bool {
		if !excludes(m.events[h.lock].op, op) {
			return false
		}
		m.events[h.lock].op = Step
		m.After(h.lock)
		return true
	})
}

func excludes(a, b Op) bool { return a == Lock || b == Lock }

func (m *Model) useSemaphore(id ID, o *object) {
	level := o.levelAt(len(o.uses))
	if m.events[id].op == Post {
		o.posts, o.uses = append(o.posts, id), append(o.uses, use{id, level + 1})
		return
	}
	o.initial = max(o.initial, 1-level)
	if o.initial+level == int32(len(o.posts)) { // the initial count is used up
		m.events[id].partner, o.posts = o.posts[0], o.posts[1:]
	}
	o.uses = append(o.uses, use{id, level - 1})
}

// levelAt is the level after so many uses.
func (o *object) levelAt(uses int) int32 {
	if uses == 0 {
		return 0
	}
	return o.uses[uses-1].level
}

func (o *object) usesBefore(id ID) int {
	count, _ := slices.BinarySearchFunc(o.uses, id, func(u use, id ID) int { return int(u.id - id) })
	return count
}

// before returns the events of other threads that id always follows.
func (m *Model) before(id ID) []ID {
	if int(id) == len(m.events)-1 {
		return m.edges[m.events[id].firstEdge:]
	}
	return m.edges[m.events[id].firstEdge:m.events[id+1].firstEdge]
}
