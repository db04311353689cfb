package predict

import (
	"cmp"
	"math"
	"runtime/metrics"
	"slices"

	"golang.org/x/sys/unix"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

const (
	wordSize  = 8
	pageWords = 512
	pageSize  = pageWords * wordSize
	// addressLimit is beyond user space. It keeps the ends of ranges from overflowing.
	addressLimit = 1 << 57
	// maxSmallBlock is the size up to which a heap block is found by looking back for its start.
	maxSmallBlock = 4 * pageSize
	heapAlignment = 8
	// These are about what a page costs, and what its words and their pasts add.
	pageBytes, wordsBytes = 192, 4 * pageSize
)

// memory has the past of each word, the synchronisation objects and the blocks.
type memory struct {
	pages         map[uint64]*page
	recentPages   [4096]*page
	objects       map[uint64]*object
	recentObjects [1024]*object
	objectsMade   uint64
	small         map[uint64]block
	large         []block // by address
	changes       [1 << changeBits]change
	pastsMade     uint32
	// room is about how many more bytes the pages may take before the heap is measured against maxHeap.
	room      int64
	maxHeap   uint64
	preloaded uint8 // only keeps the loads from being optimised away
}

type page struct {
	number  uint64
	whole   *past // that of every word, while words is nil
	words   *[pageWords]*past
	objects []*object
	// marked has a bit for each word in which an atomic or an offer's place may start.
	marked   [pageWords / 64]uint64
	hasMarks bool
	// done has the bytes of each word that visitor has read, and written.
	visitor *segment
	done    *[pageWords][2]uint8
}

type block struct {
	finding.Block
	owner    goal
	releases uint64 // of its thread by then
}

func (m *memory) init() {
	m.pages, m.objects, m.small, m.maxHeap = map[uint64]*page{}, map[uint64]*object{}, map[uint64]block{}, math.MaxUint64
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) == nil {
		m.maxHeap = system.Totalram * uint64(system.Unit) / 2
	}
}

func (m *memory) hasRoom() bool { return m.room > 0 || m.measure() }

func (m *memory) measure() (hasRoom bool) {
	const interval = 1 << 22
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	if metrics.Read(heap); heap[0].Value.Uint64() < m.maxHeap {
		m.room = interval
	}
	return m.room > 0
}

func endOf(addr, size uint64) uint64 { return addr + min(size, addressLimit-min(addr, addressLimit)) }

func (m *memory) page(addr uint64) *page {
	number := addr / pageSize
	recent := &m.recentPages[(number+number>>12*5003)%uint64(len(m.recentPages))]
	if *recent == nil || (*recent).number != number {
		if *recent = m.pages[number]; *recent == nil {
			*recent = &page{number: number}
			m.pages[number] = *recent
			m.room -= pageBytes
		}
	}
	return *recent
}

func (m *memory) wordsOf(pg *page) *[pageWords]*past {
	if pg.words == nil {
		pg.words = new([pageWords]*past)
		m.room -= wordsBytes
		if pg.whole != nil {
			pg.whole.share()
			for i := range pg.words {
				pg.words[i] = pg.whole
			}
		}
		pg.whole = nil
	}
	return pg.words
}

func wordIndex(addr uint64) uint64 { return addr / wordSize % pageWords }

func (pg *page) isMarked(addr uint64) bool {
	return pg.marked[wordIndex(addr)/64]>>(wordIndex(addr)%64)&1 != 0
}

// lastWrite returns the latest plain write of a byte, or nil.
func (m *memory) lastWrite(addr uint64) *visit {
	pg := m.page(addr)
	history := pg.whole
	if pg.words != nil {
		history = pg.words[wordIndex(addr)]
	}
	for i, v := range slices.Backward(history.all()) {
		if v.class&writing != 0 && v.bytes>>(addr%wordSize)&1 != 0 {
			return &history.visits[i]
		}
	}
	return nil
}

func (m *memory) recentObject(addr uint64) **object {
	return &m.recentObjects[mix(0, addr)>>32%uint64(len(m.recentObjects))]
}

func (m *memory) existingObject(addr uint64) *object {
	recent := m.recentObject(addr)
	if *recent == nil || (*recent).addr != addr {
		*recent = m.objects[addr]
	}
	return *recent
}

func (m *memory) object(addr uint64) *object {
	o := m.existingObject(addr)
	if o == nil {
		m.objectsMade++
		o = &object{addr: addr, number: m.objectsMade % (1 << 32)}
		pg := m.page(addr)
		m.objects[addr], pg.objects = o, append(pg.objects, o)
	}
	return o
}

// markedObject is object for a place that plain moves may synchronise through.
func (m *memory) markedObject(addr uint64) *object {
	pg := m.page(addr)
	pg.marked[wordIndex(addr)/64] |= 1 << (wordIndex(addr) % 64)
	pg.hasMarks = true
	return m.object(addr)
}

// renew replaces an object.
func (m *memory) renew(addr uint64) *object {
	m.dropObjects(m.page(addr), addr, addr+1)
	return m.object(addr)
}

func (m *memory) dropObjects(pg *page, from, to uint64) {
	pg.objects = slices.DeleteFunc(pg.objects, func(o *object) bool {
		isWithin := from <= o.addr && o.addr < to
		if isWithin {
			delete(m.objects, o.addr)
			*m.recentObject(o.addr) = nil
		}
		return isWithin
	})
}

// eachPage visits the parts of a range that lie in pages with a past or an object.
func (m *memory) eachPage(from, to uint64, visit func(pg *page, from, to uint64)) {
	var numbers []uint64
	if (to-from)/pageSize > uint64(len(m.pages)) {
		for number := range m.pages {
			numbers = append(numbers, number)
		}
		slices.Sort(numbers)
	}
	within := func(number uint64) {
		if start, end := max(from, number*pageSize), min(to, (number+1)*pageSize); start < end {
			if pg := m.pages[number]; pg != nil {
				visit(pg, start, end)
			}
		}
	}
	for _, number := range numbers {
		within(number)
	}
	for number := from / pageSize; numbers == nil && len(m.pages) > 0 && number*pageSize < to; number++ {
		within(number)
	}
}

// reset takes away the past of all words that a range touches.
func (m *memory) reset(from, to uint64) {
	m.eachPage(from, to, func(pg *page, from, to uint64) {
		m.dropObjects(pg, from, to)
		pg.visitor = nil
		switch {
		case to-from == pageSize:
			*pg = page{number: pg.number}
		case pg.words != nil || pg.whole != nil:
			clear(m.wordsOf(pg)[wordIndex(from) : wordIndex(to-1)+1])
		}
	})
}

func (m *memory) allocate(t *thread, e *trace.Event) {
	end := endOf(e.Addr, e.Arg)
	m.reset(e.Addr, end)
	b := block{finding.Block{Addr: e.Addr, Size: end - e.Addr, Site: e.Site, Thread: t.origin.ID}, t.here(), t.releases}
	if e.Site.Kind == trace.Alloc && b.Size <= maxSmallBlock {
		m.small[e.Addr] = b
		return
	}
	delete(m.small, e.Addr)
	m.large = slices.Insert(m.large, m.dropLarge(e.Addr, end), b)
}

// largeAfter returns the index of the first large block that ends after addr.
func (m *memory) largeAfter(addr uint64) int {
	i, _ := slices.BinarySearchFunc(m.large, addr+1, func(b block, end uint64) int { return cmp.Compare(b.Addr+b.Size, end) })
	return i
}

// dropLarge forgets the large blocks that overlap a range, and says where they were.
func (m *memory) dropLarge(from, to uint64) int {
	first := m.largeAfter(from)
	end := first
	for end < len(m.large) && m.large[end].Addr < to {
		end++
	}
	m.large = slices.Delete(m.large, first, end)
	return first
}

func (m *memory) largeAt(addr uint64) (block, bool) {
	if i := m.largeAfter(addr); i < len(m.large) && m.large[i].Addr <= addr {
		return m.large[i], true
	}
	return block{}, false
}

func (m *memory) blockAt(addr uint64) (block, bool) {
	for back := addr % heapAlignment; back < min(maxSmallBlock, addr); back += heapAlignment {
		if b, ok := m.small[addr-back]; ok {
			if back < b.Size {
				return b, true
			}
			break
		}
	}
	return m.largeAt(addr)
}

// free writes all of a heap block that has a past.
func (p *Predictor) free(t *thread, e *trace.Event) {
	m := &p.memory
	if e.Arg != 0 {
		m.reset(e.Addr, endOf(e.Addr, e.Arg))
		m.dropLarge(e.Addr, endOf(e.Addr, e.Arg))
		return
	}
	b, isSmall := m.small[e.Addr]
	if !isSmall {
		if b, _ = m.largeAt(e.Addr); b.Site == nil || b.Addr != e.Addr || b.Site.Kind != trace.Alloc {
			return
		}
	}
	v := t.visit(e.Site, b.Size, writing)
	m.eachPage(b.Addr, b.Addr+b.Size, func(_ *page, from, to uint64) { p.touch(t, v, from, to) })
	if isSmall {
		delete(m.small, e.Addr)
	} else {
		m.dropLarge(e.Addr, e.Addr+1)
	}
}
