package detector

import (
	"math/bits"
	"unsafe"
)

const (
	wordSize  = 8
	blockSize = 64 * wordSize

	// wordLevel is the coarsest level. At level n a cell stands for 1<<n bytes.
	wordLevel = 3
	levels    = wordLevel + 1
)

// wordSet has a bit for each word of a block.
type wordSet uint64

const allWords = ^wordSet(0)

// wordsTouching returns the words with a byte from offset from up to to, which
// is greater.
func wordsTouching(from, to uint64) wordSet {
	return allWords << (from / wordSize % 64) & (allWords >> ((blockSize - to) / wordSize % 64))
}

// wordsCovered returns those of wordsTouching that have no other bytes.
func wordsCovered(from, to uint64) wordSet {
	return wordSet(1<<(to/wordSize)-1) & (allWords << ((from + wordSize - 1) / wordSize))
}

func wordAt(offset uint64) wordSet { return 1 << (offset / wordSize % 64) }

// first returns the offset of the first word of a set that is not empty.
func (w wordSet) first() uint64 { return uint64(bits.TrailingZeros64(uint64(w))) * wordSize }

// firstRun returns the offsets that bound the first adjacent words of a set that
// is not empty, and the other words.
func (w wordSet) firstRun() (from, to uint64, rest wordSet) {
	carried := w + w&-w // to the word after the run
	return w.first(), carried.first(), carried & w
}

// block is the shadow of blockSize bytes, and fills one cache line. It has one
// cell for them all until their pasts differ. Then it is fine, and has an array of
// cells at the level that suits its accesses. The few words that need finer cells
// are split: those are kept elsewhere, and the word's first cell says where.
type block struct {
	cells   *cell   // the first of blockSize>>level, or nil unless fine
	whole   cell    // the only cell, or if fine, the scale and the level
	split   wordSet // see cellPool.bytesAt
	atomics wordSet // in which an atomic object starts
	// visitors has the bit of each thread that some cell may name.
	visitors slotSet

	// done has the words that the thread with this stamp has read, and written,
	// in full. Doing so again can show no new race.
	stamp uint64
	done  [2]wordSet
}

func (b *block) isFine() bool { return b.cells != nil }

// The methods below need a fine block.

func (b *block) level() uint64 { return uint64(b.whole) % levels }

// scale is how many bytes of the array there are for each of the block.
func (b *block) scale() uint64 { return uint64(b.whole) / levels }

// aligns reports whether an offset is between cells of the array.
func (b *block) aligns(offset uint64) bool { return offset&(1<<b.level()-1) == 0 }

// cellAt needs an offset below blockSize.
func (b *block) cellAt(offset uint64) *cell {
	return (*cell)(unsafe.Add(unsafe.Pointer(b.cells), offset*b.scale()&^(wordSize-1)))
}

// run returns the cells of the array from offset from up to to, which is greater.
func (b *block) run(from, to uint64) []cell {
	return unsafe.Slice(b.cellAt(from), uint16((to-from)*b.scale()/wordSize))
}

// isUniform reports whether all bytes have one past, and no word is split.
func (b *block) isUniform() bool {
	cells := b.run(0, blockSize)
	past := cells[len(cells)-1]
	for ; len(cells) >= 4; cells = cells[4:] {
		if (cells[0]^past)|(cells[1]^past)|(cells[2]^past)|(cells[3]^past) != 0 {
			return false
		}
	}
	return b.split == 0
}
