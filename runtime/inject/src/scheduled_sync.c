/* Under the scheduler, no thread may sleep in a primitive while it has the turn. Locks and semaphores
 * are looked at first, and keep their real state. Waits on conditions, barriers and futexes are the scheduler's alone.
 * What is shared with other processes really blocks. The fields are those of glibc 2.25 and later. */
#include "runtime.h"

#include <errno.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <threads.h>

USES(void, pthread_testcancel, void);
USES(int, __cxa_thread_atexit_impl, void (*)(void *), void *, void *);

static bool is_shared_mutex(const pthread_mutex_t *mutex) { return mutex->__data.__kind & 128 && !(mutex->__data.__kind & 16); } /* robust ones all claim to be */
static bool is_shared_rwlock(const pthread_rwlock_t *lock) { return lock->__data.__shared; }
static bool is_shared_cond(const pthread_cond_t *cond) { return cond->__data.__wrefs & 1; }
static bool is_shared_semaphore(const int *semaphore) { return semaphore[2]; }
static bool is_shared_barrier(const int *barrier) { return barrier[3]; }
static bool is_shared_spinlock(__attribute__((unused)) const void *lock) { return false; }
static int clock_of(const pthread_cond_t *cond) { return cond->__data.__wrefs & 2 ? CLOCK_MONOTONIC : CLOCK_REALTIME; }

void hr_heed_cancel(void)
{
	if (REAL(pthread_testcancel))
		REAL(pthread_testcancel)();
}

/* A wait is untimed, or has a time by one clock, or by the clock that is named. */
#define UNTIMED true, HR_NEVER
#define TIMED(clock, time) hr_is_valid_time((void *)(time)), hr_deadline_at((int)(clock), (void *)(time))
#define IS_VALID(is_valid, deadline) (is_valid)
#define DEADLINE(is_valid, deadline) (deadline)

#define STEPS(kind, name) \
	SCHEDULED(int, name, void *object, long a, long b) \
	{ \
		hr_step(hr_seated(), HR_##kind, (uint64_t)object, HR_NEVER); \
		return UNSCHEDULED(name)(object, a, b); \
	}

STEPS(UNLOCK, pthread_mutex_unlock)
STEPS(UNLOCK, mtx_unlock)
STEPS(UNLOCK, pthread_spin_unlock)
STEPS(UNLOCK, pthread_rwlock_unlock)
STEPS(RELEASE, sem_post)
STEPS(COND_SIGNAL, pthread_cond_signal)
STEPS(COND_SIGNAL, cnd_signal)

#define BROADCASTS(name) \
	SCHEDULED(int, name, void *cond, long a, long b) \
	{ \
		hr_step(hr_seated(), HR_COND_SIGNAL, (uint64_t)cond, HR_NEVER); \
		hr_log(hr_seated(), HR_BROADCASTS, (uint64_t)cond, 0); \
		return UNSCHEDULED(name)(cond, a, b); \
	}

BROADCASTS(pthread_cond_broadcast)
BROADCASTS(cnd_broadcast)

#define TRIES(name) \
	SCHEDULED(int, name, void *object, long a, long b) \
	{ \
		hr_step(hr_seated(), HR_TRIES, (uint64_t)object, HR_NEVER); \
		int result = UNSCHEDULED(name)(object, a, b); \
		if (result != 0) \
			hr_step_at(HR_GOES_ON, (uint64_t)object, sizeof(int)); \
		return result; \
	}

TRIES(pthread_mutex_trylock)
TRIES(mtx_trylock)
TRIES(pthread_spin_trylock)
TRIES(pthread_rwlock_tryrdlock)
TRIES(pthread_rwlock_trywrlock)
TRIES(sem_trywait)

/* These say whether the real call would sleep. A static program may have no function to try a lock with. */
typedef bool (*lock_test)(const volatile void *lock);

static bool is_taken_mutex(const volatile void *lock)
{
	enum { TYPE = 3, ROBUST = 16, INHERITS = 32, PROTECTS = 64, CEILING_SHIFT = 19 };
	const volatile struct __pthread_mutex_s *mutex = lock;
	int type = mutex->__kind & TYPE, word = mutex->__lock;
	bool is_held = mutex->__kind & (ROBUST | INHERITS) ? word & FUTEX_TID_MASK : mutex->__kind & PROTECTS ? word & ((1 << CEILING_SHIFT) - 1) : word;
	bool answers_owner = (type == PTHREAD_MUTEX_RECURSIVE || type == PTHREAD_MUTEX_ERRORCHECK) && mutex->__owner == hr_current()->tid;
	return is_held && !answers_owner;
}

static bool is_taken_spinlock(const volatile void *lock) { return *(const volatile int *)lock != 1; }

static bool is_written_rwlock(const volatile void *lock)
{
	enum { WRITE_LOCKED = 2 };
	const volatile struct __pthread_rwlock_arch_t *rwlock = lock;
	return rwlock->__readers & WRITE_LOCKED && rwlock->__cur_writer != hr_current()->tid;
}

static bool is_taken_rwlock(const volatile void *lock)
{
	enum { READER_SHIFT = 3 };
	return is_written_rwlock(lock) || ((const volatile struct __pthread_rwlock_arch_t *)lock)->__readers >> READER_SHIFT;
}

static enum hr_verdict block_on(struct hr_context *cx, const struct hr_via *blocks, enum hr_kind awaited, const void *object, int64_t deadline)
{
	if (deadline == HR_NEVER)
		hr_sync(cx, blocks, object, awaited);
	return hr_block(cx, awaited, (uint64_t)object, deadline);
}

/* Returns whether the lock has become free in time. */
static bool await_lock(struct hr_context *cx, const struct hr_via *blocks, enum hr_kind kind, lock_test is_taken, void *lock, int64_t deadline)
{
	while (is_taken(lock))
		if (block_on(cx, blocks, kind, lock, deadline) == HR_TIMED_OUT)
			return false;
	return true;
}

#define LOCKS(kind, name, type, state, timed_out, ...) \
	SCHEDULED(int, name, void *lock, long a, long b) \
	{ \
		struct hr_context *cx = hr_seated(); \
		if (cx && !is_shared_##type(lock) && IS_VALID(__VA_ARGS__)) { \
			int64_t deadline = DEADLINE(__VA_ARGS__); \
			hr_step(cx, HR_##kind, (uint64_t)lock, deadline); \
			if (!await_lock(cx, VIA(BLOCKS, #name), HR_##kind, is_##state##_##type, lock, deadline)) \
				return timed_out; \
		} \
		return UNSCHEDULED(name)(lock, a, b); \
	}

LOCKS(LOCK, pthread_mutex_lock, mutex, taken, 0, UNTIMED)
LOCKS(LOCK, pthread_mutex_timedlock, mutex, taken, ETIMEDOUT, TIMED(CLOCK_REALTIME, a))
LOCKS(LOCK, pthread_mutex_clocklock, mutex, taken, ETIMEDOUT, TIMED(a, b))
LOCKS(LOCK, mtx_lock, mutex, taken, 0, UNTIMED)
LOCKS(LOCK, mtx_timedlock, mutex, taken, thrd_timedout, TIMED(CLOCK_REALTIME, a))
LOCKS(LOCK, pthread_spin_lock, spinlock, taken, 0, UNTIMED)
LOCKS(LOCK, pthread_rwlock_wrlock, rwlock, taken, 0, UNTIMED)
LOCKS(LOCK, pthread_rwlock_timedwrlock, rwlock, taken, ETIMEDOUT, TIMED(CLOCK_REALTIME, a))
LOCKS(LOCK, pthread_rwlock_clockwrlock, rwlock, taken, ETIMEDOUT, TIMED(a, b))
LOCKS(READ_LOCK, pthread_rwlock_rdlock, rwlock, written, 0, UNTIMED)
LOCKS(READ_LOCK, pthread_rwlock_timedrdlock, rwlock, written, ETIMEDOUT, TIMED(CLOCK_REALTIME, a))
LOCKS(READ_LOCK, pthread_rwlock_clockrdlock, rwlock, written, ETIMEDOUT, TIMED(a, b))

/* Returns 0 once the semaphore can be taken at once, or else an error. */
static int await_post(struct hr_context *cx, const struct hr_via *blocks, void *semaphore, int64_t deadline)
{
	hr_step(cx, HR_ACQUIRE, (uint64_t)semaphore, deadline);
	while (hr_heed_cancel(), *(volatile uint32_t *)semaphore == 0)
		if (block_on(cx, blocks, HR_ACQUIRE, semaphore, deadline) == HR_TIMED_OUT)
			return ETIMEDOUT;
	return 0;
}

#define TAKES_POST(name, ...) \
	SCHEDULED(int, name, void *semaphore, long a, long b) \
	{ \
		struct hr_context *cx = hr_seated(); \
		bool waits_here = cx && !is_shared_semaphore(semaphore) && IS_VALID(__VA_ARGS__); \
		int error = waits_here ? await_post(cx, VIA(BLOCKS, #name), semaphore, DEADLINE(__VA_ARGS__)) : 0; \
		return error ? hr_fail_with(error) : UNSCHEDULED(name)(semaphore, a, b); \
	}

TAKES_POST(sem_wait, UNTIMED)
TAKES_POST(sem_timedwait, TIMED(CLOCK_REALTIME, a))
TAKES_POST(sem_clockwait, TIMED(a, b))

struct waiting {
	struct hr_via reads, waits, unlocks, wakes, blocks, locks;
};

/* A cancelled waiter takes the mutex back first. If it does not heed the request, or has had a signal, it has woken spuriously. */
static int wait_for_signal(struct hr_context *cx, const struct waiting *via, void *cond, void *mutex, int64_t deadline)
{
	hr_step(cx, HR_COND_WAIT, (uint64_t)cond, HR_NEVER);
	hr_heed_cancel();
	hr_touch(cx, &via->reads, cond, sizeof(long));
	hr_touch(cx, &via->reads, mutex, sizeof(long));
	int error = REAL(pthread_mutex_unlock)(mutex, 0, 0);
	if (error)
		return error;
	hr_sync(cx, &via->waits, cond, deadline != HR_NEVER);
	hr_sync(cx, &via->unlocks, mutex, 0);
	bool is_woken = hr_block(cx, HR_COND_WAKE, (uint64_t)cond, deadline) != HR_TIMED_OUT;
	await_lock(cx, &via->blocks, HR_LOCK, is_taken_mutex, mutex, HR_NEVER);
	error = REAL(pthread_mutex_lock)(mutex, 0, 0);
	hr_sync(cx, &via->wakes, cond, is_woken);
	hr_sync(cx, &via->locks, mutex, 0);
	hr_heed_cancel();
	return error ?: is_woken ? 0 : ETIMEDOUT;
}

static int as_posix(int result) { return result; }
static int as_c11(int result) { return result == 0 ? thrd_success : result == ETIMEDOUT ? thrd_timedout : thrd_error; }

#define WAITS(name, dialect, ...) \
	SCHEDULED(int, name, void *cond, void *mutex, long a, long b) \
	{ \
		static const struct waiting via = {{HR_READ, 0, #name}, {HR_COND_WAIT, 0, #name}, {HR_UNLOCK, 0, #name}, {HR_COND_WAKE, 0, #name}, {HR_BLOCKS, 0, #name}, {HR_LOCK, 0, #name}}; \
		struct hr_context *cx = hr_seated(); \
		if (!cx || is_shared_cond(cond) || !IS_VALID(__VA_ARGS__)) \
			return UNSCHEDULED(name)(cond, mutex, a, b); \
		return dialect(wait_for_signal(cx, &via, cond, mutex, DEADLINE(__VA_ARGS__))); \
	}

WAITS(pthread_cond_wait, as_posix, UNTIMED)
WAITS(pthread_cond_timedwait, as_posix, TIMED(clock_of(cond), a))
WAITS(pthread_cond_clockwait, as_posix, TIMED(a, b))
WAITS(cnd_wait, as_c11, UNTIMED)
WAITS(cnd_timedwait, as_c11, TIMED(CLOCK_REALTIME, a))

SCHEDULED(int, pthread_barrier_wait, void *barrier)
{
	struct hr_context *cx = hr_seated();
	if (!cx || is_shared_barrier(barrier))
		return UNSCHEDULED(pthread_barrier_wait)(barrier);
	hr_step(cx, HR_BARRIER_ARRIVE, (uint64_t)barrier, HR_NEVER);
	hr_touch(cx, VIA(READ, "pthread_barrier_wait"), barrier, sizeof(long));
	hr_sync(cx, VIA(BARRIER_ARRIVE, "pthread_barrier_wait"), barrier, 0);
	enum hr_verdict verdict;
	while ((verdict = hr_block(cx, HR_BARRIER_LEAVE, (uint64_t)barrier, HR_NEVER)) == HR_INTERRUPTED)
		continue;
	hr_sync(cx, VIA(BARRIER_LEAVE, "pthread_barrier_wait"), barrier, 0);
	return verdict == HR_IS_SERIAL ? PTHREAD_BARRIER_SERIAL_THREAD : 0;
}

static uint32_t number_of(struct hr_context *cx, pthread_t handle)
{
	if (!cx)
		return HR_NO_THREAD;
	hr_enter(cx);
	uint32_t number = hr_number_of(handle);
	hr_leave(cx);
	return number == cx->number ? HR_NO_THREAD : number;
}

/* Returns whether the thread has ended in time. */
static bool await_end(struct hr_context *cx, const struct hr_via *blocks, uint32_t number, int64_t deadline)
{
	enum hr_verdict verdict;
	do {
		hr_heed_cancel();
		verdict = block_on(cx, blocks, HR_JOIN, (void *)(uintptr_t)number, deadline);
	} while (verdict == HR_CANCELLED || verdict == HR_INTERRUPTED);
	return verdict != HR_TIMED_OUT;
}

/* The scheduler gives the joiner its turn only once the kernel has done with the thread, so the real call does not sleep. */
#define JOINS(name, error, ...) \
	SCHEDULED(int, name, pthread_t handle, long a, long b, long c) \
	{ \
		struct hr_context *cx = hr_seated(); \
		uint32_t number = number_of(cx, handle); \
		if (number != HR_NO_THREAD && IS_VALID(__VA_ARGS__) && !await_end(cx, VIA(BLOCKS, #name), number, DEADLINE(__VA_ARGS__))) \
			return error; \
		return UNSCHEDULED(name)(handle, a, b, c); \
	}

JOINS(pthread_join, 0, UNTIMED)
JOINS(thrd_join, 0, UNTIMED)
JOINS(pthread_tryjoin_np, EBUSY, true, hr_deadline_in(&(struct timespec){.tv_nsec = 1000}))
JOINS(pthread_timedjoin_np, ETIMEDOUT, TIMED(CLOCK_REALTIME, b))
JOINS(pthread_clockjoin_np, ETIMEDOUT, TIMED(b, c))

SCHEDULED(int, pthread_cancel, pthread_t handle)
{
	struct hr_context *cx = hr_seated();
	hr_step(cx, HR_CANCELS, 0, HR_NEVER);
	uint32_t number = number_of(cx, handle);
	if (number != HR_NO_THREAD)
		hr_log(cx, HR_CANCELS, number, 0);
	return REAL(pthread_cancel)(handle);
}

/* A waker may not be seen, so the scheduler now and then lets a waiter look again. */
static long wait_on_futex(struct hr_context *cx, const volatile uint32_t *word, uint32_t expected, int64_t deadline)
{
	hr_step(cx, HR_GOES_ON, (uint64_t)word, HR_NEVER);
	if (*word != expected)
		return hr_fail_with(EAGAIN);
	enum hr_verdict verdict;
	do {
		if (deadline == HR_NEVER)
			hr_sync(cx, VIA(BLOCKS, "futex"), (const void *)word, HR_ACQUIRE);
		verdict = hr_block(cx, HR_FUTEX_WAITS, (uint64_t)word, deadline);
	} while (verdict == HR_INTERRUPTED && *word == expected);
	return verdict == HR_TIMED_OUT ? hr_fail_with(ETIMEDOUT) : 0;
}

SCHEDULED(long, syscall, long number, long word, long operation, long value, const struct timespec *time, long e, long f)
{
	struct hr_context *cx = number == SYS_futex ? hr_seated() : NULL;
	int command = (int)operation & FUTEX_CMD_MASK, clock = operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
	if (cx && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) && (!time || hr_is_valid_time(time)))
		return wait_on_futex(cx, (void *)word, (uint32_t)value, !time ? HR_NEVER : command == FUTEX_WAIT ? hr_deadline_in(time) : hr_deadline_at(clock, time));
	hr_step(cx, HR_FUTEX_WAKES, (uint64_t)word, HR_NEVER);
	hr_log(cx, HR_FUTEX_WAKES, (uint64_t)word, 0);
	return REAL(syscall)(number, word, operation, value, time, e, f);
}

static void before_exit(__attribute__((unused)) void *unused) { hr_step(hr_seated(), HR_ENDS_PROCESS, 0, HR_NEVER); }

/* Other threads may still run when main returns. exit calls the thread's destructors before any other. */
void hr_pause_before_exit(void)
{
	if (hr_seated() && REAL(__cxa_thread_atexit_impl))
		REAL(__cxa_thread_atexit_impl)(before_exit, NULL, &hr_config);
}
