package detector

import (
	"math/bits"
	"slices"
)

const offsetWords = blockSize / 64

// offsetMap holds at most one item for each offset in a block. The items are in
// order of offset, and counting bits finds one without a search.
type offsetMap[T *syncObject | allocation,] struct {
	items []T
	offsetSet
}

type offsetSet struct {
	below   [offsetWords]uint16 // members in the earlier words
	present [offsetWords]uint64
}

func (s *offsetSet) has(offset uint64) bool {
	return s.present[offset/64%offsetWords]>>(offset%64)&1 != 0
}

// rank counts the members below offset, which is below blockSize.
func (s *offsetSet) rank(offset uint64) int {
	word := offset / 64 % offsetWords
	return int(s.below[word]) + bits.OnesCount64(s.present[word]&(1<<(offset%64)-1))
}

// next returns the first member from offset on, or end if none is below end.
func (s *offsetSet) next(offset, end uint64) uint64 {
	for ; offset < end; offset = offset&^63 + 64 {
		if rest := s.present[offset/64%offsetWords] >> (offset % 64); rest != 0 {
			return min(offset+uint64(bits.TrailingZeros64(rest)), end)
		}
	}
	return end
}

// last returns the greatest member up to offset, if there is one.
func (s *offsetSet) last(offset uint64) (uint64, bool) {
	for mask, word := ^uint64(0)>>(63-offset%64), int(offset/64); word >= 0; mask, word = ^uint64(0), word-1 {
		if members := s.present[word] & mask; members != 0 {
			return uint64(word*64 + bits.Len64(members) - 1), true
		}
	}
	return 0, false
}

// flip adds (change 1) or removes (change -1) a member.
func (s *offsetSet) flip(offset uint64, change int) {
	word := offset / 64 % offsetWords
	s.present[word] ^= 1 << (offset % 64)
	for word++; word < offsetWords; word++ {
		s.below[word] += uint16(change)
	}
}

// insert needs an offset that has no item.
func (m *offsetMap[T]) insert(offset uint64, item T) {
	index := m.rank(offset)
	m.items = append(m.items, item)
	if index < len(m.items)-1 {
		copy(m.items[index+1:], m.items[index:])
		m.items[index] = item
	}
	m.flip(offset, 1)
}

// remove needs an offset that has an item.
func (m *offsetMap[T]) remove(offset uint64) T {
	index := m.rank(offset)
	item := m.items[index]
	m.items = slices.Delete(m.items, index, index+1)
	m.flip(offset, -1)
	return item
}
