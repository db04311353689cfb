/* Wrappers that start, join and detach threads, and switch their stacks. */
#include "wrap.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <threads.h>

USES(int, pthread_attr_getdetachstate, const pthread_attr_t *, int *);
USES(int, pthread_attr_getsigmask_np, const pthread_attr_t *, sigset_t *);

UNWIND_HANDLER(end_unwound_thread) { hr_end_thread(cx); }

/* For a static program that has no thread-specific data. */
__attribute__((noinline)) static void *run_and_end(struct hr_context *cx)
{
	ON_UNWIND(end_unwound_thread);
	void *result = cx->start(cx->start_arg);
	hr_end_thread(cx);
	return result;
}

/* It also serves C11 threads, whose int comes back in the same register. */
static void *start_thread(void *context)
{
	struct hr_context *cx = context;
	hr_begin_thread(cx, true);
	if (hr_has_budget()) {
		hr_enter(cx);
		hr_trace_new_thread(cx);
		hr_leave(cx);
	}
	if (cx->has_start_mask)
		sys(rt_sigprocmask, SIG_SETMASK, &cx->start_mask, 0, 8);
	return hr_ends_by_itself() ? cx->start(cx->start_arg) : run_and_end(cx);
}

struct creation {
	struct hr_context *parent, *child;
	uint32_t number;
	uint64_t mask;
};

static bool starts_detached(const pthread_attr_t *attr)
{
	int state;
	return attr && REAL(pthread_attr_getdetachstate) && REAL(pthread_attr_getdetachstate)(attr, &state) == 0 && state == PTHREAD_CREATE_DETACHED;
}

static bool has_own_mask(const pthread_attr_t *attr)
{
	sigset_t mask;
	return attr && REAL(pthread_attr_getsigmask_np) && REAL(pthread_attr_getsigmask_np)(attr, &mask) == 0;
}

/* Until there is a second thread, no code need be traced for being cold. */
static void arm_spots(struct hr_context *cx)
{
	if (!hr_has_budget() || hr_arms_spots || hr_stopped || hr_process->has_threads)
		return;
	hr_arms_spots = true;
	hr_scan_modules(cx);
	hr_enter(cx);
	hr_admit(HR_NEW);
	hr_leave(cx);
}

/* frame is the wrapper's, from which quiet code's stack is found. */
static bool prepare(struct creation *creation, const struct hr_via *via, const pthread_attr_t *attr, void *start, void *arg, uint64_t *frame)
{
	struct hr_context *cx = creation->parent;
	bool detached = starts_detached(attr), own_mask = has_own_mask(attr);
	arm_spots(cx);
	if (hr_is_scheduled() && !hr_process->has_threads)
		hr_pause_before_exit();
	hr_step(cx, HR_SPAWN, 0, HR_NEVER);
	hr_enter(cx);
	struct hr_context *child = creation->child = hr_take_context();
	if (child) {
		creation->number = child->number;
		child->start = (void *(*)(void *))start;
		child->start_arg = arg;
		/* An allocator's own threads are part of it. */
		child->muted.inside = cx->muted.inside != 0;
		if (!cx->muted.inside) {
			hr_expect_threads();
			if (hr_is_quiet() && hr_window.is_open)
				hr_rebuild_stack(cx, frame);
			hr_log(cx, HR_SPAWN, child->number, child->turn.seat);
			hr_record_sync(cx, via, child->number, detached);
			if (hr_is_quiet())
				hr_go_quiet(cx);
		}
	}
	hr_leave(cx);
	if (!child)
		return false;
	/* glibc's own two signals, for cancellation and set*id, stay open. */
	uint64_t all = HR_ALL_BUT_SIGBUS & ~(3ull << 31);
	sys(rt_sigprocmask, SIG_BLOCK, &all, &creation->mask, 8);
	child->start_mask = creation->mask;
	child->has_start_mask = !own_mask;
	return true;
}

static int conclude(struct creation *creation, int result, const pthread_t *handle)
{
	hr_enter(creation->parent);
	if (result == 0)
		hr_register(creation->child, creation->number, handle);
	else
		hr_give_back_context(creation->child);
	hr_leave(creation->parent);
	if (result != 0) {
		hr_log(creation->parent, HR_FAILS_TO_SPAWN, creation->number, 0);
		hr_sync(creation->parent, VIA(DETACH, ""), (void *)(uintptr_t)creation->number, 0);
	}
	sys(rt_sigprocmask, SIG_SETMASK, &creation->mask, 0, 8);
	return result;
}

WRAP(int, pthread_create, pthread_t *handle, const pthread_attr_t *attr, void *(*start)(void *), void *arg)
{
	struct creation creation = {.parent = hr_thread()};
	if (!creation.parent)
		return REAL(pthread_create)(handle, attr, start, arg);
	if (!prepare(&creation, VIA(SPAWN, "pthread_create"), attr, (void *)start, arg, __builtin_frame_address(0)))
		return EAGAIN;
	return conclude(&creation, REAL(pthread_create)(handle, attr, start_thread, creation.child), handle);
}

WRAP(int, thrd_create, thrd_t *handle, void *(*start)(void *), void *arg)
{
	struct creation creation = {.parent = hr_thread()};
	if (!creation.parent)
		return REAL(thrd_create)(handle, start, arg);
	if (!prepare(&creation, VIA(SPAWN, "thrd_create"), NULL, (void *)start, arg, __builtin_frame_address(0)))
		return thrd_nomem;
	return conclude(&creation, REAL(thrd_create)(handle, start_thread, creation.child), handle);
}

static uint32_t number_of(pthread_t handle)
{
	struct hr_context *cx = hr_thread();
	if (!cx)
		return HR_NO_THREAD;
	/* Accesses are dated by the next ticket, and a join may be long in coming. */
	hr_sync(cx, VIA(ORDER, ""), cx, 0);
	hr_enter(cx);
	uint32_t number = hr_number_of(handle);
	hr_leave(cx);
	return number;
}

static int let_go(int result, const struct hr_via *via, pthread_t handle, uint32_t number)
{
	if (result != 0 || number == HR_NO_THREAD)
		return result;
	struct hr_context *cx = hr_thread();
	hr_sync(cx, via, (void *)(uintptr_t)number, 0);
	hr_enter(cx);
	hr_unregister(handle, number);
	hr_leave(cx);
	return 0;
}

/* Further arguments are words that the wrapper only passes on. */
#define LETS_GO(kind, name) \
	WRAP(int, name, pthread_t handle, long a, long b, long c) \
	{ \
		uint32_t number = number_of(handle); \
		return let_go(REAL(name)(handle, a, b, c), VIA(kind, #name), handle, number); \
	}

#define JOINS(name) \
	WRAP(int, name, pthread_t handle, long a, long b, long c) \
	{ \
		uint32_t number = number_of(handle); \
		struct hr_context *cx = number == HR_NO_THREAD ? NULL : hr_telling_waits(); \
		hr_sync(cx, VIA(BLOCKS, #name), (void *)(uintptr_t)number, HR_JOIN); \
		int result = REAL(name)(handle, a, b, c); \
		if (result != 0) \
			hr_sync(cx, VIA(BLOCKS, #name), (void *)(uintptr_t)number, 0); \
		return let_go(result, VIA(JOIN, #name), handle, number); \
	}

JOINS(pthread_join)
JOINS(thrd_join)
LETS_GO(JOIN, pthread_tryjoin_np)
LETS_GO(JOIN, pthread_timedjoin_np)
LETS_GO(JOIN, pthread_clockjoin_np)
LETS_GO(DETACH, pthread_detach)
LETS_GO(DETACH, thrd_detach)

/* After these, glibc may start a thread to run one of the program's functions. */
#define STARTS_THREADS(name) \
	WRAP(int, name, long a, long b, long c, long d) \
	{ \
		before_library_thread(); \
		return REAL(name)(a, b, c, d); \
	}

static void before_library_thread(void)
{
	struct hr_context *cx = hr_thread();
	if (!cx)
		return;
	arm_spots(cx);
	hr_expect_timer();
	hr_enter(cx);
	hr_expect_threads();
	hr_leave(cx);
	hr_sync(cx, VIA(RELEASE, ""), &hr_library_threads, 0);
}

STARTS_THREADS(timer_create)
STARTS_THREADS(timer_settime)
STARTS_THREADS(mq_notify)
STARTS_THREADS(getaddrinfo_a)
STARTS_THREADS(aio_read)
STARTS_THREADS(aio_read64)
STARTS_THREADS(aio_write)
STARTS_THREADS(aio_write64)
STARTS_THREADS(aio_fsync)
STARTS_THREADS(aio_fsync64)
STARTS_THREADS(lio_listio)
STARTS_THREADS(lio_listio64)

static void tell_of_fiber(struct hr_context *cx, enum hr_state state, void *context)
{
	if (!hr_sends_packets)
		return;
	hr_enter(cx);
	hr_record_note(cx, state, &context, sizeof context);
	hr_leave(cx);
}

/* A fiber takes its frames with it, because it may resume on another thread. */
WRAP(int, swapcontext, void *from, const void *to)
{
	enum { MOST_FRAMES = 64 };
	struct hr_context *cx = hr_thread();
	if (!cx)
		return REAL(swapcontext)(from, to);
	uint16_t top = cx->top, kept = top < MOST_FRAMES ? top : MOST_FRAMES, bottom = top - kept;
	uint64_t calls[kept + 1], stacks[kept + 1];
	for (uint16_t i = 1; i <= kept; i++) {
		calls[i] = hr_frame_calls(cx)[bottom + i] & HR_FRAME_CALL_MASK;
		stacks[i] = hr_frame_stacks(cx)[bottom + i];
	}
	calls[0] = stacks[0] = hr_frame_calls(cx)[0] = cx->top = 0;
	tell_of_fiber(cx, HR_FIBER_LEFT, from);
	int result = REAL(swapcontext)(from, to);
	cx = hr_current();
	tell_of_fiber(cx, HR_FIBER_RESUMED, from);
	hr_enter(cx);
	memcpy(hr_frame_calls(cx) + bottom, calls, sizeof calls);
	memcpy(hr_frame_stacks(cx) + bottom, stacks, sizeof stacks);
	cx->top = top;
	hr_leave(cx);
	return result;
}
