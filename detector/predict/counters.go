package predict

import (
	"slices"

	"hardrace/internal/elffile"
	"hardrace/internal/symbols"
	"hardrace/internal/trace"
	"hardrace/internal/x86"
)

// A read under a lock hands something over, unless its value only goes back to where it came from, as in x++.
// The trace cannot tell that from `if (--x == 0)`, so the code is asked, if the original file is still there.

const (
	// maxCountingBytes is the length of a load of a global and a small addition.
	maxCountingBytes = 11
	// maxCountingGap bounds the accesses from a counter's load to its store.
	maxCountingGap = 6
)

// use is what the code does with the value of a load.
type use struct {
	isKnown bool
	// store is the only instruction that the value goes to, or 0 if it may go anywhere.
	store uint64
}

type counters struct {
	files  map[trace.ModuleID]*elffile.File // nil for one that is gone
	uses   map[trace.Location]use
	recent [512]struct {
		site *trace.Site
		use
	}
}

// countingStore returns the index of the access that stores back what the first of a batch loads, or -1.
func (p *Predictor) countingStore(batch []trace.Access) int {
	load := &batch[0]
	if load.Site.Kind == trace.Write || load.Site.Via != "" {
		return -1
	}
	u := p.useOf(load.Site)
	if u.isKnown && u.store == 0 {
		return -1
	}
	for i := range batch[:min(len(batch), maxCountingGap)] {
		store := batch[i].Site
		if batch[i].Addr != load.Addr || store.Kind == trace.Read {
			continue
		}
		// Without the code, a counter that is no global may count the references to its object.
		if u.isKnown && store.Offset == u.store || !u.isKnown && store.Offset-load.Site.Offset <= maxCountingBytes && p.isGlobal(load.Addr) {
			return i
		}
	}
	return -1
}

func (p *Predictor) useOf(load *trace.Site) use {
	c := &p.counters
	recent := &c.recent[load.Serial%uint32(len(c.recent))]
	if recent.site == load {
		return recent.use
	}
	u, ok := c.uses[load.Location]
	if !ok {
		if file := p.originalOf(load.Module); file != nil {
			u = use{true, x86.OnlyStoreOf(file.Bytes, load.Offset)}
			c.uses[load.Location] = u
		}
	}
	recent.site, recent.use = load, u
	return u
}

func (p *Predictor) originalOf(id trace.ModuleID) *elffile.File {
	file, ok := p.counters.files[id]
	if ok {
		return file
	}
	if i := slices.IndexFunc(p.modules, func(m trace.Module) bool { return m.ID == id && m.Manifest != nil }); i >= 0 {
		manifest := p.modules[i].Manifest
		if opened, err := elffile.Open(manifest.Original); err == nil && symbols.BuildID(opened.ELF, opened.Data) == manifest.BuildID {
			file = opened
		}
		p.counters.files[id] = file
	}
	return file
}

func (p *Predictor) isGlobal(addr uint64) bool {
	for i := range p.modules {
		if p.modules[i].Start <= addr && addr < p.modules[i].End {
			return true
		}
	}
	return false
}
