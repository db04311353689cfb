/* Reductions of scalars and of an array, under each schedule. */
// flags: -fopenmp
// except: clang
// twin: the total is named in the reduction
#include "case.h"

#include <omp.h>

long total;

OUTLINE static void add(long *to, long amount) { *to += amount; } // first(total) second(total)

int main(void)
{
	long largest = 0, counts[4] = {0}, *shared = &total;
	double product = 1;
#pragma omp parallel num_threads(2) reduction(+ : total)
#pragma omp for schedule(static)
	for (int i = 0; i < 100; i++)
		add(racy ? shared : &total, i);
#pragma omp parallel for num_threads(3) schedule(guided) reduction(max : largest) reduction(* : product) reduction(+ : counts[:4])
	for (int i = 0; i < 100; i++) {
		largest = i > largest ? i : largest;
		product *= i % 50 ? 1 : 2;
		counts[i % 4]++;
	}
	CHECK(largest == 99 && product == 4 && counts[3] == 25);
}
