/* Tasks that are ordered by their dependences. */
// flags: -fopenmp
// except: clang
// twin: the reader depends on what it reads
#include "case.h"

#include <omp.h>

long value, other, chain;

int main(void)
{
	long *needed = racy ? &other : &value;
#pragma omp parallel num_threads(3)
#pragma omp single
	{
#pragma omp task depend(out : value)
		{
			value = 1; // first(value)
			if (racy)
				await(0);
		}
#pragma omp task depend(in : needed[0])
		{
			KEEP(value); // second(value)
			pass(0);
		}
#pragma omp taskgroup
		for (int i = 0; i < 50; i++) {
#pragma omp task depend(inout : chain)
			chain++;
		}
		CHECK(chain == 50);
	}
}
