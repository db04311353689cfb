/* A function's name says whether it has a load that waits for another thread. */
#include <sched.h>

void work(void);

void waits_busily(volatile int *flag) { while (!*flag) {} }
void waits_for_a_while(volatile int *flag) { for (int i = 0; i < 1000 && !*flag; i++) __builtin_ia32_pause(); }
void waits_for_either(volatile int *a, volatile long *b) { while (!*a && *b < 5) sched_yield(); }
__attribute__((noinline)) static int waits_in_its_caller(volatile int *flag) { return *flag == 3; }
void plain_caller(volatile int *flag) { while (!waits_in_its_caller(flag)) sched_yield(); }

void plain_test(volatile int *flag) { if (*flag) work(); }
void plain_work(volatile int *stop) { while (!*stop) work(); }
void plain_counter(volatile int *count) { while (*count < 1000) ++*count; }
int plain_search(volatile int *items) { int i = 0; while (items[i]) i++; return i; }
long plain_bound(volatile int *bound) { long sum = 1; for (int i = 0; i < *bound; i++) sum *= 3; return sum; }
long plain_early_exit(volatile int *failed) { long sum = 1; for (int i = 0; i < 1000 && !*failed; i++) sum *= 3; return sum; }

int plain_switch(const unsigned char *text)
{
	int sum = 0;
	for (int round = 0; round < 2; round++) {
		switch (*text & 7) {
		case 0: sum += text[1]; break;
		case 1: sum ^= text[2]; break;
		case 2: sum *= text[3]; break;
		case 3: sum -= text[4]; break;
		case 4: sum |= text[5]; break;
		}
		work();
	}
	return sum;
}

void plain_line(volatile int *width, int x, int y, int to_x, int to_y, int error)
{
	for (;;) {
		if (x < *width)
			work();
		if (x == to_x)
			break;
		if (error > 0)
			x++, error -= to_y;
		if (error < y)
			error += to_x;
	}
}

int plain_ages(volatile unsigned *now, const unsigned *born, int count)
{
	int old = 0;
	for (int i = 0; i < count; i++) {
		unsigned deadline = *now + born[i];
		old += deadline < *now;
	}
	return old;
}

long waits_to_validate(volatile unsigned *sequence, volatile long *data)
{
	for (;;) {
		unsigned before = *sequence;
		long value = *data;
		if (*sequence == before)
			return value;
	}
}
