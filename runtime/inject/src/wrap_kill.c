/* Wrappers that send signals and wait for them. A sender comes before whoever
 * takes that signal: the thread it was sent to, or any if sent to the process. */
#include "wrap.h"

#include <signal.h>
#include <sys/time.h>

/* A bit for each signal that has been sent, so that others cost nothing. */
static uint64_t sent_to_process, sent_to_thread;

static uint64_t bit_of(int signal) { return signal > 0 && signal < NSIG ? 1ull << (signal - 1) : 0; }

static void send_on(uint64_t *sent, int signal, hr_channel channel)
{
	struct hr_context *cx = hr_recording();
	if (!cx || !bit_of(signal))
		return;
	hr_send(cx, channel);
	__atomic_or_fetch(sent, bit_of(signal), __ATOMIC_SEQ_CST);
}

void hr_send_signal(int signal) { send_on(&sent_to_process, signal, hr_channel_of(HR_TO_PROCESS, signal, 0)); }

/* A thread goes by its pthread_t or its id, which cannot be equal. */
static void send_to_thread(int signal, uint64_t thread) { send_on(&sent_to_thread, signal, hr_channel_of(HR_TO_THREAD, signal, thread)); }

void hr_receive_signal(struct hr_context *cx, int signal)
{
	if (sent_to_process & bit_of(signal))
		hr_receive(cx, hr_channel_of(HR_TO_PROCESS, signal, 0));
	if (sent_to_thread & bit_of(signal)) {
		hr_receive(cx, hr_channel_of(HR_TO_THREAD, signal, hr_handle()));
		hr_receive(cx, hr_channel_of(HR_TO_THREAD, signal, sys(gettid)));
	}
}

static void send_to(int pid, int signal)
{
	if (pid == 0 || pid == sys(getpid) || (pid < 0 && -(long)pid == sys(getpgid)))
		hr_send_signal(signal);
}

PASSES(kill, int, int, long, send_to(a, b), )
PASSES(killpg, unsigned, int, long, send_to((int)-a, b), )
PASSES(sigqueue, int, int, long, send_to(a, b), )
PASSES(pthread_sigqueue, uint64_t, int, long, send_to_thread(b, a), )
PASSES(tgkill, int, int, int, send_to_thread(c, b), )
static void start_timer(int signal)
{
	hr_expect_timer();
	hr_send_signal(signal);
}

PASSES(alarm, unsigned, long, long, if (a) start_timer(SIGALRM), )
PASSES(setitimer, int, long, long, start_timer(a == ITIMER_REAL ? SIGALRM : a == ITIMER_VIRTUAL ? SIGVTALRM : SIGPROF), )

/* pthread_kill has two versions, and only the older fails for a thread that has
 * ended. A program that was linked with that one keeps it. */
WRAP(int, pthread_kill, uint64_t thread, int signal)
{
	send_to_thread(signal, thread);
	static hr_type_pthread_kill linked;
	if (!linked && REAL(pthread_kill))
		linked = hr_older_import(&hr_real_pthread_kill, "pthread_kill", "GLIBC_2.2.5") ?: REAL(pthread_kill);
	return linked(thread, signal);
}

OBSERVES(sigwait, long, int *, long, if ((int)result == 0) { hr_receive_signal(cx, *b); WRITE(b, sizeof *b); })
OBSERVES(sigwaitinfo, long, long, long, hr_receive_signal(cx, (int)result))
OBSERVES(sigtimedwait, long, long, long, hr_receive_signal(cx, (int)result))
