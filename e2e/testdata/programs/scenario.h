/* Scenarios for prediction, in C and C++. A run's first argument chooses one. Left alone, each runs in
 * a harmless order. A closing comment marks the lines of its race, or those at which its threads block. */
#pragma once
#include "../case.h"

#define SCENARIO(name) \
	static void name(void); \
	__attribute__((constructor(102))) static void offer_##name(void) { chosen = is(#name) ? name : chosen; } \
	static void name(void)

static step chosen;
static pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER, c = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t shared_a = PTHREAD_RWLOCK_INITIALIZER, shared_b = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_spinlock_t spin_a, spin_b;
static pthread_barrier_t two;
static sem_t none, one;
static volatile long value;
static long count, ready;

#define lock(mutex) CHECK(pthread_mutex_lock(&(mutex)) == 0)
#define unlock(mutex) CHECK(pthread_mutex_unlock(&(mutex)) == 0)
#define FUNCTION(name) OUTLINE static void name(void)

INLINE void dawdle(void) { usleep(5000); }

INLINE void pass_through(pthread_mutex_t *mutex)
{
	lock(*mutex);
	unlock(*mutex);
}

static step delayed;

static void run_delayed(void)
{
	dawdle();
	delayed();
}

/* The second is likely to begin after the first has ended, but nothing makes it. */
static inline void staggered(step first, step second)
{
	delayed = second;
	together(first, run_delayed);
}

int main(void)
{
	CHECK(chosen && !sem_init(&none, 0, 0) && !sem_init(&one, 0, 1) && !pthread_barrier_init(&two, NULL, 2));
	CHECK(!pthread_spin_init(&spin_a, 0) && !pthread_spin_init(&spin_b, 0));
	chosen();
	KEEP(count + ready);
	return 0;
}
