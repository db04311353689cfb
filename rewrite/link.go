package rewrite

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strings"

	"hardrace/internal/elffile"
	"hardrace/internal/parallel"
	"hardrace/internal/program"
	"hardrace/internal/trace"
	"hardrace/internal/unwind"
	"hardrace/internal/x86"
	"hardrace/rewrite/elfedit"
	"hardrace/runtime/inject"
)

// The output has, above the original:
//
//	data: struct hr_traced_module | the original's and the collector's paths | spots | the runtime's data
//	text: the runtime's code | the entry check | quiet copies | traced copies | unwind tables | site map and gates, or calls
//
// A library has no runtime of its own.

const (
	textSection   = ".hardrace.text"
	unitAlignment = 16
	int3          = 0xcc
)

var le = binary.LittleEndian

func symbolAt(name string, addr, size uint64) elfedit.Symbol {
	return elfedit.Symbol{Name: name, Addr: addr, Size: size}
}

func alignUp(n, alignment uint64) uint64 { return (n + alignment - 1) &^ (alignment - 1) }

func (m *module) link(manifest trace.Manifest) ([]byte, error) {
	o := m.options
	if o.Backend == PTWrite {
		manifest.SiteMap = trace.SiteMapName(nil) // the real name is as long
	}
	encoded, err := json.Marshal(manifest)
	if err != nil {
		return nil, err
	}
	edit := &elfedit.Edit{Origin: o.Origin, SOName: o.SOName, Audit: o.Audit, Needed: o.Needed}
	m.dataAddr = elfedit.DataAddress(m.file)
	edit.Data = make([]byte, moduleManifest)
	le.PutUint32(edit.Data[4:], uint32(len(encoded)))
	edit.Data = append(edit.Data, encoded...)
	originalAddr := m.dataAddr + uint64(len(edit.Data))
	edit.Data = append(append(edit.Data, o.Original...), 0)
	collectorAddr := m.dataAddr + uint64(len(edit.Data))
	edit.Data = append(append(edit.Data, o.Collector...), 0)
	m.reserveSpots(edit)
	var text []byte
	if !m.isLibrary {
		edit.Data = append(edit.Data, make([]byte, -len(edit.Data)&(elffile.PageSize-1))...)
		m.runtimeAddr = m.dataAddr + uint64(len(edit.Data))
		edit.Data = append(edit.Data, m.runtime.Data...)
		text = m.runtime.Text
	}
	textAddr := elfedit.TextAddress(m.file, uint64(len(edit.Data)))
	units := slices.DeleteFunc(slices.Concat([]*unit{m.enter}, m.quiet, m.units), func(u *unit) bool { return u == nil })
	if text, err = m.layOut(units, text, textAddr); err != nil {
		return nil, err
	}
	tables, err := m.unwindTable(units).Layout(textAddr + uint64(len(text)))
	if err != nil {
		return nil, &elffile.Error{Path: m.file.Path, Cause: elffile.ErrDamaged, Detail: err.Error()}
	}
	edit.Text = slices.DeleteFunc([]elfedit.Section{
		{Name: textSection, Addr: textAddr, Data: text, Code: true},
		{Name: ".eh_frame_hdr", Addr: tables.Header.Addr, Data: tables.Header.Data},
		{Name: ".eh_frame", Addr: tables.Frames.Addr, Data: tables.Frames.Data},
		{Name: ".gcc_except_table", Addr: tables.Exceptions.Addr, Data: tables.Exceptions.Data},
	}, func(s elfedit.Section) bool { return len(s.Data) == 0 })
	if o.Backend == PTWrite {
		if manifest.SiteMap, err = m.addSiteMap(edit, units); err != nil {
			return nil, err
		}
		if encoded, err = json.Marshal(manifest); err != nil {
			return nil, err
		}
		copy(edit.Data[moduleManifest:], encoded)
	}
	if err := m.addCrossings(edit); err != nil {
		return nil, err
	}
	edit.Notes = []elfedit.Section{{Name: trace.ManifestSection, Data: encoded}}
	if err := addStops(edit, units); err != nil {
		return nil, err
	}
	edit.Patches = m.patches()
	for _, u := range units {
		for _, symbol := range u.symbols {
			edit.Symbols = append(edit.Symbols, symbolAt(symbol.Name, u.addr+symbol.Addr, symbol.Size))
		}
	}
	if m.isLibrary {
		edit.Exports = []elfedit.Symbol{symbolAt(inject.ModuleSymbol, m.dataAddr, 0)}
		edit.Imports = []elfedit.Import{{Name: inject.AttachSymbol, Slot: m.dataAddr + moduleAttach}, {Name: "pthread_create", Slot: m.dataAddr + moduleBound}}
	} else {
		m.addRuntime(edit, originalAddr, collectorAddr)
	}
	return elfedit.Apply(m.file, edit)
}

// layOut gives the units addresses after prefix, and returns it with them.
func (m *module) layOut(units []*unit, prefix []byte, textAddr uint64) ([]byte, error) {
	end := textAddr + uint64(len(prefix))
	for _, u := range units {
		u.addr = alignUp(end, max(u.alignment, unitAlignment))
		end = u.addr + u.here()
	}
	if low, _ := m.file.Span(); end-low >= elffile.MaxSize {
		return nil, &elffile.Error{Path: m.file.Path, Cause: elffile.ErrTooLarge, Detail: "the traced code would end more than 2 GiB from the start"}
	}
	text := bytes.Repeat([]byte{int3}, int(end-textAddr))
	copy(text, prefix)
	parallel.Each(len(units), func(i int) {
		u := units[i]
		for _, fix := range u.fixups {
			u.SetInt32(int(fix.at), int32(m.resolve(fix)-(u.addr+uint64(fix.at)+4+uint64(fix.tail))))
		}
		copy(text[u.addr-textAddr:], u.Code)
		u.Code, u.fixups = nil, nil
	})
	return text, nil
}

func (m *module) resolve(fix fixup) uint64 {
	function, index := fix.target>>32, uint64(uint32(fix.target))
	switch fix.kind {
	case toQuietCode:
		if _, isHooked := m.hooks[fix.target]; !isHooked {
			return m.copyIn(m.quiet, fix.target).body
		}
		return m.tracedCode(fix.target)
	case toQuietBlock:
		return m.quiet[function].addr + uint64(m.quiet[function].blocks[index])
	case toTracedBlock:
		return m.units[function].addr + uint64(m.units[function].blocks[index])
	case toSpot:
		return m.quiet[function].spotsAddr + spotSize*index
	case toTracedCode:
		return m.tracedCode(fix.target)
	case toSystemCode:
		return m.systemCode(fix.target)
	case toModuleData:
		return m.dataAddr + fix.target
	case toRuntime:
		return m.runtimeAddr + fix.target
	case toEnter:
		return m.enter.addr
	default:
		return fix.target
	}
}

// checkedEntry is the way in for code that knows nothing of the copies. A quiet one's leads to both.
func (m *module) checkedEntry(addr uint64) uint64 {
	if quiet := m.copyIn(m.quiet, addr).checked; quiet != addr {
		return quiet
	}
	return m.copyIn(m.units, addr).checked
}

// copyIn returns the addresses of an entry's copy, or else the address itself.
func (m *module) copyIn(units []*unit, addr uint64) entryOffsets {
	entry := m.program.EntryAt(addr)
	if entry == nil || units[entry.Function.Index] == nil {
		return entryOffsets{addr, addr}
	}
	u := units[entry.Function.Index]
	offsets := u.entries[slices.Index(entry.Function.Entries, entry)]
	return entryOffsets{u.addr + offsets.checked, u.addr + offsets.body}
}

func (m *module) tracedCode(addr uint64) uint64 {
	if hook, ok := m.hooks[addr]; ok {
		return m.runtimeAddr + hook.wrapper
	}
	return m.copyIn(m.units, addr).body
}

func (m *module) systemCode(addr uint64) uint64 {
	if hook, ok := m.hooks[addr]; ok && !hook.seesGlibc {
		return m.checkedEntry(addr)
	}
	return addr
}

func (m *module) behindDoor(entry *program.Entry) uint64 {
	if _, ok := m.hooks[entry.Addr]; ok {
		return m.tracedCode(entry.Addr)
	}
	return m.checkedEntry(entry.Addr)
}

func (m *module) patches() []elfedit.Patch {
	var patches []elfedit.Patch
	for _, door := range m.doors {
		var jump x86.Asm
		jump.Jump32()
		jump.SetInt32(1, int32(m.behindDoor(door.entry)-door.addr-jumpSize))
		patches = append(patches, elfedit.Patch{Addr: door.addr, Data: jump.Code})
		if from := door.entry.Addr; from != door.addr {
			patches = append(patches, elfedit.Patch{Addr: from, Data: []byte{shortJumpOpcode, byte(door.addr - from - shortJumpSize)}})
		}
	}
	for inst := range m.systemCalls {
		patches = append(patches, elfedit.Patch{Addr: inst.End() - 4, Data: le.AppendUint32(nil, uint32(m.systemCode(inst.Target())-inst.End()))})
	}
	return patches
}

func (m *module) unwindTable(units []*unit) *unwind.Table {
	var table unwind.Table
	for _, fde := range m.program.FDEs {
		table.Keep(fde, 0)
	}
	if !m.isLibrary {
		for _, fde := range m.runtime.FDEs {
			table.Keep(fde, m.runtimeAddr)
		}
	}
	for _, u := range units {
		for _, frame := range u.frames {
			table.Add(frame, u.addr)
		}
	}
	return &table
}

// addRuntime configures the runtime's data, and has the loader reach it.
func (m *module) addRuntime(edit *elfedit.Edit, originalAddr, collectorAddr uint64) {
	r := m.runtime
	data := edit.Data[m.runtimeAddr-m.dataAddr:]
	point := func(field, addr uint64) { le.PutUint64(data[field:], addr-m.runtimeAddr-r.Config) }
	point(r.Config, elfedit.HeaderAddress(m.file))
	point(r.Config+8, m.dataAddr)
	if m.options.StandsIn {
		point(r.Config+16, originalAddr)
	}
	if m.options.Backend == PTWrite {
		point(r.Config+32, collectorAddr)
	}
	le.PutUint64(data[r.Config+40:], uint64(m.options.Budget))
	if m.options.Scheduled {
		data[r.Config+48] = 1
	}
	for name, addr := range m.linked {
		point(r.Reals[name]+8, m.checkedEntry(addr))
	}
	for _, symbol := range r.Functions {
		edit.Symbols = append(edit.Symbols, symbolAt("hr_"+strings.TrimPrefix(symbol.Name, "hr_"), m.runtimeAddr+symbol.Value, symbol.Size))
	}
	if m.file.IsStatic() {
		data[r.Config+24] = 1
		return
	}
	edit.Preinit = m.runtimeAddr + r.Start
	edit.Exports = []elfedit.Symbol{symbolAt(inject.AttachSymbol, m.runtimeAddr+r.Attach, 0)}
	for _, name := range m.exports {
		edit.Exports = append(edit.Exports, symbolAt(name, m.runtimeAddr+r.Wrappers[name], 0))
	}
}
