/* SHOW PROCESSLIST reads each session's state under the lock of the list, which sessions
 * do not take to set and clear it. Cold against hot, four times in a run. */
#include "bug.h"

enum { STATEMENT_SIZE = 2048, LISTINGS = 4 };

static pthread_mutex_t sessions_lock = PTHREAD_MUTEX_INITIALIZER;
struct session {
	_Alignas(64) const char *state;
} sessions[MAX_THREADS];
size_t listed_bytes;

static __attribute__((noinline)) void list_processes(void)
{
	pthread_mutex_lock(&sessions_lock);
	for (int id = 0; id < threads; id++) {
		const char *state = sessions[id].state; /* RACE */
		listed_bytes += state ? strlen(state) : 0;
	}
	stall();
	pthread_mutex_unlock(&sessions_lock);
}

static void *work(void *id)
{
	struct session *session = &sessions[(long)id];
	long period = jobs / LISTINGS + 1;
	uint64_t sum = 0;
	for (long job; accept_job(&job);) {
		session->state = "updating"; /* RACE */
		sum += run_statement(job, STATEMENT_SIZE);
		if (job % period == period / 2)
			list_processes();
		session->state = NULL; /* RACE */
	}
	return hand_in(sum);
}

int main(int argc, char **argv)
{
	prepare(argc, argv, 260000);
	open_tables();
	run_workers(work);
	return print_total();
}
