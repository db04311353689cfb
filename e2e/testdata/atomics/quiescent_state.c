/* Read-copy-update: a writer retires the old version once the reader has passed a quiet point. */
// except: stripped gcc-O0
// twin: the reader is done before it says that it is quiet
#include "orders.h"

static long *_Atomic current;
static atomic_long epoch, seen;

static void reader(void)
{
	for (int i = 1; i <= 100; i++) {
		long *version = ACQUIRE(&current);
		pass(0);
		while (ACQUIRE(&epoch) != i)
			sched_yield();
		if (racy)
			RELEASE(&seen, i);
		KEEP(*version); // first(version)
		if (!racy)
			RELEASE(&seen, i);
	}
}

static void writer(void)
{
	for (int i = 1; i <= 100; i++) {
		await(0);
		long *old = PEEK(&current), *fresh = malloc(sizeof *fresh);
		*fresh = i;
		RELEASE(&current, fresh);
		RELEASE(&epoch, i);
		while (ACQUIRE(&seen) != i)
			sched_yield();
		*old = -1; // second(version)
	}
}

int main(void)
{
	current = calloc(1, sizeof(long));
	together(reader, writer);
}
