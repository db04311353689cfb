/* A spot is a block of quiet code that has accesses. While it is cold, a jump to its
 * traced twin lies over its first bytes. Once it is hot they are put back, and it costs nothing. */
#include "runtime.h"

#include <sys/mman.h>

#define JUMP_SIZE 5
#define HOT 8
#define OVERDUE 24
#define ARMED_NO_MORE UINT8_MAX
/* Cold code is followed for so many checks, and for half as many each time that it runs again soon. */
#define FIRST_CHECKS 64
#define COST_OF_REFUSAL 400
#define TIME_SHIFT 17
#define RARE_AFTER (HR_MICROSECONDS(20000) >> TIME_SHIFT)

struct hr_spot {
	int32_t place;            /* from this structure. The five bytes lie within one aligned word */
	uint8_t other[JUMP_SIZE]; /* whichever of the jump and the code is not there */
	uint8_t runs;
	uint16_t ran_at;
};
_Static_assert(sizeof(struct hr_spot) == 12, "the rewriter must agree");

bool hr_arms_spots;

static uint64_t place_of(const struct hr_spot *spot) { return (uint64_t)spot + spot->place; }

/* One aligned store, which a processor that is running the code sees whole or not at all. */
static void swap(struct hr_spot *spot)
{
	uint64_t *word = (uint64_t *)(place_of(spot) & -8), shift = 8 * (place_of(spot) & 7), other = 0, before = *word >> shift;
	__builtin_memcpy(&other, spot->other, JUMP_SIZE);
	__atomic_store_n(word, *word ^ ((before ^ other) & ((1ull << 8 * JUMP_SIZE) - 1)) << shift, __ATOMIC_RELAXED);
	__builtin_memcpy(spot->other, &before, JUMP_SIZE);
}

/* Returns how many of the spots it has swapped: those that have run so often. The caller holds module_lock. */
static uint64_t swap_all(struct hr_spot *first, struct hr_spot *last, uint8_t least_runs)
{
	uint64_t start = place_of(first) & -HR_PAGE, size = place_of(last) + JUMP_SIZE - start, count = 0;
	if (sys(mprotect, start, size, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
		return 0;
	if (!least_runs)
		sys(madvise, start, size, MADV_POPULATE_WRITE);
	for (struct hr_spot *spot = first; spot <= last; spot++) {
		if (spot->runs < least_runs || spot->runs == ARMED_NO_MORE)
			continue;
		if (least_runs)
			__atomic_store_n(&spot->runs, ARMED_NO_MORE, __ATOMIC_RELAXED);
		swap(spot);
		count++;
	}
	sys(mprotect, start, size, PROT_READ | PROT_EXEC);
	return count;
}

/* No other thread may be in the module's code, as it could be between two instructions that a jump covers. */
void hr_arm_spots(struct hr_traced_module *module)
{
	static bool has_complained;
	struct hr_spot *spots = (struct hr_spot *)((char *)module + module->spots);
	if (!hr_arms_spots || module->is_armed || !module->spot_count)
		return;
	module->is_armed = true;
	if (!swap_all(spots, spots + module->spot_count - 1, 0) && !has_complained) {
		has_complained = true;
		hr_expect_unseen(HR_UPDATE);
		hr_say("cold code is traced only in bursts, since this process may not change its own code", "", "");
	}
}

/* Changing a page's rights is dear, so its hot neighbours go with it. Returns the time up to which it has charged. */
static uint64_t disarm(struct hr_context *cx, struct hr_spot *spot, uint64_t since)
{
	enum { NEIGHBOURS = 512 };
	const struct hr_traced_module *module = hr_traced_module_at((uint64_t)spot);
	struct hr_spot *spots = module ? (struct hr_spot *)((char *)module + module->spots) : spot, *first = spot, *last = spot;
	for (struct hr_spot *other = spot - spots > NEIGHBOURS ? spot - NEIGHBOURS : spots; module && other < spots + module->spot_count && other - spot < NEIGHBOURS; other++) {
		if (other->runs > HOT && other->runs != ARMED_NO_MORE) {
			first = other < first ? other : first;
			last = other > last ? other : last;
		}
	}
	hr_acquire(&hr_process->module_lock);
	if (spot->runs != ARMED_NO_MORE) {
		__atomic_store_n(&spot->runs, OVERDUE + 1, __ATOMIC_RELAXED);
		__atomic_add_fetch(&hr_process->budget.measures[HR_HOT_SPOTS], swap_all(first, last, HOT + 1), __ATOMIC_RELAXED);
	}
	__atomic_store_n(&spot->runs, ARMED_NO_MORE, __ATOMIC_RELAXED);
	hr_release(&hr_process->module_lock);
	uint64_t time = __builtin_ia32_rdtsc() - since;
	cx->pace.owed += time < HR_MICROSECONDS(50) ? time : HR_MICROSECONDS(50);
	return since + time;
}

/* A spot that runs seldom enough is kept. The more that has cost, the more seldom it must be. */
static bool has_cooled(uint16_t pause) { return pause >= 2 + (__atomic_load_n(&hr_process->budget.warmth, __ATOMIC_RELAXED) >> TIME_SHIFT); }

/* A spot's jump has been taken. The probe's kind says what plain moves the spot has. */
void hr_probe_spot(const struct hr_probe *probe, uint64_t *frame)
{
	struct hr_context *cx = hr_current();
	struct hr_spot *spot = (struct hr_spot *)((char *)(probe + 1) + probe->place);
	uint64_t now = __builtin_ia32_rdtsc();
	hr_enter(cx);
	hr_go_quiet(cx);
	uint8_t before = __atomic_load_n(&spot->runs, __ATOMIC_RELAXED);
	uint16_t pause = (uint16_t)(now >> TIME_SHIFT) - spot->ran_at;
	enum hr_heat heat = !before ? HR_NEW : pause > RARE_AFTER && pause < UINT16_MAX ? HR_RARE : HR_WARM;
	unsigned runs = 1 + (heat != HR_WARM ? 0 : before);
	bool is_kept = heat == HR_WARM && before <= HOT && has_cooled(pause);
	if (is_kept && runs > HOT / 2 + 1)
		runs = HOT / 2 + 1;
	spot->ran_at = (uint16_t)(now >> TIME_SHIFT);
	if (runs > HOT)
		hr_expect_unseen(probe->kind);
	if (before == ARMED_NO_MORE || runs > OVERDUE) {
		now = disarm(cx, spot, now);
	} else {
		__atomic_compare_exchange_n(&spot->runs, &before, (uint8_t)runs, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
		if (hr_process->has_threads && !hr_is_muted_but_for_quiet(cx))
			hr_admit(heat);
	}
	hr_go_traced(cx, runs < HOT ? FIRST_CHECKS >> runs : 0, now, frame);
	cx->pace.is_warm = is_kept && !cx->muted.quiet;
	if (cx->muted.quiet)
		cx->pace.owed += COST_OF_REFUSAL;
	hr_leave(cx);
}
