/* Short names for C11's atomics, and a trial for home-made locks. */
#include "case.h"

#include <linux/futex.h>
#include <stdatomic.h>

#define PEEK(place) atomic_load_explicit(place, memory_order_relaxed)
#define POKE(place, value) atomic_store_explicit(place, value, memory_order_relaxed)
#define ACQUIRE(place) atomic_load_explicit(place, memory_order_acquire)
#define RELEASE(place, value) atomic_store_explicit(place, value, memory_order_release)

static inline void futex_wait(void *word, int seen) { syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, NULL); }
static inline void futex_wake(void *word, int count) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, count); }

static step entering, leaving;
static long entries;

static inline void enter_often(void)
{
	for (int i = 0; i < 300; i++) {
		entering();
		entries++;
		if (i % 16 == 0)
			sched_yield();
		leaving();
	}
}

/* Three threads fight for a lock. */
static inline void contend(step enter, step leave)
{
	entering = enter;
	leaving = leave;
	pthread_t third = start(enter_often);
	together(enter_often, enter_often);
	join(third);
	CHECK(entries == 900);
}
