/* Prints a digest of what each generated function does, on a second thread so
 * that accesses are recorded. Later rounds find the filter warm, and under a budget the code hot. */
#include <pthread.h>
#include <stdio.h>

extern void (*functions[])(unsigned long *);

static void *run(void *unused)
{
	static unsigned long buffer[320];
	for (int i = 0; functions[i]; i++) {
		unsigned long digest = 0;
		for (int round = 0; round < 12; round++) {
			functions[i](buffer);
			for (int word = 0; word < 320; word++)
				digest = digest * 31 + buffer[word];
		}
		printf("f%d %lx\n", i, digest);
	}
	return unused;
}

int main(void)
{
	pthread_t thread;
	return pthread_create(&thread, NULL, run, NULL) || pthread_join(thread, NULL);
}
