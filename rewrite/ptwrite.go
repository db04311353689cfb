package rewrite

import (
	"encoding/binary"
	"errors"

	"hardrace/internal/trace"
	"hardrace/internal/x86"
	"hardrace/rewrite/elfedit"
	"hardrace/vsa"
)

// With the ptwrite backend, a probe has two forms. It starts with a gate: a jump to
// its software form, which the runtime turns into a nop once the processor is tracing.
// So a ptwrite can never run on a host that lacks it.

// Backend is how a traced program records.
type Backend uint8

// The names are those of --backend.
const (
	Soft Backend = iota
	PTWrite
)

var backendNames = [...]string{Soft: "soft", PTWrite: "ptwrite"}

func (b Backend) String() string { return backendNames[b] }

// Set implements pflag.Value.
func (b *Backend) Set(name string) error {
	for backend, known := range backendNames {
		if name == known {
			*b = Backend(backend)
			return nil
		}
	}
	return errors.New("the backends are soft, ptwrite")
}

// Type implements pflag.Value.
func (Backend) Type() string { return "soft|ptwrite" }

// either writes the forms of a probe that the backend calls for.
func (e *emitter) either(hardware, software func()) {
	if e.module.options.Backend == Soft {
		software()
		return
	}
	done := e.newLabel()
	e.gates = append(e.gates, e.here())
	e.jump(e.later(func() {
		software()
		e.jump(done)
	}))
	hardware()
	e.bind(done)
}

// send writes a register to the trace. Where the payload does not matter it is rsp,
// so that no data of the program's gets there.
func (e *emitter) send(reg x86.Reg, sites ...trace.WriteSite) {
	for _, site := range sites {
		site.IP = e.here()
		e.writeSites = append(e.writeSites, site)
	}
	e.PTWrite(reg)
}

func (t touch) site(role trace.Role, offset int64) trace.WriteSite {
	kinds := [...]trace.Kind{read: trace.Read, write: trace.Write, update: trace.Update}
	return trace.WriteSite{Place: t.inst.Addr, Offset: offset, Size: uint16(t.size), Kind: kinds[t.kind], Role: role}
}

// sendAccesses needs no register and no arithmetic unless the address has an index or a segment.
func (e *emitter) sendAccesses(live x86.RegSet, address x86.Mem, members []member) {
	l := e.borrow(live, address.Regs())
	role, payload, offset := trace.AtPayload, address.Base, address.Disp
	switch {
	case address.Base == x86.RIP:
		role, payload = trace.AtFixed, x86.RSP
	case address.Segment != x86.Flat || address.Index != x86.NoReg || address.Base == x86.NoReg:
		payload, offset = l.take(), 0
		e.loadAddress(payload, address)
	}
	sites := make([]trace.WriteSite, len(members))
	for i, m := range members {
		sites[i] = m.site(role, offset+m.offset)
	}
	e.send(payload, sites...)
	l.giveBack()
}

// sendSteps sends each run of a nest as it ends.
func (e *emitter) sendSteps(liveAfter x86.RegSet, steps []vsa.Step) {
	for i, step := range steps {
		switch live := liveAfter | registersOf(steps[i+1:]); step.Kind {
		case vsa.Save:
			e.saveAlone(live, step)
		case vsa.Hold:
			e.sendSteps(live, step.Nest.Steps)
		case vsa.Touch, vsa.Range, vsa.Walk:
			e.sendStep(live, step)
		case vsa.Empty, vsa.Flush:
		}
	}
}

func (e *emitter) sendStep(live x86.RegSet, step vsa.Step) {
	send := func(value vsa.Value, stillNeeded x86.RegSet, site trace.WriteSite) {
		e.evaluate(live|stillNeeded, value, func(_ *loan, reg x86.Reg) { e.send(reg, site) })
	}
	t, operand := touchOf(&e.f.Insts[step.Inst]), trace.WriteSite{Role: trace.Operand}
	if step.Kind == vsa.Touch {
		send(step.First, 0, t.site(trace.AtPayload, 0))
		return
	}
	last := t.site(trace.Range, 0)
	if last.Stride = step.Stride; step.Kind == vsa.Walk {
		last.Role = trace.Walk
		send(step.By, registersOfValue(step.First)|registersOfValue(step.End), operand)
	}
	send(step.First, registersOfValue(step.End), operand)
	send(step.End, 0, last)
}

const gateSection = ".hardrace.gates"

// addSiteMap follows the text with the site map and the gates, and returns the map's name.
func (m *module) addSiteMap(edit *elfedit.Edit, units []*unit) (string, error) {
	textAddr, last := edit.Text[0].Addr, edit.Text[len(edit.Text)-1]
	var sites []trace.WriteSite
	var gates []byte
	for _, u := range units {
		for _, site := range u.writeSites {
			site.IP += u.addr
			sites = append(sites, site)
		}
		for _, gate := range u.gates {
			gates = le.AppendUint32(gates, uint32(u.addr+gate-textAddr))
		}
	}
	siteMap, err := binary.Append(nil, le, sites)
	if err != nil || len(sites) == 0 {
		return trace.SiteMapName(nil), err
	}
	sitesAddr := alignUp(last.Addr+uint64(len(last.Data)), 8)
	gatesAddr, name := sitesAddr+uint64(len(siteMap)), trace.SiteMapName(siteMap)
	edit.Text = append(edit.Text,
		elfedit.Section{Name: trace.SiteMapSection, Addr: sitesAddr, Data: siteMap},
		elfedit.Section{Name: gateSection, Addr: gatesAddr, Data: gates})
	for field, value := range map[int]uint64{
		moduleText: textAddr - m.dataAddr, moduleGates: gatesAddr - m.dataAddr, moduleGateCount: uint64(len(gates) / 4),
		moduleSites: sitesAddr - m.dataAddr, moduleSitesSize: uint64(len(siteMap)),
	} {
		le.PutUint32(edit.Data[field:], uint32(value))
	}
	copy(edit.Data[moduleSiteMap:], name)
	return name, nil
}
