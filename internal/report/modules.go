package report

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"hardrace/internal/symbols"
	"hardrace/internal/trace"
)

// moduleSet holds the distinct modules of all processes.
type moduleSet struct {
	catalog  symbols.Catalog
	sources  sources
	binaries map[Module]*binary
	// traced has the file names of the rewritten copies that ran.
	traced map[string]bool
}

// binary is a module apart from where any process loaded it.
type binary struct {
	Module
	source trace.Module
	set    *moduleSet
	built  time.Time
	table  *symbols.Table // nil until a name is needed
	err    error
	frames map[uint64][]Frame
}

func newModuleSet(debugDirs []string) *moduleSet {
	return &moduleSet{
		catalog: symbols.Catalog{DebugDirs: debugDirs}, sources: make(sources),
		binaries: make(map[Module]*binary), traced: make(map[string]bool),
	}
}

func (s *moduleSet) add(source trace.Module) *binary {
	s.catalog.Add(source)
	module := describeModule(source)
	if source.Manifest != nil {
		s.traced[filepath.Base(source.Path)] = true
	}
	if s.binaries[module] == nil {
		s.binaries[module] = &binary{Module: module, source: source, set: s, frames: make(map[uint64][]Frame)}
	}
	return s.binaries[module]
}

func describeModule(source trace.Module) Module {
	manifest := source.Manifest
	if manifest == nil {
		module := Module{Name: filepath.Base(cmp.Or(source.Path, unknownName)), Tracing: Untraced}
		if symbols.IsSystemRuntime(source.Path) {
			module.Tracing = System
		}
		return module
	}
	return Module{
		Name:              filepath.Base(cmp.Or(manifest.Original, source.Path, unknownName)),
		Tracing:           Traced,
		BuildID:           manifest.BuildID,
		Functions:         manifest.Functions,
		UntracedFunctions: manifest.UntracedFunctions,
		UntracedAccesses:  manifest.UntracedAccesses,
	}
}

func (s *moduleSet) summary() []Module {
	modules := []Module{}
	for _, b := range s.binaries {
		module := b.Module
		// A program that was started is noted before anyone knows whether it is traced.
		if module.Tracing == Untraced && b.source.End == 0 && s.traced[module.Name] {
			continue
		}
		if b.table != nil && module.Tracing == Traced {
			if err := cmp.Or(b.err, b.table.Damage()); err != nil {
				module.SymbolError = err.Error()
			}
		}
		modules = append(modules, module)
	}
	slices.SortFunc(modules, compareModules)
	return modules
}

func compareModules(a, b Module) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Tracing, b.Tracing), cmp.Compare(a.BuildID, b.BuildID),
		cmp.Compare(a.Functions, b.Functions), cmp.Compare(a.UntracedFunctions, b.UntracedFunctions),
		cmp.Compare(a.UntracedAccesses, b.UntracedAccesses))
}

// nameGlobal needs memory whose Offset is still its link-time address.
func (b *binary) nameGlobal(memory *Memory) {
	if variable, found := b.symbols().Variable(memory.Offset); found {
		memory.Name, memory.Offset, memory.Size = variable.Name, variable.Offset, variable.Size
	}
}

// field is empty unless a link-time address is in a member or element of the named global.
func (b *binary) field(global string, addr uint64) string {
	if path := b.symbols().Field(addr); path != "" {
		return global + path
	}
	return ""
}

// identity is the same wherever the module is installed and however it is named.
func (b *binary) identity() string { return cmp.Or(b.BuildID, b.Name) }

func (b *binary) symbols() *symbols.Table {
	if b.table == nil {
		b.table, b.err = b.set.catalog.Table(b.source)
		b.built = symbols.BuiltBy(b.source, b.table)
	}
	return b.table
}

// framesAt returns at least one frame. The caller may not change them.
func (b *binary) framesAt(offset uint64) []Frame {
	if frames, known := b.frames[offset]; known {
		return frames
	}
	named := b.symbols().Frames(offset)
	if len(named) == 0 {
		named = []symbols.Frame{{}}
	}
	path := b.source.Path
	if b.source.Manifest != nil {
		path = b.source.Manifest.Original
	}
	frames := make([]Frame, len(named))
	for i, frame := range named {
		frames[i] = Frame{
			Function: frame.Function, File: frame.File, Line: frame.Line,
			Module: b.Name, Offset: offset, Inlined: i < len(named)-1,
			signature: frame.Signature, modulePath: path, text: b.set.sources.open(frame.File, b.built),
		}
	}
	b.frames[offset] = frames
	return frames
}
