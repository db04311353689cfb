/* Two threads stay busy for long enough that their code becomes hot, and now and then do
 * something rare. With `racy` that is a race. In the other forms, hot code that a budget
 * does not see is all that orders it. */
#include "../case.h"

enum { ROUNDS = 400000, RARE_EVERY = ROUNDS / 8, SLOTS = 16 };

static long rare_count;
static uint64_t tables[2][256];

static struct shared {
	int spinlock;
	long guarded, notes[ROUNDS / RARE_EVERY];
	unsigned head, tail;
	long *slots[SLOTS];
	pthread_mutex_t mutex;
	int pipe[2];
} *shared;

OUTLINE static void churn(long id, long round)
{
	for (int i = 0; i < 16; i++)
		tables[id][(round + i * 7) & 255] += round;
}

OUTLINE static void tally(long id, long round)
{
	churn(id, round);
	if (round == (id ? ROUNDS - 10 : ROUNDS / 4))
		rare_count++;
}

OUTLINE static void take(int *lock)
{
	while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE))
		sched_yield();
}

OUTLINE static void give(int *lock) { __atomic_store_n(lock, 0, __ATOMIC_RELEASE); }

OUTLINE static void spinlock(long id, long round)
{
	take(&shared->spinlock);
	if (round % RARE_EVERY == 1)
		rare_count++;
	for (int i = 0; i < (round % RARE_EVERY == 1 ? 2000 : 1); i++)
		churn(id, round);
	give(&shared->spinlock);
}

OUTLINE static void mutex(long id, long round)
{
	pthread_mutex_lock(&shared->mutex);
	shared->guarded += id;
	if (round % 1000 == 1)
		rare_count++;
	pthread_mutex_unlock(&shared->mutex);
	free(memset(malloc(40), 1, 40));
}

/* Blocks go round a ring, and only a few are filled and read. */
OUTLINE static void ring(long id, long round)
{
	struct shared *s = shared;
	static long blocks[4 * SLOTS];
	if (id == 0) {
		long *block = &blocks[round % COUNT(blocks)];
		if (round % RARE_EVERY == 1) {
			*block = round;
			for (int i = 0; i < 2000; i++)
				churn(id, round);
		}
		while ((unsigned)round - __atomic_load_n(&s->tail, __ATOMIC_ACQUIRE) == SLOTS)
			sched_yield();
		s->slots[round % SLOTS] = block;
		__atomic_store_n(&s->head, round + 1, __ATOMIC_RELEASE);
	} else {
		while (__atomic_load_n(&s->head, __ATOMIC_ACQUIRE) == (unsigned)round)
			sched_yield();
		if (round % RARE_EVERY == 1)
			CHECK(*s->slots[round % SLOTS] == round);
		__atomic_store_n(&s->tail, round + 1, __ATOMIC_RELEASE);
	}
}

/* The reader blocks in a gap, and wakes in the window that the writer's cold code opens. */
OUTLINE static void piped(long id, long round)
{
	char byte = 0;
	mutex(id, 0);
	if (round % RARE_EVERY != RARE_EVERY - 1)
		return;
	if (id == 0) {
		for (int i = 0; i < RARE_EVERY; i++)
			mutex(id, 0);
		shared->notes[round / RARE_EVERY] = round;
		CHECK(write(shared->pipe[1], &byte, 1) == 1);
	} else {
		CHECK(read(shared->pipe[0], &byte, 1) == 1 && shared->notes[round / RARE_EVERY] == round);
	}
}

static const struct {
	const char *name;
	void (*act)(long, long);
} forms[] = {{"spinlock", spinlock}, {"mutex", mutex}, {"ring", ring}, {"piped", piped}};

static void (*act)(long, long);

OUTLINE static void serve(long id)
{
	for (long round = 0; round < ROUNDS; round++) {
		if (act)
			act(id, round);
		else
			tally(id, round);
	}
}

OUTLINE static void *work(void *id)
{
	serve((long)id);
	return NULL;
}

int main(int argc, char **argv)
{
	CHECK(argc == 2 && (shared = calloc(1, sizeof *shared)) && pipe(shared->pipe) == 0);
	for (size_t i = 0; i < COUNT(forms); i++)
		if (!strcmp(argv[1], forms[i].name))
			act = forms[i].act;
	pthread_t threads[2];
	for (long id = 0; id < 2; id++)
		CHECK(pthread_create(&threads[id], NULL, work, (void *)id) == 0);
	for (long id = 0; id < 2; id++)
		pthread_join(threads[id], NULL);
	printf("%d\n", rare_count > 0);
	return 0;
}
