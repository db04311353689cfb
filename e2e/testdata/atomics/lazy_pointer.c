/* Whoever comes first installs a table with a compare-and-swap, and the others find it with a plain load. */
// twin: the table is filled before it is installed
#include "orders.h"

static long *_Atomic tables[200];

OUTLINE static long *table(int number, bool is_careless)
{
	long *found = ACQUIRE(&tables[number]);
	if (found)
		return found;
	long *fresh = malloc(sizeof *fresh);
	if (!is_careless)
		*fresh = 7;
	if (!atomic_compare_exchange_strong(&tables[number], &found, fresh)) {
		free(fresh);
		return found;
	}
	if (is_careless)
		*fresh = 7; // first(table)
	return fresh;
}

static void early(void) { table(0, racy); }
static void late(void) { KEEP(*table(0, false)); } // second(table)

static void use_rest(void)
{
	for (size_t i = 1; i < COUNT(tables); i++) {
		CHECK(*table(i, false) == 7);
		sched_yield();
	}
}

int main(void)
{
	in_turn(early, late);
	together(use_rest, use_rest);
}
