/* Threads serve connections of their own, and share only the text of the date. Whichever sees the
 * clock tick rewrites it, under a lock taken for reading. A branch of the hot loop that one
 * request in 5,000 takes, against hot code. */
#include "bug.h"

enum { DATE_SIZE = 32, PAGE_SIZE = 1024, TICK = 5000 };

static pthread_rwlock_t date_lock = PTHREAD_RWLOCK_INITIALIZER;
static struct buffer {
	char *bytes;
	int length;
} date;
_Thread_local char date_header[DATE_SIZE];

static inline void update_date(long job)
{
	char now[DATE_SIZE];
	int length = snprintf(now, sizeof now, "%ld GMT", job / TICK);
	pthread_rwlock_rdlock(&date_lock);
	memcpy(date.bytes, now, length); /* RACE */
	date.length = length; /* RACE */
	pthread_rwlock_unlock(&date_lock);
}

static inline void add_date_header(void)
{
	pthread_rwlock_rdlock(&date_lock);
	memcpy(date_header, date.bytes, date.length); /* RACE */
	pthread_rwlock_unlock(&date_lock);
}

static void *work(void *id)
{
	uint64_t sum = 0;
	for (long job = share(jobs, (long)id), end = share(jobs, (long)id + 1); job < end; job++) {
		if (job % TICK == TICK / 2)
			update_date(job);
		add_date_header();
		sum += serve_page(job, excerpt(job, PAGE_SIZE), PAGE_SIZE);
	}
	return hand_in(sum);
}

int main(int argc, char **argv)
{
	prepare(argc, argv, 230000);
	date.bytes = allocate(1, DATE_SIZE);
	run_workers(work);
	return print_total();
}
