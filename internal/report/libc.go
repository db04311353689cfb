package report

import (
	"slices"
	"strings"

	"hardrace/internal/finding"
)

// The runtime's wrappers record what is not the program's memory as accesses
// to these addresses, which nothing maps. They must agree with its wrap.h.
const (
	descriptorsStart  = 0x6800_0000_0000
	descriptorSize    = 8
	libraryStateStart = 0x6800_1000_0000
	environmentEnd    = libraryStateStart + 0x10000
	libraryStateEnd   = 0x6800_2000_0000
)

const environmentName = "environ"

// libcObject describes a race on a descriptor or on libc's own state.
func libcObject(race *finding.Race) (Memory, bool) {
	switch addr := race.Addr; {
	case addr < descriptorsStart || addr >= libraryStateEnd:
		return Memory{}, false
	case addr < libraryStateStart:
		memory := Memory{Kind: Descriptor, Descriptor: new(int(addr-descriptorsStart) / descriptorSize)}
		if block := race.Block; block != nil && block.Site != nil && block.Site.Via != "" {
			memory.Allocated = &Origin{Thread: block.Thread}
		}
		return memory, true
	case addr < environmentEnd:
		return Memory{Kind: LibraryState, Name: environmentName}, true
	}
	users := []string{race.Accesses[0].Site.Via, race.Accesses[1].Site.Via}
	slices.Sort(users)
	return Memory{Kind: LibraryState, Name: strings.Join(slices.Compact(users), " and ")}, true
}

func (m Memory) hasBytes() bool {
	return m.Kind != Descriptor && m.Kind != LibraryState && m.Kind != Variable
}
