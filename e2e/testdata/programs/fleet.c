// One racy statement, which unoptimised code makes a load and a store of.
#include <pthread.h>

struct {
	long calls, hits;
} stats;

static void *count(void *unused)
{
	stats.hits++;
	return unused;
}

int main(void)
{
	pthread_t threads[2];
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], 0, count, 0);
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], 0);
	return 0;
}
