/* A test and test-and-set lock on the heap, with back-off, let go by a plain store. */
// twin: the value is written before the lock is let go
#include "orders.h"

static atomic_bool *held;

static void enter(void)
{
	for (int delay = 1; PEEK(held) || atomic_exchange_explicit(held, true, memory_order_acquire); delay += delay < 64) {
		for (int i = 0; i < delay; i++)
			__builtin_ia32_pause();
		if (delay == 64)
			sched_yield();
	}
}

static void leave(void) { RELEASE(held, false); }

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
	held = calloc(1, sizeof *held);
	in_turn(writer, reader);
	contend(enter, leave);
}
