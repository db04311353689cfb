package rewrite

import (
	"encoding/binary"

	"hardrace/internal/x86"
	"hardrace/rewrite/elfedit"
)

// StopsSection holds the Stops of a module that was rewritten for the scheduler, little-endian.
const StopsSection = ".hardrace.stops"

// Stop is a place in a copy at which the registers and the stack are as they would be at a place in the
// original, so that a debugger can show the one as the other. Both are link-time addresses.
type Stop struct {
	Copy, Original uint64
	// IsReturn is 1 for where a call returns to, and 0 for an instruction that a trace may name.
	IsReturn uint8
}

func (e *emitter) noteInstruction(inst *x86.Inst) {
	if e.module.options.Scheduled && (inst.Flow != x86.Next || inst.Accesses() || inst.Has(x86.String|x86.Unbounded)) {
		e.stops = append(e.stops, Stop{e.here(), inst.Addr, 0})
	}
}

func (e *emitter) noteReturn(call *x86.Inst) {
	if e.module.options.Scheduled && call.IsCall() {
		e.stops = append(e.stops, Stop{e.here(), call.End(), 1})
	}
}

func addStops(edit *elfedit.Edit, units []*unit) (err error) {
	var stops []Stop
	for _, u := range units {
		for _, stop := range u.stops {
			stop.Copy += u.addr
			stops = append(stops, stop)
		}
	}
	if len(stops) > 0 {
		section := elfedit.Section{Name: StopsSection}
		section.Data, err = binary.Append(nil, le, stops)
		edit.Notes = append(edit.Notes, section)
	}
	return err
}
