/* Records the runs of an inner loop that were held back, as rows of a grid. */
#include "loop.h"

/* A grid is looked up by all the memory that it spans only if that is no more
 * than this, and it touches a good part. */
#define LARGEST_HULL 65536
#define SPARSEST_HULL 4

/* The processor does not foresee which marks the next rows need. */
#define ROWS_AHEAD 4
#define LONGEST_FETCHED 256

/* Grids and hulls are remembered among the runs, under tags that no address has. */
#define NOT_AN_ADDRESS (1ull << 47)

/* In the slots of the context. */
struct track {
	uint64_t last; /* where the newest row starts */
	int64_t pitch, distance, by;
};

/* Addresses that go up from some lowest one. */
struct axis {
	uint64_t stride, count;
};

static inline uint64_t reach_of(struct axis axis) { return axis.stride * (axis.count - 1); }

static inline struct axis upwards(uint64_t *lowest, int64_t stride, uint64_t count)
{
	if (stride < 0)
		*lowest += (uint64_t)stride * (count - 1);
	return (struct axis){(uint64_t)(stride < 0 ? -stride : stride), stride ? count : 1};
}

static inline struct hr_run *runs_of(struct hr_context *cx) { return (struct hr_run *)((char *)cx + CX_RUNS); }

static inline const struct hr_mark *mark_at(struct hr_context *cx, uint64_t addr) { return (void *)((char *)cx + CX_MARKS + (addr & cx->mark_mask)); }

static inline void fetch_marks(struct hr_context *cx, uint64_t addr, uint64_t size)
{
	for (uint64_t offset = 0; offset < size + HR_GRANULE; offset += 2 * HR_GRANULE)
		__builtin_prefetch(mark_at(cx, addr + offset));
}

static inline uint64_t unseen_in(struct hr_context *cx, uint64_t granule, bool writes)
{
	const struct hr_mark *mark = mark_at(cx, granule);
	return mark->tag == -(granule + cx->epoch) ? mark->unseen[writes] : ~0ull;
}

static inline bool is_marked(struct hr_context *cx, uint64_t addr, uint64_t size, bool writes)
{
	uint64_t granule = addr & -HR_GRANULE, end = addr + size;
	uint32_t bytes = ~0u << addr % HR_GRANULE;
	for (; granule + HR_GRANULE < end; granule += HR_GRANULE, bytes = ~0u)
		if (unseen_in(cx, granule, writes) & bytes)
			return false;
	return !(unseen_in(cx, granule, writes) & bytes & ~0u >> -end % HR_GRANULE);
}

/* The thread keeps one stretch that is marked throughout for reads, and one for
 * writes, so that passes over one array do not each go through its marks. */
static bool is_hull_marked(struct hr_context *cx, uint64_t addr, uint64_t size, bool writes, bool may_look)
{
	struct hr_run *known = runs_of(cx) + writes;
	uint64_t start = known->tag - cx->run_epoch - NOT_AN_ADDRESS, end = start + known->length;
	if (start >= NOT_AN_ADDRESS || addr > end || addr + size < start || known->length > 16 * LARGEST_HULL)
		start = end = addr;
	if (!may_look)
		return addr >= start && addr + size <= end;
	if ((addr < start && !is_marked(cx, addr, start - addr, writes)) || (addr + size > end && !is_marked(cx, end, addr + size - end, writes)))
		return false;
	start = addr < start ? addr : start;
	end = addr + size > end ? addr + size : end;
	*known = (struct hr_run){.tag = start + cx->run_epoch + NOT_AN_ADDRESS, .length = (uint32_t)(end - start)};
	cx->has_runs = true;
	return true;
}

/* A grid takes a pair of runs, though never the first, which is for hulls. */
static bool is_new_grid(struct hr_context *cx, uint64_t addr, struct axis row, struct axis column, uint64_t size, bool writes)
{
	if (row.stride >= HR_MAX_STRIDE || (row.count | column.count | column.stride) > INT32_MAX)
		return true;
	int32_t shape = hr_shape((int32_t)row.stride, size, writes);
	struct hr_run *pair = runs_of(cx) + ((((addr + (uint32_t)shape) * POINT_HASH >> 24) % (HR_RUNS / 2)) ?: 1) * 2;
	uint64_t tag = addr + cx->run_epoch + NOT_AN_ADDRESS;
	if (pair[0].tag == tag && pair[0].shape == shape && pair[0].length >= row.count && pair[1].tag == tag &&
	    pair[1].shape == (int32_t)column.stride && pair[1].length >= column.count)
		return false;
	pair[0] = (struct hr_run){tag, (uint32_t)row.count, shape};
	pair[1] = (struct hr_run){tag, (uint32_t)column.count, (int32_t)column.stride};
	cx->has_runs = true;
	return true;
}

/* Returns how many rows are marked before the first that is not. */
__attribute__((noinline)) static uint64_t count_marked(struct hr_context *cx, uint64_t addr, uint64_t span, struct axis column, bool writes)
{
	uint64_t count = 0;
	if (column.stride % HR_GRANULE == 0 && addr % HR_GRANULE + span <= HR_GRANULE) {
		uint64_t bytes = ((1ull << span) - 1) << addr % HR_GRANULE;
		for (addr &= -HR_GRANULE; count < column.count && !(unseen_in(cx, addr, writes) & bytes); addr += column.stride)
			count++;
		return count;
	}
	for (; count < column.count && is_marked(cx, addr, span, writes); addr += column.stride)
		count++;
	return count;
}

/* Marks each of a column of single accesses, and records each streak of new ones as a whole. */
static void record_column(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, struct axis column)
{
	uint64_t size = hr_size_of(probe);
	bool writes = probe->kind != HR_READ;
	while (column.count) {
		uint64_t marked = count_marked(cx, addr, size, column, writes), streak = 0;
		addr += marked * column.stride;
		column.count -= marked;
		while (streak < column.count && hr_is_first_touch(cx, addr + streak * column.stride, size, writes))
			streak++;
		if (streak == 1)
			hr_record_probe(cx, probe, addr, size);
		else if (streak)
			hr_record_strided(cx, probe, addr, column.stride, streak);
		/* The access that ended the streak is marked. */
		streak += streak < column.count;
		addr += streak * column.stride;
		column.count -= streak;
	}
}

static void record_grid(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, struct axis row, struct axis column)
{
	uint64_t size = hr_size_of(probe), hull = reach_of(row) + reach_of(column) + size;
	bool writes = probe->kind != HR_READ;
	bool is_compact = hull <= LARGEST_HULL && hull <= SPARSEST_HULL * size * row.count * column.count;
	if (hull <= HR_LONGEST_SWEEP) {
		if (is_marked(cx, addr, hull, writes))
			return;
	} else if ((column.count > 1 && !is_new_grid(cx, addr, row, column, size, writes)) || (is_compact && is_hull_marked(cx, addr, hull, writes, column.count > 1))) {
		return;
	}
	/* Rows are best where memory is closest together. */
	if (column.count > 1 && column.stride < row.stride && row.count > 1) {
		struct axis held = row;
		row = column;
		column = held;
	}
	if (row.count == 1) {
		if (column.count > 1 && column.stride > size && is_compact)
			record_column(cx, probe, addr, column);
		else
			hr_record_run(cx, probe, addr, column.stride, column.count);
	} else if (column.stride % row.stride == 0 && column.stride <= row.stride * row.count) {
		hr_record_run(cx, probe, addr, row.stride, row.count + reach_of(column) / row.stride);
	} else {
		uint64_t span = reach_of(row) + size;
		for (; column.count; column.count--, addr += column.stride) {
			if (column.count > ROWS_AHEAD && span <= LONGEST_FETCHED)
				fetch_marks(cx, addr + ROWS_AHEAD * column.stride, span);
			if (span > HR_LONGEST_SWEEP || !is_marked(cx, addr, span, writes))
				hr_record_run(cx, probe, addr, row.stride, row.count);
		}
	}
}

/* args: the slot of a track, the access's offset from that, its stride, and the number of rows.
 * A stride of 0 means that the track has it, and that the distance is to the last access. */
void hr_probe_nest(const struct hr_probe *probe)
{
	struct hr_context *cx = hr_begin_probe();
	if (!cx)
		return;
	const uint64_t *args = cx->scratch.args;
	const struct track *track = (const struct track *)&cx->scratch.loops[args[0]];
	int64_t stride = (int64_t)args[2] ?: track->by;
	int64_t count = (stride ? track->distance / stride : 0) + !args[2];
	if (count > 0) {
		uint64_t lowest = track->last + args[1];
		struct axis row = upwards(&lowest, stride, (uint64_t)count), column = upwards(&lowest, -track->pitch, args[3]);
		record_grid(cx, probe, lowest, row, column);
	}
	hr_leave(cx);
}
