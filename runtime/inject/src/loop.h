/* What loop.c and nest.c share. */
#ifndef HR_LOOP_H
#define HR_LOOP_H

#include "runtime.h"

/* That of a struct hr_run. */
static inline int32_t hr_shape(int32_t stride, uint64_t size, bool writes) { return (int32_t)((uint32_t)stride << 7 | (size - 1) << 1 | writes); }

/* Records accesses that go up from addr, unless the filter has them. The thread is busy. */
void hr_record_run(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, uint64_t stride, uint64_t count);

#endif
