/* Named critical sections, OpenMP's locks and atomic updates. */
// flags: -fopenmp
// except: clang
// twin: both sections have the same name
#include "case.h"

#include <omp.h>

long value, locked, nested;
double sum;

OUTLINE static void set(void) { value = 1; } // first(value) second(value)

int main(void)
{
	omp_lock_t lock;
	omp_nest_lock_t nest;
	omp_init_lock(&lock);
	omp_init_nest_lock(&nest);
#pragma omp parallel num_threads(2)
	{
		if (racy && omp_get_thread_num()) {
#pragma omp critical(other)
			set();
		} else {
#pragma omp critical(value)
			set();
		}
#pragma omp barrier
		for (int i = 0; i < 200; i++) {
			omp_set_lock(&lock);
			locked++;
			omp_unset_lock(&lock);
			omp_set_nest_lock(&nest);
			nested++;
			omp_unset_nest_lock(&nest);
#pragma omp atomic
			sum += 0.5;
		}
	}
	CHECK(locked == 400 && nested == 400 && sum == 200);
}
