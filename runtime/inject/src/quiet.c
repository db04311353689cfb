/* Moves a thread between quiet and traced code, and charges it for the latter.
 *
 * A thread that is not muted as quiet runs only traced code, and what that calls. The
 * converse need not hold: traced code that finds itself muted leaves at its next check. */
#include "runtime.h"

#define TICK_EVERY HR_MICROSECONDS(100)
#define LONGEST_PERIOD 32768
#define TIMED_EVERY 16
/* Estimates for what is too short to time, and bounds for what may have been preempted or blocked. */
#define COST_OF_TICK 150
#define COST_OF_EVENT 50
#define MOST_FOR_EVENT 2000
#define MOST_FOR_CHECK 600
#define MOST_FOR_ENTERING HR_MICROSECONDS(10)

/* Quiet code's plain moves are not seen, and any of them may be a release or an acquire.
 * So a thread releases one object as it goes quiet, which polls and locked instructions
 * acquire. Those release another, which a thread acquires as it stops being quiet. */
enum unseen { STORES, LOADS };
static struct {
	uint32_t releases;
	bool has_begun; /* some hot code has such moves */
} __attribute__((aligned(64))) unseen[2];

static void release_unseen(struct hr_context *cx, enum unseen moves)
{
	hr_record_event(cx, VIA(RELEASE, ""), (uint64_t)&unseen[moves], 0);
	uint32_t before = __atomic_fetch_add(&unseen[moves].releases, 1, __ATOMIC_SEQ_CST);
	cx->pace.heard[moves] += cx->pace.heard[moves] == before;
}

static void acquire_unseen(struct hr_context *cx, enum unseen moves)
{
	if (hr_arms_spots && !__atomic_load_n(&unseen[moves].has_begun, __ATOMIC_ACQUIRE))
		return;
	uint32_t releases = __atomic_load_n(&unseen[moves].releases, __ATOMIC_ACQUIRE);
	if (releases != cx->pace.heard[moves])
		hr_record_event(cx, VIA(ACQUIRE, ""), (uint64_t)&unseen[moves], 0);
	cx->pace.heard[moves] = releases;
}

void hr_expect_unseen(enum hr_kind kind)
{
	if (kind & HR_WRITE && !unseen[STORES].has_begun)
		unseen[STORES].has_begun = true;
	if (kind & HR_READ && !unseen[LOADS].has_begun)
		unseen[LOADS].has_begun = true;
}

void hr_release_to_unseen_loads(struct hr_context *cx) { release_unseen(cx, LOADS); }
void hr_acquire_unseen_stores(struct hr_context *cx) { acquire_unseen(cx, STORES); }

static void mute(struct hr_context *cx)
{
	cx->muted.quiet = true;
	cx->pace.checks = -1;
	cx->pace.quiet_owner = cx->owner;
	cx->top = 0;
}

void hr_start_quiet(struct hr_context *cx)
{
	cx->pace = (struct hr_pace){.period = 1};
	mute(cx);
}

/* Returns whether a window is open, having told the trace if it is a new one. */
static bool join_window(struct hr_context *cx)
{
	union hr_window window = {.whole = __atomic_load_n(&hr_window.whole, __ATOMIC_ACQUIRE)};
	if (window.is_open && window.number != cx->pace.window) {
		cx->pace.window = window.number;
		hr_record_event(cx, VIA(RESUME, ""), 0, window.number);
		hr_new_epoch(cx);
	}
	return window.is_open;
}

/* Without these, the detector would lose count of threads. */
#define EVEN_IN_GAPS (1u << HR_SPAWN | 1u << HR_BEGIN | 1u << HR_END | 1u << HR_JOIN | 1u << HR_DETACH | 1u << HR_STACK | 1u << HR_BARRIER_INIT)

/* Returns whether an event is to be recorded. If not, nor may what follows it be. */
bool hr_attend(struct hr_context *cx, enum hr_kind kind)
{
	struct hr_pace *pace = &cx->pace;
	if (kind == HR_BEGIN)
		return true;
	pace->timed_since = 0;
	if (cx->muted.quiet && hr_window.is_open) {
		pace->owed_for_sync += COST_OF_EVENT;
		if (++pace->events % TIMED_EVERY == 0) {
			hr_settle(cx, __builtin_ia32_rdtsc());
			if (pace->burst != hr_process->budget.burst)
				pace->countdown = 0;
			pace->timed_since = __builtin_ia32_rdtsc();
		}
	}
	if (join_window(cx))
		return true;
	pace->timed_since = 0;
	hr_go_quiet(cx);
	return EVEN_IN_GAPS >> kind & 1;
}

static uint64_t time_since(uint64_t since, uint64_t most)
{
	uint64_t time = __builtin_ia32_rdtsc() - since;
	return time < most ? time : most;
}

void hr_charge_timed(struct hr_context *cx)
{
	cx->pace.owed_for_sync += TIMED_EVERY * time_since(cx->pace.timed_since, MOST_FOR_EVENT);
	cx->pace.timed_since = 0;
}

void hr_go_quiet(struct hr_context *cx)
{
	struct hr_pace *pace = &cx->pace;
	if (cx->muted.quiet) {
		mute(cx);
		return;
	}
	uint64_t checks = (uint64_t)(pace->granted - pace->checks);
	mute(cx);
	release_unseen(cx, STORES);
	uint64_t time = time_since(pace->traced_since, MOST_FOR_ENTERING + MOST_FOR_CHECK * checks);
	pace->owed += time;
	pace->traced += time;
}

/* frame is that of the routine that quiet code called, or NULL if the thread has no callers. */
void hr_go_traced(struct hr_context *cx, int32_t checks, uint64_t since, uint64_t *frame)
{
	struct hr_pace *pace = &cx->pace;
	if (hr_is_muted_but_for_quiet(cx) || hr_stopped || !join_window(cx))
		return;
	acquire_unseen(cx, LOADS);
	if (frame)
		hr_rebuild_stack(cx, frame);
	hr_new_epoch(cx);
	pace->traced_since = since;
	pace->checks = pace->granted = checks;
	pace->quiet_owner = 0;
	cx->muted.quiet = false;
}

/* Traced code has used up its checks or is returning to an unknown caller, or control has
 * come to quiet code by an exception or a long jump. */
void hr_probe_leave(void)
{
	struct hr_context *cx = hr_current();
	if (cx->muted.quiet) {
		mute(cx);
		return;
	}
	hr_enter(cx);
	hr_go_quiet(cx);
	hr_settle(cx, __builtin_ia32_rdtsc());
	hr_leave(cx);
}

/* Quiet code has counted down. This is the only clock that the controller has. */
void hr_probe_tick(__attribute__((unused)) const void *probe, uint64_t *frame)
{
	struct hr_context *cx = hr_current();
	struct hr_pace *pace = &cx->pace;
	if (cx->muted.stopped) {
		pace->countdown = INT32_MAX;
		return;
	}
	hr_enter(cx);
	hr_go_quiet(cx);
	uint64_t now = __builtin_ia32_rdtsc(), passed = now - pace->ticked_at;
	uint64_t fitting = passed < TICK_EVERY / 2 ? 2 * pace->period : pace->period * TICK_EVERY / passed;
	pace->period = fitting < 1 ? 1 : fitting < LONGEST_PERIOD ? fitting : LONGEST_PERIOD;
	pace->countdown = (int32_t)pace->period - 1;
	pace->ticked_at = now;
	pace->owed += COST_OF_TICK;
	hr_settle(cx, now);
	uint32_t burst = __atomic_load_n(&hr_process->budget.burst, __ATOMIC_RELAXED);
	if (burst != pace->burst) {
		pace->burst = burst;
		hr_go_traced(cx, hr_burst_length(), now, frame);
	}
	hr_leave(cx);
}

/* After a poll whose place quiet code may store to unseen. It may have changed and changed back. */
void hr_probe_overhear(void)
{
	struct hr_context *cx = hr_begin_ordered_probe();
	if (!cx)
		return;
	if (hr_attend(cx, HR_ACQUIRE))
		acquire_unseen(cx, STORES);
	hr_leave(cx);
}
