/* The less common work of probes, reached through the thunks of probe.S. */
#include "runtime.h"

void hr_record_range(const struct hr_probe *probe, uint64_t addr, uint64_t size)
{
	struct hr_context *cx = size ? hr_begin_probe() : NULL;
	if (!cx)
		return;
	if (hr_is_first_touch(cx, addr, size, probe->kind != HR_READ))
		hr_record_probe(cx, probe, addr, size);
	hr_leave(cx);
}

/* args: the address. APPEND has given up, and left the thread busy. */
void hr_probe_access(const struct hr_probe *probe)
{
	struct hr_context *cx = hr_current();
	hr_enter(cx);
	if (!cx->muted.any)
		hr_record_probe(cx, probe, cx->scratch.args[0], hr_size_of(probe));
	hr_leave(cx);
}

/* The filter misses often although nothing is recorded. The thread is busy. */
void hr_probe_idle(void)
{
	hr_grow_filter(hr_current());
	hr_leave(hr_current());
}

/* args: the address and the size. */
void hr_probe_range(const struct hr_probe *probe)
{
	const uint64_t *args = hr_current()->scratch.args;
	hr_record_range(probe, args[0], args[1]);
}

static bool going_down(void) { return __builtin_ia32_readeflags_u64() & 0x400; }

/* Before a repeated move or store. args: the pointer and rcx. */
void hr_probe_string(const struct hr_probe *probe)
{
	const uint64_t *args = hr_current()->scratch.args;
	uint64_t size = args[1] * hr_size_of(probe);
	hr_record_range(probe, going_down() ? args[0] + hr_size_of(probe) - size : args[0], size);
}

/* After a repeated comparison, which may have stopped early. args: the same. */
void hr_probe_scanned(const struct hr_probe *probe)
{
	const struct hr_scratch *scratch = &hr_current()->scratch;
	uint64_t size = (scratch->count - scratch->args[1]) * hr_size_of(probe);
	hr_record_range(probe, going_down() ? scratch->args[0] + hr_size_of(probe) : scratch->args[0] - size, size);
}

/* How the lanes of a masked access lie, as the rewriter packs it. */
struct lanes {
	uint8_t count;
	uint8_t index_size; /* of a gather or scatter, whose indices are in the vector; else 0 */
	uint8_t scale;
	uint8_t packed;
};

/* args: the base address, the mask and a struct lanes. The probe's size is one lane's. */
void hr_probe_lanes(const struct hr_probe *probe)
{
	struct hr_context *cx = hr_begin_probe();
	if (!cx)
		return;
	const struct hr_scratch *scratch = &cx->scratch;
	struct lanes lanes;
	memcpy(&lanes, &scratch->args[2], sizeof lanes);
	for (int64_t lane = 0, enabled = 0; lane < lanes.count; lane++) {
		if (!(scratch->args[1] >> lane & 1))
			continue;
		int64_t offset = (lanes.packed ? enabled++ : lane) * (int64_t)hr_size_of(probe);
		if (lanes.index_size == 8)
			offset = (int64_t)scratch->vector[lane] * lanes.scale;
		else if (lanes.index_size == 4)
			offset = (int64_t)(int32_t)(scratch->vector[lane / 2] >> lane % 2 * 32) * lanes.scale;
		hr_record_probe(cx, probe, scratch->args[0] + offset, hr_size_of(probe));
	}
	hr_leave(cx);
}

/* args: the address, which the instruction may overwrite the registers of. */
static inline void begin_atomic(const struct hr_probe *probe, bool acquires)
{
	static const uint32_t no_tickets;
	struct hr_scratch *scratch = &hr_current()->scratch;
	scratch->atomic = scratch->args[0];
	if (hr_is_scheduled())
		hr_step_at(HR_ATOMIC_BEGIN, scratch->atomic, hr_size_of(probe));
	scratch->tickets = &no_tickets;
	scratch->ticket_sum = 0;
	struct hr_context *cx = hr_begin_ordered_probe();
	if (!cx)
		return;
	hr_begin_atomic(cx, probe, scratch->atomic, acquires);
	hr_leave(cx);
}

/* An exchange may take a lock that a plain store released, so it must be dated afterwards.
 * Arithmetic acquires beforehand, and again only if another thread has come in between. */
void hr_probe_atomic_begin(const struct hr_probe *probe) { begin_atomic(probe, false); }
void hr_probe_count_begin(const struct hr_probe *probe) { begin_atomic(probe, true); }

void hr_probe_atomic_end(const struct hr_probe *probe)
{
	struct hr_context *cx = hr_begin_ordered_probe();
	if (!cx)
		return;
	hr_end_atomic(cx, probe, cx->scratch.atomic);
	hr_leave(cx);
}

/* In quiet code the beginning may have fallen in a gap. args: still the address. */
void hr_probe_late_atomic_end(const struct hr_probe *probe)
{
	hr_current()->scratch.atomic = hr_current()->scratch.args[0];
	hr_probe_atomic_end(probe);
}

/* After a load that waits for another thread. args: the address. */
void hr_probe_poll(const struct hr_probe *probe)
{
	struct hr_context *cx = hr_begin_ordered_probe();
	if (!cx)
		return;
	if (likely(!hr_has_budget()) || hr_attend(cx, HR_READ))
		hr_poll_flag(cx, probe, cx->scratch.args[0]);
	hr_leave(cx);
	if (hr_is_scheduled())
		hr_step_at(HR_READ, cx->scratch.args[0], hr_size_of(probe));
}

static void release_flag(const struct hr_probe *probe, uint64_t arg)
{
	struct hr_context *cx = hr_current();
	hr_enter(cx);
	if (!hr_is_muted_but_for_quiet(cx))
		hr_release_flag(cx, probe, cx->scratch.args[0], arg);
	hr_leave(cx);
}

/* Before a store that the rewriter knows to be to a flag, and one that IF_FLAG
 * has found to be. args: the address. */
void hr_probe_publish(const struct hr_probe *probe) { release_flag(probe, HR_MOVE_IS_FLAG); }
void hr_probe_flagged(const struct hr_probe *probe) { release_flag(probe, 0); }

/* Control has come back to a function other than by a matching return: through
 * an exception, longjmp or a change of stack. args: its stack pointer. */
void hr_probe_unwound(void)
{
	enum { SEARCH_DEPTH = 64, BLANK_FRAMES = 24 };
	struct hr_context *cx = hr_current();
	uint64_t *stacks = hr_frame_stacks(cx), sp = cx->scratch.args[0];
	/* The call's own frame may lie below frames of an alternate signal stack. */
	for (uint16_t frame = cx->top; frame > 0 && cx->top - frame < SEARCH_DEPTH; frame--) {
		if (stacks[frame] == sp) {
			cx->top = frame - 1;
			return;
		}
	}
	bool at_home = sp - cx->stack < cx->stack_size;
	while (cx->top > 0 && (stacks[cx->top] - cx->stack >= cx->stack_size || (at_home && stacks[cx->top] <= sp)))
		cx->top--;
	/* A fiber's callers are not known. Blank frames stand for them, which it can return through. */
	for (int blanks = at_home ? 0 : BLANK_FRAMES; blanks > 0; blanks--) {
		uint16_t frame = cx->top + 1;
		hr_frame_calls(cx)[frame] = stacks[frame] = 0;
		cx->top = frame;
	}
}
