/* Flags: places that some thread polls. A plain store to one is a release and a
 * poll is an acquire, so both are recorded in order, past the filter. */
#include "runtime.h"

/* A flag that is stored to this often with no poll has become something else. */
#define MOST_UNHEARD 4096
#define POLLS 128

/* What a thread saw when it last polled. Until that changes, it has nothing new to acquire. */
struct poll {
	uint64_t addr, value;
	uint32_t releases;
	uint32_t thread : 31, knows_value : 1;
};
_Static_assert(CX_POLLS + POLLS * sizeof(struct poll) <= CX_OFFERS, "they lie between the two");

bool hr_has_flags;

/* IF_FLAG in probe.S looks in the same slot. */
static uint32_t slot_of(uint64_t addr) { return (uint32_t)addr * POINT_HASH >> (32 - HR_FLAG_BITS); }
static struct hr_flag *flag_at(uint64_t addr) { return &hr_process->flags[slot_of(addr)]; }
static struct poll *poll_at(struct hr_context *cx, uint64_t addr) { return (struct poll *)((char *)cx + CX_POLLS) + slot_of(addr) % POLLS; }
static bool is_of(const struct poll *poll, const struct hr_context *cx, uint64_t addr) { return poll->addr == addr && poll->thread == cx->number; }

uint64_t hr_value_at(uint64_t addr, unsigned size)
{
	return size == 1   ? *(volatile uint8_t *)addr
	       : size == 2 ? *(volatile uint16_t *)addr
	       : size == 4 ? *(volatile uint32_t *)addr
			   : *(volatile uint64_t *)addr;
}

void hr_count_release(struct hr_context *cx, uint64_t addr)
{
	struct hr_flag *flag = flag_at(addr);
	if (!hr_has_flags || flag->addr != addr)
		return;
	uint32_t before = __atomic_fetch_add(&flag->releases, 1, __ATOMIC_SEQ_CST);
	struct poll *poll = poll_at(cx, addr);
	if (is_of(poll, cx, addr) && poll->releases == before) {
		poll->releases++;
		poll->knows_value = false;
	}
	if (++flag->unheard > MOST_UNHEARD)
		flag->addr = 0;
}

void hr_release_flag(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, uint64_t arg)
{
	hr_record_ordered(cx, probe, addr, arg);
	hr_count_release(cx, addr);
	hr_new_epoch(cx);
	cx->splits_group = true;
}

/* Makes every thread's next store to addr miss its filter. Returns what the record
 * of the poll says of stores that were made before. */
static uint64_t learn(struct hr_context *cx, struct hr_flag *flag, uint64_t addr, unsigned size)
{
	uint64_t base, storer = 0;
	hr_has_flags = true;
	flag->unheard = 0;
	if (__atomic_exchange_n(&flag->addr, addr, __ATOMIC_SEQ_CST) != addr)
		__atomic_add_fetch(&flag->releases, 1, __ATOMIC_SEQ_CST);
	bool is_global = hr_module_at(addr, &base);
	for (struct hr_context *other = __atomic_load_n(&hr_process->contexts, __ATOMIC_ACQUIRE); other; other = other->next_of_all)
		if (hr_unmark_store(other, addr, size, is_global) && other != cx)
			storer = other->stream + 1;
	return HR_MOVE_LEARNS | storer << HR_MOVE_STORER_SHIFT;
}

void hr_poll_flag(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr)
{
	unsigned size = probe->size_less_one + 1u;
	struct hr_flag *flag = flag_at(addr);
	struct poll *poll = poll_at(cx, addr);
	/* A release is counted before it is made, so the count is read last. */
	uint64_t value = hr_value_at(addr, size), arg = HR_MOVE_IS_FLAG;
	uint32_t releases = __atomic_load_n(&flag->releases, __ATOMIC_ACQUIRE);
	bool is_known = flag->addr == addr;
	if (flag->unheard)
		flag->unheard = 0;
	if (is_known && is_of(poll, cx, addr) && poll->releases == releases) {
		if (!poll->knows_value || poll->value == value) {
			poll->value = value;
			poll->knows_value = true;
			return;
		}
		is_known = false; /* the store may have slipped past while the flag was being learnt */
	}
	if (!is_known) {
		arg |= learn(cx, flag, addr, size) | (value == 1 ? HR_MOVE_SAW_ONE : 0);
		releases = __atomic_load_n(&flag->releases, __ATOMIC_ACQUIRE);
	}
	if (size == 8 && hr_looks_like_pointer(value))
		arg |= HR_MOVE_SAW_POINTER;
	*poll = (struct poll){addr, value, releases, cx->number, true};
	hr_record_ordered(cx, probe, addr, arg);
	/* A plain load of an atomic acquires when its stretch ends, so the next stretch needs its own. */
	hr_new_epoch(cx);
}
