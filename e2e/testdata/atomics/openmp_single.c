/* Set-up by one thread, handed to the rest by a barrier or by copyprivate. */
// flags: -fopenmp
// except: clang
// twin: a barrier follows the master's set-up
#include "case.h"

#include <omp.h>

long setting, table[8];

int main(void)
{
#pragma omp parallel num_threads(3)
	{
#pragma omp master
		setting = 1; // first(setting)
		if (!racy) {
#pragma omp barrier
		}
		KEEP(setting); // second(setting)
		for (int i = 0; i < 8; i++) {
			long own;
#pragma omp single copyprivate(own)
			own = table[i] = i;
			CHECK(own == table[i]);
		}
	}
}
