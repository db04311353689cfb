package detector

import (
	"hardrace/internal/trace"
)

// labelID is lane<<laneShift | index<<indexShift | marks, and 0 is no access.
//
// Each near slot has a lane, in which labels are in order of time. Whoever
// follows one of them follows all before it, so most checks need only the
// number: see view. Far slots, and near ones whose lane is full, share
// commonLane, which runs on up to readList.
type labelID uint32

const (
	laneShift  = 25
	indexShift = 2
	laneLabels = 1 << (laneShift - indexShift)
	commonLane = nearSlots

	noLabelYet = ^labelID(0)

	// The marks give the class of a label that joins a cell's reads. With neither,
	// it is an atomicRead. An access supersedes those that have no mark it lacks.
	ordinaryMark    labelID = 1
	atomicWriteMark labelID = 2
	allMarks                = ordinaryMark | atomicWriteMark
)

func makeLabelID(lane, index uint32) labelID { return labelID(lane<<laneShift + index<<indexShift) }

func (id labelID) lane() uint32  { return min(uint32(id)>>laneShift, commonLane) }
func (id labelID) index() uint32 { return (uint32(id) - id.lane()<<laneShift) >> indexShift }

// class needs a label of a read set. It does not tell ordinary reads apart.
func (id labelID) class() class { return classByMarks[id&allMarks] }

var classByMarks = [allMarks + 1]class{0: atomicRead, ordinaryMark: ordinary, atomicWriteMark: atomicWrite}

// label describes the accesses of one source in one span. It has no pointer, to
// keep it small and out of the way of Go's collector.
type label struct {
	source sourceID
	span   spanID
}

// sourceID indexes history.sources.
type sourceID uint32

// source is a site, and the class of its accesses.
type source struct {
	site  *trace.Site
	size  uint64 // the site's, or if that varies, the access's
	class class
}

// spanID indexes history.spans. 0 is none.
type spanID uint32

// span is a stretch of one thread at one time and under one set of locks.
type span struct {
	time  uint64
	slot  slot
	locks locksetID
}

// view holds, for each lane, a number below which a thread follows every label.
// It is a cache and may lag. It stays 0 for commonLane and for lists of reads.
type view [1 << (32 - laneShift)]uint32

func (v *view) reset(own slot) {
	*v = view{0: 1}
	if own < nearSlots {
		v[own] = uint32(own+1) << laneShift
	}
}

func (v *view) covers(id uint32) bool { return id < v[id>>laneShift] }

// follows reports whether the accesses labelled id happen before t's present, or
// in an earlier window.
func (h *history) follows(t *thread, id labelID) bool {
	return t.view.covers(uint32(id)) || h.followsByClock(t, id)
}

func (h *history) followsByClock(t *thread, id labelID) bool {
	s := h.spanOf(id)
	if s.slot != t.slot && s.time > t.clock.at(s.slot) && (t.window == 0 || h.windowOf(s) >= t.window) {
		return false
	}
	if lane := id.lane(); lane != commonLane {
		t.view[lane] = uint32(id|allMarks) + 1
	}
	return true
}

func (d *Detector) currentSpan(t *thread) spanID {
	if t.span == 0 {
		d.startSpan(t)
	}
	return t.span
}

func (d *Detector) startSpan(t *thread) {
	h := &d.history
	locks := t.bare
	if len(t.held) > 0 {
		locks = t.held[len(t.held)-1].set
	}
	if locks == 0 {
		locks = h.locksetOf(t)
	}
	d.threads.slots.all[t.slot].lastAccess = t.time
	if t.sinceTick == noLabelYet && t.slot < nearSlots {
		t.sinceTick = makeLabelID(uint32(t.slot), h.lanes[t.slot].length)
	}
	t.span = spanID(h.spans.add())
	s := h.span(t.span)
	s.time, s.slot, s.locks = t.time, t.slot, locks
	h.size++
}
