/* Recursive tasks, and one that another thread is sure to take. */
// flags: -fopenmp
// except: clang
// twin: the result is read after taskwait
#include "case.h"

#include <omp.h>

long result;

static long fibonacci(int n)
{
	long a, b;
	if (n < 2)
		return n;
#pragma omp task shared(a)
	a = fibonacci(n - 1);
#pragma omp task shared(b)
	b = fibonacci(n - 2);
#pragma omp taskwait
	return a + b;
}

int main(void)
{
#pragma omp parallel num_threads(3)
#pragma omp single
	{
#pragma omp task
		{
			result = 1; // first(result)
			pass(0);
			if (racy)
				await(1);
		}
		await(0);
		if (!racy) {
#pragma omp taskwait
		}
		KEEP(result); // second(result)
		pass(1);
		CHECK(fibonacci(12) == 144);
	}
}
