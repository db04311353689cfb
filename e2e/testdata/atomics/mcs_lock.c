/* An MCS lock: each waiter spins on its own node. */
// twin: the value is written before the lock is let go
#include "orders.h"

struct node {
	struct node *_Atomic next;
	atomic_bool waiting;
};
static struct node *_Atomic tail;
static _Thread_local struct node own;

static void enter(void)
{
	POKE(&own.next, NULL);
	POKE(&own.waiting, true);
	struct node *ahead = atomic_exchange(&tail, &own);
	if (!ahead)
		return;
	RELEASE(&ahead->next, &own);
	while (ACQUIRE(&own.waiting))
		sched_yield();
}

static void leave(void)
{
	struct node *behind = ACQUIRE(&own.next);
	if (!behind) {
		struct node *expected = &own;
		if (atomic_compare_exchange_strong(&tail, &expected, NULL))
			return;
		while (!(behind = ACQUIRE(&own.next)))
			sched_yield();
	}
	RELEASE(&behind->waiting, false);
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
