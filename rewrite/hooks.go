package rewrite

import (
	"cmp"
	"debug/elf"
	"maps"
	"regexp"
	"slices"
	"strings"

	"hardrace/internal/program"
)

// The runtime's wrappers get in front of a library's functions by being
// exported from the executable. A function of the executable itself, in a
// static glibc or its own allocator, is hooked: its entry leads to the wrapper.

var (
	mallocFamily = regexp.MustCompile(`^(malloc|calloc|realloc|reallocarray|free|(posix_)?memalign|aligned_alloc|p?valloc|malloc_usable_size)$`)
	// allocatorExtra are not glibc's. Exporting one that nothing defines would
	// mislead a program that looks for it.
	allocatorExtra = regexp.MustCompile(`^([mrd]allocx|sdallocx|_Zn[wa]m.*|_Zd[la]Pv.*)$`)
	// recentInGlibc are missing from older versions, and programs look for them.
	recentInGlibc   = regexp.MustCompile(`^(close_range|closefrom|epoll_pwait2|tgkill)$`)
	variadicPrinter = regexp.MustCompile(`^(__)?((f|d|s|sn|as)?printf|syslog)(_chk)?$`)
)

// isVariadic wrappers may have arguments on the stack.
func isVariadic(name string) bool {
	return name == "syscall" || needsOthers(name) || variadicPrinter.MatchString(name)
}

// needsOthers wrappers call other functions than their own, which a static program may lack.
func needsOthers(name string) bool { return strings.HasPrefix(name, "execl") }

// hook is a wrapper that stands before code of the executable.
type hook struct {
	wrapper uint64 // in the runtime
	// seesGlibc means that calls from within a static glibc reach the wrapper
	// too, as they do in a dynamic one.
	seesGlibc bool
	variadic  bool
}

// findHooks fills in hooks, and linked with whatever the runtime is to find in
// the executable rather than in a library.
func (m *module) findHooks() {
	m.hooks, m.linked = map[uint64]hook{}, map[string]uint64{}
	m.wrappedImports = map[string]bool{}
	for name := range m.runtime.Wrappers {
		m.wrappedImports[name] = !isVariadic(name)
	}
	if m.isLibrary {
		return
	}
	if !m.file.IsStatic() {
		m.exports = m.findExports()
	}
	defined := m.definitionsOf(m.runtime.Reals)
	malloc := m.program.EntryAt(append(defined["malloc"], 0)[0])
	exportsMalloc := slices.ContainsFunc(m.file.DynSymbols, func(s elf.Symbol) bool { return s.Name == "malloc" && s.Section != elf.SHN_UNDEF })
	ownsAllocator := malloc != nil && !m.roles[malloc.Function.Index].system && (exportsMalloc || m.file.IsStatic())
	for _, name := range slices.SortedFunc(maps.Keys(defined), preferredAlias) {
		addr := defined[name][0]
		allocates := mallocFamily.MatchString(name) || allocatorExtra.MatchString(name)
		if !m.file.IsStatic() && (!ownsAllocator || !allocates) {
			continue
		}
		m.linked[name] = addr
		wrapper, wrapped := m.runtime.Wrappers[name]
		if _, aliased := m.hooks[addr]; !wrapped || aliased || needsOthers(name) {
			continue
		}
		if entry := m.program.EntryAt(addr); entry != nil {
			if role := &m.roles[entry.Function.Index]; entry.Function.Refusal == "" && (role.system || ownsAllocator && allocates) {
				role.hooked, m.hooks[addr] = true, hook{wrapper, allocates, isVariadic(name)}
			}
			continue
		}
		for _, stub := range defined[name] {
			if m.program.IfuncStubs()[stub] != 0 {
				m.hooks[stub], m.wrappedImports[m.program.ImportAt(stub)] = hook{wrapper, allocates, isVariadic(name)}, true
			}
		}
	}
}

// preferredAlias orders names that may share an address. pthread_spin_init is
// pthread_spin_unlock, and only the latter matters.
func preferredAlias(a, b string) int {
	isLesser := func(name string) int {
		if strings.HasPrefix(name, "__") || strings.HasSuffix(name, "_init") || name == "bcmp" {
			return 1
		}
		return 0
	}
	return cmp.Or(isLesser(a)-isLesser(b), strings.Compare(a, b))
}

// definitionsOf finds the file's global symbols of the given names. An ifunc
// stands for its PLT stubs.
func (m *module) definitionsOf(names map[string]uint64) map[string][]uint64 {
	defined, resolvers := map[string][]uint64{}, map[uint64][]string{}
	for _, symbol := range slices.Concat(m.file.Symbols, m.file.DynSymbols) {
		if _, wanted := names[symbol.Name]; !wanted || symbol.Section == elf.SHN_UNDEF {
			continue
		}
		// The linker makes glibc's hidden symbols local.
		entry := m.program.EntryAt(symbol.Value)
		if elf.ST_BIND(symbol.Info) == elf.STB_LOCAL && entry != nil && !m.roles[entry.Function.Index].system {
			continue
		}
		if elf.ST_TYPE(symbol.Info) == elf.STT_GNU_IFUNC {
			resolvers[symbol.Value] = append(resolvers[symbol.Value], symbol.Name)
		} else {
			defined[symbol.Name] = []uint64{symbol.Value}
		}
	}
	stubs := m.program.IfuncStubs()
	for _, stub := range slices.Sorted(maps.Keys(stubs)) {
		for _, name := range resolvers[stubs[stub]] {
			defined[name] = append(defined[name], stub)
		}
	}
	return defined
}

func (m *module) isWrapped(callee program.Callee) bool {
	if callee.Entry != nil {
		hook, hooked := m.hooks[callee.Entry.Addr]
		return hooked && !hook.variadic
	}
	return callee.Import != "" && m.wrappedImports[callee.Import]
}

// findExports returns the names of the wrappers that the module exports, in order.
func (m *module) findExports() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.runtime.Wrappers)), func(name string) bool {
		mayBeMissing := allocatorExtra.MatchString(name) || recentInGlibc.MatchString(name)
		return mayBeMissing && (m.options.Defines == nil || !m.options.Defines(name))
	})
}

func (m *module) exportsWrapper(name string) bool {
	_, found := slices.BinarySearch(m.exports, name)
	return found
}
