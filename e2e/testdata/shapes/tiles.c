/* Nested loops over tiles whose rows interleave in memory: one by rows, the other by columns. */
// variants: -O1 | -O3
// twin: the tiles only meet at an edge
#include "case.h"

enum { SIDE = 40 };
double image[SIDE * SIDE];

OUTLINE static void fill(double *tile, long width, long height, long pitch)
{
	for (long y = 0; y < height; y++)
		for (long x = 0; x < width; x++)
			tile[y * pitch + x] = (double)(int)x; // first(corner)
}

OUTLINE static double add_up(const double *tile, long width, long height, long pitch)
{
	double sum = 0;
	for (long x = 0; x < width; x++)
		for (long y = 0; y < height; y++)
			sum += tile[y * pitch + x]; // second(corner)
	return sum;
}

static void left(void) { fill(image, 11, 20, SIDE); }
static void right(void) { printf("%g\n", add_up(image + 19 * SIDE + 11 - racy, SIDE - 11, 20, SIDE)); }

int main(void) { in_turn(left, right); }
