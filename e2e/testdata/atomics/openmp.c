/* Loops, a reduction, critical sections and tasks under the stock libgomp. */
// flags: -fopenmp
// except: clang
// twin: a barrier ends the first loop
#include "case.h"

enum { SIZE = 512 };
long from[SIZE], to[SIZE], total, guarded, results[16];

int main(void)
{
	for (int round = 0; round < 20; round++) {
#pragma omp parallel num_threads(2 + round / 10)
		{
#pragma omp for nowait
			for (int i = 0; i < SIZE; i++)
				from[i] = i + round; // first(cell)
			if (!racy) {
#pragma omp barrier
			}
#pragma omp for
			for (int i = 0; i < SIZE; i++)
				to[i] = from[SIZE - 1 - i]; // second(cell)
#pragma omp for schedule(dynamic, 16) reduction(+ : total)
			for (int i = 0; i < SIZE; i++)
				total += to[i];
#pragma omp critical
			guarded++;
#pragma omp single
			for (int i = 0; i < 16; i++) {
#pragma omp task
				results[i] += to[i];
			}
		}
		KEEP(total + guarded + results[3]);
	}
}
