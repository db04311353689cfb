/* A lock that is taken by an exchange and released by a plain store. */
// forms: contended resting allocating
// twin: the last write is under the lock
#include "case.h"

int taken;
long count, cells[64], last;
void *block;

static void worker(void)
{
	bool rests = is("resting"), allocates = is("allocating");
	for (int i = 0; i < (rests ? 100 : 50000); i++) {
		while (__atomic_exchange_n(&taken, 1, __ATOMIC_ACQUIRE))
			sched_yield();
		if (allocates) {
			free(block);
			block = malloc(8);
		}
		cells[++count % COUNT(cells)]++;
		__atomic_store_n(&taken, 0, __ATOMIC_RELEASE);
		/* The next owner then comes long before this thread's next record. */
		if (rests)
			usleep(50);
	}
	while (!racy && __atomic_exchange_n(&taken, 1, __ATOMIC_ACQUIRE))
		sched_yield();
	last = 1; // first(last) second(last)
	if (!racy)
		__atomic_store_n(&taken, 0, __ATOMIC_RELEASE);
}

static void two_workers(void) { together(worker, worker); }

int main(void)
{
	together(two_workers, two_workers);
	printf("%ld\n", count);
}
