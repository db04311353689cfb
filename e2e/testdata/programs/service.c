/* A server that runs until it is told to stop. It keeps starting threads that
 * allocate and share data under a lock. Two others sleep all the while, and race
 * once for each order. An order is a file FORM.ORDER, removed once it is obeyed. */
#include "case.h"

int early, late, cells[4096];

OUTLINE static void race_early(void) { early++; }
OUTLINE static void race_late(void) { late++; }

OUTLINE static void labour(void)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	for (unsigned i = 0; i < 100; i++) {
		int *amount = malloc(16 + i);
		*amount = (int)i;
		KEEP(amount);
		pthread_mutex_lock(&mutex);
		cells[i * 7919 % COUNT(cells)] += *amount;
		pthread_mutex_unlock(&mutex);
		free(amount);
	}
}

INLINE void serve(int channel)
{
	for (;;) {
		((step)receive_word(channel))();
		pass(FIRST_DONE);
	}
}

static void serve_first(void) { serve(0); }
static void serve_second(void) { serve(1); }

static void obey(const char *order, step race)
{
	char path[256];
	snprintf(path, sizeof path, "%s.%s", form, order);
	if (access(path, F_OK) != 0)
		return;
	for (int channel = 0; race && channel < 2; channel++) {
		send_word(channel, (uintptr_t)race);
		await(FIRST_DONE);
	}
	CHECK(unlink(path) == 0);
	if (!race)
		exit(0);
}

int main(void)
{
	start(serve_first);
	start(serve_second);
	for (;; usleep(20000)) {
		if (!is("idle"))
			together(labour, labour);
		obey("early", race_early);
		obey("late", race_late);
		obey("stop", NULL);
	}
}
