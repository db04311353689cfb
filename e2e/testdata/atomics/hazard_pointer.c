/* A reader announces the version it uses, and the writer waits before it frees that one. */
// twin: the reader is done before it withdraws its announcement
#include "orders.h"

static long *_Atomic current, *_Atomic hazard;

static void reader(void)
{
	long *version;
	do {
		version = ACQUIRE(&current);
		hazard = version;
	} while (version != current);
	if (racy)
		RELEASE(&hazard, NULL);
	KEEP(*version); // first(version)
	if (!racy)
		RELEASE(&hazard, NULL);
}

static void writer(void)
{
	long *old = atomic_exchange(&current, calloc(1, sizeof *old));
	while (hazard == old)
		sched_yield();
	free(old); // second(version)
}

static void keep_reading(void)
{
	for (int i = 0; i < 500; i++)
		reader();
}

static void keep_writing(void)
{
	for (int i = 0; i < 500; i++)
		writer();
}

int main(void)
{
	current = calloc(1, sizeof(long));
	in_turn(reader, writer);
	racy = false;
	together(keep_reading, keep_writing);
}
