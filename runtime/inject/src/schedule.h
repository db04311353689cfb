/* The thread's side of the scheduler, which docs/scheduler.md describes. runtime/schedule/control.go must agree. */
#ifndef HR_SCHEDULE_H
#define HR_SCHEDULE_H

/* Operations are those of enum hr_kind, and these. */
enum hr_pause {
	HR_GOES_ON = 64, /* it has only lost its turn */
	HR_YIELDS,
	HR_SLEEPS,
	HR_TRIES,
	HR_FUTEX_WAITS,
	HR_FUTEX_WAKES,
	HR_CANCELS,
	HR_BROADCASTS,
	HR_FAILS_TO_SPAWN,
	HR_ENDS_PROCESS,
};

enum hr_verdict { HR_PROCEED, HR_TIMED_OUT, HR_INTERRUPTED, HR_CANCELLED, HR_IS_SERIAL };
enum hr_seat_state { HR_RUNNING = 1, HR_HOLDING, HR_PARKED, HR_OUTSIDE, HR_GONE };

#define HR_NEVER INT64_MAX
#define HR_SEATS 16384
#define HR_LOG_SIZE 8192
#define HR_NAMED_MODULES 1024

struct hr_op {
	uint8_t kind;
	bool is_blocked; /* it has been tried */
	uint16_t module;
	uint32_t arg;
	uint64_t offset, object;
	int64_t deadline;
};

/* Only the scheduler takes a seat from RUNNING to OUTSIDE, and only its thread to HOLDING. */
struct hr_seat {
	uint32_t state, may_go, verdict, tid;
	uint32_t number, was_signalled;
	struct hr_op next;
} __attribute__((aligned(64)));

struct hr_debug {
	uint32_t is_wanted, thread, kind, left;
	uint64_t offset, thread_pointer;
};

struct hr_control {
	uint32_t pid, doorbell, seat_count;
	uint32_t surprises; /* counts changes to seats that the scheduler is not waiting for */
	uint32_t has_timer;
	/* The rest of the head belongs to whoever has the turn. */
	int32_t steps;
	uint32_t watched_left, stops_at_steps, logged, watched_kind;
	uint64_t watched_offset;
	int64_t now; /* in virtual nanoseconds */
	uint32_t skips_accesses;
	struct hr_seat seats[HR_SEATS];
	struct hr_op log[HR_LOG_SIZE];
	char modules[HR_NAMED_MODULES][256];
	struct hr_debug debug;
};

static inline bool hr_is_scheduled(void) { return unlikely(hr_config.is_scheduled); }

/* schedule.c */
void hr_join_scheduler(struct hr_context *cx);
void hr_find_seat(struct hr_context *cx);
void hr_await_first_turn(struct hr_context *cx, bool is_expected);
void hr_give_up_seat(struct hr_context *cx);
/* Returns the calling thread's context, or NULL if it is not under the scheduler's control. */
struct hr_context *hr_seated(void);
/* Another thread may run before the operation. */
void hr_step(struct hr_context *cx, unsigned kind, uint64_t object, int64_t deadline);
/* The same, or after a load, at a place that the thread may be spinning on. */
void hr_step_at(unsigned kind, uint64_t addr, unsigned size);
/* The thread cannot go on until the scheduler says so. */
enum hr_verdict hr_block(struct hr_context *cx, unsigned kind, uint64_t object, int64_t deadline);
/* The operation has happened, or is about to with no step in between. */
void hr_log(struct hr_context *cx, unsigned kind, uint64_t object, uint32_t arg);
void hr_log_sync(struct hr_context *cx, const struct hr_via *via, uint64_t object, uint64_t arg);
/* Between these, the thread keeps its turn even if it sleeps in the kernel. The first returns whether it is to be ended. */
bool hr_hold_turn(struct hr_context *cx);
void hr_end_hold(struct hr_context *cx);
void hr_interrupt_wait(struct hr_context *cx);
void hr_expect_timer(void);

/* scheduled_time.c */
void hr_start_clocks(void);
int64_t hr_deadline_at(int clock, const struct timespec *time);
int64_t hr_deadline_in(const struct timespec *time);
bool hr_is_valid_time(const struct timespec *time);
int hr_fail_with(int error);

/* scheduled_sync.c */
void hr_pause_before_exit(void);
void hr_heed_cancel(void);

/* SCHEDULED defines what stands before a function in a program that is rewritten for the scheduler, in
 * place of any WRAP. UNSCHEDULED names that other wrapper, for a thread that has no seat. */
#define SCHEDULED(type, name, ...) \
	USES(type, name, __VA_ARGS__); \
	type hr_wrap_##name(__VA_ARGS__); \
	__attribute__((used)) type hr_scheduled_##name(__VA_ARGS__)
#define UNSCHEDULED(name) hr_wrap_##name

#endif
