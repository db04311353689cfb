/* A reader follows the newest version between pieces of work, as under RCU. */
// twin: a version is never changed once it is published
#include "case.h"

enum { VERSIONS = 5000 };
struct table {
	long number, sum;
} *current;

static void writer(void)
{
	for (long i = 1; i <= VERSIONS; i++) {
		struct table *table = malloc(sizeof *table);
		table->number = i;
		table->sum = 2 * i;
		__atomic_store_n(&current, table, __ATOMIC_RELEASE);
		if (racy)
			*(volatile long *)&table->sum = 2 * i; // first(sum)
	}
}

OUTLINE static long use(const struct table *table)
{
	KEEP(getppid());
	KEEP(table->sum); // second(sum)
	return table->number;
}

static void reader(void)
{
	while (use(__atomic_load_n(&current, __ATOMIC_ACQUIRE)) < VERSIONS) {
	}
}

int main(void)
{
	current = calloc(1, sizeof *current);
	together(reader, writer);
}
