/* Moves a thread between quiet and traced code, and charges it for the latter.
 *
 * A thread that is not muted as quiet runs only traced code, and what that calls. The
 * converse need not hold: traced code that finds itself muted leaves at its next check. */
#include "runtime.h"

#define TICK_EVERY HR_MICROSECONDS(100)
#define LONGEST_PERIOD 32768
#define TIMED_EVERY 16
#define PIECE 32 /* checks */
/* Estimates for what is too short to time, and bounds for what may have been preempted or blocked. */
#define COST_OF_TICK 150
#define COST_OF_EVENT 50
#define MOST_FOR_EVENT 2000
#define MOST_FOR_STEP 500 /* a check or an event in traced code */
#define MOST_FOR_ENTERING HR_MICROSECONDS(25)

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

/* After an acquire. What it brought may come from a thread that is still traced, and go on by an unseen store.
 * Or it may have come through a quiet thread, from one of its unseen loads. */
void hr_relay_unseen(struct hr_context *cx)
{
	if (!cx->muted.quiet)
		acquire_unseen(cx, LOADS);
	else if (!hr_arms_spots || unseen[STORES].has_begun)
		release_unseen(cx, STORES);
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
	if (!cx->muted.quiet) {
		pace->steps++;
	} else if (hr_window.is_open) {
		pace->owed_for_sync += COST_OF_EVENT;
		if (++pace->events % TIMED_EVERY == 0) {
			hr_settle(cx, __builtin_ia32_rdtsc());
			if (pace->burst != hr_process->budget.burst)
				pace->countdown = HR_AT_ONCE;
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
	uint64_t steps = (uint64_t)(pace->steps - pace->checks);
	mute(cx);
	release_unseen(cx, STORES);
	if (pace->pieces)
		pace->countdown = HR_AT_ONCE;
	uint64_t time = time_since(pace->traced_since, MOST_FOR_STEP * (steps + 1)) + pace->cost_of_entering;
	if (pace->is_warm)
		__atomic_add_fetch(&hr_process->budget.warmth, time, __ATOMIC_RELAXED);
	pace->is_warm = false;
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
	pace->cost_of_entering = time_since(since, MOST_FOR_ENTERING);
	pace->traced_since = __builtin_ia32_rdtsc();
	pace->checks = pace->steps = checks;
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

/* Most bursts come in short pieces, so that they reach past long loops. Each piece
 * begins where a loop turns or ends, or a call returns. */
static int32_t begin_burst(struct hr_context *cx)
{
	enum { UNBROKEN_EVERY = 4 };
	int32_t length = hr_burst_length();
	cx->pace.burst = __atomic_load_n(&hr_process->budget.burst, __ATOMIC_RELAXED);
	cx->pace.pieces = cx->pace.burst % UNBROKEN_EVERY == UNBROKEN_EVERY - 1 ? 0 : length / PIECE / 4;
	return cx->pace.pieces ? PIECE : length;
}

/* Code that is hot in other threads is new to this one. */
void hr_trace_new_thread(struct hr_context *cx)
{
	if (hr_has_credit())
		hr_go_traced(cx, begin_burst(cx), __builtin_ia32_rdtsc(), NULL);
}

static void wind_countdown(struct hr_pace *pace, uint64_t now)
{
	uint64_t passed = now - pace->ticked_at, fitting = passed < TICK_EVERY / 2 ? 2 * pace->period : pace->period * TICK_EVERY / passed;
	if (pace->countdown == -1 && !pace->pieces) {
		pace->period = fitting < 1 ? 1 : fitting < LONGEST_PERIOD ? fitting : LONGEST_PERIOD;
		pace->ticked_at = now;
	}
	if (pace->countdown < 0)
		pace->countdown = (int32_t)pace->period - 1;
}

/* Quiet code has counted down, which is the only clock that the controller has. Or a
 * call has returned to traced code with no checks left. */
void hr_probe_tick(__attribute__((unused)) const void *probe, uint64_t *frame)
{
	struct hr_context *cx = hr_current();
	struct hr_pace *pace = &cx->pace;
	if (cx->muted.stopped) {
		mute(cx);
		pace->countdown = INT32_MAX;
		return;
	}
	hr_enter(cx);
	hr_go_quiet(cx);
	uint64_t now = __builtin_ia32_rdtsc();
	wind_countdown(pace, now);
	pace->owed += COST_OF_TICK;
	hr_settle(cx, now);
	if (pace->burst != __atomic_load_n(&hr_process->budget.burst, __ATOMIC_RELAXED)) {
		hr_go_traced(cx, begin_burst(cx), now, frame);
	} else if (pace->pieces) {
		pace->pieces--;
		hr_go_traced(cx, PIECE, now, frame);
	}
	if (cx->muted.quiet)
		pace->pieces = 0;
	hr_leave(cx);
}

/* After a poll whose place quiet code may store to unseen. It may have changed and changed back. */
void hr_probe_poll_anywhere(const struct hr_probe *probe)
{
	hr_probe_poll(probe);
	struct hr_context *cx = hr_begin_ordered_probe();
	if (!cx)
		return;
	if (hr_attend(cx, HR_ACQUIRE))
		acquire_unseen(cx, STORES);
	hr_leave(cx);
}
