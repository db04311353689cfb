/* Under the scheduler, clocks and sleeps go by virtual time. */
#include "runtime.h"

#include <errno.h>
#include <sys/time.h>
#include <time.h>

#define SECOND 1000000000ll

USES(int *, __errno_location, void);

/* What each clock said at the start, or 0 if it is not virtual. */
static int64_t origins[CLOCK_TAI + 1];

void hr_start_clocks(void)
{
	static const uint8_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_REALTIME_COARSE, CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME, CLOCK_TAI};
	/* Whole seconds, so that a second turns at the same step of every run. */
	for (size_t i = 0; i < COUNT(clocks); i++) {
		struct timespec now;
		if (sys(clock_gettime, clocks[i], &now) == 0)
			origins[clocks[i]] = (now.tv_sec ?: 1) * SECOND;
	}
}

static bool is_virtual(int clock) { return (unsigned)clock < COUNT(origins) && origins[clock] && hr_process->control; }
static int64_t now(void) { return __atomic_load_n(&hr_process->control->now, __ATOMIC_RELAXED); }
static struct timespec split(int64_t time) { return (struct timespec){time / SECOND, time % SECOND}; }

bool hr_is_valid_time(const struct timespec *time) { return time && (uint64_t)time->tv_nsec < SECOND; }

static int64_t later(int64_t from, const struct timespec *time)
{
	const int64_t most_seconds = 1ll << 32;
	return time->tv_sec < 0 ? 0 : time->tv_sec > most_seconds ? HR_NEVER : from + time->tv_sec * SECOND + time->tv_nsec;
}

int64_t hr_deadline_at(int clock, const struct timespec *time) { return later(-origins[is_virtual(clock) ? clock : CLOCK_REALTIME], time); }
int64_t hr_deadline_in(const struct timespec *time) { return later(now(), time); }

int hr_fail_with(int error)
{
	if (REAL(__errno_location))
		*REAL(__errno_location)() = error;
	return -1;
}

/* Looking takes time, so that a loop which waits for the clock ends. */
static struct timespec look_at(int clock)
{
	hr_step(hr_seated(), HR_GOES_ON, 0, HR_NEVER);
	return split(origins[clock] + now());
}

SCHEDULED(int, clock_gettime, int clock, struct timespec *time)
{
	if (!hr_started || !is_virtual(clock))
		return REAL(clock_gettime)(clock, time);
	*time = look_at(clock);
	return 0;
}

SCHEDULED(int, gettimeofday, struct timeval *time, void *zone)
{
	int result = REAL(gettimeofday)(time, zone);
	if (result == 0 && time && hr_started && is_virtual(CLOCK_REALTIME)) {
		struct timespec exact = look_at(CLOCK_REALTIME);
		*time = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
	}
	return result;
}

SCHEDULED(time_t, time, time_t *copy)
{
	time_t seconds = hr_started && is_virtual(CLOCK_REALTIME) ? look_at(CLOCK_REALTIME).tv_sec : REAL(time)(NULL);
	if (copy)
		*copy = seconds;
	return seconds;
}

/* Returns whether it slept to the end. */
static bool sleep_until(struct hr_context *cx, int64_t deadline, struct timespec *left)
{
	enum hr_verdict verdict;
	do {
		hr_heed_cancel();
		verdict = hr_block(cx, HR_SLEEPS, 0, deadline);
	} while (verdict == HR_CANCELLED);
	if (verdict == HR_INTERRUPTED && left)
		*left = split(deadline > now() ? deadline - now() : 0);
	return verdict != HR_INTERRUPTED;
}

static struct hr_context *sleeper(const struct timespec *time) { return hr_is_valid_time(time) && time->tv_sec >= 0 ? hr_seated() : NULL; }

SCHEDULED(int, nanosleep, const struct timespec *time, struct timespec *left)
{
	struct hr_context *cx = sleeper(time);
	return !cx ? REAL(nanosleep)(time, left) : sleep_until(cx, hr_deadline_in(time), left) ? 0 : hr_fail_with(EINTR);
}

SCHEDULED(int, thrd_sleep, const struct timespec *time, struct timespec *left)
{
	struct hr_context *cx = sleeper(time);
	return !cx ? REAL(thrd_sleep)(time, left) : sleep_until(cx, hr_deadline_in(time), left) ? 0 : -1;
}

SCHEDULED(int, clock_nanosleep, int clock, int flags, const struct timespec *time, struct timespec *left)
{
	struct hr_context *cx = sleeper(time);
	if (!cx || !is_virtual(clock))
		return REAL(clock_nanosleep)(clock, flags, time, left);
	bool is_absolute = flags & TIMER_ABSTIME;
	return sleep_until(cx, is_absolute ? hr_deadline_at(clock, time) : hr_deadline_in(time), is_absolute ? NULL : left) ? 0 : EINTR;
}

SCHEDULED(int, usleep, unsigned microseconds)
{
	struct hr_context *cx = hr_seated();
	return !cx ? REAL(usleep)(microseconds) : sleep_until(cx, now() + 1000ll * microseconds, NULL) ? 0 : hr_fail_with(EINTR);
}

SCHEDULED(unsigned, sleep, unsigned seconds)
{
	struct hr_context *cx = hr_seated();
	struct timespec left;
	return !cx ? REAL(sleep)(seconds) : sleep_until(cx, now() + SECOND * seconds, &left) ? 0 : (unsigned)left.tv_sec;
}

#define YIELDS(name) \
	SCHEDULED(int, name, void) \
	{ \
		struct hr_context *cx = hr_seated(); \
		hr_step(cx, HR_YIELDS, 0, HR_NEVER); \
		return cx ? 0 : REAL(name)(); \
	}

YIELDS(sched_yield)
YIELDS(thrd_yield)
