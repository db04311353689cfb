/* The Chase-Lev deque, with an owner that pushes and thieves that steal. */
// twin: an item is filled before it is queued
#include "orders.h"

static long *_Atomic slots[1024];
static atomic_long top, bottom;

OUTLINE static void put(long *item)
{
	long at = PEEK(&bottom);
	CHECK(at - ACQUIRE(&top) < (long)COUNT(slots));
	POKE(&slots[at % COUNT(slots)], item);
	atomic_thread_fence(memory_order_release);
	POKE(&bottom, at + 1);
}

OUTLINE static long *take(void)
{
	long at = ACQUIRE(&top);
	atomic_thread_fence(memory_order_seq_cst);
	if (at >= ACQUIRE(&bottom))
		return NULL;
	long *item = PEEK(&slots[at % COUNT(slots)]);
	return atomic_compare_exchange_strong(&top, &at, at + 1) ? item : NULL;
}

static void produce(void)
{
	long *item = malloc(sizeof *item);
	if (racy)
		put(item);
	*item = 1; // first(item)
	if (!racy)
		put(item);
}

static long *await_item(void)
{
	long *item;
	while (!(item = take()))
		sched_yield();
	return item;
}

static void consume(void) { KEEP(*await_item()); } // second(item)

static void producer(void)
{
	for (int i = 0; i < 300; i++)
		produce();
}

static void consumer(void)
{
	for (int i = 0; i < 300; i++) {
		long *item = await_item();
		CHECK(*item == 1);
		free(item);
	}
}

static void producers(void) { producer(), producer(); }
static void consumers(void) { together(consumer, consumer); }

int main(void)
{
	in_turn(produce, consume);
	racy = false;
	together(producers, consumers);
}
