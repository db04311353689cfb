/* Passes the turn between a thread and the scheduler. The thread logs what it does, and
 * goes on without asking for as many steps as it was granted. */
#include "runtime.h"

#include <linux/futex.h>
#include <linux/prctl.h>

/* runtime/schedule must agree. */
#define CONTROL_DESCRIPTOR 201

/* Virtual time passes only by these, and by waiting. */
#define TIME_OF_STEP 500
#define TIME_OF_YIELD 20000
#define TIME_OF_TURNS 2000000
#define TURNS (1 << 20) /* of loops, with no step */
#define ABREAST 64
#define FIRST_PATIENCE 2
#define MOST_PATIENCE 2048

/* The steps that an order is made of, which internal/witness also lists. */
#define IN_ORDERS \
	(1u << HR_LOCK | 1u << HR_READ_LOCK | 1u << HR_UNLOCK | 1u << HR_COND_WAIT | 1u << HR_COND_WAKE | 1u << HR_COND_SIGNAL | 1u << HR_BARRIER_ARRIVE | \
	 1u << HR_BARRIER_LEAVE | 1u << HR_RELEASE | 1u << HR_ACQUIRE | 1u << HR_SPAWN | 1u << HR_BEGIN | 1u << HR_END | 1u << HR_JOIN)

static bool is_in_orders(unsigned kind) { return kind < 32 && IN_ORDERS >> kind & 1; }

static struct hr_seat *seat_of(struct hr_context *cx) { return &hr_process->control->seats[cx->turn.seat - 1]; }

static void ring(void)
{
	__atomic_add_fetch(&hr_process->control->doorbell, 1, __ATOMIC_SEQ_CST);
	sys(futex, &hr_process->control->doorbell, FUTEX_WAKE, 1);
}

static void surprise(void)
{
	__atomic_add_fetch(&hr_process->control->surprises, 1, __ATOMIC_SEQ_CST);
	ring();
}

static struct hr_op op_of(struct hr_context *cx, unsigned kind, uint64_t object, int64_t deadline)
{
	uint64_t call = hr_frame_calls(cx)[cx->top] & HR_FRAME_CALL_MASK, base = 0;
	uint16_t module = call ? hr_module_at(call, &base) : 0;
	if (module && module < HR_NAMED_MODULES && !*hr_process->control->modules[module])
		hr_name_module(module, hr_process->control->modules[module], sizeof *hr_process->control->modules);
	return (struct hr_op){.kind = (uint8_t)kind, .module = module, .offset = call - base, .object = object, .deadline = deadline};
}

static enum hr_verdict await_turn(struct hr_seat *seat)
{
	enum { SPINS = 256, SLEEPING = 2 };
	for (int spins = 0; spins < SPINS && !__atomic_load_n(&seat->may_go, __ATOMIC_ACQUIRE); spins++)
		__builtin_ia32_pause();
	while (__sync_val_compare_and_swap(&seat->may_go, 0, SLEEPING) != 1)
		sys(futex, &seat->may_go, FUTEX_WAIT, SLEEPING, 0);
	seat->may_go = seat->was_signalled = 0;
	return seat->verdict;
}

/* The turn comes back held. */
static enum hr_verdict park(struct hr_context *cx, struct hr_op next)
{
	struct hr_seat *seat = seat_of(cx);
	seat->next = next;
	__atomic_store_n(&seat->state, HR_PARKED, __ATOMIC_RELEASE);
	ring();
	return await_turn(seat);
}

static bool has_seat(const struct hr_context *cx) { return cx && hr_process->control && cx->turn.seat && !cx->turn.is_holding && !cx->muted.inside && !cx->ended; }

struct hr_context *hr_seated(void)
{
	struct hr_context *cx = hr_thread();
	return has_seat(cx) ? cx : NULL;
}

/* A thread that slept in the kernel may have lost its turn. */
static void hold(struct hr_context *cx)
{
	cx->turn.is_holding = true;
	if (!__sync_bool_compare_and_swap(&seat_of(cx)->state, HR_RUNNING, HR_HOLDING))
		park(cx, op_of(cx, HR_GOES_ON, 0, HR_NEVER));
}

bool hr_hold_turn(struct hr_context *cx)
{
	if (!hr_is_scheduled() || !has_seat(cx))
		return false;
	hold(cx);
	return true;
}

void hr_end_hold(struct hr_context *cx)
{
	__atomic_store_n(&seat_of(cx)->state, HR_RUNNING, __ATOMIC_RELEASE);
	barrier();
	cx->turn.is_holding = false;
	barrier();
	if (cx->deferring && !cx->busy)
		hr_resume_signals();
}

void hr_step(struct hr_context *cx, unsigned kind, uint64_t object, int64_t deadline)
{
	if (!hr_hold_turn(cx))
		return;
	struct hr_control *control = hr_process->control;
	control->now += kind == HR_YIELDS ? TIME_OF_YIELD : TIME_OF_STEP;
	cx->pace.countdown = TURNS;
	if (kind == HR_SPAWN) /* it is likely to start the next as well */
		cx->turn.atomics = ABREAST;
	if (control->steps-- <= 0 || kind == HR_YIELDS || kind == HR_ENDS_PROCESS || (control->stops_at_steps && (is_in_orders(kind) || kind == HR_TRIES)))
		park(cx, op_of(cx, kind, object, deadline));
	hr_end_hold(cx);
}

/* A thread that finds the same value again and again yields, but ever more seldom, since it may be doing work as well. */
void hr_step_at(unsigned kind, uint64_t addr, unsigned size)
{
	struct hr_context *cx = hr_current();
	if (!has_seat(cx) || !hr_process->has_threads)
		return;
	struct hr_turn *turn = &cx->turn;
	uint64_t value = hr_value_at(addr, size < 8 ? size : 8);
	if (addr != turn->polled || value != turn->value) {
		turn->polled = addr;
		turn->value = value;
		turn->repeats = 0;
		turn->patience = FIRST_PATIENCE;
	} else if (++turn->repeats == turn->patience) {
		turn->repeats = 0;
		turn->patience += turn->patience < MOST_PATIENCE ? turn->patience : 0;
		kind = HR_YIELDS;
	}
	/* No order can reverse locked instructions. So threads begin abreast, lest one's last order another's first. */
	if (kind == HR_ATOMIC_BEGIN && turn->atomics < ABREAST) {
		turn->atomics++;
		kind = HR_YIELDS;
	}
	hr_step(cx, kind, addr, HR_NEVER);
}

/* Loops have turned many times with no step. One of them may be waiting for another thread. */
void hr_probe_turns(void)
{
	struct hr_context *cx = hr_current();
	cx->pace.countdown = TURNS;
	if (!hr_hold_turn(cx))
		return;
	hr_process->control->now += TIME_OF_TURNS;
	park(cx, op_of(cx, HR_YIELDS, 0, HR_NEVER));
	hr_end_hold(cx);
}

enum hr_verdict hr_block(struct hr_context *cx, unsigned kind, uint64_t object, int64_t deadline)
{
	hold(cx);
	struct hr_op next = op_of(cx, kind, object, deadline);
	next.is_blocked = true;
	enum hr_verdict verdict = park(cx, next);
	hr_end_hold(cx);
	return verdict;
}

/* The thread holds its turn meanwhile. */
static void await_debugger(struct hr_debug *debug)
{
	uint64_t pointer;
	__asm__("mov %%fs:0, %0" : "=r"(pointer));
	__atomic_store_n(&debug->thread_pointer, pointer, __ATOMIC_SEQ_CST);
	ring();
	while (__atomic_load_n(&debug->thread_pointer, __ATOMIC_ACQUIRE))
		sys(poll, 0, 0, 1);
}

void hr_log(struct hr_context *cx, unsigned kind, uint64_t object, uint32_t arg)
{
	if (!hr_hold_turn(cx))
		return;
	struct hr_control *control = hr_process->control;
	if (control->logged == HR_LOG_SIZE)
		park(cx, op_of(cx, HR_GOES_ON, 0, HR_NEVER));
	struct hr_op *op = &control->log[control->logged++];
	*op = op_of(cx, kind, object, HR_NEVER);
	op->arg = arg;
	if (control->watched_left && op->offset == control->watched_offset && kind == control->watched_kind && --control->watched_left == 0)
		control->steps = 0;
	struct hr_debug *debug = &control->debug;
	if (debug->left && cx->number == debug->thread && op->offset == debug->offset && kind == debug->kind && --debug->left == 0)
		await_debugger(debug);
	hr_end_hold(cx);
}

/* Of all that releases and acquires, only semaphores have steps. A spawn is logged with its seat by the wrapper. */
void hr_log_sync(struct hr_context *cx, const struct hr_via *via, uint64_t object, uint64_t arg)
{
	bool is_other = (via->kind == HR_RELEASE || via->kind == HR_ACQUIRE) && !hr_after(via->name, "sem_");
	if ((is_in_orders(via->kind) && !is_other && via->kind != HR_SPAWN) || via->kind == HR_BARRIER_INIT || via->kind == HR_FORGET)
		hr_log(cx, via->kind, object, (uint32_t)arg);
	else if (hr_hold_turn(cx))
		hr_end_hold(cx);
}

/* A seat stays with its context. Past the last, threads run free. */
void hr_find_seat(struct hr_context *cx)
{
	struct hr_control *control = hr_process->control;
	if (control && !cx->turn.seat && control->seat_count < HR_SEATS)
		cx->turn.seat = __atomic_add_fetch(&control->seat_count, 1, __ATOMIC_RELAXED);
	if (control)
		cx->muted.quiet = (uint8_t)control->skips_accesses;
	cx->turn = (struct hr_turn){.seat = cx->turn.seat};
	cx->pace.countdown = TURNS;
}

/* The scheduler knows of an expected thread from its creator's log, and may have given it the turn already. */
void hr_await_first_turn(struct hr_context *cx, bool is_expected)
{
	if (!has_seat(cx))
		return;
	struct hr_seat *seat = seat_of(cx);
	cx->turn.is_holding = true;
	seat->tid = (uint32_t)cx->tid;
	seat->number = cx->number;
	if (!is_expected) {
		seat->next = op_of(cx, HR_BEGIN, cx->number, HR_NEVER);
		__atomic_store_n(&seat->state, HR_PARKED, __ATOMIC_RELEASE);
		surprise();
	}
	await_turn(seat);
	hr_end_hold(cx);
}

void hr_give_up_seat(struct hr_context *cx)
{
	if (!hr_hold_turn(cx))
		return;
	cx->ended = true;
	cx->turn.is_holding = false;
	__atomic_store_n(&seat_of(cx)->state, HR_GONE, __ATOMIC_RELEASE);
	ring();
}

/* A signal waits for its thread's turn, which may never come unless the scheduler hears of it. */
void hr_interrupt_wait(struct hr_context *cx)
{
	if (hr_process->control && cx->turn.seat && cx->turn.is_holding && !cx->ended) {
		seat_of(cx)->was_signalled = true;
		surprise();
	}
}

void hr_expect_timer(void)
{
	if (hr_is_scheduled() && hr_process->control)
		hr_process->control->has_timer = true;
}

/* The first process to come is the scheduled one, also after it has executed itself again while it had
 * one thread. That thread has the turn. */
void hr_join_scheduler(struct hr_context *cx)
{
	char target[sizeof "/memfd:hardrace-control"] = {0};
	if (sys(readlink, "/proc/self/fd/201", target, sizeof target - 1) <= 0 || !hr_equal(target, "/memfd:hardrace-control"))
		return;
	struct hr_control *control = hr_map_shared(CONTROL_DESCRIPTOR, sizeof *control);
	uint32_t pid = (uint32_t)sys(getpid);
	if (!control || control->seat_count > 1 || (!__sync_bool_compare_and_swap(&control->pid, 0, pid) && control->pid != pid))
		return;
	control->seat_count = 0;
	hr_process->control = control;
	if (control->debug.is_wanted) {
		long scheduler = sys(getppid);
		sys(prctl, PR_SET_PTRACER, scheduler);
	}
	hr_find_seat(cx);
	seat_of(cx)->tid = control->pid;
	hr_start_clocks();
}
