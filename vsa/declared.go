package vsa

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"encoding/binary"
	"regexp"
	"slices"

	"hardrace/internal/x86"
	"hardrace/vsa/spin"
)

// atomicSource knows the files that implement the atomics of C++ and Rust.
var atomicSource = regexp.MustCompile(`/(bits/atomic_base\.h|c\+\+/[^/]+/(atomic|__atomic/\w+\.h)|core/src/sync/atomic\.rs)$`)

// declared is what debug information says is atomic.
type declared struct {
	code    [][2]uint64 // ascending ranges
	globals []uint64
	types   map[dwarf.Offset][]uint64 // see atomicsIn
}

// readDeclared keeps what it has read before any damage, on which debug/dwarf may panic.
func readDeclared(file *elf.File) (found declared) {
	defer func() {
		_ = recover()
		slices.SortFunc(found.code, func(a, b [2]uint64) int { return cmp.Compare(a[0], b[0]) })
	}()
	found.types = map[dwarf.Offset][]uint64{}
	data, err := file.DWARF()
	if err != nil {
		return found
	}
	var addresses, ofUnit []byte
	if table := file.Section(".debug_addr"); table != nil {
		addresses, _ = table.Data()
	}
	for entries := data.Reader(); ; {
		entry, err := entries.Next()
		switch {
		case entry == nil || err != nil:
			return found
		case entry.Tag == dwarf.TagCompileUnit:
			found.addCode(data, entry)
			base, _ := entry.Val(dwarf.AttrAddrBase).(int64)
			ofUnit = addresses[base:]
			if !isC(entry) {
				entries.SkipChildren()
			}
		case entry.Tag == dwarf.TagVariable:
			found.addGlobal(data, entry, ofUnit)
		}
	}
}

func isC(unit *dwarf.Entry) bool {
	const c99, c11, c17 = 0x0c, 0x1d, 0x2c
	language, _ := unit.Val(dwarf.AttrLanguage).(int64)
	return language == c99 || language == c11 || language == c17
}

func (d *declared) addCode(data *dwarf.Data, unit *dwarf.Entry) {
	lines, err := data.LineReader(unit)
	if lines == nil || err != nil {
		return
	}
	atomic := map[*dwarf.LineFile]bool{}
	for _, file := range lines.Files() {
		if file != nil && atomicSource.MatchString(file.Name) {
			atomic[file] = true
		}
	}
	// The linker leaves the lines of code that it discarded at address 0.
	starts, discarded := true, false
	for previous, row := (dwarf.LineEntry{}), (dwarf.LineEntry{}); len(atomic) > 0 && lines.Next(&row) == nil; previous = row {
		if starts {
			discarded = row.Address <= 1
		} else if !discarded && atomic[previous.File] && previous.Line != 0 && previous.Address < row.Address {
			d.code = append(d.code, [2]uint64{previous.Address, row.Address})
		}
		starts = row.EndSequence
	}
}

// addGlobal takes the table of addresses from where its unit's part starts.
func (d *declared) addGlobal(data *dwarf.Data, variable *dwarf.Entry, addresses []byte) {
	const opAddr, opAddrIndex = 0x03, 0xa1
	location, _ := variable.Val(dwarf.AttrLocation).([]byte)
	if len(location) > 1 && location[0] == opAddrIndex {
		if index, size := binary.Uvarint(location[1:]); size == len(location)-1 && index < uint64(len(addresses))/8 {
			location = append([]byte{opAddr}, addresses[8*index:][:8]...)
		}
	}
	if len(location) == 9 && location[0] == opAddr {
		for _, offset := range d.atomicsIn(data, variable, 0) {
			d.globals = append(d.globals, binary.LittleEndian.Uint64(location[1:])+offset)
		}
	}
}

// atomicsIn returns the offsets of the atomics in an entry's type: itself, or its members.
func (d *declared) atomicsIn(data *dwarf.Data, typed *dwarf.Entry, depth int) (offsets []uint64) {
	const tagAtomicType, deepest, most = 0x47, 24, 1024
	at, ok := cmp.Or(typed.Val(dwarf.AttrType), typed.Val(dwarf.AttrSpecification)).(dwarf.Offset)
	if known, seen := d.types[at]; !ok || seen || depth > deepest {
		return known
	}
	types := data.Reader()
	types.Seek(at)
	switch entry, _ := types.Next(); {
	case entry == nil:
	case entry.Tag == tagAtomicType:
		offsets = []uint64{0}
	case entry.Tag == dwarf.TagTypedef || entry.Tag == dwarf.TagVolatileType || entry.Tag == dwarf.TagVariable:
		offsets = d.atomicsIn(data, entry, depth+1)
	case entry.Tag == dwarf.TagStructType && entry.Children:
		for member, _ := types.Next(); member != nil && member.Tag != 0 && len(offsets) < most; member, _ = types.Next() {
			if start, placed := member.Val(dwarf.AttrDataMemberLoc).(int64); placed {
				for _, offset := range d.atomicsIn(data, member, depth+1) {
					offsets = append(offsets, uint64(start)+offset)
				}
			}
			types.SkipChildren()
		}
	}
	d.types[at] = offsets
	return offsets
}

// orderDeclared orders the moves that come from atomicSource, but for those
// by which unoptimised code keeps its values in the frame.
func (s *selection) orderDeclared(code [][2]uint64) {
	if len(code) == 0 {
		return
	}
	for i := range int32(len(s.Rules)) {
		inst := &s.function.Insts[i]
		if !s.mayBeAtomic(i) || s.isInFrame(inst) {
			continue
		}
		after, _ := slices.BinarySearchFunc(code, inst.Addr+1, func(r [2]uint64, addr uint64) int { return cmp.Compare(r[0], addr) })
		if after > 0 && inst.Addr < code[after-1][1] {
			s.order(i)
		}
	}
}

func (s *selection) isInFrame(inst *x86.Inst) bool {
	return inst.Mem.Base == x86.RSP || inst.Mem.Base == x86.RBP && spin.KeepsFramePointer(s.function)
}
