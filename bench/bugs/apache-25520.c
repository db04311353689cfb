/* Workers append to one buffered access log with no lock, so lines overwrite each other.
 * Hot against hot, on every request, behind a listener and its queue. */
#include "bug.h"

enum { LOG_SIZE = 4096, PAGE_SIZE = 4096 };

static struct queue connections = EMPTY_QUEUE;
static struct {
	int used;
	char bytes[LOG_SIZE];
} access_log;

static void log_request(long job)
{
	char line[LOG_LINE];
	int length = format_log_line(line, job, 200);
	int used = access_log.used; /* RACE */
	if (used + length > LOG_SIZE)
		used = 0;
	memcpy(access_log.bytes + used, line, length); /* RACE */
	access_log.used = used + length; /* RACE */
}

static void *listen_for_jobs(void *unused)
{
	for (long job = 0; job < jobs; job++)
		put_job(&connections, job);
	put_job(&connections, NO_MORE);
	return unused;
}

static void *work(void *id)
{
	(void)id;
	uint64_t sum = 0;
	for (long job; take_job(&connections, &job);) {
		sum += serve_page(job, excerpt(job, PAGE_SIZE), PAGE_SIZE);
		log_request(job);
	}
	return hand_in(sum);
}

int main(int argc, char **argv)
{
	prepare(argc, argv, 58000);
	pthread_t listener = start_thread(listen_for_jobs);
	run_workers(work);
	pthread_join(listener, NULL);
	return print_total();
}
