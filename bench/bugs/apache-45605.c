/* The listener reserves an idle worker for each connection. On its slow path it changes
 * their count outside the lock, so it can overfill the queue. A rare branch of a hot loop against hot code. */
#include "bug.h"

enum { PAGE_SIZE = 2048, SLOW_ACCEPTS = 6 };

static struct queue connections = EMPTY_QUEUE;
static pthread_mutex_t idlers_lock = PTHREAD_MUTEX_INITIALIZER;
long idlers;

static void count_idlers(int change)
{
	pthread_mutex_lock(&idlers_lock);
	idlers += change; /* RACE */
	pthread_mutex_unlock(&idlers_lock);
}

static void *listen_for_jobs(void *unused)
{
	long period = jobs / SLOW_ACCEPTS + 1;
	for (long job = 0; job < jobs; job++) {
		put_job(&connections, job);
		if (job % period == period / 2) {
			idlers--; /* RACE */
			stall();
		} else {
			count_idlers(-1);
		}
	}
	put_job(&connections, NO_MORE);
	return unused;
}

static void *work(void *id)
{
	(void)id;
	uint64_t sum = 0;
	for (long job; take_job(&connections, &job); count_idlers(1))
		sum += serve_page(job, excerpt(job, PAGE_SIZE), PAGE_SIZE);
	return hand_in(sum);
}

int main(int argc, char **argv)
{
	prepare(argc, argv, 100000);
	pthread_t listener = start_thread(listen_for_jobs);
	run_workers(work);
	pthread_join(listener, NULL);
	return print_total();
}
