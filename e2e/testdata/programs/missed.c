/* A race and a deadlock that fair turns miss. The first word of its input says which it has. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
int *cells, spare[8];

__attribute__((noipa)) void put(int *table, int index, int value)
{
	table[index] = value;
}

static void pass(void)
{
	pthread_mutex_lock(locks);
	pthread_mutex_unlock(locks);
}

/* Of all the writes, only those to cell 5 can race. */
static void *race(void *is_late)
{
	if (!is_late) {
		pass();
		for (int i = 0; i < 8; i++)
			put(i == 5 ? cells : spare, i, 100 + i);
		pass();
		return NULL;
	}
	pass();
	for (int i = 0; i < 8; i++)
		put(cells, i, 200 + i);
	return NULL;
}

static void *invert(void *is_late)
{
	pthread_mutex_lock(&locks[is_late != NULL]);
	pthread_mutex_lock(&locks[is_late == NULL]);
	pthread_mutex_unlock(&locks[0]);
	pthread_mutex_unlock(&locks[1]);
	return NULL;
}

static void *idle(void *unused) { return unused; }

int main(int argc, char **argv)
{
	char word[32] = "";
	if (scanf("%31s", word) != 1 || getenv("MISSED_REFUSES"))
		return 7;
	/* With an argument, it works once only. */
	if (argc > 1 && unlink(argv[1]) != 0)
		return 8;
	cells = calloc(8, sizeof *cells);
	for (int i = 0; i < 8; i++)
		put(cells, i, i);
	void *(*work)(void *) = strcmp(word, "race") == 0 ? race : strcmp(word, "deadlock") == 0 ? invert : idle;
	pthread_t early, late;
	pthread_create(&early, NULL, work, NULL);
	if (getenv("MISSED_SLEEPS"))
		usleep(100000);
	pthread_create(&late, NULL, work, word);
	if (getenv("MISSED_LEAVES"))
		return usleep(1000);
	pthread_join(early, NULL);
	pthread_join(late, NULL);
	printf("%s is over\n", word);
	fflush(stdout);
	while (strcmp(word, "forever") == 0)
		sleep(1);
	return 5;
}
