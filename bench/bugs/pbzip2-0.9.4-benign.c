/* The writer shows its progress by the number of blocks read so far, without the lock under
 * which the reader counts them. Once for each block, in a program that seldom synchronises. */
#include "bug.h"

static struct queue blocks = EMPTY_QUEUE, compressed = EMPTY_QUEUE;
static pthread_mutex_t count_lock = PTHREAD_MUTEX_INITIALIZER;
static long blocks_read;
char progress[32];

static void *read_blocks(void *unused)
{
	for (long job = 0; job < jobs; job++) {
		pthread_mutex_lock(&count_lock);
		blocks_read++; /* RACE */
		pthread_mutex_unlock(&count_lock);
		put_job(&blocks, job);
	}
	put_job(&blocks, NO_MORE);
	return unused;
}

static void *compress(void *id)
{
	(void)id;
	uint64_t sum = 0;
	for (long job; take_job(&blocks, &job); put_job(&compressed, job))
		sum += compress_block(job);
	return hand_in(sum);
}

static void *write_blocks(void *unused)
{
	for (long written = 1, job; written <= jobs; written++) {
		take_job(&compressed, &job);
		snprintf(progress, sizeof progress, "%ld%%", 100 * written / blocks_read); /* RACE */
	}
	return unused;
}

int main(int argc, char **argv)
{
	prepare(argc, argv, 1400);
	pthread_t reader = start_thread(read_blocks), writer = start_thread(write_blocks);
	run_workers(compress);
	pthread_join(reader, NULL);
	pthread_join(writer, NULL);
	return print_total();
}
