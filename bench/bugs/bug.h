/* What the buggy programs share. Each is run as `NAME [THREADS [SCALE]]`, has one
 * race, which harms nothing that it prints, and marks the lines that take part in
 * it with a closing comment. Nothing in this file races. */
#ifndef BUG_H
#define BUG_H

#include <time.h>

#include "../workloads/workload.h"

enum { TEXT_SIZE = 1 << 18, WORDS = 4096 };

/* Invented prose, which is only read once threads have started. */
static char text[TEXT_SIZE];
static long jobs;

static inline void prepare(int argc, char **argv, long jobs_at_scale_1)
{
	parse_arguments(argc, argv);
	if (threads < 2)
		threads = 2;
	jobs = scaled(jobs_at_scale_1);
	uint64_t state = 1;
	for (int at = 0; at < TEXT_SIZE - 16; text[at++] = ' ')
		at += spell_word(next_skewed(&state, WORDS), text + at);
}

/* Jobs are numbered, so that what a run prints does not depend on who did which. */
static inline uint32_t draw(long job, uint32_t limit)
{
	uint64_t state = (uint64_t)job * 0x9e3779b97f4a7c15u;
	return next_random(&state) % limit;
}

static inline const char *excerpt(long job, int size)
{
	return text + draw(job, TEXT_SIZE - size);
}

static inline uint64_t hash_bytes(const char *bytes, size_t size)
{
	uint64_t hash = 14695981039346656037u;
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ (unsigned char)bytes[i]) * 1099511628211u;
	return hash;
}

static pthread_mutex_t total_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t total;

/* A thread's last act. */
static inline void *hand_in(uint64_t sum)
{
	pthread_mutex_lock(&total_lock);
	total += sum;
	pthread_mutex_unlock(&total_lock);
	return NULL;
}

static inline int print_total(void)
{
	printf("%ld jobs, checksum %016" PRIx64 "\n", jobs, total);
	return 0;
}

static inline pthread_t start_thread(void *(*body)(void *))
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, body, NULL))
		fail("cannot start a thread");
	return thread;
}

static inline long nanoseconds(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static inline long others_time(void)
{
	return nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - nanoseconds(CLOCK_THREAD_CPUTIME_ID);
}

/* A slow system call, which orders nothing. It lasts until other threads have run,
 * so that a rare race happens on a loaded machine or a single core too. */
static inline void stall(void)
{
	long start = others_time();
	for (int naps = 0; naps < 40 && others_time() - start < 200000; naps++)
		nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
}

/* Workers that accept for themselves, under one lock. */

static pthread_mutex_t accept_lock = PTHREAD_MUTEX_INITIALIZER;
static long accepted;

static inline int accept_job(long *job)
{
	pthread_mutex_lock(&accept_lock);
	*job = accepted++;
	pthread_mutex_unlock(&accept_lock);
	return *job < jobs;
}

/* A bounded queue of jobs. */

enum { QUEUE_LENGTH = 64, NO_MORE = -1 };

struct queue {
	pthread_mutex_t lock;
	pthread_cond_t has_job, has_room;
	long put, taken, slots[QUEUE_LENGTH];
};

#define EMPTY_QUEUE {.lock = PTHREAD_MUTEX_INITIALIZER, .has_job = PTHREAD_COND_INITIALIZER, .has_room = PTHREAD_COND_INITIALIZER}

static inline void put_job(struct queue *queue, long job)
{
	pthread_mutex_lock(&queue->lock);
	while (queue->put - queue->taken == QUEUE_LENGTH)
		pthread_cond_wait(&queue->has_room, &queue->lock);
	queue->slots[queue->put++ % QUEUE_LENGTH] = job;
	pthread_cond_broadcast(&queue->has_job);
	pthread_mutex_unlock(&queue->lock);
}

/* NO_MORE stays in the queue, for every taker to see. */
static inline int take_job(struct queue *queue, long *job)
{
	pthread_mutex_lock(&queue->lock);
	while (queue->put == queue->taken)
		pthread_cond_wait(&queue->has_job, &queue->lock);
	*job = queue->slots[queue->taken % QUEUE_LENGTH];
	if (*job != NO_MORE && queue->put - ++queue->taken == QUEUE_LENGTH / 2)
		pthread_cond_broadcast(&queue->has_room);
	pthread_mutex_unlock(&queue->lock);
	return *job != NO_MORE;
}

/* A web server's work: it copies a page behind a header, escapes it and signs it. */
static inline uint64_t serve_page(long job, const char *page, int size)
{
	char *reply = allocate(1, 64 + 3 * size), *body = allocate(1, size);
	int length = snprintf(reply, 64, "HTTP/1.1 200 OK\r\nETag: %lx\r\n\r\n", job);
	memcpy(body, page, size);
	for (int i = 0; i < size; i++) {
		if (body[i] == ' ') {
			memcpy(reply + length, "%20", 3);
			length += 3;
		} else {
			reply[length++] = body[i];
		}
	}
	uint64_t signature = hash_bytes(reply, length);
	free(body);
	free(reply);
	return signature;
}

enum { LOG_LINE = 64 };

static inline int format_log_line(char *line, long job, int status)
{
	return snprintf(line, LOG_LINE, "10.0.0.%u GET /%ld %d\n", draw(job, 256), job, status);
}

/* A database's work: it parses a statement, and scans and replaces rows under a table's lock. */

enum { TABLES = 16, ROWS = 64, ROW_SIZE = 48 };

static struct table {
	pthread_mutex_t lock;
	long matches;
	struct row {
		uint64_t key;
		char *value;
	} rows[ROWS];
} tables[TABLES];

static inline void open_tables(void)
{
	for (int i = 0; i < TABLES; i++)
		pthread_mutex_init(&tables[i].lock, NULL);
}

static inline uint64_t run_statement(long job, int size)
{
	const char *statement = excerpt(job, size);
	uint64_t key = hash_bytes(statement, size);
	char *value = allocate(1, ROW_SIZE);
	memcpy(value, statement, ROW_SIZE);
	struct table *table = &tables[key % TABLES];
	struct row *row = &table->rows[key / TABLES % ROWS];
	pthread_mutex_lock(&table->lock);
	for (int i = 0; i < ROWS; i++)
		table->matches += table->rows[i].key < key;
	char *old = row->value;
	*row = (struct row){key, value};
	pthread_mutex_unlock(&table->lock);
	free(old);
	return key;
}

/* A compressor's work: it finds each position's longest match along hash chains. */

enum { BLOCK_SIZE = 1 << 15, CHAINS = 1 << 12, MAX_TRIES = 16 };

static inline uint64_t compress_block(long job)
{
	char *block = allocate(1, BLOCK_SIZE), *packed = allocate(2, BLOCK_SIZE);
	uint16_t *newest = allocate(CHAINS + BLOCK_SIZE, sizeof *newest), *older = newest + CHAINS;
	memcpy(block, excerpt(job, BLOCK_SIZE), BLOCK_SIZE);
	int size = 0;
	for (int at = 1, best; at < BLOCK_SIZE - 4; at += best) {
		uint16_t *chain = &newest[hash_bytes(block + at, 3) % CHAINS];
		best = 1;
		for (int from = *chain, tries = 0; from && tries < MAX_TRIES; from = older[from], tries++) {
			int length = 0;
			while (at + length < BLOCK_SIZE && block[from + length] == block[at + length])
				length++;
			if (length > best)
				best = length;
		}
		older[at] = *chain;
		*chain = (uint16_t)at;
		packed[size++] = (char)best;
		packed[size++] = block[at];
	}
	uint64_t checksum = hash_bytes(packed, size);
	free(newest);
	free(packed);
	free(block);
	return checksum;
}

#endif
