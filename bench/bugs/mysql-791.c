/* Rotating the binary log closes and reopens it under its lock. A statement asks whether it
 * is open without that lock, and so goes unlogged. Cold against hot, twice in a run. */
#include "bug.h"

enum { STATEMENT_SIZE = 1024, LOG_SIZE = 1 << 16, EVENT_SIZE = 128, ROTATIONS = 2 };

struct {
	pthread_mutex_t lock;
	enum { CLOSED, BINARY } type;
	long events;
	char bytes[LOG_SIZE];
} binary_log = {.lock = PTHREAD_MUTEX_INITIALIZER, .type = BINARY};

static void log_statement(long job)
{
	if (binary_log.type == CLOSED) /* RACE */
		return;
	pthread_mutex_lock(&binary_log.lock);
	memcpy(binary_log.bytes + binary_log.events++ * EVENT_SIZE % LOG_SIZE, excerpt(job, EVENT_SIZE), EVENT_SIZE);
	pthread_mutex_unlock(&binary_log.lock);
}

static __attribute__((noinline)) void rotate_log(void)
{
	pthread_mutex_lock(&binary_log.lock);
	binary_log.type = CLOSED; /* RACE */
	stall();
	binary_log.events = 0;
	binary_log.type = BINARY; /* RACE */
	pthread_mutex_unlock(&binary_log.lock);
}

static void *work(void *id)
{
	(void)id;
	long period = jobs / ROTATIONS + 1;
	uint64_t sum = 0;
	for (long job; accept_job(&job);) {
		sum += run_statement(job, STATEMENT_SIZE);
		log_statement(job);
		if (job % period == period / 2)
			rotate_log();
	}
	return hand_in(sum);
}

int main(int argc, char **argv)
{
	prepare(argc, argv, 500000);
	open_tables();
	run_workers(work);
	return print_total();
}
