package gdb

import (
	"bufio"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"

	"hardrace/internal/elffile"
	"hardrace/internal/trace"
	"hardrace/rewrite"
)

// image is the memory of a process that stands still.
type image struct {
	pid      int
	mappings []mapping
	modules  []module
}

type mapping struct{ start, end uint64 }

// module is one that was rewritten for the scheduler.
type module struct {
	trace.Manifest
	base  uint64
	file  *elffile.File
	stops []rewrite.Stop
}

func readImage(pid int) (*image, error) {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if err != nil {
		return nil, err
	}
	im, seen := &image{pid: pid}, map[string]bool{}
	for lines := bufio.NewScanner(bytes.NewReader(maps)); lines.Scan(); {
		var m mapping
		if _, err := fmt.Sscanf(lines.Text(), "%x-%x", &m.start, &m.end); err != nil {
			return nil, err
		}
		im.mappings = append(im.mappings, m)
		if _, path, isFile := strings.Cut(lines.Text(), " /"); isFile && !seen[path] {
			seen[path] = true
			im.addModule("/"+path, m.start)
		}
	}
	return im, nil
}

// addModule passes over any other file.
func (im *image) addModule(path string, start uint64) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	outline, err := elf.Open(path)
	if err != nil {
		return
	}
	defer func() { _ = outline.Close() }()
	stops, manifest := outline.Section(rewrite.StopsSection), outline.Section(trace.ManifestSection)
	if stops == nil || manifest == nil {
		return
	}
	m := module{stops: make([]rewrite.Stop, stops.Size/uint64(binary.Size(rewrite.Stop{})))}
	if binary.Read(stops.Open(), binary.LittleEndian, m.stops) != nil || json.NewDecoder(manifest.Open()).Decode(&m.Manifest) != nil {
		return
	}
	if m.file, err = elffile.Open(m.Original); err == nil {
		m.base = start - m.file.Loads[0].Vaddr&^(elffile.PageSize-1)
		im.modules = append(im.modules, m)
	}
}

// place is a rewrite.Stop at run-time addresses.
type place struct {
	copy, original uint64
	module         *module
}

func (m *module) placeOf(stop rewrite.Stop) place {
	return place{m.base + stop.Copy, m.base + stop.Original, m}
}

// instruction finds the copy of an instruction of the original file at path.
func (im *image) instruction(path string, offset uint64) (place, bool) {
	for i := range im.modules {
		for _, stop := range im.modules[i].stops {
			if stop.Original == offset && stop.IsReturn == 0 && im.modules[i].Original == path {
				return im.modules[i].placeOf(stop), true
			}
		}
	}
	return place{}, false
}

// frame is a return address into a copy, and the slot of the stack that holds it.
type frame struct {
	place
	slot uint64
}

// thread has its frames from the innermost. Some may be stale, which does no harm.
type thread struct {
	tid          int
	stackPointer uint64
	frames       []frame
}

// threads finds return addresses by their values, which nothing else has.
func (im *image) threads() (threads []thread, err error) {
	returns := map[uint64]place{}
	for i := range im.modules {
		for _, stop := range im.modules[i].stops {
			if p := im.modules[i].placeOf(stop); stop.IsReturn == 1 {
				returns[p.copy] = p
			}
		}
	}
	memory, err := im.open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = memory.Close() }()
	tasks, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", im.pid))
	for _, task := range tasks {
		var t thread
		t.tid, _ = strconv.Atoi(task.Name())
		t.stackPointer = im.stackPointer(t.tid)
		stack := make([]byte, im.stackSize(t.stackPointer))
		size, _ := memory.ReadAt(stack, int64(t.stackPointer))
		for at := 0; at+8 <= size; at += 8 {
			if p, isReturn := returns[binary.LittleEndian.Uint64(stack[at:])]; isReturn {
				t.frames = append(t.frames, frame{p, t.stackPointer + uint64(at)})
			}
		}
		threads = append(threads, t)
	}
	return threads, err
}

// stackPointer is the last but one field of proc_pid_syscall(5), or 0.
func (im *image) stackPointer(tid int) (pointer uint64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/syscall", im.pid, tid))
	if fields := strings.Fields(string(text)); len(fields) > 2 {
		pointer, _ = strconv.ParseUint(fields[len(fields)-2], 0, 64)
	}
	return pointer
}

func (im *image) stackSize(pointer uint64) uint64 {
	const deepest = 8 << 20
	for _, m := range im.mappings {
		if m.start <= pointer && pointer < m.end {
			return min(m.end-pointer, deepest)
		}
	}
	return 0
}

// door is a jump from the original to the copy, and the code that it has replaced.
type door struct {
	addr uint64
	code []byte
}

// doorOver returns the one that a place is inside of, if any. Nothing can go on from there until that is undone.
func (im *image) doorOver(p place) door {
	const jumpSize, jumpOpcode = 5, 0xe9
	memory, err := im.open()
	if err != nil {
		return door{}
	}
	defer func() { _ = memory.Close() }()
	for addr := p.original - 2*(jumpSize-1); addr < p.original; addr++ {
		code, now := p.module.file.Bytes(addr-p.module.base), make([]byte, jumpSize)
		if _, err := memory.ReadAt(now, int64(addr)); err != nil || len(code) < jumpSize || now[0] != jumpOpcode || code[0] == jumpOpcode {
			continue
		}
		if addr+jumpSize > p.original {
			return door{addr, code[:jumpSize]}
		}
		addr += jumpSize - 1
	}
	return door{}
}

func (im *image) open() (*os.File, error) { return os.Open(fmt.Sprintf("/proc/%d/mem", im.pid)) }
