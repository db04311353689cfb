package std

import (
	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

var kinds = [...]trace.Kind{Read: trace.Read, Write: trace.Write, Request: trace.Lock, Acquire: trace.Lock, Release: trace.Unlock, Join: trace.Join}

// Site is the location of an access, a join or an event on a lock.
func (e Event) Site() *trace.Site {
	kind := kinds[e.Op]
	return &trace.Site{
		Location: trace.Location{Offset: uint64(e.Location)}, Serial: uint32(e.Location)*2 + uint32(kind)%2,
		Kind: kind, Size: finding.NamedSize,
	}
}

// Deliver gives a sink the events, with the addresses and numbers that t.Names explains.
func (t *Trace) Deliver(sink trace.Sink) {
	sites, access := map[[2]int32]*trace.Site{}, make([]trace.Access, 1)
	siteOf := func(e Event) *trace.Site {
		key := [2]int32{e.Location, int32(e.Op)}
		if sites[key] == nil {
			sites[key] = e.Site()
		}
		return sites[key]
	}
	for _, e := range t.Events {
		thread := trace.ThreadID(e.Thread)
		switch e.Op {
		case Read, Write:
			access[0] = trace.Access{Addr: finding.VariableAddr(e.Operand), Size: finding.NamedSize, Site: siteOf(e)}
			sink.Accesses(thread, access)
		case Acquire, Release:
			sink.Event(trace.Event{Addr: finding.LockAddr(e.Operand), Site: siteOf(e), Thread: thread})
		case Fork:
			handOver(sink, thread, trace.ThreadID(e.Operand))
		case Join:
			handOver(sink, trace.ThreadID(e.Operand), thread)
		}
	}
}

var release, acquire, forget = &trace.Site{Kind: trace.Release}, &trace.Site{Kind: trace.Acquire}, &trace.Site{Kind: trace.Forget}

// handOver stands for a fork or a join. Spawn and Join would not do, since a thread of
// an STD trace may be forked and joined many times.
func handOver(sink trace.Sink, from, to trace.ThreadID) {
	const unnamed = 4096
	sink.Event(trace.Event{Addr: unnamed, Site: release, Thread: from})
	sink.Event(trace.Event{Addr: unnamed, Site: acquire, Thread: to})
	sink.Event(trace.Event{Addr: unnamed, Site: forget, Thread: to})
}
