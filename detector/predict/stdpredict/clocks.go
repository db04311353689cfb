package stdpredict

import "hardrace/decoder/std"

// moment is all that a thread has done and learnt before an index of the trace.
// The zero value is nothing.
type moment struct {
	thread, time int32
	// known has such an index for each other thread. It is shared, and never changed.
	known []int32
}

// follows reports whether an event of a thread is part of the moment.
func (m moment) follows(thread, event int32) bool { return event < m.timeOf(thread) }

func (m moment) timeOf(thread int32) int32 {
	switch {
	case thread == m.thread:
		return m.time
	case int(thread) < len(m.known):
		return m.known[thread]
	}
	return 0
}

// clocks has the known part of each thread's moment.
type clocks [][]int32

func (c clocks) at(thread, time int32) moment { return moment{thread, time, c[thread]} }

func (c clocks) learn(thread int32, m moment) {
	if own := c.at(thread, m.time); own.timeOf(m.thread) >= m.time {
		return
	}
	known := make([]int32, max(len(c[thread]), len(m.known), int(m.thread)+1))
	copy(known, c[thread])
	for other, time := range m.known {
		known[other] = max(known[other], time)
	}
	known[m.thread], c[thread] = m.time, known
}

// sweep calls visit with what precedes each event: by forks, by joins, and from each
// event of the op that sends to those of the op that receives from it on the same operand.
func sweep(t *std.Trace, sends, receives std.Op, visit func(index int32, before moment)) {
	c, sent := make(clocks, len(t.Names.Threads)), make([]moment, max(len(t.Names.Variables), len(t.Names.Locks)))
	for i, e := range t.Events {
		index := int32(i)
		visit(index, c.at(e.Thread, index))
		switch e.Op {
		case sends:
			sent[e.Operand] = c.at(e.Thread, index+1)
		case receives:
			c.learn(e.Thread, sent[e.Operand])
		case std.Fork:
			c.learn(e.Operand, c.at(e.Thread, index+1))
		case std.Join:
			c.learn(e.Thread, c.at(e.Operand, index))
		}
	}
}
