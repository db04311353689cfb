/* Records the runs of loops that the routines of loop.S did not find in the filter. */
#include "runtime.h"

/* args: the first address, the distance from there to the end, and the shape of a struct hr_run. */
void hr_probe_loop(const struct hr_probe *probe)
{
	const uint64_t *args = hr_current()->scratch.args;
	int32_t step = (int32_t)args[2] >> 7;
	uint64_t size = hr_size_of(probe), stride = (uint64_t)(step < 0 ? -step : step) ?: size, distance = args[1];
	struct hr_context *cx = (int64_t)distance > 0 ? hr_begin_probe() : NULL;
	if (!cx)
		return;
	uint64_t steps = stride & (stride - 1) ? (distance - 1) / stride : (distance - 1) >> __builtin_ctzll(stride);
	uint64_t span = steps * stride + size, lowest = step < 0 ? args[0] + size - span : args[0];
	bool writes = probe->kind != HR_READ;
	if (distance > HR_LONGEST_SWEEP || step < 0 || stride < size || stride > HR_GRANULE || stride & (stride - 1))
		hr_is_new_run(cx, args[0], distance, (int32_t)args[2]);
	if (stride > size && steps) {
		if (hr_is_first_stride(cx, lowest, size, stride, steps + 1, writes))
			hr_record_strided(cx, probe, lowest, stride, steps + 1);
	} else if (hr_is_first_touch(cx, lowest, span, writes)) {
		hr_record_probe(cx, probe, lowest, span);
	}
	hr_leave(cx);
}

/* The arguments of `walk`, with a stride too long for one record. */
void hr_probe_leap(const struct hr_probe *probe)
{
	const uint64_t *args = hr_current()->scratch.args;
	for (int64_t step = 0; step <= (int64_t)args[1] / (int64_t)args[3]; step++)
		hr_record_range(probe, args[0] + (uint64_t)step * args[3], hr_size_of(probe));
}
