package decoder

import (
	"slices"

	"hardrace/decoder/pt"
	"hardrace/internal/trace"
)

// The values of enum hr_state.
const (
	hasThreads = 3 + iota
	wentInside
	cameOut
	handlerBegins
	handlerEnds
	exits
	fiberLeft
	fiberResumed
)

// These bound what a damaged or endless trace can pile up.
const (
	maxFrames   = 1 << 20
	maxHandlers = 64
	maxFibers   = 1 << 16
)

// sendingThread is what software probes would keep in a thread's context.
type sendingThread struct {
	threadState
	process  *sender
	tid      uint32
	stream   *recoder // nil before the thread has begun and after it has ended
	stack    []frame
	handlers []interruption
	record   []uint64          // the runtime's words so far
	places   map[uint16]*place // by the runtime's point
	// stretchEnd is when it was about to take its latest ticket. The record may be held up for long.
	stretchEnd uint64
	recent     *mappedSites
	known      int // how many modules there were when recent was found
}

// threadState is what a signal handler starts afresh.
type threadState struct {
	isInside, inLoop bool
	operands         [2]uint64 // the latest first
}

type interruption struct {
	threadState
	depth int
}

// frame is a call that has not returned. Its point holds only in one generation of a stream.
type frame struct {
	place        *place
	stackPointer uint64
	generation   uint32
	point        uint16
}

func withoutPoints(stack []frame) []frame {
	stack = slices.Clone(stack)
	for i := range stack {
		stack[i].generation = 0
	}
	return stack
}

func (t *sendingThread) define(payload []uint64) error {
	const longestName = 8
	if len(payload) < defineWords || len(payload) > defineWords+longestName {
		return errBadNote
	}
	if t.places == nil {
		t.places = map[uint16]*place{}
	}
	point, _, site := splitDefinition(payload)
	t.places[uint16(point)] = &place{slices.Clone(payload[defineWords:]), site.Offset, site.Module, site.Kind, site.Size}
	return nil
}

func (t *sendingThread) changeState(note []uint64) error {
	s := t.process
	switch kind := noteType(note[0]); {
	case kind == hasThreads:
		s.hasThreads = true
	case kind == wentInside || kind == cameOut:
		t.isInside = kind == wentInside
	case kind == handlerBegins:
		t.handlers = append(t.handlers[max(len(t.handlers)+1-maxHandlers, 0):], interruption{t.threadState, len(t.stack)})
		t.leaveLoop(+1)
		t.threadState = threadState{}
	case kind == handlerEnds && len(t.handlers) > 0:
		before := t.handlers[len(t.handlers)-1]
		t.threadState, t.handlers, t.stack = before.threadState, t.handlers[:len(t.handlers)-1], t.stack[:min(before.depth, len(t.stack))]
		t.leaveLoop(-1)
	case kind == exits && t.stream != nil:
		t.stream.header.ending.hasExited = 1
	case kind == fiberLeft && len(note) == 2:
		if len(s.fibers) < maxFibers {
			s.fibers[note[1]] = withoutPoints(t.stack)
		}
		t.stack = t.stack[:0]
	case kind == fiberResumed && len(note) == 2:
		t.stack = s.fibers[note[1]]
		delete(s.fibers, note[1])
	case kind > fiberResumed:
		return errBadNote
	}
	return nil
}

// leaveLoop counts a loop that a handler has interrupted, or that it has returned to.
func (t *sendingThread) leaveLoop(change int) {
	if t.inLoop && t.isRecording() {
		ending := &t.stream.header.ending
		ending.loopsLeft, ending.inLoop = uint16(max(int(ending.loopsLeft)+change, 0)), uint8(max(-change, 0))
	}
}

func (t *sendingThread) isRecording() bool {
	return t.stream != nil && t.process.hasThreads && !t.isInside
}

// sitesAt returns nothing for a ptwrite of the program's own.
func (t *sendingThread) sitesAt(ip uint64) []mappedSite {
	if modules := t.process.modules; t.recent == nil || t.known != len(modules) || !t.recent.holds(ip) {
		t.recent, t.known = nil, len(modules)
		for _, m := range slices.Backward(modules) {
			if m.holds(ip) {
				t.recent = m
				break
			}
		}
		if t.recent == nil {
			return nil
		}
	}
	return t.recent.at(ip)
}

func (t *sendingThread) takePayload(w pt.Write) {
	sites := t.sitesAt(w.IP)
	for i := range sites {
		switch site := &sites[i]; site.role {
		case trace.AtPayload:
			t.touch(site, w.Payload+uint64(site.offset), uint64(site.size), w.Time)
		case trace.AtFixed:
			t.touch(site, t.recent.base+uint64(site.offset), uint64(site.size), w.Time)
		case trace.Calling:
			if len(t.stack) == maxFrames {
				t.stack = withoutPoints(t.stack[maxFrames/2:])
			}
			t.stack = append(t.stack, frame{place: &site.place, stackPointer: w.Payload})
		case trace.Returned:
			t.returnTo(w.Payload)
		case trace.Operand:
			t.operands = [2]uint64{w.Payload, t.operands[0]}
		case trace.Range:
			step := int64(site.stride)
			t.touchRun(site, step, int64(w.Payload-t.operands[0])-min(max(step, -1), 1), w.Time)
		case trace.Walk:
			t.touchRun(site, int64(t.operands[1]), int64(w.Payload-t.operands[0]), w.Time)
		case trace.LoopEntered, trace.LoopLeft:
			if t.inLoop = site.role == trace.LoopEntered; t.stream != nil {
				t.stream.header.ending.inLoop = 0
			}
			if t.inLoop && t.isRecording() {
				t.stream.header.ending.inLoop = 1
			}
		}
	}
}

// returnTo drops the frame of the call that has ended, and any that longjmp or an exception has left.
func (t *sendingThread) returnTo(stackPointer uint64) {
	const searched, largestStack = 64, 1 << 26
	for i := len(t.stack) - 1; i >= max(len(t.stack)-searched, 0); i-- {
		if t.stack[i].stackPointer == stackPointer {
			t.stack = t.stack[:i]
			return
		}
	}
	for len(t.stack) > 0 && t.stack[len(t.stack)-1].stackPointer-stackPointer-1 >= largestStack {
		t.stack = t.stack[:len(t.stack)-1]
	}
}

func (t *sendingThread) touch(site *mappedSite, addr, size, time uint64) {
	switch {
	case !t.isRecording():
	case size == uint64(site.place.size):
		t.write(&site.place, addr<<addressShift, nil, time)
	default:
		t.write(&site.place, addr<<addressShift|hasSize, []uint64{min(size, maxAccessSize)}, time)
	}
}

// touchRun records accesses from the latest operand on, by a step, as far as a distance allows.
func (t *sendingThread) touchRun(site *mappedSite, step, distance int64, time uint64) {
	const longestStride, mostLeaps = 1 << 24, 1 << 24
	if step > 0 && distance < 0 || step < 0 && distance > 0 || !t.isRecording() {
		return
	}
	addr, size, stride, steps := t.operands[0], uint64(site.size), uint64(max(step, -step)), uint64(0)
	if step != 0 {
		steps = min(uint64(distance/step), maxAccessSize)
	}
	if step < 0 {
		addr -= steps * stride
	}
	switch {
	case stride <= size || steps == 0:
		t.touch(site, addr, steps*stride+size, time)
	case stride >= longestStride || size != uint64(site.place.size):
		for i := range min(steps+1, mostLeaps) {
			t.touch(site, addr+i*stride, size, time)
		}
	default:
		for count := steps + 1; count > 0; {
			part := min(count, maxStridedCount)
			t.write(&site.place, addr<<addressShift|hasSize, []uint64{stride<<strideShift | part}, time)
			count, addr = count-part, addr+part*stride
		}
	}
}

// write adds a record whose first word lacks only its point.
func (t *sendingThread) write(at *place, first uint64, rest []uint64, time uint64) {
	point := t.stream.pointOf(at, t.stack, time)
	if first&hasTicket != 0 {
		t.stream.putTicket(time, first|uint64(point), rest, at.kind == trace.AtomicEnd || at.kind == trace.Read)
	} else {
		t.stream.put(time, first|uint64(point), rest)
	}
}
