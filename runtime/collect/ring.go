package collect

import (
	"bytes"
	"encoding/binary"
	"iter"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"hardrace/internal/perfdata"
)

const (
	never = ^uint64(0)
	// largestRecord is more than any sideband record takes, a LOST before it included.
	largestRecord = 256
	// timeFromEnd locates the time in a record that ends with perfdata.SampleType.
	timeFromEnd = 24
)

// A Ring is one CPU's buffers, laid out as perf_event_open(2) says. Their sizes
// are powers of two.
type Ring struct {
	CPU       uint32
	Page      *unix.PerfEventMmapPage
	Data, Aux []byte
}

// between returns a ring's bytes in two pieces, as they may wrap.
func between(ring []byte, tail, head uint64) (first, second []byte) {
	start, size := tail%uint64(len(ring)), min(head-tail, uint64(len(ring)))
	first = ring[start:min(start+size, uint64(len(ring)))]
	return first, ring[:size-uint64(len(first))]
}

// drain is the reading end of a ring.
type drain struct {
	*Ring
	index   uint32
	id      uint64
	running bool   // whether a task is on the CPU, by the records saved
	latest  uint64 // the time of the last record saved
	// Packets from this time on may be unsaved; 0 if all are saved.
	openSince uint64
	closedAt  uint64 // what openSince was before the last AUX record
	seenHead  uint64 // aux_head at the last save
}

// backlog is what a ring holds.
type backlog struct {
	records          []byte
	auxTail, auxHead uint64
}

func (b backlog) size() int64 { return int64(len(b.records)) + int64(b.auxHead-b.auxTail) }

func (d *drain) look(last bool) backlog {
	first, second := between(d.Data, d.Page.Data_tail, atomic.LoadUint64(&d.Page.Data_head))
	found := backlog{bytes.Join([][]byte{first, second}, nil), d.Page.Aux_tail, atomic.LoadUint64(&d.Page.Aux_head)}
	if !last {
		found.auxHead &^= 7 // padding must not split a packet
	}
	return found
}

func (d *drain) save(b backlog, w *perfdata.Writer, info *perfdata.PTInfo) error {
	if err := w.Records(b.records); err != nil {
		return err
	}
	for r := range sideband(b.records) {
		d.follow(r)
	}
	first, second := between(d.Aux, b.auxTail, b.auxHead)
	trace := perfdata.AuxTrace{Offset: b.auxTail, Reference: info.TSC(d.latest), Index: d.index, TID: perfdata.None, CPU: d.CPU}
	if err := w.Aux(trace, first, second); err != nil {
		return err
	}
	dataTail := d.Page.Data_tail
	atomic.StoreUint64(&d.Page.Data_tail, dataTail+uint64(len(b.records)))
	atomic.StoreUint64(&d.Page.Aux_tail, b.auxHead)
	d.seenHead = atomic.LoadUint64(&d.Page.Aux_head)

	// The kernel says nothing when tracing cannot start on a full AUX ring, and
	// tells of lost records only if another follows them.
	var losses []byte
	if d.seenHead-b.auxTail >= uint64(len(d.Aux))-1 {
		truncated := perfdata.Record{Type: unix.PERF_RECORD_AUX, Sample: d.sample(), AuxOffset: d.seenHead, AuxFlags: unix.PERF_AUX_FLAG_TRUNCATED}
		losses = truncated.Append(losses)
	}
	if atomic.LoadUint64(&d.Page.Data_head)-dataTail+largestRecord > uint64(len(d.Data)) {
		lost := d.lost(d.id)
		losses = lost.Append(losses)
	}
	return w.Records(losses)
}

func (d *drain) sample() perfdata.SampleID {
	return perfdata.SampleID{PID: perfdata.None, TID: perfdata.None, Time: d.latest, CPU: d.CPU, ID: d.id}
}

func (d *drain) lost(id uint64) perfdata.Record {
	return perfdata.Record{Type: unix.PERF_RECORD_LOST, Sample: d.sample(), LostID: id, Lost: 1}
}

// heading is as much of a record as the collector needs.
type heading struct {
	kind uint32
	misc uint16
	time uint64
}

func sideband(records []byte) iter.Seq[heading] {
	return func(yield func(heading) bool) {
		for le := binary.LittleEndian; len(records) >= timeFromEnd; {
			size := int(le.Uint16(records[6:]))
			if size < timeFromEnd || size > len(records) ||
				!yield(heading{le.Uint32(records), le.Uint16(records[4:]), le.Uint64(records[size-timeFromEnd:])}) {
				return
			}
			records = records[size:]
		}
	}
}

func (d *drain) follow(r heading) {
	d.latest = r.time
	switch r.kind {
	case unix.PERF_RECORD_AUX:
		d.closedAt, d.openSince = d.openSince, 0
	case unix.PERF_RECORD_EXIT:
		d.running = false
	case unix.PERF_RECORD_SWITCH, unix.PERF_RECORD_ITRACE_START:
		d.running = r.misc&unix.PERF_RECORD_MISC_SWITCH_OUT == 0
	}
	if d.running && d.openSince == 0 {
		d.openSince = r.time
	}
}

// unsavedSince is a time before all that a stopped ring still holds.
func (d *drain) unsavedSince() uint64 {
	since := never
	for r := range sideband(d.look(true).records) {
		since = min(since, r.time)
	}
	if d.openSince != 0 {
		since = min(since, d.openSince)
	}
	if d.seenHead != d.Page.Aux_tail { // the last AUX record may speak of unsaved bytes
		since = min(since, d.closedAt)
	}
	return since
}
