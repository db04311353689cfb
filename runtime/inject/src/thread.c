/* Gives threads their contexts, and records their beginning and end. */
#include "runtime.h"

#include <asm/prctl.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

USES(int, pthread_key_create, pthread_key_t *, void (*)(void *));
USES(int, pthread_setspecific, pthread_key_t, const void *);

extern const int32_t hr_routines[] __attribute__((visibility("hidden")));

char hr_library_threads;
static pthread_key_t end_key;
static bool has_end_key;

struct hr_context *hr_new_context(void)
{
	char *room = hr_map_private(CX_END + HR_HUGE_PAGE);
	if (!room)
		return NULL;
	struct hr_context *cx = (void *)(room + (-(uintptr_t)(room + CX_HUGE) & (HR_HUGE_PAGE - 1)));
	sys(madvise, cx, CX_END, MADV_NOHUGEPAGE);
	/* With no points, a forked child's first probe finds its way to hr_enter. */
	sys(madvise, (char *)cx + CX_WIPED, CX_END - CX_WIPED, MADV_WIPEONFORK);
	cx->self = cx;
	cx->point_mask = (HR_MIN_POINTS - 1) * sizeof(struct hr_point);
	cx->generation = 1;
	for (size_t i = 0; hr_routines[i]; i++)
		cx->routines[i] = (uint64_t)hr_routines + hr_routines[i];
	hr_start_filter(cx);
	if (hr_config.budget)
		hr_start_quiet(cx);
	hr_forget_points(cx);
	return cx;
}

static void queue_ended(struct hr_context *cx)
{
	cx->next_ended = NULL;
	*(hr_process->first_ended ? &hr_process->last_ended->next_ended : &hr_process->first_ended) = cx;
	hr_process->last_ended = cx;
}

/* A thread that has ended still runs a little code, so its context is free
 * only once the kernel has forgotten it. */
static struct hr_context *reuse_context(void)
{
	for (int tries = 0; tries < 4 && hr_process->first_ended; tries++) {
		struct hr_context *cx = hr_process->first_ended;
		hr_process->first_ended = cx->next_ended;
		if (!cx->tid || sys(tgkill, hr_process->pid, cx->tid, 0) == -ESRCH)
			return cx;
		queue_ended(cx);
	}
	return NULL;
}

struct hr_context *hr_take_context(void)
{
	hr_acquire(&hr_process->thread_lock);
	struct hr_context *cx = reuse_context();
	if (cx) {
		hr_renew_offers(cx);
	} else if ((cx = hr_new_context())) {
		cx->next_of_all = hr_process->contexts;
		__atomic_store_n(&hr_process->contexts, cx, __ATOMIC_RELEASE);
	}
	if (cx) {
		cx->number = hr_process->threads++;
		cx->tid = 0;
		cx->top = 0;
		hr_frame_calls(cx)[0] = hr_frame_stacks(cx)[HR_FRAMES] = 0;
		cx->muted.any = 0;
		cx->ended = cx->registered = cx->has_start_mask = false;
		cx->end_rounds = cx->once_depth = 0;
		hr_find_seat(cx);
	}
	hr_release(&hr_process->thread_lock);
	return cx;
}

void hr_give_back_context(struct hr_context *cx)
{
	hr_acquire(&hr_process->thread_lock);
	queue_ended(cx);
	hr_release(&hr_process->thread_lock);
}

void hr_expect_threads(void)
{
	if (hr_process->has_threads)
		return;
	hr_process->has_threads = true;
	hr_tell(HR_HAS_THREADS);
	for (struct hr_context *cx = hr_process->contexts; cx; cx = cx->next_of_all) {
		/* Its marks stand for accesses that were never recorded. */
		if (cx->muted.alone) {
			hr_new_epoch(cx);
			hr_renew_offers(cx);
		}
		cx->muted.alone = false;
		hr_show_ending(cx);
	}
}

/* glibc puts struct pthread at the top of the block that holds a thread's stack
 * and static TLS, and keeps the block's address and size in two adjacent fields
 * (stackblock and stackblock_size). pthread_getattr_np reads the same, but
 * allocates and may not be linked in. */
static void find_stack(struct hr_context *cx)
{
	enum { SEARCHED_WORDS = 256, MOST_ABOVE = 1 << 16 };
	const uint64_t *words = (const uint64_t *)cx->owner;
	cx->stack = cx->stack_size = 0;
	for (size_t i = 0; i < SEARCHED_WORDS; i++) {
		uint64_t start = words[i], size = words[i + 1];
		if (start >= HR_PAGE && size >= 4 * HR_PAGE && size < start && start < cx->owner && start + size - cx->owner < MOST_ABOVE) {
			cx->stack = start;
			cx->stack_size = size;
			return;
		}
	}
}

void hr_end_thread(struct hr_context *cx)
{
	hr_step(cx, HR_END, cx->number, HR_NEVER);
	hr_enter(cx);
	if (hr_has_budget())
		hr_go_quiet(cx);
	if (!cx->muted.inside) {
		hr_record_memory(cx, VIA(ORDER, ""), cx->stack, 0, cx->stack_size);
		hr_record_sync(cx, VIA(END, ""), cx->number, 0);
	}
	hr_sum_chunk(cx->chunk);
	hr_give_up_seat(cx);
	/* The next thread on this stack has the same handle, and may inherit this %gs. */
	cx->owner = cx->pace.quiet_owner = 0;
	cx->ended = cx->muted.stopped = true;
	hr_give_back_context(cx);
	hr_leave(cx);
}

/* The program's own destructors are part of the thread, so this one asks to be
 * called again for as many rounds as there are. */
static void on_thread_exit(void *context)
{
	struct hr_context *cx = context;
	if (++cx->end_rounds < PTHREAD_DESTRUCTOR_ITERATIONS)
		REAL(pthread_setspecific)(end_key, cx);
	else
		hr_end_thread(cx);
}

void hr_watch_for_end(struct hr_context *cx)
{
	if (!hr_started)
		has_end_key = REAL(pthread_key_create) && REAL(pthread_setspecific) && REAL(pthread_key_create)(&end_key, on_thread_exit) == 0;
	if (has_end_key)
		REAL(pthread_setspecific)(end_key, cx);
}

bool hr_ends_by_itself(void) { return has_end_key; }

/* Signals must be blocked: until %gs is set, a handler would be taken for a
 * thread of its own. */
void hr_begin_thread(struct hr_context *cx, bool is_expected)
{
	cx->owner = hr_handle();
	cx->tid = (int)sys(gettid);
	sys(arch_prctl, ARCH_SET_GS, cx);
	find_stack(cx);
	hr_await_first_turn(cx, is_expected);
	if (hr_has_budget())
		hr_start_quiet(cx);
	hr_enter(cx);
	/* Packets go by kernel thread, so the points of a context's last thread are not known. */
	if (hr_sends_packets)
		hr_forget_points(cx);
	hr_register(cx, cx->number, &cx->owner);
	if (!cx->muted.inside) {
		hr_record_sync(cx, VIA(BEGIN, ""), cx->number, 0);
		hr_record_memory(cx, VIA(STACK, ""), cx->stack, cx->stack_size, cx->stack_size);
	}
	hr_leave(cx);
	hr_watch_for_end(cx);
}

/* Takes on a thread that glibc started. */
void hr_adopt(void)
{
	if (hr_current()->ended && hr_current()->tid == sys(gettid))
		return;
	uint64_t all = HR_ALL_BUT_SIGBUS, before;
	sys(rt_sigprocmask, SIG_BLOCK, &all, &before, 8);
	if (hr_current()->owner != hr_handle()) {
		struct hr_context *cx = hr_take_context();
		if (!cx)
			hr_die();
		hr_expect_threads();
		hr_begin_thread(cx, false);
		hr_sync(cx, VIA(ACQUIRE, ""), &hr_library_threads, 0);
	}
	sys(rt_sigprocmask, SIG_SETMASK, &before, 0, 8);
}
