/* A reader-writer lock in one counter, which a writer lets go by a plain store. */
// twin: the value is written before the lock is let go
#include "orders.h"

enum { WRITING = -1 };
static atomic_int readers;

static void enter(void)
{
	while (!atomic_compare_exchange_weak(&readers, &(int){0}, WRITING))
		sched_yield();
}

static void leave(void) { RELEASE(&readers, 0); }

static void enter_shared(void)
{
	for (int seen; (seen = PEEK(&readers)) == WRITING || !atomic_compare_exchange_weak(&readers, &seen, seen + 1);)
		sched_yield();
}

static void leave_shared(void) { atomic_fetch_sub_explicit(&readers, 1, memory_order_release); }

long value;

static void writer(void)
{
	enter();
	if (racy)
		leave();
	value = 1; // first(value)
	if (!racy)
		leave();
}

static void reader(void)
{
	enter_shared();
	KEEP(value); // second(value)
	leave_shared();
}

int main(void)
{
	in_turn(writer, reader);
	contend(enter, leave);
	together(reader, reader);
}
