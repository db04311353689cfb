/* On an interrupt, a thread saves how much has been downloaded, without the lock under which
 * the downloaders count it. Cold against hot, once, nine tenths into the run. */
#include <semaphore.h>

#include "bug.h"

enum { PACKET_SIZE = 8192, FILE_PACKETS = 32 };

static pthread_mutex_t written_lock = PTHREAD_MUTEX_INITIALIZER;
static long bytes_written;
static sem_t interrupt;
char resume_log[32];

static void *save_log(void *unused)
{
	sem_wait(&interrupt);
	snprintf(resume_log, sizeof resume_log, "%ld", bytes_written); /* RACE */
	return unused;
}

static void *download(void *id)
{
	char *part = allocate(FILE_PACKETS, PACKET_SIZE);
	long first = share(jobs, (long)id), end = share(jobs, (long)id + 1);
	uint64_t sum = 0;
	for (long job = first; job < end; job++) {
		char *packet = part + job % FILE_PACKETS * PACKET_SIZE;
		memcpy(packet, excerpt(job, PACKET_SIZE), PACKET_SIZE);
		sum += hash_bytes(packet, PACKET_SIZE);
		if (end == jobs && job == first + (end - first) * 9 / 10)
			sem_post(&interrupt);
		pthread_mutex_lock(&written_lock);
		bytes_written += PACKET_SIZE; /* RACE */
		pthread_mutex_unlock(&written_lock);
	}
	free(part);
	return hand_in(sum);
}

int main(int argc, char **argv)
{
	prepare(argc, argv, 72000);
	sem_init(&interrupt, 0, 0);
	pthread_t saver = start_thread(save_log);
	run_workers(download);
	pthread_join(saver, NULL);
	return print_total();
}
