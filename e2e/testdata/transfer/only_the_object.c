/* A transfer excuses nothing but what was handed over: no other variable, no block
 * that both threads knew, no second writer, and no pointer that is withdrawn. */
#include "case.h"

struct node {
	struct node *next;
	long value;
} *head, *shared, *withdrawn;
long count;

static void first(void)
{
	struct node *node = malloc(sizeof *node);
	count = 1;	   // first(count)
	shared->value = 1; // first(shared)
	node->value = 1;
	KEEP(0);
	head = node;	  // first(head)
	withdrawn = NULL; // first(withdrawn)
}

static void second(void)
{
	KEEP(head->value);
	KEEP(count);	     // second(count)
	KEEP(shared->value); // second(shared)
	KEEP(withdrawn);     // second(withdrawn)
	head = malloc(16);   // second(head)
}

int main(void)
{
	shared = withdrawn = calloc(1, sizeof *shared);
	in_turn(first, second);
}
