/* Stores that fill many arrays in turn are recorded to the byte. */
// twin: the reader keeps to the element after the last that was filled
#include "case.h"

enum { BUCKETS = 37, ROOM = 700, ITEMS = 12000 };
static uint32_t *cells;
static size_t filled[BUCKETS];

OUTLINE static void distribute(uint32_t *to, size_t *ends)
{
	for (uint32_t i = 0, key = 1; i < ITEMS; i++) {
		key = key * 1664525 + 1013904223;
		to[ends[(key >> 16) % BUCKETS]++] = key; // first(cell)
	}
}

static void writer(void)
{
	size_t ends[BUCKETS];
	for (size_t i = 0; i < BUCKETS; i++)
		ends[i] = i * ROOM + i % 5;
	distribute(cells, ends);
	for (size_t i = 0; i < BUCKETS; i++)
		send_word(0, ends[i]);
}

static void reader(void)
{
	for (size_t i = 0; i < BUCKETS; i++) {
		filled[i] = receive_word(0);
		KEEP(cells[filled[i]]);
		KEEP(cells[(i + 1) * ROOM + (i + 1) % 5 - 1]);
	}
	KEEP(cells[filled[BUCKETS / 2] - racy]); // second(cell)
}

int main(void)
{
	cells = calloc((BUCKETS + 1) * ROOM, sizeof *cells);
	in_turn(writer, reader);
}
