/* A futex mutex of three states. */
// twin: the value is written before the lock is let go
#include "orders.h"

enum { FREE, HELD, WANTED };
static atomic_int state;

static void enter(void)
{
	if (atomic_compare_exchange_strong(&state, &(int){FREE}, HELD))
		return;
	while (atomic_exchange(&state, WANTED) != FREE)
		futex_wait(&state, WANTED);
}

static void leave(void)
{
	if (atomic_fetch_sub(&state, 1) != HELD) {
		RELEASE(&state, FREE);
		futex_wake(&state, 1);
	}
}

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
