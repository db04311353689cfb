/* Accesses that overlap make one record, and hide no byte that they have not touched. */
// twin: the reader keeps to the byte after the last that was written
#include "case.h"

static char *bytes;

OUTLINE static void put_word(void *place) { *(volatile uint32_t *)place = 1; }
OUTLINE static void put_another(void *place) { *(volatile uint32_t *)place = 2; } // first(byte)

static void writer(void)
{
	for (int at = 90; at <= 124; at += 1 + at % 3) {
		put_word(bytes + at);
		__builtin_prefetch(bytes + at);
	}
	put_word(bytes + 124);
	put_word(bytes + 125);
	put_another(bytes + 126);
}

static void reader(void) { KEEP(*(volatile char *)(bytes + 130 - racy)); } // second(byte)

int main(void)
{
	bytes = aligned_alloc(128, 256);
	in_turn(writer, reader);
}
