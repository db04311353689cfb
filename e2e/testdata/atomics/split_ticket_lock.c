/* A ticket lock in one word, taken whole and passed on by a store to its lower half. */
// twin: the value is written before the lock is let go
#include "orders.h"

static union {
	uint32_t whole;
	uint16_t serving;
} tickets;

static void enter(void)
{
	uint32_t seen = __atomic_fetch_add(&tickets.whole, 1 << 16, __ATOMIC_ACQUIRE);
	for (uint16_t serving = seen; serving != seen >> 16; serving = __atomic_load_n(&tickets.serving, __ATOMIC_ACQUIRE))
		sched_yield();
}

static void leave(void) { __atomic_store_n(&tickets.serving, __atomic_load_n(&tickets.serving, __ATOMIC_RELAXED) + 1, __ATOMIC_RELEASE); }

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
