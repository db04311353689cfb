/* Anderson's lock: each waiter spins on its own slot of an array. */
// twin: the value is written before the lock is let go
#include "orders.h"

static atomic_int open_slots[8] = {1};
static atomic_uint next;
static unsigned holder;

static void enter(void)
{
	unsigned slot = atomic_fetch_add_explicit(&next, 1, memory_order_relaxed) % COUNT(open_slots);
	while (!ACQUIRE(&open_slots[slot]))
		sched_yield();
	POKE(&open_slots[slot], 0);
	holder = slot;
}

static void leave(void) { RELEASE(&open_slots[(holder + 1) % COUNT(open_slots)], 1); }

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
	enter();
	KEEP(value); // second(value)
	leave();
}

int main(void)
{
	in_turn(writer, reader);
	contend(enter, leave);
}
