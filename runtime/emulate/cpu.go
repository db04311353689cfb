package emulate

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"hardrace/internal/perfdata"
	"hardrace/runtime/collect"
)

// The ids of CPU 0's two events. Those of the other CPUs follow.
const (
	traceID    = 1
	sidebandID = traceID + cpuCount
)

// cpu is one emulated CPU, and the kernel's end of its rings.
type cpu struct {
	*collect.Ring
	stream  stream
	skew    uint64
	current *task
	last    perfdata.SampleID // whom the last switch was about
	started bool              // whether ITRACE_START has been written
	halted  bool              // by a full ring
}

func putInRing(ring []byte, head *uint64, data []byte) {
	n := copy(ring[*head%uint64(len(ring)):], data)
	copy(ring, data[n:])
	atomic.AddUint64(head, uint64(len(data)))
}

// crowded reports whether either ring is as good as half full.
func (c *cpu) crowded() bool {
	return c.Page.Aux_head-atomic.LoadUint64(&c.Page.Aux_tail)+uint64(len(c.stream.pending)) >= uint64(len(c.Aux))/2 ||
		c.Page.Data_head-atomic.LoadUint64(&c.Page.Data_tail) >= uint64(len(c.Data))/2
}

func (c *cpu) tsc(now uint64) uint64 { return (now + c.skew) * tscPerNanosecond }

func (c *cpu) record(now uint64, r perfdata.Record) {
	r.Sample = c.last
	r.Sample.Time, r.Sample.CPU, r.Sample.ID = now+c.skew, c.CPU, sidebandID+uint64(c.CPU)
	if r.Type == unix.PERF_RECORD_AUX || r.Type == unix.PERF_RECORD_ITRACE_START {
		r.Sample.ID = traceID + uint64(c.CPU)
	}
	putInRing(c.Data, &c.Page.Data_head, r.Append(nil))
}

// publish moves aux_head, as the driver does when it stops or is interrupted.
func (c *cpu) publish(now, flags uint64) {
	packets := c.stream.pending
	if len(packets) == 0 {
		return
	}
	packets = append(packets, make([]byte, -len(packets)&7)...)
	if flags&unix.PERF_AUX_FLAG_TRUNCATED != 0 {
		packets = packets[:len(packets)-8] // a ring may end in the middle of a packet
	}
	offset := c.Page.Aux_head
	putInRing(c.Aux, &c.Page.Aux_head, packets)
	c.record(now, perfdata.Record{Type: unix.PERF_RECORD_AUX, AuxOffset: offset, AuxSize: uint64(len(packets)), AuxFlags: flags})
	c.stream.pending = packets[:0]
}
