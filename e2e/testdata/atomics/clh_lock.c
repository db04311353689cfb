/* A CLH lock: each waiter spins on the node ahead, and then takes it over. */
// twin: the value is written before the lock is let go
#include "orders.h"

struct node {
	atomic_int held;
};
static struct node *_Atomic tail;
static _Thread_local struct node *own, *ahead;

static void enter(void)
{
	if (!own)
		own = malloc(sizeof *own);
	POKE(&own->held, 1);
	ahead = atomic_exchange(&tail, own);
	while (ACQUIRE(&ahead->held))
		sched_yield();
}

static void leave(void)
{
	RELEASE(&own->held, 0);
	own = ahead;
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
	tail = calloc(1, sizeof(struct node));
	in_turn(writer, reader);
	contend(enter, leave);
}
