/* Threads fill a trace many times over with accesses that are ordered in several ways,
 * while another sleeps. Then the sleeper races with one of them, and the program does as its
 * form says: `killed` and `crashed` die, and `blocked` leaves both threads waiting until
 * it is killed. `endless` works until a file named `stop` appears, and the `brief` forms hardly at all. */
#include "case.h"

enum { WAKE, WORKERS = 3 };

int balance, cells[4096], spun, handed, turn;
static int lock_word;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turned = PTHREAD_COND_INITIALIZER;

OUTLINE static void deposit(void)
{
	balance++; // first(balance) second(balance)
}

OUTLINE static void teller(void) { deposit(); }

OUTLINE static void hand_over(void) { handed++; }

OUTLINE static void work(unsigned i)
{
	int *block = malloc(64);
	*block = (int)i;
	KEEP(block);
	pthread_mutex_lock(&mutex);
	cells[i * 7919 % COUNT(cells)] += *block;
	pthread_mutex_unlock(&mutex);
	free(block);
	while (__atomic_exchange_n(&lock_word, 1, __ATOMIC_ACQUIRE))
		sched_yield();
	spun++;
	__atomic_store_n(&lock_word, 0, __ATOMIC_RELEASE);
}

OUTLINE static void labour(void)
{
	for (unsigned i = 0; i < (is_kind("brief") ? 100 : 20000); i++)
		work(i);
}

OUTLINE static void sleeper(void)
{
	pthread_mutex_lock(&mutex);
	while (!turn)
		pthread_cond_wait(&turned, &mutex);
	pthread_mutex_unlock(&mutex);
	hand_over();
	await(WAKE);
	teller();
	pass(FIRST_DONE);
	if (is("blocked"))
		await(WAKE);
}

int main(void)
{
	pthread_t sleeping = start(sleeper), workers[WORKERS];
	do {
		for (int i = 0; i < WORKERS; i++)
			workers[i] = start(labour);
		for (int i = 0; i < WORKERS; i++)
			join(workers[i]);
	} while (is("endless") && access("stop", F_OK) != 0);
	hand_over();
	pthread_mutex_lock(&mutex);
	turn = 1;
	pthread_cond_signal(&turned);
	pthread_mutex_unlock(&mutex);
	pass(WAKE);
	await(FIRST_DONE);
	if (!racy)
		join(sleeping);
	teller();
	if (is("blocked") || is("brief_blocked"))
		await(SECOND_DONE);
	if (is("killed"))
		raise(SIGKILL);
	if (is("crashed"))
		*(volatile int *)VACANT_ADDRESS = 0;
	puts("done");
	return 0;
}
