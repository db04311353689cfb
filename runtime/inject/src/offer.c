/* Offers: stores that may hand an object to another thread, or raise a flag that
 * nobody has polled yet. Each empties the filter, so that a write made after it is not
 * hidden by one made before. That is too dear for a thread's own data, so each has a share. */
#include "runtime.h"

#include <errno.h>
#include <sys/mman.h>

#define SHARE (1u << 31)
#define COST_OF_OFFER (SHARE / 1024)
#define COST_OF_FLAG (SHARE / 64)
#define COST_OF_LOOKING (SHARE / 65536)
#define NO_POINTER ((uint64_t)-2)

static uint32_t *shares_used(struct hr_context *cx) { return (uint32_t *)((char *)cx + CX_OFFERS); }

void hr_renew_offers(struct hr_context *cx) { memset(shares_used(cx), 0, HR_OFFER_SLOTS * sizeof(uint32_t)); }

/* A number may have the size of an address, and the program's data must stay out of the trace. This msync does nothing else. */
static bool is_address(const struct hr_context *cx, uint64_t value)
{
	static uint64_t last_page;
	uint64_t page = value & -HR_PAGE;
	if (value == cx->newest_block || page == last_page || value - cx->stack < cx->stack_size)
		return true;
	if (sys(msync, page, 1, MS_ASYNC) == -ENOMEM)
		return false;
	last_page = page;
	return true;
}

/* args: the place, the value, and the store's slot. */
void hr_probe_offer(const struct hr_probe *probe)
{
	struct hr_context *cx = hr_current();
	uint64_t place = cx->scratch.args[0], value = cx->scratch.args[1], base;
	uint32_t *used = shares_used(cx) + cx->scratch.args[2];
	if (cx->muted.any || (value != NO_POINTER && !hr_looks_like_pointer(value))) {
		*used += COST_OF_LOOKING;
		return;
	}
	hr_enter(cx);
	if (!cx->muted.any) {
		uint64_t pointer = value != NO_POINTER && is_address(cx, value) ? value : 0;
		/* A new block that goes to a global is the likeliest offer, and no commoner than malloc. */
		if (value == cx->newest_block && hr_module_at(place, &base))
			cx->newest_block = 0;
		else
			*used += value == NO_POINTER ? COST_OF_FLAG : COST_OF_OFFER;
		hr_record_offer(cx, probe, place, pointer);
		hr_new_epoch(cx);
	}
	hr_leave(cx);
}
