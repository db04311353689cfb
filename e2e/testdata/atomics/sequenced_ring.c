/* Vyukov's ring for many producers and consumers, with a sequence number in each cell. */
// twin: an item is filled before it is queued
#include "orders.h"

enum { SIZE = 16 };
static struct cell {
	atomic_long sequence;
	long *item;
} *cells;
static atomic_long put_at, take_at;

OUTLINE static bool offer(long *item)
{
	for (long at = PEEK(&put_at);;) {
		struct cell *cell = &cells[at % SIZE];
		long lead = ACQUIRE(&cell->sequence) - at;
		if (lead < 0)
			return false;
		if (lead > 0) {
			at = PEEK(&put_at);
		} else if (atomic_compare_exchange_weak(&put_at, &at, at + 1)) {
			cell->item = item;
			RELEASE(&cell->sequence, at + 1);
			return true;
		}
	}
}

static void put(long *item)
{
	while (!offer(item))
		sched_yield();
}

OUTLINE static long *take(void)
{
	for (long at = PEEK(&take_at);;) {
		struct cell *cell = &cells[at % SIZE];
		long lead = ACQUIRE(&cell->sequence) - (at + 1);
		if (lead < 0)
			return NULL;
		if (lead > 0) {
			at = PEEK(&take_at);
		} else if (atomic_compare_exchange_weak(&take_at, &at, at + 1)) {
			long *item = cell->item;
			RELEASE(&cell->sequence, at + SIZE);
			return item;
		}
	}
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

static void producers(void) { together(producer, producer); }
static void consumers(void) { together(consumer, consumer); }

int main(void)
{
	cells = calloc(SIZE, sizeof *cells);
	for (int i = 0; i < SIZE; i++)
		POKE(&cells[i].sequence, i);
	in_turn(produce, consume);
	racy = false;
	together(producers, consumers);
}
