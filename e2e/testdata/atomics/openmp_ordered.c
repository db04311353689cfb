/* An ordered region, and a loop whose turns wait for each other. */
// flags: -fopenmp
// except: clang
// twin: the sum is kept inside the ordered region
#include "case.h"

#include <omp.h>

long sum, prefix[32];

OUTLINE static void add(int i) { sum += i; } // first(sum) second(sum)

int main(void)
{
#pragma omp parallel for ordered schedule(static, 1) num_threads(2)
	for (int i = 0; i < 32; i++) {
		if (racy)
			add(i);
#pragma omp ordered
		if (!racy)
			add(i);
	}
#pragma omp parallel for ordered(1) schedule(static, 1) num_threads(2)
	for (int i = 1; i < 32; i++) {
#pragma omp ordered depend(sink : i - 1)
		prefix[i] = prefix[i - 1] + i;
#pragma omp ordered depend(source)
	}
	CHECK(prefix[31] == 496);
}
