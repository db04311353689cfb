/* A sequence lock over relaxed atomics, whose reader retries. */
// twin: the note is written before the update that announces it
#include "orders.h"

enum { UPDATES = 500 };
static struct clock {
	atomic_uint sequence;
	atomic_long seconds, ticks;
} *shared;
long note;

OUTLINE static void update(struct clock *c, long time)
{
	unsigned sequence = PEEK(&c->sequence);
	POKE(&c->sequence, sequence + 1);
	atomic_thread_fence(memory_order_release);
	POKE(&c->seconds, time);
	POKE(&c->ticks, time * 100);
	RELEASE(&c->sequence, sequence + 2);
}

OUTLINE static long look(struct clock *c)
{
	unsigned before;
	long seconds, ticks;
	do {
		before = ACQUIRE(&c->sequence);
		seconds = PEEK(&c->seconds);
		ticks = PEEK(&c->ticks);
		atomic_thread_fence(memory_order_acquire);
	} while (before & 1 || before != PEEK(&c->sequence));
	CHECK(ticks == seconds * 100);
	return seconds;
}

static void writer(void)
{
	await(0);
	for (int time = 1; time < UPDATES; time++)
		update(shared, time);
	if (racy)
		update(shared, UPDATES);
	note = 1; // first(note)
	if (!racy)
		update(shared, UPDATES);
}

static void reader(void)
{
	look(shared);
	pass(0);
	while (look(shared) < UPDATES)
		sched_yield();
	KEEP(note); // second(note)
}

int main(void)
{
	shared = calloc(1, sizeof *shared);
	together(writer, reader);
}
