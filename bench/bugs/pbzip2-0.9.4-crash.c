/* The main thread waits for the writer but not for the compressors, and takes their queue away
 * while they come back to it for more. Once, at shutdown, against the head of the compressors' loop. */
#include "bug.h"

static struct queue blocks = EMPTY_QUEUE, compressed = EMPTY_QUEUE;
static struct queue *fifo = &blocks;

static void *compress(void *unused)
{
	(void)unused;
	uint64_t sum = 0;
	for (;;) {
		long job;
		struct queue *queue = fifo; /* RACE */
		if (!queue || !take_job(queue, &job))
			return hand_in(sum);
		sum += compress_block(job);
		put_job(&compressed, job);
	}
}

static void *write_blocks(void *unused)
{
	for (long written = 0, job; written < jobs; written++)
		take_job(&compressed, &job);
	return unused;
}

int main(int argc, char **argv)
{
	prepare(argc, argv, 1400);
	pthread_t compressors[MAX_THREADS], writer = start_thread(write_blocks);
	for (int id = 0; id < threads; id++)
		compressors[id] = start_thread(compress);
	for (long job = 0; job < jobs; job++)
		put_job(&blocks, job);
	put_job(&blocks, NO_MORE);
	pthread_join(writer, NULL);
	fifo = NULL; /* RACE */
	for (int id = 0; id < threads; id++)
		pthread_join(compressors[id], NULL);
	return print_total();
}
