/* Neither inversion can deadlock: one is within a thread, one under a gate. */
// twin: the last write is under the gate
#include "case.h"

pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER, a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER;
int value, last;

static void nest(pthread_mutex_t *outer, pthread_mutex_t *inner)
{
	pthread_mutex_lock(outer);
	pthread_mutex_lock(inner);
	value++;
	pthread_mutex_unlock(outer);
	pthread_mutex_unlock(inner);
}

static void both_ways(void)
{
	pthread_mutex_lock(&gate);
	nest(&a, &b);
	nest(&b, &a);
	if (racy)
		pthread_mutex_unlock(&gate);
	last = 1; // first(last) second(last)
	if (!racy)
		pthread_mutex_unlock(&gate);
}

int main(void)
{
	nest(&a, &b);
	nest(&b, &a);
	together(both_ways, both_ways);
	printf("%d\n", value);
}
