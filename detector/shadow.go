package detector

import "unsafe"

const (
	regionBlocks = 128
	regionSize   = regionBlocks * blockSize

	recentRegionBits = 14

	// The memory of a region and of its blocks, counted in cells.
	regionCells = 8
	blocksCells = int((unsafe.Sizeof([regionBlocks]block{}) + unsafe.Sizeof([regionBlocks]contents{})) / unsafe.Sizeof(cell(0)))

	// addressLimit keeps the end of any range, rounded up, from overflowing.
	addressLimit = 1 << 63
)

func clampSize(addr, size uint64) uint64 { return min(size, addressLimit-min(addr, addressLimit)) }

// shadow maps addresses to their cells, synchronisation objects and allocations.
type shadow struct {
	cellPool
	objectPool
	regions      map[uint64]*region                  // by address / regionSize
	recent       [1 << recentRegionBits]recentRegion // in front of regions
	largest      uint64                              // size of any allocation so far
	largestBlock uint64                              // the same, of the heap

	spareParts             []parts
	partsMade, allocations int
}

type recentRegion struct {
	key uint64 // address / regionSize + 1, so that 0 is none
	parts
}

type region struct {
	parts
	whole cell // the past of every byte, while blocks is nil
}

// parts are those of a region that is divided into blocks.
type parts struct {
	blocks   *[regionBlocks]block
	contents *[regionBlocks]contents
}

// blockAt does not index, which would test for nil by loading the first block: a cache miss.
func (p *parts) blockAt(addr uint64) *block {
	return (*block)(unsafe.Add(unsafe.Pointer(p.blocks), addr/blockSize%regionBlocks*uint64(unsafe.Sizeof(block{}))))
}

// contents are the things that start in a block.
type contents struct {
	objects     *offsetMap[*syncObject]
	allocations *offsetMap[allocation]
}

func (s *shadow) init(memory *slabs) {
	s.regions, s.memory, s.splitWords.memory = map[uint64]*region{}, memory, memory
}

func (s *shadow) recentAt(addr uint64) *recentRegion {
	// Arenas and stacks lie at round distances, so fold the high bits in.
	key := addr / regionSize
	return &s.recent[(key+key>>recentRegionBits*5003)%uint64(len(s.recent))]
}

// cachedBlock returns nil unless the block's region was used lately.
func (s *shadow) cachedBlock(addr uint64) *block {
	if r := s.recentAt(addr); r.key == addr/regionSize+1 {
		return r.blockAt(addr)
	}
	return nil
}

// contentsAt needs a block that has just been looked up.
func (s *shadow) contentsAt(addr uint64) *contents {
	return &s.recentAt(addr).contents[addr/blockSize%regionBlocks]
}

// existingBlock returns nil if the block's region is not divided into blocks.
func (s *shadow) existingBlock(addr uint64) *block {
	if b := s.cachedBlock(addr); b != nil {
		return b
	}
	if r := s.regions[addr/regionSize]; r == nil || r.blocks == nil {
		return nil
	}
	return s.loadBlock(addr)
}

func (s *shadow) region(addr uint64) *region {
	r := s.regions[addr/regionSize]
	if r == nil {
		r = new(region)
		s.regions[addr/regionSize] = r
		s.cells += regionCells
	}
	return r
}

func (s *shadow) block(addr uint64) *block {
	if b := s.cachedBlock(addr); b != nil {
		return b
	}
	return s.loadBlock(addr)
}

func (s *shadow) loadBlock(addr uint64) *block {
	r := s.region(addr)
	if r.blocks == nil {
		r.parts = s.takeParts()
		s.cells += blocksCells
		if r.whole != 0 {
			for i := range r.blocks {
				r.blocks[i].whole, r.blocks[i].visitors = r.whole, ^slotSet(0)
			}
			r.whole = 0
		}
	}
	*s.recentAt(addr) = recentRegion{key: addr/regionSize + 1, parts: r.parts}
	return &r.blocks[addr/blockSize%regionBlocks]
}

func (s *shadow) takeParts() parts {
	if last := len(s.spareParts) - 1; last >= 0 {
		taken := s.spareParts[last]
		s.spareParts = s.spareParts[:last]
		return taken
	}
	s.partsMade++
	return parts{(*[regionBlocks]block)(s.memory.take(unsafe.Sizeof([regionBlocks]block{}))), new([regionBlocks]contents)}
}

// dropRegion needs a region whose blocks hold nothing.
func (s *shadow) dropRegion(r *region, base uint64) {
	delete(s.regions, base/regionSize)
	s.cells -= regionCells
	if r.blocks != nil {
		s.cells -= blocksCells
		s.spareParts = append(s.spareParts, r.parts)
	}
	if recent := s.recentAt(base); recent.blocks == r.blocks {
		*recent = recentRegion{}
	}
}

// allCells yields every cell that may have a past, to be changed in place.
func (s *shadow) allCells(yield func([]cell) bool) {
	for _, r := range s.regions {
		if r.blocks == nil {
			if !yield(unsafe.Slice(&r.whole, 1)) {
				return
			}
			continue
		}
		for i := range r.blocks {
			if !s.allCellsOf(&r.blocks[i], yield) {
				return
			}
		}
	}
}

// pastOf returns the cell of one byte.
func (s *shadow) pastOf(addr uint64) cell { return s.cellOf(s.block(addr), addr%blockSize) }

// isUntouched reports whether no byte of the word at addr has a past.
func (s *shadow) isUntouched(addr uint64) bool {
	b := s.block(addr)
	for i := range uint64(wordSize) {
		if s.cellOf(b, addr%blockSize+i) != 0 {
			return false
		}
	}
	return true
}
