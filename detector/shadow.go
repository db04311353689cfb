package detector

import "unsafe"

const (
	regionBlocks = 128
	regionSize   = regionBlocks * blockSize

	recentRegionBits = 14

	// The memory of a region and of its blocks, counted in cells.
	regionCells = 8
	blocksCells = int(unsafe.Sizeof([regionBlocks]block{}) / unsafe.Sizeof(cell(0)))

	// addressLimit keeps the end of any range, rounded up, from overflowing.
	addressLimit = 1 << 63
)

func clampSize(addr, size uint64) uint64 { return min(size, addressLimit-min(addr, addressLimit)) }

// shadow maps addresses to their cells, synchronisation objects and allocations.
type shadow struct {
	cellPool
	objectPool
	regions map[uint64]*region                  // by address / regionSize
	recent  [1 << recentRegionBits]recentRegion // in front of regions
	largest uint64                              // size of any allocation so far

	spareBlocks []*[regionBlocks]block
}

type recentRegion struct {
	key    uint64 // address / regionSize + 1, so that 0 is none
	blocks *[regionBlocks]block
}

type region struct {
	blocks *[regionBlocks]block
	whole  cell // the past of every byte, while blocks is nil
}

func (s *shadow) init() { s.regions = map[uint64]*region{} }

func (s *shadow) recentAt(addr uint64) *recentRegion {
	// Arenas and stacks lie at round distances, so fold the high bits in.
	key := addr / regionSize
	return &s.recent[(key+key>>recentRegionBits*5003)%uint64(len(s.recent))]
}

// cachedBlock returns nil unless the block's region was used lately.
func (s *shadow) cachedBlock(addr uint64) *block {
	if r := s.recentAt(addr); r.key == addr/regionSize+1 {
		// Indexing would test for nil by loading the first block: a cache miss.
		return (*block)(unsafe.Add(unsafe.Pointer(r.blocks), addr/blockSize%regionBlocks*uint64(unsafe.Sizeof(block{}))))
	}
	return nil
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
		r.blocks = s.takeBlocks()
		s.cells += blocksCells
		if r.whole != 0 {
			for i := range r.blocks {
				r.blocks[i].whole, r.blocks[i].visitors = r.whole, ^slotSet(0)
			}
			r.whole = 0
		}
	}
	*s.recentAt(addr) = recentRegion{key: addr/regionSize + 1, blocks: r.blocks}
	return &r.blocks[addr/blockSize%regionBlocks]
}

func (s *shadow) takeBlocks() *[regionBlocks]block {
	if len(s.spareBlocks) > 0 {
		return pop(&s.spareBlocks)
	}
	return new([regionBlocks]block)
}

// dropRegion needs a region whose blocks hold nothing.
func (s *shadow) dropRegion(r *region, base uint64) {
	delete(s.regions, base/regionSize)
	s.cells -= regionCells
	if r.blocks != nil {
		s.cells -= blocksCells
		s.spareBlocks = append(s.spareBlocks, r.blocks)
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
			if !r.blocks[i].allCells(yield) {
				return
			}
		}
	}
}

// pastOf returns the cell of one byte.
func (s *shadow) pastOf(addr uint64) cell {
	b, offset := s.block(addr), addr%blockSize
	if b.isFine() {
		return *b.cellAt(b.levelAt(offset), offset)
	}
	return b.whole
}
