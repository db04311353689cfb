package detector

import (
	"math/bits"
	"unsafe"
)

// maxSplitWords is how many a block may have before a finer level serves it better.
const maxSplitWords = 32

// wordCells has a cell for each byte of a split word.
type wordCells [wordSize]cell

// coarsest returns the highest level at which no cell would have two pasts.
func (w *wordCells) coarsest() uint64 {
	switch {
	case (w[0]^w[1])|(w[2]^w[3])|(w[4]^w[5])|(w[6]^w[7]) != 0:
		return 0
	case (w[0]^w[2])|(w[4]^w[6]) != 0:
		return 1
	case w[0] != w[4]:
		return 2
	}
	return wordLevel
}

// cellPool makes blocks finer and coarser, and keeps their cells for reuse.
type cellPool struct {
	cells  int // in use, in blocks and regions
	memory *slabs
	spare  [levels][]*cell

	splitWords table[wordCells]
	spareWords []uint32
}

// bytesAt needs an offset in a split word.
func (p *cellPool) bytesAt(b *block, offset uint64) *wordCells {
	return p.splitWords.at(uint32(*b.cellAt(offset &^ (wordSize - 1))))
}

// cellOf returns the cell of one byte.
func (p *cellPool) cellOf(b *block, offset uint64) cell {
	switch {
	case !b.isFine():
		return b.whole
	case b.split&wordAt(offset) != 0:
		return p.bytesAt(b, offset)[offset%wordSize]
	}
	return *b.cellAt(offset)
}

// allCellsOf yields the cells in use, a run at a time.
func (p *cellPool) allCellsOf(b *block, yield func([]cell) bool) bool {
	if !b.isFine() {
		return b.whole == 0 || yield(unsafe.Slice(&b.whole, 1))
	}
	for rest := ^b.split; rest != 0; {
		var from, to uint64
		if from, to, rest = rest.firstRun(); !yield(b.run(from, to)) {
			return false
		}
	}
	for rest := b.split; rest != 0; rest &= rest - 1 {
		if !yield(p.bytesAt(b, rest.first())[:]) {
			return false
		}
	}
	return true
}

// giveArray leaves rubbish in the cells of b.
func (p *cellPool) giveArray(b *block, level uint64) {
	p.cells += blockSize >> level
	b.whole = cell(wordSize>>level*levels + level)
	if spare := &p.spare[level]; len(*spare) > 0 {
		b.cells = pop(spare)
	} else {
		b.cells = (*cell)(p.memory.take(blockSize >> level * unsafe.Sizeof(cell(0))))
	}
}

func (p *cellPool) dropArray(b *block) {
	p.cells -= blockSize >> b.level()
	p.spare[b.level()] = append(p.spare[b.level()], b.cells)
}

// refine makes a block fine.
func (p *cellPool) refine(b *block, level uint64) {
	past := b.whole
	p.giveArray(b, level)
	fill(b.run(0, blockSize), past)
}

// coarsen gives every byte of a block the same past.
func (p *cellPool) coarsen(b *block, whole cell) {
	if b.isFine() {
		p.dropSplit(b, allWords)
		p.dropArray(b)
	}
	b.cells, b.whole = nil, whole
}

// deepen takes a fine block to a lower level, and joins the split words that suit it.
func (p *cellPool) deepen(b *block, level uint64) {
	old := *b
	p.giveArray(b, level)
	source, target, shift := old.run(0, blockSize), b.run(0, blockSize), (old.level()-level)%levels
	for i := range target {
		target[i] = source[i>>shift]
	}
	p.dropArray(&old)
	for rest := b.split; rest != 0; rest &= rest - 1 {
		p.join(b, rest.first())
	}
}

// fit makes cells of a fine block start at both offsets.
func (p *cellPool) fit(b *block, from, to uint64) {
	if bits.OnesCount64(uint64(b.split)) >= maxSplitWords {
		level := uint64(bits.TrailingZeros64(from | to))
		for rest := b.split; rest != 0 && level > 0; rest &= rest - 1 {
			level = min(level, p.bytesAt(b, rest.first()).coarsest())
		}
		p.deepen(b, level)
	}
	if !b.aligns(from) && b.split&wordAt(from) == 0 {
		p.splitWord(b, from)
	}
	if !b.aligns(to) && b.split&wordAt(to) == 0 {
		p.splitWord(b, to)
	}
}

// splitWord needs a block above level 0.
func (p *cellPool) splitWord(b *block, offset uint64) {
	var index uint32
	if last := len(p.spareWords) - 1; last >= 0 {
		index, p.spareWords = p.spareWords[last], p.spareWords[:last]
	} else {
		index = p.splitWords.add()
	}
	p.cells += wordSize
	start, w := offset&^(wordSize-1), p.splitWords.at(index)
	first, second, third, fourth := *b.cellAt(start), *b.cellAt(start + 2), *b.cellAt(start + 4), *b.cellAt(start + 6)
	w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7] = first, first, second, second, third, third, fourth, fourth
	*b.cellAt(start) = cell(index)
	b.split |= wordAt(offset)
}

// join undoes the split of the word at start, unless that would merge cells that differ.
func (p *cellPool) join(b *block, start uint64) {
	w := p.bytesAt(b, start)
	if w.coarsest() < b.level() {
		return
	}
	p.dropSplit(b, wordAt(start))
	cells := b.run(start, start+wordSize)
	for i := range cells {
		cells[i] = w[i<<b.level()%wordSize]
	}
}

// dropSplit leaves rubbish in those of some words that were split.
func (p *cellPool) dropSplit(b *block, words wordSet) {
	for rest := b.split & words; rest != 0; rest &= rest - 1 {
		p.spareWords = append(p.spareWords, uint32(*b.cellAt(rest.first())))
		p.cells -= wordSize
	}
	b.split &^= words
}

// overwrite gives one past to the bytes from offset from up to to, which is greater.
func (p *cellPool) overwrite(b *block, from, to uint64, past cell) {
	b.stamp = 0
	if to-from == blockSize {
		p.coarsen(b, past)
		return
	}
	if !b.isFine() {
		if b.whole == past {
			return
		}
		p.refine(b, wordLevel)
	}
	if !b.aligns(from | to) {
		p.fit(b, from, to)
	}
	if b.split&wordsTouching(from, to) != 0 {
		if from%wordSize != 0 && b.split&wordAt(from) != 0 {
			start := from &^ (wordSize - 1)
			p.bytesAt(b, from).set(from-start, min(to-start, wordSize), past)
			from = min(to, start+wordSize)
		}
		if from < to && to%wordSize != 0 && b.split&wordAt(to) != 0 {
			p.bytesAt(b, to).set(0, to%wordSize, past)
			to &^= wordSize - 1
		}
		if from == to {
			return
		}
		p.dropSplit(b, wordsTouching(from, to))
	}
	fill(b.run(from, to), past)
}

// set needs from below to. It repeats the last store, since a loop of varying
// length is mispredicted.
func (w *wordCells) set(from, to uint64, past cell) {
	last := to - 1
	w[from%wordSize], w[min(from+1, last)%wordSize], w[min(from+2, last)%wordSize], w[min(from+3, last)%wordSize] = past, past, past, past
	w[last%wordSize], w[min(from+4, last)%wordSize], w[min(from+5, last)%wordSize], w[min(from+6, last)%wordSize] = past, past, past, past
}

func fill(cells []cell, past cell) {
	for ; len(cells) >= 4; cells = cells[4:] {
		cells[0], cells[1], cells[2], cells[3] = past, past, past, past
	}
	for i := range cells {
		cells[i] = past
	}
}
