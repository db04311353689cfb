/* Workers hand finished jobs to an event loop, through a locked list and an eventfd or a pipe. */
// forms: eventfd pipe
// twin: a job is finished before it is listed
#include "channels.h"

#include <sys/epoll.h>

enum { JOBS = 50 };
struct job {
	struct job *next;
	long result;
} *finished;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct channel bell;

static void finish(struct job *job)
{
	pthread_mutex_lock(&mutex);
	job->next = finished;
	finished = job;
	pthread_mutex_unlock(&mutex);
	put(bell.out);
}

static void worker(void)
{
	for (int i = 0; i < JOBS; i++) {
		struct job *job = malloc(sizeof *job);
		if (racy)
			finish(job);
		job->result = i; // first(result)
		if (!racy)
			finish(job);
	}
}

static void workers(void) { together(worker, worker); }

static void loop(void)
{
	int epoll = epoll_create1(0);
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = &bell};
	CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, bell.in, &event) == 0);
	for (int done = 0; done < 2 * JOBS;) {
		CHECK(epoll_wait(epoll, &event, 1, -1) == 1);
		take(((struct channel *)event.data.ptr)->in);
		pthread_mutex_lock(&mutex);
		struct job *job = finished;
		finished = NULL;
		pthread_mutex_unlock(&mutex);
		for (; job; job = job->next, done++)
			KEEP(job->result); // second(result)
	}
}

int main(void)
{
	bell = make_channel();
	together(workers, loop);
}
