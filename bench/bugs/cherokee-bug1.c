/* Each virtual host has a log buffer with no lock. Each thread has a host to itself until, in
 * the last quarter of the run, all serve the same one. Code that has long been hot, against itself:
 * only its data changes. */
#include "bug.h"

enum { LOG_SIZE = 8192, PAGE_SIZE = 4096 };

static struct host {
	int length;
	char log[LOG_SIZE];
} *hosts;

static __attribute__((noinline)) void log_access(struct host *host, long job)
{
	char line[LOG_LINE];
	int added = format_log_line(line, job, 200);
	int length = host->length; /* RACE */
	if (length + added > LOG_SIZE)
		length = 0;
	memcpy(host->log + length, line, added); /* RACE */
	host->length = length + added; /* RACE */
}

static void *work(void *id)
{
	long first = share(jobs, (long)id), count = share(jobs, (long)id + 1) - first;
	uint64_t sum = 0;
	for (long done = 0; done < count; done++) {
		long job = first + done;
		sum += serve_page(job, excerpt(job, PAGE_SIZE), PAGE_SIZE);
		log_access(&hosts[(4 * done < 3 * count) * ((long)id + 1)], job);
	}
	return hand_in(sum);
}

int main(int argc, char **argv)
{
	prepare(argc, argv, 60000);
	hosts = allocate(threads + 1, sizeof *hosts);
	run_workers(work);
	return print_total();
}
