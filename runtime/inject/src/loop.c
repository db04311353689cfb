/* Records the runs of loops that the routines of loop.S did not find in the filter. */
#include "loop.h"

static inline void record_unknown_run(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, uint64_t stride, uint64_t count)
{
	uint64_t size = hr_size_of(probe), span = (count - 1) * stride + size;
	bool writes = probe->kind != HR_READ;
	if (stride > size && count > 1) {
		if (hr_is_first_stride(cx, addr, size, stride, count, writes))
			hr_record_strided(cx, probe, addr, stride, count);
	} else if (hr_is_first_touch(cx, addr, span, writes)) {
		hr_record_probe(cx, probe, addr, span);
	}
}

void hr_record_run(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, uint64_t stride, uint64_t count)
{
	uint64_t size = hr_size_of(probe);
	if (stride >= HR_MAX_STRIDE) {
		for (; count; count--, addr += stride)
			record_unknown_run(cx, probe, addr, size, 1);
	} else if (stride <= size || count == 1 || hr_is_new_run(cx, addr, count * stride, hr_shape((int32_t)stride, size, probe->kind != HR_READ))) {
		record_unknown_run(cx, probe, addr, stride, count);
	}
}

/* args: the first address, the distance from there to the end, and the shape of a struct hr_run. */
__attribute__((noinline)) void hr_probe_loop(const struct hr_probe *probe)
{
	const uint64_t *args = hr_current()->scratch.args;
	int32_t step = (int32_t)args[2] >> 7;
	uint64_t size = hr_size_of(probe), stride = (uint64_t)(step < 0 ? -step : step) ?: size, distance = args[1];
	struct hr_context *cx = (int64_t)distance > 0 ? hr_begin_probe() : NULL;
	if (!cx)
		return;
	uint64_t steps = stride & (stride - 1) ? (distance - 1) / stride : (distance - 1) >> __builtin_ctzll(stride);
	if (distance > HR_LONGEST_SWEEP || step < 0 || stride < size || stride > HR_GRANULE || stride & (stride - 1))
		hr_is_new_run(cx, args[0], distance, (int32_t)args[2]);
	record_unknown_run(cx, probe, step < 0 ? args[0] - steps * stride : args[0], stride, steps + 1);
	hr_leave(cx);
}

/* The same for a sweep of up to HR_LONGEST_SWEEP bytes. Most have no gaps. */
__attribute__((flatten)) void hr_probe_sweep(const struct hr_probe *probe)
{
	const uint64_t *args = hr_current()->scratch.args;
	uint64_t addr = args[0], distance = args[1];
	if (unlikely((uint32_t)args[3] != UINT32_MAX || distance - 1 >= HR_LONGEST_SWEEP)) {
		hr_probe_loop(probe);
		return;
	}
	struct hr_context *cx = hr_begin_probe();
	if (!cx)
		return;
	if (hr_is_first_touch(cx, addr, distance, probe->kind != HR_READ))
		hr_record_probe(cx, probe, addr, distance);
	hr_leave(cx);
}

/* The arguments of `walk`, with a stride too long for one record. */
void hr_probe_leap(const struct hr_probe *probe)
{
	const uint64_t *args = hr_current()->scratch.args;
	for (int64_t step = 0; step <= (int64_t)args[1] / (int64_t)args[3]; step++)
		hr_record_range(probe, args[0] + (uint64_t)step * args[3], hr_size_of(probe));
}
