/* Quiet code keeps no shadow stack, so a thread that leaves it unwinds the real one. */
#include "runtime.h"

#define MOST_FRAMES 64

/* A call in either copy of a function. Addresses count from struct hr_traced_module. */
struct hr_call {
	int32_t end;
	int32_t original; /* 0 for a call of the runtime */
	int32_t traced_end;
	uint32_t frame_size : 31, from_rbp : 1; /* the distance to the CFA */
	int32_t rbp_at;                         /* from the CFA; 0 if rbp is the caller's */
};
_Static_assert(sizeof(struct hr_call) == 20, "the rewriter must agree");

static const struct hr_call *call_ending_at(const struct hr_traced_module *module, uint64_t addr)
{
	const struct hr_call *first = (const struct hr_call *)((const char *)module + module->calls);
	int64_t end = (int64_t)(addr - (uint64_t)module);
	for (uint32_t count = module->call_count; count > 1; count -= count / 2)
		first += first[count / 2].end <= end ? count / 2 : 0;
	return module->call_count && first->end == end ? first : NULL;
}

/* frame points at the saved rbp and return address of a routine. Each caller that is found will
 * go on in traced code, which pops its frame. The search ends at code that was not rewritten. */
void hr_rebuild_stack(struct hr_context *cx, uint64_t *frame)
{
	uint64_t *calls = hr_frame_calls(cx), *stacks = hr_frame_stacks(cx), rbp = frame[0], *returns_to = frame + 1;
	uint16_t count = 0;
	while (count < MOST_FRAMES) {
		const struct hr_traced_module *module = hr_traced_module_at(*returns_to);
		const struct hr_call *call = module ? call_ending_at(module, *returns_to) : NULL;
		if (!call)
			break;
		uint64_t rsp = (uint64_t)(returns_to + 1);
		if (call->original) {
			*returns_to = (uint64_t)module + call->traced_end;
			calls[++count] = (uint64_t)module + call->original;
			stacks[count] = rsp;
		}
		uint64_t cfa = (call->from_rbp ? rbp : rsp) + call->frame_size;
		/* Unwind rules can be wrong, and only the thread's own stack has known bounds. */
		if (cfa <= rsp || rsp < cx->stack || cfa - cx->stack > cx->stack_size)
			break;
		if (call->rbp_at)
			rbp = *(uint64_t *)(cfa + call->rbp_at);
		returns_to = (uint64_t *)cfa - 1;
	}
	for (uint16_t low = 1, high = count; low < high; low++, high--) {
		uint64_t call = calls[low], stack = stacks[low];
		calls[low] = calls[high];
		stacks[low] = stacks[high];
		calls[high] = call;
		stacks[high] = stack;
	}
	stacks[HR_FRAMES] = 0;
	cx->top = count;
}
