/* Wrappers for locks, condition variables, barriers, semaphores and once. An
 * acquire is recorded after it happens and a release before, so that tickets
 * are in the order in which threads really passed. */
#include "wrap.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <threads.h>

/* Making or destroying an object writes its start, and releasing it reads that.
 * An acquire need not: a release follows. Only a spinlock is smaller than a word. */
#define TOUCHED(name) (__builtin_strstr(#name, "spin") ? sizeof(pthread_spinlock_t) : sizeof(long))
#define TOUCH(cx, kind, name, object) hr_touch(cx, VIA(kind, #name), object, TOUCHED(name))

/* Arguments after the object are words that the wrapper only passes on. */
#define BEFORE(kind, name) \
	WRAP_UNLESS(hr_is_idle(), int, name, (object, a, b), void *object, long a, long b) \
	{ \
		struct hr_context *cx = hr_thread(); \
		hr_release_object(cx, SIZED_VIA(READ, #name, TOUCHED(name)), VIA(kind, #name), object); \
		return REAL(name)(object, a, b); \
	}

/* A robust mutex whose owner died is taken all the same. */
__attribute__((noinline)) static int acquired(const struct hr_via *via, void *object, int result)
{
	if (result == 0 || result == EOWNERDEAD)
		hr_sync(hr_thread(), via, object, 0);
	return result;
}

#define AFTER(kind, name) \
	WRAP(int, name, void *object, long a, long b) \
	{ \
		int result = REAL(name)(object, a, b); \
		return hr_is_idle() ? result : acquired(VIA(kind, #name), object, result); \
	}

/* Only a thread that finds a lock taken records that it waits. A static program may lack
 * the function that tries, and then glibc's first `word` of the lock has to tell. */
#define LOCKS(kind, name, try, busy, looks_taken) \
	USES(int, name, void *, long, long); \
	__attribute__((noinline)) static int telling_##name(void *lock, long a, long b) \
	{ \
		struct hr_context *cx = hr_telling_waits(); \
		int result = cx && REAL(try) ? REAL(try)(lock, 0, 0) : busy; \
		if (result == busy) { \
			int word = cx ? *(volatile int *)lock : 0; \
			bool waits = cx && (REAL(try) || (looks_taken)); \
			if (waits) \
				hr_sync(cx, VIA(BLOCKS, #name), lock, HR_##kind); \
			if ((result = REAL(name)(lock, a, b)) != 0 && waits) \
				hr_sync(cx, VIA(BLOCKS, #name), lock, 0); \
		} \
		return result; \
	} \
	__attribute__((used)) int hr_wrap_##name(void *lock, long a, long b) \
	{ \
		int result = hr_has_budget() ? REAL(name)(lock, a, b) : telling_##name(lock, a, b); \
		return hr_is_idle() ? result : acquired(VIA(kind, #name), lock, result); \
	}

#define RENEWS(name) \
	WRAP(int, name, void *object, long a, long b) \
	{ \
		int result = REAL(name)(object, a, b); \
		if (result == 0) { \
			TOUCH(hr_thread(), WRITE, name, object); \
			hr_sync(hr_thread(), VIA(FORGET, #name), object, 0); \
		} \
		return result; \
	}

/* The order is kept, since threads that have been woken may still have to acquire it. */
#define DESTROYS(name) \
	WRAP(int, name, void *object) \
	{ \
		TOUCH(hr_thread(), WRITE, name, object); \
		return REAL(name)(object); \
	}

RENEWS(pthread_mutex_init)
AFTER(LOCK, pthread_mutex_trylock)
LOCKS(LOCK, pthread_mutex_lock, pthread_mutex_trylock, EBUSY, word != 0)
AFTER(LOCK, pthread_mutex_timedlock)
AFTER(LOCK, pthread_mutex_clocklock)
BEFORE(UNLOCK, pthread_mutex_unlock)
RENEWS(pthread_mutex_destroy)

RENEWS(mtx_init)
AFTER(LOCK, mtx_trylock)
LOCKS(LOCK, mtx_lock, mtx_trylock, thrd_busy, word != 0)
AFTER(LOCK, mtx_timedlock)
BEFORE(UNLOCK, mtx_unlock)
DESTROYS(mtx_destroy)

RENEWS(pthread_spin_init)
AFTER(LOCK, pthread_spin_trylock)
LOCKS(LOCK, pthread_spin_lock, pthread_spin_trylock, EBUSY, word <= 0)
BEFORE(UNLOCK, pthread_spin_unlock)
DESTROYS(pthread_spin_destroy)

RENEWS(pthread_rwlock_init)
AFTER(READ_LOCK, pthread_rwlock_tryrdlock)
LOCKS(READ_LOCK, pthread_rwlock_rdlock, pthread_rwlock_tryrdlock, EBUSY, word & 2)
AFTER(READ_LOCK, pthread_rwlock_timedrdlock)
AFTER(READ_LOCK, pthread_rwlock_clockrdlock)
AFTER(LOCK, pthread_rwlock_trywrlock)
LOCKS(LOCK, pthread_rwlock_wrlock, pthread_rwlock_trywrlock, EBUSY, word > 1)
AFTER(LOCK, pthread_rwlock_timedwrlock)
AFTER(LOCK, pthread_rwlock_clockwrlock)
BEFORE(UNLOCK, pthread_rwlock_unlock)
RENEWS(pthread_rwlock_destroy)

WRAP(int, sem_init, void *semaphore, int is_shared, unsigned value)
{
	int result = REAL(sem_init)(semaphore, is_shared, value);
	if (result == 0) {
		TOUCH(hr_thread(), WRITE, sem_init, semaphore);
		hr_sync(hr_thread(), VIA(FORGET, "sem_init"), semaphore, 1ull + value);
	}
	return result;
}

AFTER(ACQUIRE, sem_trywait)
AFTER(ACQUIRE, sem_timedwait)
AFTER(ACQUIRE, sem_clockwait)
BEFORE(RELEASE, sem_post)
DESTROYS(sem_destroy)

/* The low half of glibc's first word is the value. This takes a unit as sem_trywait does, but leaves errno alone. */
static bool takes_unit(uint64_t *semaphore)
{
	for (uint64_t word = __atomic_load_n(semaphore, __ATOMIC_RELAXED); (uint32_t)word;)
		if (__atomic_compare_exchange_n(semaphore, &word, word - 1, true, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			return true;
	return false;
}

WRAP(int, sem_wait, void *semaphore, long a, long b)
{
	struct hr_context *cx = hr_telling_waits();
	int result = 0;
	if (cx)
		hr_heed_cancel();
	if (!cx || !takes_unit(semaphore)) {
		hr_sync(cx, VIA(BLOCKS, "sem_wait"), semaphore, HR_ACQUIRE);
		if ((result = REAL(sem_wait)(semaphore, a, b)) != 0)
			hr_sync(cx, VIA(BLOCKS, "sem_wait"), semaphore, 0);
	}
	return hr_is_idle() ? result : acquired(VIA(ACQUIRE, "sem_wait"), semaphore, result);
}

static bool is_endless_futex_wait(long number, long operation, const struct timespec *limit)
{
	int command = (int)operation & FUTEX_CMD_MASK;
	return number == SYS_futex && !limit && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET);
}

/* Any other call is passed on by a jump, since it may return twice or on another stack. */
WRAP_UNLESS(!is_endless_futex_wait(number, operation, limit), long, syscall, (number, word, operation, value, limit, e, f),
	long number, long word, long operation, long value, const struct timespec *limit, long e, long f)
{
	struct hr_context *cx = is_endless_futex_wait(number, operation, limit) ? hr_telling_waits() : NULL;
	if (!cx)
		return REAL(syscall)(number, word, operation, value, limit, e, f);
	hr_sync(cx, VIA(BLOCKS, "futex"), (void *)word, HR_ACQUIRE);
	long result = REAL(syscall)(number, word, operation, value, limit, e, f);
	hr_sync(cx, VIA(BLOCKS, "futex"), (void *)word, 0);
	return result;
}

AFTER(LOCK, ftrylockfile)
BEFORE(UNLOCK, funlockfile)

WRAP(void, flockfile, void *file)
{
	struct hr_context *cx = REAL(ftrylockfile) ? hr_telling_waits() : NULL;
	if (!cx || REAL(ftrylockfile)(file, 0, 0) != 0) {
		hr_sync(cx, VIA(BLOCKS, "flockfile"), file, HR_LOCK);
		REAL(flockfile)(file);
	}
	hr_sync(hr_thread(), VIA(LOCK, "flockfile"), file, 0);
}

/* glibc has two versions of the pthread_cond functions, with different
 * layouts. All are wrapped, so that a program only ever gets the newer. */
RENEWS(pthread_cond_init)
BEFORE(COND_SIGNAL, pthread_cond_signal)
BEFORE(COND_SIGNAL, pthread_cond_broadcast)
BEFORE(COND_SIGNAL, cnd_signal)
BEFORE(COND_SIGNAL, cnd_broadcast)

DESTROYS(pthread_cond_destroy)
DESTROYS(cnd_destroy)

/* A cancelled waiter takes the mutex back before it unwinds. */
UNWIND_HANDLER(end_cancelled_wait)
{
	hr_sync(cx, VIA(COND_WAKE, "pthread_cond_wait"), cx->wait_cond, 0);
	hr_sync(cx, VIA(LOCK, "pthread_cond_wait"), cx->wait_mutex, 0);
}

#define WAITS(name, is_timed) \
	WRAP(int, name, void *cond, void *mutex, long a, long b) \
	{ \
		ON_UNWIND(end_cancelled_wait); \
		struct hr_context *cx = hr_thread(); \
		if (cx) { \
			cx->wait_cond = cond; \
			cx->wait_mutex = mutex; \
		} \
		TOUCH(cx, READ, name, cond); \
		TOUCH(cx, READ, name, mutex); \
		hr_sync(cx, VIA(COND_WAIT, #name), cond, is_timed); \
		hr_sync(cx, VIA(UNLOCK, #name), mutex, 0); \
		int result = REAL(name)(cond, mutex, a, b); \
		hr_sync(cx, VIA(COND_WAKE, #name), cond, result == 0); \
		hr_sync(cx, VIA(LOCK, #name), mutex, 0); \
		return result; \
	}

WAITS(pthread_cond_wait, false)
WAITS(pthread_cond_timedwait, true)
WAITS(pthread_cond_clockwait, true)
WAITS(cnd_wait, false)
WAITS(cnd_timedwait, true)

WRAP(int, pthread_barrier_init, void *barrier, const void *attr, unsigned count)
{
	int result = REAL(pthread_barrier_init)(barrier, attr, count);
	if (result == 0) {
		TOUCH(hr_thread(), WRITE, pthread_barrier_init, barrier);
		hr_sync(hr_thread(), VIA(BARRIER_INIT, "pthread_barrier_init"), barrier, count);
	}
	return result;
}

DESTROYS(pthread_barrier_destroy)

WRAP(int, pthread_barrier_wait, void *barrier)
{
	struct hr_context *cx = hr_thread();
	TOUCH(cx, READ, pthread_barrier_wait, barrier);
	hr_sync(cx, VIA(BARRIER_ARRIVE, "pthread_barrier_wait"), barrier, 0);
	int result = REAL(pthread_barrier_wait)(barrier);
	hr_sync(cx, VIA(BARRIER_LEAVE, "pthread_barrier_wait"), barrier, 0);
	return result;
}

/* A once routine takes no argument, so the context says which one is meant. */
static __typeof__(*((struct hr_context *)0)->once) *innermost_once(struct hr_context *cx)
{
	return &cx->once[cx->once_depth % HR_ONCE_DEPTH];
}

/* If the routine throws, the next caller runs it again, after this attempt. */
UNWIND_HANDLER(abandon_once)
{
	hr_sync(cx, VIA(RELEASE, "pthread_once"), innermost_once(cx)->control, 0);
	cx->once_depth--;
}

static void run_once(void)
{
	struct hr_context *cx = hr_current();
	void *control = innermost_once(cx)->control;
	hr_sync(cx, VIA(ACQUIRE, "pthread_once"), control, 0);
	innermost_once(cx)->routine();
	hr_sync(hr_current(), VIA(RELEASE, "pthread_once"), control, 0);
}

__attribute__((noinline)) static int once(int (*real)(void *, void (*)(void)), void *control, void (*routine)(void))
{
	ON_UNWIND(abandon_once);
	struct hr_context *cx = hr_thread();
	if (!cx)
		return real(control, routine);
	cx->once_depth++;
	barrier();
	innermost_once(cx)->control = control;
	innermost_once(cx)->routine = routine;
	int result = real(control, run_once);
	cx->once_depth--;
	hr_sync(hr_current(), VIA(ACQUIRE, "pthread_once"), control, 0);
	return result;
}

WRAP(int, pthread_once, void *control, void (*routine)(void)) { return once(REAL(pthread_once), control, routine); }
WRAP(int, call_once, void *control, void (*routine)(void)) { return once(REAL(call_once), control, routine); }
