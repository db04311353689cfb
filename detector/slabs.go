package detector

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	hugePage = 2 << 20
	// The first of a detector's memory comes from Go, since most processes need little.
	smallSlab, smallSlabs = 128 << 10, 16
	largeSlab             = 32 * hugePage
)

// slabs hands out zeroed memory that Go's collector neither scans nor counts, so
// it may point only into the same slabs. Huge pages save a miss of the TLB on most
// random accesses.
type slabs struct {
	rest   []byte
	small  [][]byte
	mapped [][]byte
	taken  int // bytes
}

// take needs a size that is a multiple of a cache line, up to smallSlab.
func (s *slabs) take(size uintptr) unsafe.Pointer {
	if uintptr(len(s.rest)) < size {
		s.grow()
	}
	taken := unsafe.Pointer(&s.rest[0])
	s.rest, s.taken = s.rest[size:], s.taken+int(size)
	return taken
}

func (s *slabs) grow() {
	if len(s.small) >= smallSlabs {
		if memory, err := unix.Mmap(-1, 0, largeSlab, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err == nil {
			_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // only advice
			s.mapped, s.rest = append(s.mapped, memory), memory
			return
		}
	}
	s.rest = make([]byte, smallSlab)
	s.small = append(s.small, s.rest)
}

func (s *slabs) release() {
	for _, memory := range s.mapped {
		_ = unix.Munmap(memory) // fails only for what is not mapped
	}
	*s = slabs{}
}
