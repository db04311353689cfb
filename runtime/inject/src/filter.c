/* The first-touch filter, which context.h lays out. Probes and probe.S look in
 * it themselves; here it is filled for ranges, emptied and sized. */
#include "runtime.h"

#include <sys/mman.h>

/* Longer ranges would cost more to mark than to record. */
#define LONGEST_MARKED 256
/* Past this, emptying the whole filter is cheaper than emptying a block's part. */
#define LONGEST_UNMARKED 8192
/* Filters stop growing once they add up to this many threads' at full size. */
#define FILTER_BUDGET (32 * HR_MAX_MARKS)

#define EPOCH_STEP (1ull << 48)

void hr_start_filter(struct hr_context *cx)
{
	cx->epoch = cx->run_epoch = EPOCH_STEP;
	cx->mark_mask = (HR_MIN_MARKS - 1) * HR_GRANULE;
	for (unsigned class = 0; class < COUNT(cx->bytes); class++)
		for (unsigned offset = 0; offset < HR_GRANULE; offset++)
			cx->bytes[class][offset] = ((1ull << (1 << class)) - 1) << offset;
	for (unsigned count = 0; count < COUNT(cx->prefixes); count++)
		cx->prefixes[count] = (1ull << count) - 1;
}

/* Tags are whole addresses, so old marks stay right under a wider mask. */
void hr_grow_filter(struct hr_context *cx)
{
	enum { MOST_IN_SMALL_PAGES = 8192 };
	uint32_t marks = cx->mark_mask / HR_GRANULE + 1;
	if (marks == HR_MAX_MARKS || __atomic_load_n(&hr_process->marks, __ATOMIC_RELAXED) >= FILTER_BUDGET)
		return;
	uint32_t more = marks == MOST_IN_SMALL_PAGES ? HR_HUGE_PAGE / HR_GRANULE : 2 * marks;
	if (marks == MOST_IN_SMALL_PAGES) {
		sys(madvise, (char *)cx + CX_HUGE, HR_GRANULE * HR_MAX_MARKS, MADV_HUGEPAGE);
		sys(madvise, (char *)cx + CX_HUGE, HR_HUGE_PAGE, MADV_DONTNEED);
	}
	__atomic_add_fetch(&hr_process->marks, more - marks, __ATOMIC_RELAXED);
	cx->mark_mask = (more - 1) * HR_GRANULE;
}

static void forget_runs(struct hr_context *cx)
{
	cx->has_runs = false;
	if (unlikely((cx->run_epoch += EPOCH_STEP) == 0)) {
		memset((char *)cx + CX_RUNS, 0, HR_RUNS * sizeof(struct hr_run));
		cx->run_epoch = EPOCH_STEP;
	}
}

void hr_new_epoch(struct hr_context *cx)
{
	cx->freed = false;
	if (cx->has_runs)
		forget_runs(cx);
	if (unlikely((cx->epoch += EPOCH_STEP) == 0)) {
		memset((char *)cx + CX_FILTER, 0, CX_MARKS + cx->mark_mask + HR_GRANULE - CX_FILTER);
		cx->epoch = EPOCH_STEP;
	}
}

static struct hr_mark *mark_of(struct hr_context *cx, uint64_t addr) { return (void *)((char *)cx + CX_MARKS + (addr & cx->mark_mask)); }

/* Marks on an old object must not hide accesses to a new one in its place. */
void hr_unmark(struct hr_context *cx, uint64_t addr, uint64_t size)
{
	if (size > LONGEST_UNMARKED) {
		hr_new_epoch(cx);
		return;
	}
	uint64_t granule = addr & -HR_GRANULE, before = (1ull << (addr - granule)) - 1;
	struct hr_mark *mark = mark_of(cx, granule - HR_GRANULE);
	mark->unseen[0] |= ~before << HR_GRANULE;
	mark->unseen[1] |= ~before << HR_GRANULE;
	for (; granule < addr + size; granule += HR_GRANULE, before = 0) {
		uint64_t left = addr + size - granule, bytes = (left < 64 ? (1ull << left) - 1 : ~0ull) & ~before;
		mark = mark_of(cx, granule);
		mark->unseen[0] |= bytes;
		mark->unseen[1] |= bytes;
	}
	if (cx->has_runs)
		forget_runs(cx);
}

/* Returns whether the store was marked. The filter may be another thread's, which
 * is why whole tags are cleared: that is right whatever its owner is doing. */
bool hr_unmark_store(struct hr_context *cx, uint64_t addr, unsigned size, bool is_global)
{
	bool was_marked = false;
	for (uint64_t granule = (addr & -HR_GRANULE) - HR_GRANULE; granule <= addr; granule += HR_GRANULE) {
		struct hr_mark *mark = mark_of(cx, granule);
		if (mark->tag == -(granule + cx->epoch) && !(mark->unseen[1] >> (addr - granule) & 1)) {
			mark->tag = 0;
			was_marked = true;
		}
	}
	uint64_t *fixed = (uint64_t *)((char *)cx + CX_FIXED(__builtin_ctz(size), 1)), tag = addr + cx->epoch;
	for (unsigned slot = 0; is_global && slot < HR_FIXED_SLOTS; slot++) {
		if (fixed[slot] == tag) {
			fixed[slot] = 0;
			was_marked = true;
		}
	}
	return was_marked;
}

/* Returns which of some bytes, counted from a granule's start, were not yet marked. */
static inline uint64_t mark_bytes(struct hr_context *cx, uint64_t granule, uint64_t bytes, bool writes)
{
	struct hr_mark *mark = mark_of(cx, granule);
	if (mark->tag != -(granule + cx->epoch)) {
		mark->tag = -(granule + cx->epoch);
		mark->unseen[0] = mark->unseen[1] = ~0ull;
	}
	bytes &= mark->unseen[writes];
	mark->unseen[writes] ^= bytes;
	return bytes;
}

/* The pattern says which bytes count, from addr on. It repeats within a granule. */
static inline bool marks_anything(struct hr_context *cx, uint64_t addr, uint64_t size, uint64_t pattern, bool writes)
{
	uint64_t fresh = 0, offset = addr % HR_GRANULE, granule = addr - offset, from = ~0ull << offset;
	pattern = pattern << offset | pattern >> (-offset & 63);
	for (int64_t left = (int64_t)(size + offset); left > 0; left -= HR_GRANULE, granule += HR_GRANULE, from = ~0ull)
		fresh |= mark_bytes(cx, granule, (left < 64 ? (1ull << left) - 1 : ~0ull) & from & pattern, writes);
	/* Each byte is in the lower half of one mark. */
	return (uint32_t)fresh;
}

/* The routine `loop` looks in the same slot. */
bool hr_is_new_run(struct hr_context *cx, uint64_t addr, uint64_t length, int32_t shape)
{
	struct hr_run *run = (struct hr_run *)((char *)cx + CX_RUNS) + (((uint32_t)shape * POINT_HASH >> 8) + addr) / 8 % HR_RUNS;
	if (run->tag == addr + cx->run_epoch && run->shape == shape && run->length >= length)
		return false;
	*run = (struct hr_run){addr + cx->run_epoch, (uint32_t)length, shape};
	cx->has_runs = true;
	return true;
}

bool hr_is_first_touch(struct hr_context *cx, uint64_t addr, uint64_t size, bool writes)
{
	if (likely(size <= HR_GRANULE))
		return mark_bytes(cx, addr & -HR_GRANULE, cx->prefixes[size] << addr % HR_GRANULE, writes);
	return size <= LONGEST_MARKED ? marks_anything(cx, addr, size, ~0ull, writes) : hr_is_new_run(cx, addr, size, writes);
}

bool hr_is_first_stride(struct hr_context *cx, uint64_t addr, uint64_t size, uint64_t stride, uint64_t count, bool writes)
{
	enum { MOST_MARKED = 8 };
	static const uint64_t starts[] = {~0ull, ~0ull / 3, ~0ull / 0xf, ~0ull / 0xff, ~0ull / 0xffff, ~0ull / 0xffffffff};
	if (stride <= HR_GRANULE && !(stride & (stride - 1)) && stride * count <= LONGEST_MARKED)
		return marks_anything(cx, addr, stride * (count - 1) + size, starts[__builtin_ctzll(stride)] * ((1ull << size) - 1), writes);
	if (count > MOST_MARKED)
		return true;
	bool fresh = false;
	for (; count; count--, addr += stride)
		fresh |= marks_anything(cx, addr, size, ~0ull, writes);
	return fresh;
}
