package rewrite

import (
	"encoding/binary"

	"hardrace/internal/program"
	"hardrace/internal/unwind"
	"hardrace/internal/x86"
	"hardrace/rewrite/elfedit"
)

// This file has the tables by which the runtime takes a thread from quiet code to traced.

const (
	spotSize    = 12 // of struct hr_spot
	callSection = ".hardrace.calls"
)

// callFrame is struct hr_call.
type callFrame struct {
	End, Original, TracedEnd int32
	FrameSize                uint32
	RBPAt                    int32
}

// notedCall is a callFrame in a unit. Its original is 0 if it calls the runtime.
type notedCall struct {
	end, original uint64
	frameSize     uint32
	rbpAt         int32
}

// within names a block or a spot of a function, as the target of a fixup.
func within(f *program.Function, index int32) uint64 { return uint64(f.Index)<<32 | uint64(index) }

// noteCall follows a call, and says how to find its caller if the unwind rules are simple.
func (e *emitter) noteCall(original *x86.Inst) {
	const fromRBP = 1 << 31
	if !e.hasTwin() {
		return
	}
	call := notedCall{end: e.here()}
	if original != nil {
		call.original = original.Addr
	}
	if cfa := e.state.CFA; e.part.FDE != nil && !e.state.Outermost() && cfa.Expr == "" && cfa.Offset > 0 && cfa.Offset < fromRBP && (cfa.Reg == unwind.RSP || cfa.Reg == unwind.RBP) {
		call.frameSize, call.rbpAt = uint32(cfa.Offset), e.state.SavedAt(unwind.RBP)
		if cfa.Reg == unwind.RBP {
			call.frameSize |= fromRBP
		}
	}
	e.calls = append(e.calls, call)
}

func (m *module) hasQuietCopy(entry *program.Entry) bool {
	return m.isCopied(entry.Function) && !m.roles[entry.Function.Index].system
}

// reserveSpots makes room in the data for the spots of every quiet copy.
func (m *module) reserveSpots(edit *elfedit.Edit) {
	edit.Data = append(edit.Data, make([]byte, -len(edit.Data)&3)...)
	start := len(edit.Data)
	for _, u := range m.quiet {
		if u != nil {
			u.spotsAddr = m.dataAddr + uint64(len(edit.Data))
			edit.Data = append(edit.Data, make([]byte, spotSize*len(u.spots))...)
		}
	}
	le.PutUint32(edit.Data[moduleSpots:], uint32(start))
	le.PutUint32(edit.Data[moduleSpotCount:], uint32((len(edit.Data)-start)/spotSize))
}

// addCrossings fills in the spots, and follows the text with the calls.
func (m *module) addCrossings(edit *elfedit.Edit) error {
	var quietCalls, tracedCalls []callFrame
	for f, quiet := range m.quiet {
		if quiet == nil {
			continue
		}
		traced := m.units[f]
		for i, place := range quiet.spots {
			spot, jump := quiet.spotsAddr+spotSize*uint64(i), x86.Asm{}
			jump.Int32(int32(quiet.addr + place - spot))
			jump.Jump32()
			jump.SetInt32(jump.Len()-4, int32(traced.addr+traced.spots[i]-(quiet.addr+place+jumpSize)))
			copy(edit.Data[spot-m.dataAddr:], jump.Code)
		}
		quietCalls, tracedCalls = m.appendCalls(quietCalls, quiet, traced), m.appendCalls(tracedCalls, traced, traced)
	}
	calls := append(quietCalls, tracedCalls...)
	table, err := binary.Append(nil, le, calls)
	if err != nil || len(calls) == 0 {
		return err
	}
	last := edit.Text[len(edit.Text)-1]
	addr := alignUp(last.Addr+uint64(len(last.Data)), 8)
	edit.Text = append(edit.Text, elfedit.Section{Name: callSection, Addr: addr, Data: table})
	le.PutUint32(edit.Data[moduleCalls:], uint32(addr-m.dataAddr))
	le.PutUint32(edit.Data[moduleCallCount:], uint32(len(calls)))
	return nil
}

// appendCalls relies on both copies making the program's calls in the same order.
func (m *module) appendCalls(frames []callFrame, u, traced *unit) []callFrame {
	twins := traced.calls
	for _, call := range u.calls {
		frame := callFrame{End: int32(u.addr + call.end - m.dataAddr), FrameSize: call.frameSize, RBPAt: call.rbpAt}
		if call.original != 0 {
			for twins[0].original != call.original {
				twins = twins[1:]
			}
			frame.Original, frame.TracedEnd = int32(call.original-m.dataAddr), int32(traced.addr+twins[0].end-m.dataAddr)
		}
		frames = append(frames, frame)
	}
	return frames
}
