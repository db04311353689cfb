/* A third thread passes an address on without touching the object. */
// twin: the job is filled before it is sent
#include "case.h"

struct job {
	long argument;
} *incoming, *outgoing;

static void sender(void)
{
	struct job *job = malloc(sizeof *job);
	job->argument = 1;
	__atomic_store_n(&incoming, job, __ATOMIC_RELEASE);
	if (racy)
		job->argument = 2; // first(argument)
	pass(0);
}

static void relay(void)
{
	await(0);
	__atomic_store_n(&outgoing, __atomic_load_n(&incoming, __ATOMIC_ACQUIRE), __ATOMIC_RELEASE);
	pass(1);
}

static void worker(void)
{
	await(1);
	struct job *job = __atomic_load_n(&outgoing, __ATOMIC_ACQUIRE);
	KEEP(job->argument); // second(argument)
}

int main(void)
{
	pthread_t threads[] = {start(sender), start(relay), start(worker)};
	for (size_t i = 0; i < COUNT(threads); i++)
		join(threads[i]);
}
