/* Enough hand-overs, in no set order, to fill many chunks of a trace. */
// forms: mutex_lock mutex_trylock rwlock_wrlock spin_trylock
// twin: the last write is under the lock
#include "case.h"

union any_lock lock;
long counts[64], last;

static void count(void)
{
	for (size_t i = 0; i < 20000; i++) {
		while (!take_by(&lock, &never))
			sched_yield();
		counts[i % COUNT(counts)]++;
		drop(&lock);
	}
	while (!racy && !take_by(&lock, &never))
		sched_yield();
	last = 1; // first(last) second(last)
	if (!racy)
		drop(&lock);
}

static void count_twice(void) { together(count, count); }

int main(void)
{
	init_lock(&lock);
	together(count_twice, count_twice);
	printf("%ld\n", counts[0]);
}
