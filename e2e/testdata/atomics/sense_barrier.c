/* A sense-reversing barrier between the phases of a stencil. */
// twin: a wait separates the writes from the reads
#include "orders.h"

static struct barrier {
	atomic_int left, sense;
} *barrier;
long cells[2];

static void arrive(int *sense)
{
	*sense = !*sense;
	if (atomic_fetch_sub(&barrier->left, 1) == 1) {
		POKE(&barrier->left, 2);
		RELEASE(&barrier->sense, *sense);
		return;
	}
	while (ACQUIRE(&barrier->sense) != *sense)
		sched_yield();
}

OUTLINE static void work(int side)
{
	for (int round = 0, sense = 0; round < 200; round++) {
		cells[side] = round; // first(cell)
		if (!racy)
			arrive(&sense);
		KEEP(cells[!side]); // second(cell)
		arrive(&sense);
	}
}

static void left(void) { work(0); }
static void right(void) { work(1); }

int main(void)
{
	barrier = calloc(1, sizeof *barrier);
	barrier->left = 2;
	together(left, right);
}
