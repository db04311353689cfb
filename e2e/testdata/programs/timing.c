/* Waits of hours, and an interleaving that shows in the output. Only virtual time gets through it. */
#include "../case.h"

#include <linux/futex.h>

enum { HOUR = 3600 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unsignalled = PTHREAD_COND_INITIALIZER;
static sem_t empty;
static volatile int is_stopped;
static unsigned long order;

static struct timespec in_an_hour(void) { return (struct timespec){.tv_sec = time(NULL) + HOUR}; }

static void *mix(void *id)
{
	for (int i = 0; i < 10000; i++) {
		pthread_mutex_lock(&mutex);
		order = order * 31 + (unsigned long)id;
		pthread_mutex_unlock(&mutex);
	}
	return NULL;
}

static void time_out_on_lock(void)
{
	struct timespec limit = in_an_hour();
	CHECK(pthread_mutex_timedlock(&mutex, &limit) == ETIMEDOUT);
}

static void sleep_for_ever(void) { sleep(-1); }

/* It changes shared memory on every turn, so it is no spin. */
static void work_until_stopped(void)
{
	while (!is_stopped)
		order++;
}

int main(void)
{
	time_t begun = time(NULL);
	CHECK(sleep(HOUR) == 0);
	struct timespec limit = in_an_hour();
	pthread_mutex_lock(&mutex);
	CHECK(pthread_cond_timedwait(&unsignalled, &mutex, &limit) == ETIMEDOUT);
	join(start(time_out_on_lock));
	pthread_mutex_unlock(&mutex);
	limit = in_an_hour();
	CHECK(sem_init(&empty, 0, 0) == 0 && sem_timedwait(&empty, &limit) == -1 && errno == ETIMEDOUT);
	int word = 0;
	CHECK(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){.tv_sec = HOUR}) == -1 && errno == ETIMEDOUT);
	pthread_t sleeper = start(sleep_for_ever), threads[3];
	limit = in_an_hour();
	CHECK(pthread_timedjoin_np(sleeper, NULL, &limit) == ETIMEDOUT && pthread_cancel(sleeper) == 0);
	join(sleeper);
	printf("%ld hours\n", (time(NULL) - begun) / HOUR);

	for (long id = 0; id < 3; id++)
		CHECK(pthread_create(&threads[id], NULL, mix, (void *)id) == 0);
	for (long id = 0; id < 3; id++)
		join(threads[id]);
	pthread_t worker = start(work_until_stopped);
	usleep(10000);
	is_stopped = 1;
	join(worker);
	printf("%lx\n", order);
	return 0;
}
