/* Peterson's lock, from sequentially consistent atomics. */
// twin: the value is written before the lock is let go
#include "orders.h"

static atomic_int wants[2], yielding;
long value, count;

static void enter(int side)
{
	wants[side] = 1;
	yielding = side;
	while (wants[!side] && yielding == side)
		sched_yield();
}

static void leave(int side) { RELEASE(&wants[side], 0); }

static void writer(void)
{
	enter(0);
	if (racy)
		leave(0);
	value = 1; // first(value)
	if (!racy)
		leave(0);
}

static void reader(void)
{
	enter(1);
	KEEP(value); // second(value)
	leave(1);
}

static void add(int side)
{
	for (int i = 0; i < 500; i++) {
		enter(side);
		count++;
		leave(side);
	}
}

static void left(void) { add(0); }
static void right(void) { add(1); }

int main(void)
{
	in_turn(writer, reader);
	together(left, right);
	CHECK(count == 1000);
}
