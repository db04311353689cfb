package detector

import "unsafe"

const (
	tablePageBits = 10
	tablePage     = 1 << tablePageBits
)

type entry interface {
	label | source | span | lockset | readNode | wordCells
}

// table is a list that grows without moving its entries.
type table[T entry] struct {
	pages  []*[tablePage]T
	length uint32
	// spare is where tables leave pages for each other.
	spare *[]*[tablePage]T
	// memory, if set, is where pages come from. Entries then may hold no pointer.
	memory *slabs
}

func (t *table[T]) at(i uint32) *T { return &t.pages[i>>tablePageBits][i%tablePage] }

// add returns the index of a new entry, which holds rubbish.
func (t *table[T]) add() uint32 {
	index := t.length
	if t.length++; index%tablePage == 0 {
		t.grow()
	}
	return index
}

//go:noinline
func (t *table[T]) grow() {
	if t.spare == nil {
		t.spare = new([]*[tablePage]T)
	}
	switch {
	case len(*t.spare) > 0:
		t.pages = append(t.pages, pop(t.spare))
	case t.memory != nil:
		t.pages = append(t.pages, (*[tablePage]T)(t.memory.take(unsafe.Sizeof([tablePage]T{}))))
	default:
		t.pages = append(t.pages, new([tablePage]T))
	}
}

// keep drops the entries that are not marked, and has adjust look at the rest.
func (t *table[T]) keep(marked *marks, adjust func(*T)) {
	t.length = 0
	for i := range marked.all {
		kept := t.at(t.length)
		*kept = *t.at(i)
		adjust(kept)
		t.length++
	}
	pages := (t.length + tablePage - 1) / tablePage
	for len(t.pages) > int(pages) {
		*t.spare = append(*t.spare, pop(&t.pages))
	}
}

func pop[T any](spare *[]*T) *T {
	last := len(*spare) - 1
	value := (*spare)[last]
	*spare = (*spare)[:last]
	return value
}
