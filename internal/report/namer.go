package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

const pageSize = 4096

// namer names the code and data of one process.
type namer struct {
	process  *finding.Process
	binaries map[trace.ModuleID]*binary
	seen     Seen
}

func newNamer(process *finding.Process, modules *moduleSet) *namer {
	n := &namer{process: process, binaries: make(map[trace.ModuleID]*binary)}
	for _, module := range process.Modules {
		n.binaries[module.ID] = modules.add(module)
	}
	return n
}

func (n *namer) builds() map[string]string {
	var modules []Module
	for _, binary := range n.binaries {
		modules = append(modules, binary.Module)
	}
	return soleBuilds(modules)
}

// quoteSource gives the first instruction of a stack its source, where that can be read.
func quoteSource(stack []Frame) {
	for i := range stack {
		frame := &stack[i]
		frame.Source = cmp.Or(frame.Source, strings.TrimSpace(frame.text.line(frame.Line)))
		if !frame.Inlined {
			break
		}
	}
}

func (n *namer) access(access finding.Access) Access {
	named := n.actor(access.Thread, access.Locks)
	named.Kind, named.Atomic, named.Size = kindOf(access), access.Site.Kind == trace.AtomicBegin, access.Size
	named.Place = n.place(access.Site)
	quoteSource(named.Stack)
	return named
}

// actor fills in only what is about the thread.
func (n *namer) actor(thread finding.Thread, locks []finding.Lock) Access {
	named := Access{Thread: thread.ID, ThreadName: n.threadName(thread.ID), Locks: []Lock{}}
	for _, lock := range locks {
		named.Locks = append(named.Locks, n.lock(lock))
	}
	if thread.Created != nil {
		named.Created = &Origin{thread.Creator, n.place(thread.Created)}
	}
	return named
}

// threadName is empty unless the trace has names of its own.
func (n *namer) threadName(thread trace.ThreadID) string {
	if n.process.Names == nil {
		return ""
	}
	return n.process.Names.Threads[thread]
}

func kindOf(access finding.Access) AccessKind {
	if access.Site.Kind == trace.Read {
		return Read
	}
	return Write
}

func (n *namer) place(site *trace.Site) Place {
	place := Place{Stack: []Frame{}}
	if site != nil && n.process.Names != nil {
		return Place{Stack: n.frames(site)}
	}
	if site != nil && site.Via != "" {
		place.Via, site = site.Via, site.Caller
	}
	for ; site != nil; site = site.Caller {
		if isRoot := site.Caller == nil && site.Via == "" && site.Location == (trace.Location{}); !isRoot {
			place.Stack = append(place.Stack, n.frames(site)...)
		}
	}
	return place
}

// frames returns those of site alone, not of its callers.
func (n *namer) frames(site *trace.Site) []Frame {
	if site.Via != "" {
		return []Frame{{Function: site.Via}}
	}
	if names := n.process.Names; names != nil {
		return []Frame{{Function: names.Locations[site.Offset]}}
	}
	if binary := n.binaries[site.Module]; binary != nil {
		return binary.framesAt(site.Offset)
	}
	return []Frame{{Offset: site.Offset}}
}

// locatedSite skips library functions, to reach the instruction that called them.
func locatedSite(site *trace.Site) *trace.Site {
	for site != nil && site.Via != "" {
		site = site.Caller
	}
	return site
}

func (n *namer) lock(lock finding.Lock) Lock {
	named := Lock{Address: lock.Addr, Shared: lock.Shared, Place: n.place(lock.Taken)}
	if names := n.process.Names; names != nil {
		named.Name = names.At(lock.Addr)
	} else if module := n.moduleAt(lock.Addr, lock.Taken); module != nil {
		if global := n.global(module, lock.Addr); global.Name != "" {
			named.Name, named.Field = global.Name, n.field(module, global)
			if global.Offset != 0 {
				named.Name += fmt.Sprintf("+%d", global.Offset)
			}
		}
	}
	return named
}

var blockKinds = map[trace.Kind]MemoryKind{trace.Alloc: Heap, trace.Map: Mapping, trace.Stack: Stack}

// wholeMemory adds to memory what is costly.
func (n *namer) wholeMemory(race *finding.Race) Memory {
	memory := n.memory(race)
	if memory.Allocated != nil {
		memory.Allocated.Place = n.place(race.Block.Site)
	}
	if memory.Kind == Global {
		memory.Field = n.field(n.moduleAt(race.Addr, race.Accesses[0].Site, race.Accesses[1].Site), memory)
	}
	return memory
}

// memory leaves out the field and the stack of the allocation, which are needed
// for only one of the races that merge.
func (n *namer) memory(race *finding.Race) Memory {
	if names := n.process.Names; names != nil {
		return Memory{Kind: Variable, Name: names.At(race.Addr)}
	}
	if object, found := libcObject(race); found {
		return object
	}
	module := n.moduleAt(race.Addr, race.Accesses[0].Site, race.Accesses[1].Site)
	if block := race.Block; block != nil && block.Site != nil {
		// A module is announced as a mapping too. Any other block at a module's
		// addresses came after a dlclose, or was carved from a global.
		isModule := block.Site.Kind == trace.Map && module != nil && block.Addr/pageSize == module.Start/pageSize
		if kind, known := blockKinds[block.Site.Kind]; known && !isModule {
			return Memory{
				Kind: kind, Address: race.Addr, Size: block.Size, Offset: race.Addr - block.Addr,
				Allocated: &Origin{Thread: block.Thread},
			}
		}
	}
	if module != nil {
		return n.global(module, race.Addr)
	}
	return Memory{Kind: UnknownMemory, Address: race.Addr}
}

func (n *namer) global(module *trace.Module, addr uint64) Memory {
	binary := n.binaries[module.ID]
	memory := Memory{Kind: Global, Address: addr, Module: binary.Name, Offset: addr - module.Base}
	binary.nameGlobal(&memory)
	return memory
}

func (n *namer) field(module *trace.Module, global Memory) string {
	return n.binaries[module.ID].field(global.Name, global.Address-module.Base)
}

// moduleAt returns the module that held addr when users touched it. After a
// dlclose several may have held it in turn; then only one with a user's code
// in it is known to be the right one.
func (n *namer) moduleAt(addr uint64, users ...*trace.Site) *trace.Module {
	var found *trace.Module
	ambiguous := false
	for i := range n.process.Modules {
		module := &n.process.Modules[i]
		if addr < module.Start || addr >= module.End {
			continue
		}
		if slices.ContainsFunc(users, func(user *trace.Site) bool {
			user = locatedSite(user)
			return user != nil && user.Module == module.ID
		}) {
			return module
		}
		if found != nil && (found.Base != module.Base || n.binaries[found.ID] != n.binaries[module.ID]) {
			ambiguous = true
		}
		found = module
	}
	if ambiguous {
		return nil
	}
	return found
}
