/* One thread writes `data` and then uses a lock; another uses the lock and then
 * writes `data`. The form says what they do under the lock. */
#include "case.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static int ready;
int data, counter;
long total;
struct object {
	int references, value;
} *slot, *shared;

#define LOCKED(lock, statement) \
	do { \
		pthread_mutex_lock(&lock); \
		statement; \
		pthread_mutex_unlock(&lock); \
	} while (0)

OUTLINE static void put(void) { data = 1; }
OUTLINE static void overwrite(void) { data = 2; }

OUTLINE static void let_go(void)
{
	bool is_last;
	KEEP(shared->value);
	LOCKED(mutex, is_last = --shared->references == 0);
	if (is_last)
		free(shared);
}

OUTLINE static void first(void)
{
	if (is("common")) {
		LOCKED(mutex, put());
	} else if (is("different")) {
		LOCKED(other, put());
	} else if (is("readers")) {
		pthread_rwlock_rdlock(&rwlock);
		put();
		pthread_rwlock_unlock(&rwlock);
	} else {
		put();
	}
	if (is("counter")) {
		LOCKED(mutex, counter++);
		LOCKED(mutex, total += 2);
	} else if (is("queue")) {
		struct object *made = calloc(1, sizeof *made);
		made->value = 1;
		LOCKED(mutex, slot = made);
	} else if (is("condition") || is("polled")) {
		LOCKED(mutex, ready = 1);
		if (is("condition"))
			pthread_cond_signal(&cond);
	} else if (is("references")) {
		let_go();
	} else if (!is("unordered")) {
		LOCKED(mutex, );
	}
}

OUTLINE static void second(void)
{
	if (is("counter")) {
		LOCKED(mutex, counter++);
		LOCKED(mutex, total += 3);
	} else if (is("queue")) {
		struct object *taken;
		LOCKED(mutex, taken = slot; slot = NULL);
		CHECK(taken->value == 1);
		free(taken);
	} else if (is("condition")) {
		LOCKED(mutex, while (!ready) pthread_cond_wait(&cond, &mutex));
	} else if (is("polled")) {
		for (int seen = 0; !seen;)
			LOCKED(mutex, seen = ready);
	} else if (is("references")) {
		let_go();
	} else {
		LOCKED(mutex, );
	}
	if (is("common") || is("different")) {
		LOCKED(mutex, overwrite());
	} else if (is("readers")) {
		pthread_rwlock_rdlock(&rwlock);
		overwrite();
		pthread_rwlock_unlock(&rwlock);
	} else {
		overwrite();
	}
}

int main(void)
{
	shared = calloc(1, sizeof *shared);
	shared->references = 2;
	in_turn(first, second);
	return 0;
}
