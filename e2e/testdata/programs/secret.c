/* Handles its argument, its input and the variable SECRET in every way that leaves a record:
 * as strings, as buffers, and as words that are offered, polled and exchanged. */
#include "case.h"

static char input[64], copy[256];
static const char *argument;
static volatile uint64_t flag;
static uint64_t exchanged;
void *offered;
struct { uint64_t key; } *record;

/* With fewer than 8 bytes of text, a word has the size of an address. */
static uint64_t word_of(size_t size)
{
	uint64_t word = 0;
	memcpy(&word, input, size);
	return word;
}

OUTLINE static void keep(void *word)
{
	offered = word;
	record->key = (uint64_t)word;
}

OUTLINE static void handle(void)
{
	snprintf(copy, sizeof copy, "%s %s %s", argument, input, getenv("SECRET"));
	free(strdup(copy));
	for (size_t size = 4; size <= 8; size++) {
		keep((void *)word_of(size));
		__atomic_exchange_n(&exchanged, word_of(size), __ATOMIC_SEQ_CST);
	}
	flag = word_of(6);
}

int main(int argc, char **argv)
{
	argument = argv[argc - 1];
	CHECK(read(0, input, sizeof input - 1) > 8);
	record = malloc(sizeof *record);
	pthread_t handler = start(handle);
	while (!flag)
		sched_yield();
	join(handler);
	puts(copy);
	return 0;
}
