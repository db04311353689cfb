/* The Michael-Scott queue, whose nodes are never freed. */
// twin: an item is filled before it is queued
#include "orders.h"

struct node {
	struct node *_Atomic next;
	long *item;
};
static struct node *_Atomic head, *_Atomic tail;

OUTLINE static void put(long *item)
{
	struct node *node = malloc(sizeof *node);
	node->item = item;
	POKE(&node->next, NULL);
	for (;;) {
		struct node *last = ACQUIRE(&tail), *next = ACQUIRE(&last->next);
		if (next) {
			atomic_compare_exchange_weak(&tail, &last, next);
		} else if (atomic_compare_exchange_weak(&last->next, &next, node)) {
			atomic_compare_exchange_strong(&tail, &last, node);
			return;
		}
	}
}

OUTLINE static long *take(void)
{
	for (;;) {
		struct node *first = ACQUIRE(&head), *last = ACQUIRE(&tail), *next = ACQUIRE(&first->next);
		if (!next)
			return NULL;
		long *item = next->item;
		if (first == last)
			atomic_compare_exchange_weak(&tail, &last, next);
		else if (atomic_compare_exchange_weak(&head, &first, next))
			return item;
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
	head = tail = calloc(1, sizeof(struct node));
	in_turn(produce, consume);
	racy = false;
	together(producers, consumers);
}
