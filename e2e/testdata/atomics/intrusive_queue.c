/* Vyukov's list for many producers and one consumer: an exchange, and then a plain store that links. */
// twin: a node is filled before it is linked
#include "orders.h"

enum { NODES = 300 };
struct node {
	struct node *_Atomic next;
	long value;
};
static struct node *_Atomic newest, *oldest;

static void producer(void)
{
	for (int i = 0; i < NODES; i++) {
		struct node *node = calloc(1, sizeof *node);
		if (!racy)
			node->value = i;
		RELEASE(&atomic_exchange(&newest, node)->next, node);
		if (racy)
			node->value = i; // first(value)
	}
}

OUTLINE static struct node *take(void)
{
	struct node *next = ACQUIRE(&oldest->next);
	if (next)
		oldest = next;
	return next;
}

static void consumer(void)
{
	for (int done = 0; done < 2 * NODES;) {
		struct node *node = take();
		if (!node) {
			sched_yield();
			continue;
		}
		KEEP(node->value); // second(value)
		done++;
	}
}

static void producers(void) { together(producer, producer); }

int main(void)
{
	newest = oldest = calloc(1, sizeof *oldest);
	together(consumer, producers);
}
