/* Puts the runtime before every signal handler, because a signal can arrive
 * between any two instructions of a probe. */
#include "wrap.h"

#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

typedef void (*handler)(int, siginfo_t *, void *);

static handler handlers[NSIG];

static void deliver(int signal, siginfo_t *info, void *context);

void hr_resume_signals(void)
{
	struct hr_context *cx = hr_current();
	cx->deferring = false;
	uint64_t deferred = __atomic_exchange_n(&cx->deferred, 0, __ATOMIC_SEQ_CST);
	sys(rt_sigprocmask, SIG_UNBLOCK, &deferred, 0, 8);
}

/* Sends the signal again, blocked until the record being written is whole. */
static void defer(struct hr_context *cx, int signal, siginfo_t *info, ucontext_t *interrupted)
{
	uint64_t all = UINT64_MAX, bit = 1ull << (signal - 1);
	sys(rt_sigprocmask, SIG_BLOCK, &all, 0, 8);
	interrupted->uc_sigmask.__val[0] |= bit;
	cx->deferred |= bit;
	cx->deferring = true;

	struct kernel_action action = {0};
	sys(rt_sigaction, signal, 0, &action, 8);
	if (action.flags & SA_RESETHAND && !action.function) {
		action.function = deliver;
		sys(rt_sigaction, signal, &action, 0, 8);
	}
	long pid = sys(getpid), tid = sys(gettid);
	if (action.flags & SA_SIGINFO)
		sys(rt_tgsigqueueinfo, pid, tid, signal, info);
	else
		sys(tgkill, pid, tid, signal);
}

/* These come back at once if they are put off. In the runtime, they mean that the stack has overflowed. */
static bool is_fault(int signal) { return signal == SIGSEGV || signal == SIGBUS || signal == SIGSYS; }

static void deliver(int signal, siginfo_t *info, void *context)
{
	if (hr_absorbs_fault(signal, info))
		return;
	struct hr_context *cx = hr_thread();
	if (!cx) {
		handlers[signal](signal, info, context);
		return;
	}
	if ((cx->busy || cx->turn.is_holding) && !is_fault(signal)) {
		defer(cx, signal, info, context);
		hr_interrupt_wait(cx);
		return;
	}
	/* The frame above the top may be half pushed. */
	uint16_t top = cx->top, above = top + 1, inside = cx->muted.inside;
	uint64_t call = hr_frame_calls(cx)[above] & HR_FRAME_CALL_MASK, stack = hr_frame_stacks(cx)[above];
	struct hr_scratch scratch = cx->scratch;
	uint8_t busy = cx->busy;
	/* An outer handler, or the interrupted code, will unblock these. */
	uint64_t deferred = __atomic_exchange_n(&cx->deferred, 0, __ATOMIC_SEQ_CST);
	uint8_t in_loop = hr_ending(cx)->in_loop && !cx->muted.any;
	hr_ending(cx)->loops_left += in_loop;
	hr_ending(cx)->in_loop = false;
	cx->busy = cx->muted.inside = 0;
	barrier();
	hr_tell(HR_HANDLER_BEGINS);

	if (!busy)
		hr_receive_signal(cx, signal);
	handlers[signal](signal, info, context);

	hr_tell(HR_HANDLER_ENDS);
	barrier();
	cx = hr_current();
	/* The handler may have been traced while what it interrupted is quiet. */
	if (hr_has_budget() && !busy) {
		hr_expect_unseen(HR_UPDATE);
		hr_probe_leave();
	}
	cx->scratch = scratch;
	hr_ending(cx)->in_loop = in_loop;
	hr_ending(cx)->loops_left -= in_loop && hr_ending(cx)->loops_left;
	cx->top = top;
	hr_frame_calls(cx)[above] = call;
	hr_frame_stacks(cx)[above] = stack;
	cx->muted.inside = inside;
	if (deferred) {
		__atomic_or_fetch(&cx->deferred, deferred, __ATOMIC_SEQ_CST);
		cx->deferring = true;
	}
	cx->busy = busy;
}

static bool is_function(void *disposition)
{
	return disposition != SIG_DFL && disposition != SIG_IGN && disposition != SIG_ERR && disposition != SIG_HOLD && disposition != deliver;
}

/* Only a function changes the table, which a vfork child shares with its parent. */
static void *stand_in(int signal, void *disposition)
{
	if (!is_function(disposition))
		return disposition;
	/* A handler runs only after it has been installed. */
	hr_send_signal(signal);
	handlers[signal] = (handler)disposition;
	return deliver;
}

#define SETS_ACTION(name) \
	WRAP(int, name, int signal, const struct sigaction *action, struct sigaction *old) \
	{ \
		return set_action(REAL(name), signal, action, old); \
	}

static int set_action(int (*real)(int, const struct sigaction *, struct sigaction *), int signal, const struct sigaction *action, struct sigaction *old)
{
	if (signal <= 0 || signal >= NSIG)
		return real(signal, action, old);
	handler before = handlers[signal];
	struct sigaction ours;
	if (action) {
		ours = *action;
		ours.sa_sigaction = (handler)stand_in(signal, (void *)action->sa_sigaction);
	}
	int result = real(signal, action ? &ours : NULL, old);
	if (result == 0 && old && old->sa_sigaction == deliver)
		old->sa_sigaction = before;
	else if (result == 0 && old && hr_is_guard(old->sa_sigaction))
		*old = (struct sigaction){0};
	hr_restore_guard(signal);
	return result;
}

#define SETS_HANDLER(name) \
	WRAP(void *, name, int number, void *disposition) { return set_handler(REAL(name), number, disposition); }

static void *set_handler(void *(*real)(int, void *), int signal, void *disposition)
{
	if (signal <= 0 || signal >= NSIG)
		return real(signal, disposition);
	handler before = handlers[signal];
	void *old = real(signal, stand_in(signal, disposition));
	hr_restore_guard(signal);
	return old == deliver ? before : hr_is_guard(old) ? SIG_DFL : old;
}

USES(int, pthread_create, pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
USES(int, pthread_join, pthread_t, void **);
USES(int, pthread_cancel, pthread_t);

static void *cancel_self(void *unused)
{
	REAL(pthread_cancel)(hr_handle());
	return unused;
}

/* Asynchronous cancellation is a signal whose handler glibc installs itself, on
 * the first pthread_cancel. A thread that does nothing else brings that forward.
 * It is muted, as an allocator's own threads are. */
static void stand_before_cancellation(struct hr_context *cx)
{
	enum { SIGCANCEL = 32 };
	pthread_t thread;
	cx->muted.inside++;
	if (!handlers[SIGCANCEL] && hr_wrap_pthread_create(&thread, NULL, cancel_self, NULL) == 0)
		REAL(pthread_join)(thread, NULL);
	cx->muted.inside--;
	struct kernel_action action = {0};
	sys(rt_sigaction, SIGCANCEL, 0, &action, 8);
	if (is_function((void *)action.function)) {
		action.function = (handler)stand_in(SIGCANCEL, (void *)action.function);
		sys(rt_sigaction, SIGCANCEL, &action, 0, 8);
	}
}

USES(int, pthread_setcancelstate, int, int *);

WRAP(int, pthread_setcanceltype, int type, int *old)
{
	struct hr_context *cx = hr_thread();
	int state = PTHREAD_CANCEL_ENABLE;
	if (cx && type == PTHREAD_CANCEL_ASYNCHRONOUS && REAL(pthread_cancel) && REAL(pthread_create) && REAL(pthread_join) && REAL(pthread_setcancelstate)) {
		REAL(pthread_setcancelstate)(PTHREAD_CANCEL_DISABLE, &state);
		stand_before_cancellation(cx);
		REAL(pthread_setcancelstate)(state, NULL);
	}
	return REAL(pthread_setcanceltype)(type, old);
}

SETS_ACTION(sigaction)
SETS_ACTION(__sigaction)
SETS_HANDLER(signal)
SETS_HANDLER(bsd_signal)
SETS_HANDLER(ssignal)
SETS_HANDLER(sysv_signal)
SETS_HANDLER(__sysv_signal)
SETS_HANDLER(sigset)
