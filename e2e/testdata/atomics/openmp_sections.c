/* Sections, of which the second set uses what the first made. */
// flags: -fopenmp
// except: clang
// twin: the sections write different variables
#include "case.h"

#include <omp.h>

long halves[2];

int main(void)
{
#pragma omp parallel num_threads(2)
	{
#pragma omp sections
		{
#pragma omp section
			{
				pass(0);
				await(1);
				halves[0] = 1; // first(half)
			}
#pragma omp section
			{
				pass(1);
				await(0);
				halves[!racy] = 2; // second(half)
			}
		}
#pragma omp sections
		{
#pragma omp section
			KEEP(halves[1]);
#pragma omp section
			KEEP(halves[0]);
		}
	}
}
